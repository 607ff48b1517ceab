"""Writes the dashboards. Run `make dashboards` after a change, and commit the JSON.

Counters are summed, since each instance counts its own commits. Gauges of the model come only from
the map's owner, so `max` picks them out and drops the instance, and a failover leaves one line.
"""

import json
import re
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import bargauge, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
NAMED = " * on (segment) group_left (name) topk by (segment) (1, @segment_info)"
SEGMENT = "{{segment}} {{name}}"


def query(expression: str, legend: str) -> prometheus.Dataquery:
    """`@name` stands for that metric of the chosen deployment."""
    scoped = re.sub(r"@(\w+)", r'stream_som_\1{job="$job"}', expression).replace("}{", ", ")
    return prometheus.Dataquery().expr(scoped).legend_format(legend)


def rate(metric: str, by: str = "") -> str:
    return f"sum by ({by}) (rate(@{metric}[$__rate_interval]))".replace(" by () ", "")


def described(panel: Any, title: str, unit: str, text: str, queries: list[Any]) -> Any:
    targets = [target.ref_id(chr(65 + place)) for place, target in enumerate(queries)]
    return panel.title(title).unit(unit).description(text).datasource(SOURCE).targets(targets)


def graph(title: str, unit: str, text: str, lines: dict[str, str], width: int = 8) -> Any:
    queries = [query(expression, legend).range() for legend, expression in lines.items()]
    panel = described(timeseries.Panel(), title, unit, text, queries)
    every_line = options.VizTooltipOptions().mode(common.TooltipDisplayMode.MULTI)
    return (
        panel.legend(options.VizLegendOptions().show_legend(True))
        .tooltip(every_line.sort(common.SortOrder.DESCENDING))
        .min(0)
        .span(width)
        .height(8)
    )


def latest() -> options.ReduceDataOptions:
    return options.ReduceDataOptions().calcs(["lastNotNull"])


def figure(
    title: str, unit: str, text: str, expression: str, colours: dict[Any, str] | None = None
) -> Any:
    """`colours` gives the value from which each colour holds, and None for the first."""
    steps = [model.Threshold(value=v, color=c) for v, c in (colours or {None: "text"}).items()]
    thresholds = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
    panel = described(stat.Panel(), title, unit, text, [query(expression, title).instant()])
    return panel.thresholds(thresholds).reduce_options(latest()).span(4).height(4)


def palette(mode: model.FieldColorModeId) -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(mode)


def grid(title: str, text: str, metric: str, decimals: int, colours: model.FieldColorModeId) -> Any:
    cells = query(f"max by (row, col) (@{metric})", "").instant()
    # Prometheus promises no order, and the matrix takes rows and columns as they first come.
    steps = [("sortBy", {"sort": [{"field": field}]}) for field in ("col", "row")]
    steps += [
        ("groupingToMatrix", {"rowField": "row", "columnField": "col", "valueField": "Value"})
    ]
    background = common.TableColoredBackgroundCellOptions(
        common.TableCellBackgroundDisplayMode.BASIC
    )
    panel = described(table.Panel(), title, "none", text, [cells.format(PromQueryFormat.TABLE)])
    return (
        panel.transformations([model.DataTransformerConfig(name, options=o) for name, o in steps])
        .cell_options(background)
        .override_by_name(
            "row\\col", [model.DynamicConfigValue("custom.cellOptions", {"type": "auto"})]
        )
        .color_scheme(palette(colours))
        .min_width(50)
        .decimals(decimals)
        .span(12)
        .height(12)
    )


