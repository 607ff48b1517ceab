// Reads {transformations, result} on standard input: a panel's steps and a Prometheus vector.
// Prints the table that Grafana would draw, as a header and rows.
require("global-jsdom/register");
const { readFileSync } = require("node:fs");
const { lastValueFrom, of } = require("rxjs");
const { standardTransformers, toDataFrame } = require("@grafana/data");

async function main() {
  const { transformations, result } = JSON.parse(readFileSync(0, "utf8"));
  const label = (name) => ({ name, type: "string", values: result.map((r) => r.metric[name]) });
  let frames = [
    toDataFrame({
      fields: [
        { name: "Time", type: "time", values: result.map((r) => r.value[0] * 1000) },
        label("col"),
        label("row"),
        { name: "Value", type: "number", values: result.map((r) => Number(r.value[1])) },
      ],
    }),
  ];
  for (const { id, options } of transformations) {
    const step = Object.values(standardTransformers).find((known) => known.id === id);
    const operator = step.operator({ ...step.defaultOptions, ...options }, { interpolate: (s) => s });
    frames = await lastValueFrom(of(frames).pipe(operator));
  }
  const [{ fields }] = frames;
  const rows = fields[0].values.map((_, row) => fields.map((field) => field.values[row]));
  console.log(JSON.stringify([fields.map((field) => field.name), ...rows]));
}

main().then(() => process.exit(0));
