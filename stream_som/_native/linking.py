"""Compiles a kernel and all its helpers as one unit.

Left to itself, Numba optimizes each helper and turns it into machine code, and then does both
again in every caller, all the way up to the kernel. It also compiles a helper anew for each
constant that is passed to it. Only the kernel's machine code ever runs, so here a helper is
compiled once for its argument types, only as far as LLVM's intermediate form.

This builds on Numba's internal classes, which is why its minor version is pinned.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import infer_global


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Leaves out the passes that prune reference counts, since kernels have none."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """Code that only waits to be linked into a kernel."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):  # type: ignore[misc]
    library: type = _KernelLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _HelperCompiler(KernelCompiler):
    library = _HelperLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        return super().compile_extra(function)


class _Helper(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template(
            [types.unliteral(kind) for kind in arguments],
            {name: types.unliteral(kind) for name, kind in keywords.items()},
        )

    def add_overload(self, compiled: Any) -> None:
        # With no machine code there is no entry point, but callers find the code under one.
        entry = compiled.fndesc
        self.targetctx.insert_user_function(entry, compiled.fndesc, [compiled.library])
        self.overloads[compiled.signature.args] = compiled._replace(entry_point=entry)


def register_helper(function: Callable[..., Any], **options: Any) -> None:
    """Let compiled code call a function. For Python, it stays as it is."""
    options |= {"nopython": True, "no_cpython_wrapper": True}
    helper = _Helper(function, targetoptions=options, pipeline_class=_HelperCompiler)
    _HELPERS.append(helper)
    infer_global(function, types.Dispatcher(helper))


_HELPERS: list[_Helper] = []  # Numba's types hold them only weakly
