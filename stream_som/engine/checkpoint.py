"""An engine as a snapshot's state, and the rules for going on from one."""

import copy
from typing import Any

from stream_som import __version__
from stream_som._native.state import State
from stream_som.engine.engine import Engine
from stream_som.errors import UserError
from stream_som.settings import Settings
from stream_som.storage.snapshot import unsound_refused

SHAPING = (
    "map.rows", "map.cols", "map.lattice", "map.wrap", "map.seed", "map.warmup",
    "profiles.normalizer",
)  # fmt: skip
"""The settings that a model is built on. Any other can change under it."""


def capture(engine: Engine, fingerprint: str, **extra: Any) -> State:
    return {
        "kind": "engine",
        "version": __version__,
        "key": fingerprint,
        "settings": engine.settings.of_model(),
        "engine": engine.state(),
        **extra,
    }


def stored_settings(state: State) -> Settings:
    if state.get("kind") != "engine":
        raise UserError("the snapshot holds a lone map; open it with SOM.load")
    with unsound_refused():
        return Settings().changed(state["settings"])


def restore(state: State, fingerprint: str | None = None, *, drop_visitors: bool = False) -> Engine:
    """The engine as it was saved. Give the key's fingerprint if it will read more lines."""
    engine = Engine(stored_settings(state))
    if fingerprint not in (None, state.get("key")) and not drop_visitors:
        raise UserError(
            "the saved state was made under another key; set STREAM_SOM_SECRET to that key,"
            " or start from a snapshot with --drop-visitors to keep only the model"
        )
    with unsound_refused():
        engine.restore(state["engine"])
    if drop_visitors:
        engine.drop_visitors()
    return engine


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


def reconfigured(engine: Engine, settings: Settings) -> Engine:
    """The same state under new settings. The old engine must not be used again."""
    changed = changes(engine.settings, settings)
    result, state = Engine(settings), engine.state()
    if not engine.ordered:  # a map that has not started takes its schedule from the new settings
        state["model"]["map"] = result.model.map.state()
    result.restore(state)
    result.apply_changes(engine.settings, changed)
    return result


def duplicate(engine: Engine) -> Engine:
    twin = Engine(engine.settings)
    twin.restore(copy.deepcopy(engine.state()))
    return twin