def service() -> list[Any]:
    delay = "histogram_quantile({}, " + rate("delay_seconds_bucket", "le") + ")"
    return [
        figure(
            "Map owners",
            "none",
            "Exactly one instance should hold the map.",
            "sum(@map_owner)",
            {None: "red", 1: "green", 2: "orange"},
        ),
        figure(
            "Ready instances",
            "none",
            "Instances whose /readyz answers 200.",
            "sum(@ready)",
            {None: "red", 1: "green"},
        ),
        figure("Lines", "cps", "Log lines counted each second.", rate("lines_total")),
        figure("Visitors", "short", "Visitors held in memory.", "max(@visitors)"),
        figure(
            "Snapshot age",
            "s",
            "An idle service saves nothing, so this may be long.",
            "time() - max(@snapshot_timestamp_seconds)",
        ),
        figure(
            "Snapshot size", "bytes", "The last snapshot, compressed.", "max(@snapshot_size_bytes)"
        ),
        graph(
            "Throughput",
            "cps",
            "What is read and published.",
            {
                "lines": rate("lines_total"),
                "page views": rate("page_views_total"),
                "assignments": rate("assignments_total"),
            },
        ),
        graph(
            "Lag in Kafka",
            "short",
            "Messages waiting in the input and views topics. Empty when following a file.",
            {"{{source}}": 'sum by (source) (@consumer_lag{source!="file"})'},
            4,
        ),
        graph(
            "Lag in the file",
            "bytes",
            "What is still to be read of the followed log. Empty on Kafka.",
            {"unread": 'sum(@consumer_lag{source="file"})'},
            4,
        ),
        graph(
            "Delay",
            "s",
            "From an input message to its committed assignment.",
            {"median": delay.format(0.5), "99th percentile": delay.format(0.99)},
        ),
        graph(
            "Skipped lines",
            "cps",
            "Lines that were not page views, by reason.",
            {"{{reason}}": rate("skipped_lines_total", "reason") + " > 0"},
        ),
        graph(
            "Commits and evictions",
            "cps",
            "Transactions, and visitors forgotten.",
            {"commits": rate("commits_total"), "evictions": rate("evictions_total")},
        ),
        graph(
            "Trouble",
            "short",
            "Recoveries from failure, failed saves and lost input, in the last five minutes.",
            {
                name.replace("_", " "): f"sum(increase(@{name}_total[5m]))"
                for name in ("recoveries", "save_failures", "input_gaps")
            },
        ),
        graph(
            "Who holds the map",
            "none",
            "1 for the owner. A crossing is a failover.",
            {"{{instance}}": "@map_owner"},
        ),
        *resources("Near 100%, see Sizing in the Kafka guide."),
    ]


def resources(advice: str) -> list[Any]:
    return [
        graph(
            "Memory",
            "bytes",
            "Resident memory of each instance.",
            {"{{instance}}": 'process_resident_memory_bytes{job="$job"}'},
        ),
        graph(
            "CPU",
            "percentunit",
            f"Of one core. {advice}",
            {"{{instance}}": 'rate(process_cpu_seconds_total{job="$job"}[$__rate_interval])'},
        ),
    ]


def model_health() -> list[Any]:
    modes = model.FieldColorModeId
    return [
        figure(
            "Warm-up",
            "percentunit",
            "Nothing is published before 100%.",
            "max(@warmup_progress_ratio)",
            {None: "orange", 1: "green"},
        ),
        figure("Sections", "none", "Groups of pages in use.", "max(@sections)"),
        figure(
            "Unused cells",
            "percentunit",
            "Cells with almost no recent views.",
            "max(@unused_cells) / max(@cells)",
            {None: "green", 0.7: "red"},
        ),
        figure(
            "Drift alarms",
            "none",
            "In the time range shown.",
            "round(sum(increase(@drift_alarms_total[$__range])))",
        ),
        figure("Rate", "none", "The learning rate now.", "max(@learning_rate)"),
        figure("Radius", "none", "The neighbourhood's radius now, in cells.", "max(@radius)"),
        grid("Hits", "Recent page views in each cell.", "cell_hits", 0, modes.CONTINUOUS_BLUES),
        grid(
            "U-matrix",
            "Distance to neighbouring cells. Ridges part audiences.",
            "cell_u_matrix",
            2,
            modes.CONTINUOUS_YL_RD,
        ),
        graph(
            "Errors",
            "none",
            "How far views lie from their cells, and how often the two best cells do not touch.",
            {
                "quantization": "max(@quantization_error)",
                "topographic": "max(@topographic_error_ratio)",
            },
        ),
        graph(
            "Rate and radius",
            "none",
            "Drift raises both for a while.",
            {"rate": "max(@learning_rate)", "radius": "max(@radius)"},
        ),
        graph(
            "Phase",
            "none",
            "1 for the phase that the map is in.",
            {"{{phase}}": "max by (phase) (@phase)"},
        ),
    ]


