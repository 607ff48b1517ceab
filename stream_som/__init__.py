"""Live audience segments from a web site's access log, with an online self-organizing map."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_som.errors import UserError
    from stream_som.segmenter import Segmenter
    from stream_som.som.classifier import SOMClassifier
    from stream_som.som.estimator import SOM
    from stream_som.som.schedules import Exponential, Linear, Stepped
    from stream_som.som.transformers import MinMaxScaler, RarityScaler, UnitScaler

__version__ = "0.2.0"
__all__ = [
    "SOM",
    "Exponential",
    "Linear",
    "MinMaxScaler",
    "RarityScaler",
    "SOMClassifier",
    "Segmenter",
    "Stepped",
    "UnitScaler",
    "UserError",
]

# Names load on first use, so that `--help` needs no Numba and the map needs no Polars.
_HOMES = {
    "errors": ("UserError",),
    "som.transformers": ("MinMaxScaler", "RarityScaler", "UnitScaler"),
    "segmenter": ("Segmenter",),
    "som.classifier": ("SOMClassifier",),
    "som.estimator": ("SOM",),
    "som.schedules": ("Exponential", "Linear", "Stepped"),
}


def __getattr__(name: str) -> Any:
    if name == "sklearn":  # not in `__all__`, since it needs scikit-learn
        return import_module(f"{__name__}.sklearn")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
