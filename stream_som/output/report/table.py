"""The segments for a terminal and for a spreadsheet."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from stream_som._native.arrays import Array


def printable(text: str) -> str:
    """Text from a log must not drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Columns set to the right, except the last."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = ([*map(str.rjust, row[:-1], widths), row[-1]] for row in rows)
    return "\n".join(printable("  ".join(row)) for row in padded)


def totals(summary: dict[str, Any]) -> str:
    counts = {
        "line": summary["lines"],
        "page view": summary["page_views"],
        "visitor": summary["visitors"],
        "section": len(summary["sections"]),
    }
    return ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


def summary_text(summary: dict[str, Any]) -> str:
    skipped = sorted(summary["skipped"].items(), key=lambda item: -item[1])
    lines = [totals(summary)]
    if skipped:
        lines.append("Skipped: " + ", ".join(f"{count:,} {reason}" for reason, count in skipped))
    if segments := summary["segments"]:
        goals = list(segments[0]["goals"])
        rows = [["id", "share", "visitors", "views", *goals, "segment"]]
        for entry in segments:
            counts = [str(entry["id"]), f"{entry['share']:.1%}", f"{entry['visitors']:,}"]
            rates = [f"{entry['goals'][goal]['rate']:.1%}" for goal in goals]
            rows.append([*counts, f"{entry['views']:,}", *rates, entry["name"]])
        lines += ["", aligned(rows)]
    scores = summary.get("scores", {})
    labels = [(name, score) for name, score in scores.items() if isinstance(score, dict)]
    if labels:
        rows = [[*_score_cells(score), name.replace("_", " ")] for name, score in labels]
        lines += ["", aligned([["foresight", "switching", "label"], *rows])]
        lines += scores["rules_that_win"]
    lines += [
        f"Drift at {a['time']}: the error rose {a['rise'] - 1:.0%}." for a in summary["drift"][-3:]
    ]
    return "\n".join(lines)


def comparison_text(results: list[dict[str, Any]]) -> str:
    rows = [
        [
            "rank",
            "segments",
            "foresight",
            "switching",
            "cell foresight",
            "cell switching",
            "settings",
        ]
    ]
    for rank, result in enumerate(results, 1):
        scores = [*_score_cells(result.get("segments")), *_score_cells(result.get("cells"))]
        settings = " ".join(f"{key}={value}" for key, value in result["settings"].items())
        rows.append([str(rank), str(result["segment_count"]), *scores, settings])
    return aligned(rows)


def _score_cells(score: dict[str, float] | None) -> list[str]:
    return [f"{score['foresight']:.3f}", f"{score['switching']:.1%}"] if score else ["-", "-"]


def map_text(segment_of_cell: Array, cols: int, hexagonal: bool) -> str:
    """The segment of each cell, laid out as the map."""
    rows = segment_of_cell.reshape(-1, cols).tolist()
    return "\n".join(
        "  " * (hexagonal and index % 2) + "".join(f"{segment:4}" for segment in row)
        for index, row in enumerate(rows)
    )


def segments_csv(segments: list[dict[str, Any]]) -> bytes:
    plain = ("id", "name", "share", "visitors", "views", "daily_reach")
    lists = ("top_sections", "top_referrers", "first_view_sections")
    parts = ("conversions", "rate", "low", "high")
    goals = list(segments[0]["goals"]) if segments else []
    rows: list[list[Any]] = [[*plain, *lists, *(f"{g}_{part}" for g in goals for part in parts)]]
    for entry in segments:
        sections = [f"{top['name']} (lift {top['lift']})" for top in entry["top_sections"]]
        sites = [top["site"] for top in entry["top_referrers"]]
        rows.append(
            [entry[key] for key in plain]
            + [" | ".join(items) for items in (sections, sites, entry["first_view_sections"])]
            + [entry["goals"][goal][part] for goal in goals for part in parts]
        )
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return buffer.getvalue().encode()


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value