def audiences() -> list[Any]:
    visitors = "max by (segment) (@segment_visitors)"
    share = query(f"sort_desc({visitors}{NAMED} / scalar(sum({visitors})))", SEGMENT).instant()
    bars = described(
        bargauge.Panel(), "Share of visitors", "percentunit", "Of those held now.", [share]
    )
    conversions = "sum by (segment, goal) (increase(@segment_conversions_total[1h]))"
    return [
        bars.orientation(common.VizOrientation.HORIZONTAL)
        .color_scheme(palette(model.FieldColorModeId.PALETTE_CLASSIC))
        .reduce_options(latest())
        .min(0)
        .span(12)
        .height(12),
        grid(
            "Segments on the map",
            "The segment id of each cell.",
            "cell_segment",
            0,
            model.FieldColorModeId.CONTINUOUS_BL_YL_RD,
        ),
        graph(
            "Visitors", "short", "Visitors who hold each segment.", {SEGMENT: visitors + NAMED}, 12
        ),
        graph(
            "Page views",
            "cps",
            "By the segment in which they left their visitor.",
            {SEGMENT: rate("segment_views_total", "segment") + NAMED},
            12,
        ),
        graph(
            "Switches",
            "cps",
            "Visitors who come to a segment from another.",
            {SEGMENT: rate("segment_switches_total", "segment") + NAMED},
            12,
        ),
        graph(
            "Conversions an hour",
            "short",
            "By the segment held before. Empty until goals are set.",
            {SEGMENT + ": {{goal}}": conversions + NAMED},
            12,
        ),
    ]


def lookups() -> list[Any]:
    seconds = "histogram_quantile({}, " + rate("lookup_seconds_bucket", "le") + ")"
    return [
        figure(
            "Ready replicas",
            "none",
            "Replicas that have caught up with the output topics.",
            "sum(@lookup_ready)",
            {None: "red", 1: "green"},
        ).span(6),
        figure(
            "Cut off",
            "none",
            "Replicas that cannot read Kafka, and answer from what they last read.",
            "sum(1 - @lookup_connected)",
            {None: "green", 1: "red"},
        ).span(6),
        figure("Look-ups", "reqps", "Answered each second.", rate("lookups_total")).span(6),
        figure("Visitors", "short", "Held by the fullest replica.", "max(@lookup_visitors)").span(
            6
        ),
        graph(
            "Answers",
            "reqps",
            "By what the answer was based on.",
            {"{{outcome}}": rate("lookups_total", "outcome")},
            12,
        ),
        graph(
            "Time to answer",
            "s",
            "Inside the replica, without the network.",
            {"median": seconds.format(0.5), "99th percentile": seconds.format(0.99)},
            12,
        ),
        graph(
            "Lag",
            "short",
            "Messages of the output topics that each replica has still to read.",
            {"{{instance}}": "@lookup_lag_messages"},
        ),
        *resources("Near 100%, add replicas."),
    ]


def dashboards() -> dict[str, str]:
    """The JSON text of each file."""
    files = {}
    for name, title, panels in (
        ("service", "Service health", service()),
        ("model", "Model health", model_health()),
        ("audiences", "Audiences", audiences()),
        ("lookups", "Look-ups", lookups()),
    ):
        # Replicas have a job of their own, so a link must not carry the service's over to them.
        variable, label, metric = (
            ("replicas", "Replicas", "lookup_ready")
            if name == "lookups"
            else ("job", "Deployment", "build_info")
        )
        jobs = dashboard.QueryVariable(variable).label(label).datasource(SOURCE)
        jobs = jobs.query(f"label_values(stream_som_{metric}, job)")
        link = dashboard.DashboardLink("stream-som").type(model.DashboardLinkType.DASHBOARDS)
        board = (
            dashboard.Dashboard(f"stream-som: {title}")
            .uid(f"stream-som-{name}")
            .tags(["stream-som"])
            .link(link.tags(["stream-som"]).include_vars(True).keep_time(True))
            .refresh("30s")
            .time("now-3h", "now")
            .with_variable(
                dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
            )
            .with_variable(jobs.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED))
        )
        for number, panel in enumerate(panels, 1):
            board.with_panel(panel.id(number))
        built = board.build()
        built.links[0].placement = None  # the SDK's default hides the links in a menu
        text = json.dumps(built, cls=JSONEncoder, indent=1, sort_keys=True)
        files[f"{name}.json"] = text.replace("$job", f"${variable}") + "\n"
    return files


if __name__ == "__main__":
    for file, text in dashboards().items():
        (Path(__file__).parent / "dashboards" / file).write_text(text)
