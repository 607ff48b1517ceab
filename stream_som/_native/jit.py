"""The decorators that turn Python functions into kernels.

A kernel also runs as plain Python under `NUMBA_DISABLE_JIT=1`, where a debugger can step through
it, and must give the same answer there. Numbers read from arrays and arguments behave alike in
both, so only three things need care:

- `int(...)` and constants are unbounded in Python. Where a product may overflow, use `scan.mix`.
- A narrow cast such as `np.uint32(x)` stays narrow in Python. Use it as an index, not in a sum.
- Two booleans add up to `True` in NumPy. Start such a sum with an integer.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import CPUDispatcher

from stream_som._native.cache import KernelCache
from stream_som._native.interpreted import interpreted
from stream_som._native.linking import KernelCompiler, register_helper
from stream_som._native.sharing import being_compiled_elsewhere

Function = TypeVar("Function", bound=Callable[..., Any])

BOUNDS_CHECKED = bool(numba.config.BOUNDSCHECK or numba.config.DISABLE_JIT)

# Kernels never allocate, so they run without Numba's reference counting, which would cost more
# than their work. `fastmath` stays off: with it, weights differ between CPU types.
_OPTIONS = {
    "_nrt": False,
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions=dict(_OPTIONS), pipeline_class=KernelCompiler)
        self._cache = KernelCache(function)

    def _compile_for_args(self, *arguments: Any) -> Any:
        if being_compiled_elsewhere(self._cache.name):
            return interpreted(self.py_func)
        return super()._compile_for_args(*arguments)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache the result on disk."""
    return cast(Function, interpreted(function) if numba.config.DISABLE_JIT else _Kernel(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    register_helper(function, forceinline=False, **_OPTIONS)
    return function


def inlined(function: Function) -> Function:
    """Compile a helper of an inner loop into its callers."""
    register_helper(function, forceinline=True, **_OPTIONS)
    return function
