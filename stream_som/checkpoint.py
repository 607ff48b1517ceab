"""A pipeline as a snapshot's state, and the rules for going on from one."""

import copy
from typing import Any

from stream_som import __version__
from stream_som.errors import UserError
from stream_som.pipeline import Pipeline
from stream_som.profiles.gate import Gate
from stream_som.profiles.visitors import VisitorTable
from stream_som.settings import Settings
from stream_som.state import State

SHAPING = (
    "map.rows", "map.cols", "map.lattice", "map.wrap", "map.seed", "map.warmup",
    "profiles.normalizer", "sections.max",
)  # fmt: skip
"""The settings that a model is built on. Any other can change under it."""


def capture(pipeline: Pipeline, fingerprint: str, **extra: Any) -> State:
    return {
        "kind": "pipeline",
        "version": __version__,
        "key": fingerprint,
        "settings": pipeline.settings.of_model(),
        "pipeline": pipeline.state(),
        **extra,
    }


def stored_settings(state: State) -> Settings:
    if state.get("kind") != "pipeline":
        raise UserError("the snapshot holds a lone map; open it with SOM.load")
    return Settings().changed(state["settings"])


def restore(
    state: State, fingerprint: str | None = None, *, drop_visitors: bool = False
) -> Pipeline:
    """The pipeline as it was saved. Give the key's fingerprint if it will read more lines."""
    pipeline = Pipeline(stored_settings(state))
    if fingerprint not in (None, state["key"]) and not drop_visitors:
        raise UserError(
            "the saved state was made under another key; set STREAM_SOM_SECRET to that key,"
            " or start from a snapshot with --drop-visitors to keep only the model"
        )
    pipeline.restore(state["pipeline"])
    if drop_visitors:
        pipeline.visitors, pipeline.gate = VisitorTable(), Gate(pipeline.settings)
        pipeline.ledger.accounts["visitors"] = 0
    return pipeline


def changes(old: Settings, new: Settings) -> list[str]:
    """The keys that differ. A change to one that shapes the model is refused."""
    before, after = old.of_model(), new.of_model()
    changed = [key for key in before if repr(before[key]) != repr(after[key])]  # order counts
    for key in changed:
        if key in SHAPING:
            raise UserError(
                f"{key} is {after[key]!r}, but the saved model was built with {before[key]!r};"
                " set it back, or start a new model"
            )
    return changed


def reconfigured(pipeline: Pipeline, settings: Settings) -> Pipeline:
    """The same state under new settings. The old pipeline must not be used again."""
    changed = changes(pipeline.settings, settings)
    result, state = Pipeline(settings), pipeline.state()
    if not pipeline.ordered:  # a map that has not started takes its schedule from the new settings
        state["model"]["map"] = result.model.map.state()
    result.restore(state)
    if result.ordered and {"map.rate_floor", "map.radius_floor"}.intersection(changed):
        result.model.map.rest()
    if "goals" in changed:
        result.ledger.renumber_goals(
            list(pipeline.settings.goals), list(settings.goals), result.visitors.live
        )
    return result


def duplicate(pipeline: Pipeline) -> Pipeline:
    twin = Pipeline(pipeline.settings)
    twin.restore(copy.deepcopy(pipeline.state()))
    return twin
