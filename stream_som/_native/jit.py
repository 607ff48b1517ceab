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

from stream_som._native.cache import KernelCache
from stream_som._native.interpreted import interpreted
from stream_som._native.linking import KernelCompiler, register_helper

Function = TypeVar("Function", bound=Callable[..., Any])

BOUNDS_CHECKED = bool(numba.config.BOUNDSCHECK or numba.config.DISABLE_JIT)

# Kernels never allocate, so they run without Numba's reference counting, which would cost more
# than their work. `fastmath` stays off: with it, weights differ between CPU types.
_OPTIONS = {"_nrt": False, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache the result on disk."""
    if numba.config.DISABLE_JIT:
        return cast(Function, interpreted(function))
    compiled = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    register_helper(function, forceinline=False, **_OPTIONS)
    return function


def inlined(function: Function) -> Function:
    """Compile a helper of an inner loop into its callers."""
    register_helper(function, forceinline=True, **_OPTIONS)
    return function
