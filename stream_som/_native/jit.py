"""How kernels are compiled and cached."""

import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (stream_som(?:\.\w+){2,}) import", re.MULTILINE)

# Kernels never allocate, so they run without Numba's reference counting, which would cost more
# than their work. `fastmath` stays off: with it, weights differ between CPU types.
_OPTIONS = {"_nrt": False, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache the result on disk."""
    configured = numba.config.CACHE_DIR
    folder = Path(configured or platformdirs.user_cache_dir("stream-som"))
    # Numba would keep a stale kernel when a helper in another file changes.
    numba.config.CACHE_DIR = str(folder / _fingerprint(function.__module__))
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = configured


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a helper of an inner loop into its callers."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


@functools.cache
def _fingerprint(module: str) -> str:
    """A digest of a module's source and of the stages' modules that it imports from."""
    path = _ROOT / f"{module.replace('.', '/')}.py"
    source = path.read_text(encoding="utf-8") if path.exists() else ""
    imported = "".join(_fingerprint(name) for name in _IMPORT.findall(source))
    return hashlib.sha256((source + imported).encode()).hexdigest()[:16]


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run."""

    shown = False

    def on_start(self, _: object) -> None:
        if not self.shown:
            self.shown = True
            logging.getLogger(__name__).info("Compiling kernels. Later runs find them cached.")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())
