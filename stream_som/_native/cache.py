"""Keeps compiled kernels on disk, one file for each kernel and its argument types.

Numba's own cache keeps a stale kernel when a helper in another file changes, ignores its options,
and cannot read from a folder that it cannot write to.
"""

import functools
import hashlib
import inspect
import logging
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

_log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]
_OPTIONS_THAT_CHANGE_CODE = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "OPT", "LOOP_VECTORIZE")


class KernelCache(NullCache):  # type: ignore[misc]
    """The compiled forms of one kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__}.{function.__name__}"
        # Read now, since a running service may outlive the sources that it has imported.
        self._sources = _sources_digest(), Path(inspect.getfile(function)).read_bytes()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = pickle.loads(self._path(signature, context).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            announce_compiling()
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *stored)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        path = self._path(signature, compiled.target_context)
        unfinished = path.with_name(f".{uuid.uuid4().hex}.draft")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(serialize.dumps(compiled._reduce()))
            unfinished.replace(path)
        except OSError as error:
            _warn_unwritable(error.strerror)

    def _path(self, signature: Any, context: Any) -> Path:
        return cache_path(self.name, signature, context.codegen().magic_tuple(), self._sources)


def cache_path(name: str, *details: object) -> Path:
    """A file in the cache, which changes with the details, the compiler and any of the sources."""
    options = [getattr(numba.config, option) for option in _OPTIONS_THAT_CHANGE_CODE]
    key = repr([details, options, numba.__version__, sys.version])
    return _folder() / _sources_digest() / f"{name}-{_digest(key.encode())}"


def _folder() -> Path:
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("stream-som"))


@functools.cache
def _sources_digest() -> str:
    """A kernel may take a helper or a constant from any module."""
    return _digest(b"\0".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py"))))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@functools.cache
def announce_compiling() -> None:
    _log.info("Compiling kernels. Later runs find them cached.")


@functools.cache
def _warn_unwritable(reason: str) -> None:
    _log.warning(
        "Cannot cache kernels in %s (%s), so every start compiles them. "
        "Set NUMBA_CACHE_DIR to a folder that can be written.",
        _folder(),
        reason,
    )
