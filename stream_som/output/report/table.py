"""The segments for a terminal and for a spreadsheet."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import polars as pl

from stream_som._native.arrays import Array
from stream_som.output.report.findings import Change, Findings, Kind
from stream_som.output.report.words import counted, moment, period
from stream_som.output.spreadsheet import as_csv

_LATEST_CHANGES = 5
_JOINERS = "\u200c\u200d"  # invisible, but part of Persian and Indic spelling


def printable(text: str) -> str:
    """Text from a log must not drive the terminal."""
    return "".join(c if c.isprintable() or c in _JOINERS else ascii(c)[1:-1] for c in text)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Columns set to the right, except the last."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = ([*map(str.rjust, row[:-1], widths), row[-1]] for row in rows)
    return "\n".join(printable("  ".join(row)) for row in padded)


def _totals(summary: dict[str, Any]) -> str:
    counts = {
        "line": summary["lines"],
        "page view": summary["page_views"],
        "visitor": summary["visitors"],
        "section": len(summary["sections"]),
    }
    return ", ".join(counted(count, noun) for noun, count in counts.items())


def summary_text(summary: dict[str, Any]) -> str:
    """What `replay` and `report` print."""
    skipped = sorted(summary["skipped"].items(), key=lambda item: -item[1])
    lines = [_totals(summary)]
    if span := summary.get("period"):
        lines.append(f"Period: {period(span['first'], span['last'])} (UTC)")
    if skipped:
        lines.append("Skipped: " + ", ".join(f"{count:,} {reason}" for reason, count in skipped))
    blocks = ["\n".join(lines)]
    if summary["segments"]:
        blocks.append(_segments_text(summary["segments"]))
    if "snapshot" in summary:
        blocks.append(_shifts_text(summary))
    if changes := Findings(summary).changes[-_LATEST_CHANGES:]:
        blocks.append("\n".join(printable(_change_text(change)) for change in changes))
    if "segments" in summary.get("scores", {}):
        blocks.append(_scores_text(summary["scores"]))
    return "\n\n".join(blocks)


def _segments_text(segments: list[dict[str, Any]]) -> str:
    goals = list(segments[0]["goals"])
    rows = [["id", "share", "visitors", "views", *goals, "segment"]]
    for entry in segments:
        counts = [str(entry["id"]), f"{entry['share']:.1%}", f"{entry['visitors']:,}"]
        rates = [f"{entry['goals'][goal]['rate']:.1%}" for goal in goals]
        rows.append([*counts, f"{entry['views']:,}", *rates, entry["name"]])
    return aligned(rows)


def _shifts_text(summary: dict[str, Any]) -> str:
    rows = [["id", "snapshot", "this run", "segment"]]
    for shift in summary["snapshot"]["segments"]:
        shares = shift["view_share_before"], shift["view_share"]
        cells = ["-" if share is None else f"{share:.1%}" for share in shares]
        rows.append([str(shift["id"]), *cells, shift["name"]])
    return f"Share of page views:\n{aligned(rows)}"


def _change_text(change: Change) -> str:
    when, details = moment(change.time), change.details
    if change.kind is Kind.DRIFT:
        return (
            f"{when}: visitors began to read in new ways; the error rose {details['rise'] - 1:.0%}."
        )
    event = (
        "appeared"
        if change.kind is Kind.BORN
        else f"was retired in favour of {details['successor']}"
    )
    return f"{when}: segment {details['id']} ({details['name']}) {event}."


def _scores_text(scores: dict[str, Any]) -> str:
    labels = [(name, score) for name, score in scores.items() if isinstance(score, dict)]
    rows = [[*_score_cells(score), name.replace("_", " ")] for name, score in labels]
    return "\n".join(
        [aligned([["foresight", "switching", "label"], *rows]), *scores["rules_that_win"]]
    )


def comparison_text(results: list[dict[str, Any]], ranked_by: str) -> str:
    """What `compare` prints."""
    scores = ["foresight", "switching", "cell foresight", "cell switching"]
    rows = [["rank", "segments", *scores, "95% interval", "settings"]]
    tied = sum(result["within_noise"] for result in results) > 1
    for rank, result in enumerate(results, 1):
        scores = [*_score_cells(result.get("segments")), *_score_cells(result.get("cells"))]
        score = result.get(ranked_by)
        interval = f"{score['low']:.3f} to {score['high']:.3f}" if score else "-"
        settings = " ".join(f"{key}={value}" for key, value in result["settings"].items())
        place = f"{'*' * (tied and result['within_noise'])}{rank}"
        rows.append([place, str(result["segment_count"]), *scores, interval, settings])
    notes = [f"The rank and the interval are those of the {ranked_by}' foresight."]
    notes += ["* The differences between these are within the noise."] * tied
    return "\n".join([aligned(rows), *notes])


def _score_cells(score: dict[str, float] | None) -> list[str]:
    return [f"{score['foresight']:.3f}", f"{score['switching']:.1%}"] if score else ["-", "-"]


def map_text(segment_of_cell: Array, cols: int, hexagonal: bool) -> str:
    """The segment of each cell, laid out as the map."""
    rows = segment_of_cell.reshape(-1, cols).tolist()
    return "\n".join(
        "  " * (hexagonal and index % 2) + "".join(f"{segment:4}" for segment in row)
        for index, row in enumerate(rows)
    )


def segments_csv(segments: list[dict[str, Any]], *, for_excel: bool = False) -> bytes:
    """A row for each segment. Lists are joined with bars."""
    columns = {name: [cell(entry) for entry in segments] for name, cell in _COLUMNS.items()}
    for goal in segments[0]["goals"] if segments else ():
        for part in ("conversions", "rate", "low", "high", "converted", "of_visitors"):
            columns[f"{goal}_{part}"] = [entry["goals"][goal][part] for entry in segments]
    return as_csv(pl.DataFrame(columns, strict=False), for_excel=for_excel)


def _joined(key: str, form: str) -> Callable[[dict[str, Any]], str]:
    return lambda entry: " | ".join(form.format(item) for item in entry[key])


_COLUMNS: dict[str, Callable[[dict[str, Any]], Any]] = {
    **{key: itemgetter(key) for key in ("id", "name", "share", "visitors", "views", "daily_reach")},
    "top_sections": _joined("top_sections", "{0[name]} (lift {0[lift]})"),
    "top_referrers": _joined("top_referrers", "{0[site]}"),
    "first_view_sections": _joined("first_view_sections", "{0}"),
    "top_pages": _joined("top_pages", "{0[page]}"),
    "born": itemgetter("born"),
}
