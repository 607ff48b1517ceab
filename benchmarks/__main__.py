import argparse
import os
from importlib import import_module

from benchmarks.harness import SCRATCH

GROUPS = (
    "replay",
    "formats",
    "commands",
    "map",
    "map_quality",
    "quality",
    "first_run",
    "scale",
    "kafka",
    "lookup",
)

parser = argparse.ArgumentParser(description="Prints a Markdown table for each group.")
parser.add_argument("groups", nargs="*", choices=[*GROUPS, []], metavar="|".join(GROUPS))
os.environ["STREAM_SOM_SECRET"] = "only for benchmarks"
SCRATCH.mkdir(parents=True, exist_ok=True)
for group in parser.parse_args().groups or GROUPS:
    print(f"\n## {group}\n\n| work | stream-som | peer | ratio |\n|---|---|---|---|", flush=True)
    for work, ours, peer, ratio in import_module(f"benchmarks.{group}").run():
        shown = "" if ratio is None else f"{ratio:.2f}" if ratio < 10 else f"{ratio:,.0f}"
        print(f"| {work} | {ours} | {peer} | {shown} |", flush=True)
