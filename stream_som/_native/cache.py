"""Keeps compiled kernels on disk, one file for each kernel and its argument types.

Numba's own cache keeps a stale kernel when a helper in another file changes, ignores its options,
and cannot read from a folder that it cannot write to.
"""

import functools
import hashlib
import inspect
import logging
import pickle
import re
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

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (stream_som(?:\.\w+)+) import (\([^)]*\)|.*)", re.MULTILINE)
_OPTIONS_THAT_CHANGE_CODE = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "OPT", "LOOP_VECTORIZE")


class KernelCache(NullCache):  # type: ignore[misc]
    """The compiled forms of one kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._sources = _fingerprint(Path(inspect.getfile(function)))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = pickle.loads(self._path(signature, context).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            _announce_compiling()
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *stored)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        path = self._path(signature, compiled.target_context)
        unfinished = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(serialize.dumps(compiled._reduce()))
            unfinished.replace(path)
        except OSError as error:
            _warn_unwritable(error.strerror)

    def _path(self, signature: Any, context: Any) -> Path:
        options = [getattr(numba.config, name) for name in _OPTIONS_THAT_CHANGE_CODE]
        processor = context.codegen().magic_tuple()
        key = repr([signature, options, processor, numba.__version__, sys.version])
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return _folder() / self._sources / f"{self._name}-{digest}.kernel"


def _folder() -> Path:
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("stream-som"))


@functools.cache
def _fingerprint(path: Path) -> str:
    """A digest of a module's source and of the package's modules that it imports from."""
    sources, waiting = {}, [path]
    while waiting:
        if (path := waiting.pop()) not in sources and path.is_file():
            sources[path] = path.read_text(encoding="utf-8")
            for module, names in _IMPORT.findall(sources[path]):
                folder = _ROOT / module.replace(".", "/")
                waiting += [folder.with_suffix(".py")]
                waiting += [folder / f"{name}.py" for name in re.findall(r"\w+", names)]
    return hashlib.sha256("".join(sources.values()).encode()).hexdigest()[:16]


@functools.cache
def _announce_compiling() -> None:
    _log.info("Compiling kernels. Later runs find them cached.")


@functools.cache
def _warn_unwritable(reason: str) -> None:
    _log.warning(
        "Cannot cache kernels in %s (%s), so every start compiles them. "
        "Set NUMBA_CACHE_DIR to a folder that can be written.",
        _folder(),
        reason,
    )
