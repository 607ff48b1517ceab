"""The commands that work on files. Each loads its heavy parts when it runs."""

import json
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from stream_som.cli import options
from stream_som.cli.options import PATH, configurable, given_settings, log_paths, reading
from stream_som.errors import UserError
from stream_som.settings import Settings
from stream_som.storage.atomic import replacing

if TYPE_CHECKING:
    from stream_som.engine.engine import Engine

STYLES = ("portal", "deep", "shop", "dated-blog", "flat-blog")


@click.command()
@log_paths
@click.option(
    "--out", type=PATH, metavar="DIR", help="Write assignments, summary, report and snapshot."
)
@click.option("--no-report", is_flag=True, help="Skip the page and its scores.")
@click.option("--from", "start", type=PATH, metavar="SNAPSHOT", help="Continue from a snapshot.")
@click.option("--frozen", is_flag=True, help="Assign without learning. Needs --from.")
@options.drop_visitors
@configurable
def replay(
    paths: Sequence[Path],
    out: Path | None,
    no_report: bool,
    start: Path | None,
    frozen: bool,
    drop_visitors: bool,
    config: Path | None,
    pairs: Sequence[str],
) -> None:
    """Backtest on log files, folders or -, and print the segments."""
    given = given_settings(config, pairs)
    if (frozen or drop_visitors) and not start:
        raise UserError(f"{'--frozen' if frozen else '--drop-visitors'} needs --from SNAPSHOT")
    _compile_ahead(paths)
    from stream_som.backtest.replay import Replay
    from stream_som.logs.merge import LogSet
    from stream_som.output.report.table import summary_text
    from stream_som.segmenter import Segmenter

    if start:
        segmenter = Segmenter.load(start, given, frozen=frozen, drop_visitors=drop_visitors)
    else:
        segmenter = Segmenter(given)
    logs = LogSet(paths, segmenter.engine.settings)
    sys.setswitchinterval(2e-5)  # the back needs the interpreter's lock briefly, and very often
    with reading(logs) as blocks:
        folder = options.writable_folder(out) if out else None
        summary = Replay(segmenter, scored=not no_report).run(blocks, logs.warnings, folder)
    options.warn(summary["warnings"])
    click.echo(summary_text(summary))


