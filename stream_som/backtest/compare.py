"""Replays one log under several settings, side by side, so that it is parsed once."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from stream_som._native.threads import prefetched
from stream_som.backtest.scores import Scores
from stream_som.engine.engine import Engine
from stream_som.errors import UserError
from stream_som.logs.parser import Block
from stream_som.settings import Settings
from stream_som.traffic.checkup import Checkup
from stream_som.traffic.front import Front
from stream_som.traffic.views import Views

MAX_TRIALS = 64

_PARSER_KEYS = ("logs.", "identity.cookie", "identity.field")
_BACK_KEYS = (
    "map.", "profiles.", "segments.", "sections.max", "sections.min_share",
    "sections.split_share", "sections.navigation", "pages.repeat_minutes",
)  # fmt: skip


def _picked(choice: Mapping[str, Any], keys: tuple[str, ...], wanted: bool) -> str:
    return repr([item for item in choice.items() if item[0].startswith(keys) == wanted])


class Comparison:
    """A trial for each combination of the varied settings. Trials share a front where they can."""

    def __init__(self, base: Settings, varied: Mapping[str, Sequence[Any]], secret: bytes) -> None:
        if (count := math.prod(map(len, varied.values()))) > MAX_TRIALS:
            raise UserError(f"--vary gives {count:,} combinations, over the limit of {MAX_TRIALS}")
        self._choices = [
            dict(zip(varied, v, strict=True)) for v in itertools.product(*varied.values())
        ]
        self.warnings = [
            f"{key} changes the sections, and so what is predicted; foresight may rank unfairly"
            for key in varied
            if key.startswith(("sections.", "pages."))
        ]
        self._engines = [Engine(base.changed(choice)) for choice in self._choices]
        self._scores = [Scores(engine.settings.sections.max) for engine in self._engines]
        self._fronts: dict[str, dict[str, Front]] = {}  # by parser, then by the rest
        for choice, engine in zip(self._choices, self._engines, strict=True):
            fronts = self._fronts.setdefault(_picked(choice, _PARSER_KEYS, True), {})
            if (key := _picked(choice, _BACK_KEYS, False)) not in fronts:
                fronts[key] = Front(engine.settings, secret)
        self._first_front = next(iter(next(iter(self._fronts.values())).values()))
        self._checkup = Checkup(self._first_front)

    def run(self, blocks: Iterable[Block], rank_by: str) -> list[dict[str, Any]]:
        """The trials, best foresight first."""
        keys = [_picked(choice, _BACK_KEYS, False) for choice in self._choices]
        for key, views in prefetched(self._views(blocks)):
            for own, engine, scores in zip(keys, self._engines, self._scores, strict=True):
                if own == key:
                    scores.observe(engine.process(views).trace)
        if not self._checkup.readable:
            raise UserError(self._checkup.why_nothing_is_readable())
        results = [
            {
                "settings": choice,
                "segment_count": len(set(engine.segment_of_cell)),
                **scores.result(),
            }
            for choice, engine, scores in zip(
                self._choices, self._engines, self._scores, strict=True
            )
        ]
        if not any(rank_by in result for result in results):
            raise UserError("the data are too thin to score; give a log with more page views")
        return sorted(results, key=lambda r: -r[rank_by]["foresight"] if rank_by in r else math.inf)

    def _views(self, blocks: Iterable[Block]) -> Iterator[tuple[str, Views]]:
        for block, fronts in ((b, f) for b in blocks for f in self._fronts.values()):
            for requests in next(iter(fronts.values())).parser.parse(block):
                for key, front in fronts.items():
                    judged = front.judge(block, requests)
                    if front is self._first_front:
                        self._checkup.observe(judged)
                    yield key, judged.views
