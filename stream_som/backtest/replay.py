"""Runs old logs through the engine, and writes what came of it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from stream_som._native.threads import delegated, prefetched
from stream_som.backtest.period import Period, SinceSnapshot
from stream_som.backtest.scores import Scores, verdicts
from stream_som.backtest.top_paths import TopPaths
from stream_som.engine import checkpoint
from stream_som.engine.engine import Outcome
from stream_som.errors import UserError
from stream_som.logs.parser import Block
from stream_som.logs.requests import Skip
from stream_som.output import catalogue
from stream_som.output.assignments import Assigned, as_frame, json_lines, rfc3339
from stream_som.output.report.table import segments_csv
from stream_som.segmenter import Segmenter, finished_copy
from stream_som.storage import snapshot
from stream_som.storage.atomic import replacing
from stream_som.traffic.checkup import Checkup
from stream_som.traffic.front import Judged
from stream_som.traffic.views import VIEW

ASSIGNMENTS, SUMMARY, SEGMENTS = "assignments.jsonl", "summary.json", "segments.csv"
SNAPSHOT, REPORT = "snapshot.som", "report.html"


class Replay:
    """One run over some logs. `scored` adds the scores and the report."""

    def __init__(self, segmenter: Segmenter, *, scored: bool) -> None:
        self._segmenter, self._engine = segmenter, segmenter.engine
        self._lines_before = self._engine.figures.lines
        self._since = SinceSnapshot(self._engine) if self._engine.figures.ordered else None
        self._period = Period()
        self._known_before = self._engine.figures.known_views
        self._checkup, self._paths = Checkup(segmenter.front), TopPaths(segmenter.front.proxies)
        self._scores = Scores() if scored else None
        self._engine.traced = scored

    def run(self, blocks: Iterable[Block], notes: list[str], out: Path | None) -> dict[str, Any]:
        """Returns the summary. The files in `out` are replaced together, once all are written."""
        names = [ASSIGNMENTS, SNAPSHOT, SEGMENTS, SUMMARY] + [REPORT] * bool(self._scores)
        with ExitStack() as stack:
            files: dict[str, BinaryIO] = {}
            if out:
                drafts = stack.enter_context(replacing(*(out / name for name in names)))
                files = dict(zip(names, drafts, strict=True))
            batches = self._assigned(blocks)
            for assigned in prefetched(batches) if files else batches:
                self._write(files, assigned)
            if not self._checkup.readable:
                raise UserError(self._checkup.why_nothing_is_readable())
            if files:
                state = checkpoint.capture(self._engine, self._segmenter.fingerprint)
                files[SNAPSHOT].writelines(snapshot.encode(state))
            self._engine, provisional = finished_copy(self._engine)
            self._write(files, provisional, provisional=True)
            summary = self._summary(notes)
            if files:
                self._describe(files, summary)
        if out and REPORT not in names:
            (out / REPORT).unlink(missing_ok=True)  # it describes an earlier run
        return summary

    def _assigned(self, blocks: Iterable[Block]) -> Iterator[list[Assigned]]:
        """The back gets a thread to itself. The front's also keeps the books, which evens them."""
        front, back = self._segmenter.front, self._engine
        parts = (part for block in blocks for part in front.read(block))
        for judged, outcome in delegated(lambda judged: back.process(judged.views), parts):
            self._observe(judged, outcome)
            yield outcome.assigned

    def _observe(self, judged: Judged, outcome: Outcome) -> None:
        self._checkup.observe(judged)
        events = judged.views.events
        self._period.observe(events["time"][(events["kind"] == VIEW) & (outcome.verdicts == 0)])
        self._paths.observe(judged, judged.final_skip(outcome.verdicts))
        if self._since:
            self._since.observe(outcome.conversions)
        if self._scores:
            self._scores.observe(outcome.trace)

    def _write(
        self, files: dict[str, BinaryIO], batches: list[Assigned], provisional: bool = False
    ) -> None:
        if files and batches:
            frame = as_frame(batches, self._engine.settings.map.cols, provisional=provisional)
            files[ASSIGNMENTS].write(json_lines(frame))

    def _summary(self, notes: list[str]) -> dict[str, Any]:
        engine = self._engine
        lines = engine.figures.lines - self._lines_before
        summary = catalogue.summary(engine) | catalogue.line_counts(lines)
        summary["lifetime"] = catalogue.line_counts(engine.figures.lines)
        summary["period"] = self._period.result()
        if self._since:
            summary |= self._since.own_figures(summary, self._period)
        summary["top_paths"] = self._paths.result()
        summary["warnings"][:0] = [*notes, *self._checkup.warnings()]
        summary["warnings"] += catalogue.thin_warnings(self._segmenter.engine)
        if self._scores:
            labels = self._scores.result()
            known = engine.figures.known_views - self._known_before
            summary["scores"] = {
                **labels,
                "rules_that_win": verdicts(labels),
                "already_assigned": round(known / max(int(lines[Skip.NONE]), 1), 4),
                "errors": _errors(self._scores),
            }
        return summary

    def _describe(self, files: dict[str, BinaryIO], summary: dict[str, Any]) -> None:
        files[SUMMARY].write(f"{json.dumps(summary, indent=2, ensure_ascii=False)}\n".encode())
        files[SEGMENTS].write(segments_csv(summary["segments"]))
        if self._scores:
            from stream_som.output.report.page import MapView, render  # only now, to start sooner

            page = render(summary, MapView.of(self._engine), self._scores.timeline)
            files[REPORT].write(page.encode())


def _errors(scores: Scores) -> list[dict[str, Any]]:
    times = rfc3339([revised.time for revised in scores.timeline])
    return [
        {
            "page_views": revised.page_views,
            "time": time,
            "quantization": round(revised.quantization_error, 4),
            "topographic": round(revised.topographic_error, 4),
        }
        for revised, time in zip(scores.timeline, times, strict=True)
    ]