@click.command()
@log_paths
@click.option(
    "--vary", multiple=True, required=True, metavar="KEY=A,B", help="Values to try. May repeat."
)
@click.option(
    "--by",
    type=click.Choice(["segments", "cells"]),
    default="segments",
    help="Whose foresight ranks.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@configurable
def compare(
    paths: Sequence[Path],
    vary: Sequence[str],
    by: str,
    as_json: bool,
    config: Path | None,
    pairs: Sequence[str],
) -> None:
    """Replay once for each setting, and rank them by foresight."""
    settings = Settings().changed(given_settings(config, pairs))
    varied: dict[str, list[str]] = {}
    for key, values in (options.split_pair(pair, "--vary") for pair in vary):
        # A comma inside [a, list] does not end a value.
        varied.setdefault(key, []).extend(v.strip() for v in re.split(r",(?![^\[]*\])", values))
    _compile_ahead(paths)
    from stream_som.backtest.compare import Comparison
    from stream_som.logs.merge import LogSet
    from stream_som.output.report.table import comparison_text
    from stream_som.secret import local_key

    comparison, logs = Comparison(settings, varied, local_key()), LogSet(paths, settings)
    with reading(logs) as blocks:
        results = comparison.run(blocks, by)
    options.warn(logs.warnings + comparison.warnings)
    click.echo(json.dumps(results, indent=2) if as_json else comparison_text(results, by))


@click.command()
@log_paths
@configurable
def parse(paths: Sequence[Path], config: Path | None, pairs: Sequence[str]) -> None:
    """Show how each line is read, and why it is skipped."""
    given = given_settings(config, pairs)
    from stream_som.backtest.explain import explain_lines
    from stream_som.logs.merge import LogSet
    from stream_som.segmenter import Segmenter

    segmenter = Segmenter(given)
    logs = LogSet(paths, segmenter.engine.settings)
    for lines in explain_lines(segmenter, logs.blocks()):
        sys.stdout.buffer.write(lines)
        sys.stdout.buffer.flush()
    options.warn(logs.warnings)


@click.command()
@click.argument("snapshot_path", metavar="SNAPSHOT", type=PATH)
@click.option("--out", type=PATH, metavar="FILE.html", help="Also write the report as a page.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def report(snapshot_path: Path, out: Path | None, as_json: bool) -> None:
    """Print a snapshot's segments, and draw its map."""
    from stream_som.output import catalogue
    from stream_som.output.report.table import map_text, summary_text

    saved, engine = _opened(snapshot_path)
    summary = catalogue.summary(engine)
    summary["warnings"] += catalogue.thin_warnings(saved)
    if out:
        from stream_som.output.report.page import MapView, render

        with replacing(options.writable_file(out)) as (file,):
            file.write(render(summary, MapView.of(engine)).encode())
    options.warn(summary["warnings"])
    click.echo(json.dumps(summary, indent=2) if as_json else summary_text(summary))
    if engine.figures.ordered and not as_json:
        lattice = engine.figures.lattice
        click.echo("\nThe segment of each cell:")
        click.echo(map_text(engine.figures.segment_of_cell, lattice.cols, lattice.hexagonal))


@click.command()
@click.argument("snapshot_path", metavar="SNAPSHOT", type=PATH)
@click.option(
    "--segment",
    "segments",
    type=int,
    multiple=True,
    metavar="ID",
    help="Only this one. May repeat.",
)
@click.option("--out", type=PATH, metavar="FILE", help="Write a .csv, .jsonl or .parquet file.")
def members(snapshot_path: Path, segments: Sequence[int], out: Path | None) -> None:
    """List a snapshot's current visitors with their segments, as CSV."""
    from stream_som.output import members as member_list
    from stream_som.output.catalogue import thin_warnings

    write = member_list.WRITERS.get(out.suffix.lower()) if out else None
    if out and not write and out != Path("-"):
        raise UserError(f"--out must end in one of {', '.join(member_list.WRITERS)}, unlike {out}")
    saved, engine = _opened(snapshot_path)
    frames = member_list.members(engine, segments, provisional=not saved.figures.ordered)
    options.warn(thin_warnings(saved))
    if out and write:
        with replacing(options.writable_file(out)) as (file,):
            write(frames, file)
    else:
        member_list.write_csv(frames, sys.stdout.buffer)


def _compile_ahead(paths: Sequence[Path]) -> None:
    from stream_som._native.sharing import compile_ahead

    if all(path.exists() or path == Path("-") for path in paths):  # a slip is named at once
        compile_ahead("stream_som.backtest.rehearsal")


def _opened(snapshot_path: Path) -> tuple["Engine", "Engine"]:
    """A snapshot's engine as it was saved, and with its warm-up ended."""
    from stream_som.engine import checkpoint
    from stream_som.segmenter import finished_copy
    from stream_som.storage import snapshot

    saved = checkpoint.restore(snapshot.load(snapshot_path))
    return saved, finished_copy(saved)[0]


@click.command(context_settings={"show_default": True})
@click.option("--lines", type=click.IntRange(1, 10**10), default=100_000, help="How many lines.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed gives the same log.")
@click.option("--style", type=click.Choice(STYLES), default="portal", help="The look of the URLs.")
@click.option("--drift/--no-drift", default=True, help="Whether a new audience arrives halfway.")
@click.option("--pages-only", is_flag=True, help="Leave out assets, bots and broken lines.")
@click.option(
    "--logged-in", type=click.FloatRange(0, 1), default=0.3, help="The share with a user id."
)
@click.option("--out", type=PATH, metavar="FILE", help="Write here, compressed as the name ends.")
@click.option("--truth", type=PATH, metavar="FILE.csv", help="Write each visitor's audience here.")
def generate(out: Path | None, truth: Path | None, **site: Any) -> None:
    """Write a synthetic log with known audiences and drift."""
    from xopen import xopen

    from stream_som.backtest.synthetic import Site

    with ExitStack() as stack:
        log: IO[bytes] = sys.stdout.buffer
        if out and out != Path("-"):
            (draft,) = stack.enter_context(replacing(options.writable_file(out)))
            codec: Any = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}.get(out.suffix)
            log = (
                stack.enter_context(xopen(draft, "wb", format=codec, threads=0)) if codec else draft
            )
        tables = stack.enter_context(replacing(options.writable_file(truth))) if truth else []
        for number, batch in enumerate(Site(**site).batches()):
            log.write(f"{batch['line'].str.join(chr(10)).item()}\n".encode())
            for table in tables:
                people = batch.filter("first_visit").select("client", "user", "audience")
                table.write(
                    people.unique(maintain_order=True).write_csv(include_header=not number).encode()
                )


COMMANDS = (replay, compare, parse, report, members, generate)
