"""A lone map in the snapshot format."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from river import base

from stream_som._native.state import require, require_range
from stream_som.errors import UserError
from stream_som.som import schedules
from stream_som.som.estimator import SOM
from stream_som.storage import snapshot


def save_map(som: SOM, path: str | PathLike[str]) -> None:
    names = [_plain(name) for name in som.feature_names]
    for name in names:
        if not isinstance(name, str | int | float):
            raise ValueError(f"cannot save the feature {name!r}: names must be text or numbers")
    state = {
        "kind": "map",
        "arguments": _arguments(som),
        "entropy": som._entropy,
        "features": names,
        "unstarted": list(som._unstarted),
        "grid": som._grid.state(),
    }
    snapshot.save(Path(path), state)


def load_map(path: str | PathLike[str]) -> SOM:
    state = snapshot.load(Path(path))
    with snapshot.unsound_refused(str(path)):
        if state["kind"] != "map":
            raise UserError(f"{path} holds a whole pipeline; open it with Segmenter.load")
        som = SOM(**{name: _build(value) for name, value in state["arguments"].items()})
        names = state["features"]
        som._entropy = state["entropy"]
        som._features = {name: feature for feature, name in enumerate(names)}
        require(len(som._features) == len(names), "a feature is named twice")
        require_range(state["unstarted"], 0, len(names), "a feature's number")
        som._unstarted = {feature: names[feature] for feature in state["unstarted"]}
        som._grid.restore(state["grid"])
        require(len(som._grid.stored) > len(names), "some features have no weights")
    return som


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _arguments(model: base.Base) -> dict[str, Any]:
    return {name: _describe(getattr(model, name)) for name in model._get_params()}


def _describe(value: Any) -> Any:
    if value is None or isinstance(_plain(value), str | int | float):
        return _plain(value)
    if _scheduler_class(type(value).__name__) is not type(value):
        raise ValueError(f"cannot save a {type(value).__name__} in a snapshot; pickle the map")
    return {"class": type(value).__name__, "arguments": _arguments(value)}


def _build(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return _scheduler_class(value["class"])(**value["arguments"])


def _scheduler_class(name: str) -> Any:
    """Only these classes are ever built from a file."""
    if name in ("Exponential", "Linear", "Stepped"):
        return getattr(schedules, name)
    from river.optim.schedulers import Constant, InverseScaling

    return {"Constant": Constant, "InverseScaling": InverseScaling}.get(name)
