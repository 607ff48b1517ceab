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

# Trials that agree on the parser's settings share a parser. Those that differ only in the engine's
# share a whole front.
_PARSER_KEYS = ("logs.", "identity.cookie", "identity.field")
_ENGINE_KEYS = (
    "map.", "profiles.", "segments.", "publish.", "sections.max", "sections.min_share",
    "sections.navigation", "pages.repeat_minutes",
)  # fmt: skip


def _picked(choice: Mapping[str, Any], keys: tuple[str, ...], wanted: bool) -> str:
    """The part of a trial's settings that is among `keys`, or else the rest, as a dict key."""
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
            f"{key} changes which page views are scored, so its trials take different tests"
            for key in varied
            if key.startswith(("pages.", "bots.", "identity.", "privacy.", "sections.query_keys"))
        ]
        self._engines = [Engine(base.changed(choice)) for choice in self._choices]
        self._scores = [Scores() for _ in self._engines]
        self._fronts: dict[str, dict[str, Front]] = {}  # by parser, then by the rest
        for choice, engine in zip(self._choices, self._engines, strict=True):
            engine.traced = True
            fronts = self._fronts.setdefault(_picked(choice, _PARSER_KEYS, True), {})
            if (key := _picked(choice, _ENGINE_KEYS, False)) not in fronts:
                fronts[key] = Front(engine.settings, secret)
        self._first_front = next(iter(next(iter(self._fronts.values())).values()))
        self._checkup = Checkup(self._first_front)

    def run(self, blocks: Iterable[Block], rank_by: str) -> list[dict[str, Any]]:
        """The trials, best foresight first. `within_noise` marks those as good as the first."""
        keys = [_picked(choice, _ENGINE_KEYS, False) for choice in self._choices]
        for key, views in prefetched(self._views(blocks)):
            for own, engine, scores in zip(keys, self._engines, self._scores, strict=True):
                if own == key:
                    scores.observe(engine.process(views).trace)
        if not self._checkup.readable:
            raise UserError(self._checkup.why_nothing_is_readable())
        trials = zip(self._choices, self._engines, (s.scores() for s in self._scores), strict=True)
        ranked = sorted(trials, key=lambda t: -t[2][rank_by].gains.mean() if t[2] else math.inf)
        if not (best := ranked[0][2]):
            raise UserError("the data are too thin to score; give a log with more page views")
        return [
            {
                "settings": choice,
                "segment_count": len(set(engine.figures.segment_of_cell)),
                **{label: score.as_dict() for label, score in scores.items()},
                "within_noise": bool(scores) and scores[rank_by].is_level_with(best[rank_by]),
            }
            for choice, engine, scores in ranked
        ]

    def _views(self, blocks: Iterable[Block]) -> Iterator[tuple[str, Views]]:
        for block, fronts in ((b, f) for b in blocks for f in self._fronts.values()):
            for requests in next(iter(fronts.values())).parser.parse(block):
                for key, front in fronts.items():
                    judged = front.judge(block, requests)
                    if front is self._first_front:
                        self._checkup.observe(judged)
                    yield key, judged.views
