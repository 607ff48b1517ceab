"""Compiles a kernel and all its helpers as one unit, with only the steps that kernels need.

Left to itself, Numba optimizes each helper and turns it into machine code, and then does both
again in every caller, all the way up to the kernel. Only the kernel's machine code ever runs, so
here a helper is compiled once for its argument types, only as far as LLVM's intermediate form.

This builds on Numba's internal classes, which is why its minor version is pinned.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import infer_global

# Numba's other passes serve closures, array expressions, `with` and reference counts.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)

_WRAPPER = "_ZN7cpython"  # starts the name of the function that unpacks Python's arguments

_SIGNATURES: dict[Any, Any] = {}
_HELPERS: list[Any] = []  # Numba's types hold them only weakly


class _Typing:
    """A typing context that works out the signature of a call once, and not at every use."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        call = function, tuple(arguments), tuple(dict(keywords).items())
        if call not in _SIGNATURES:
            _SIGNATURES[call] = self._context.resolve_function_type(function, arguments, keywords)
        return _SIGNATURES[call]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Optimizes once, when every helper has been linked in."""

    def add_linking_library(self, library: Any) -> None:
        if library not in self._linking_libraries:
            super().add_linking_library(library)
            for needed in library.needs if isinstance(library, _HelperLibrary) else ():
                self.add_linking_library(needed)

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith(_WRAPPER):  # long, and runs only once a call
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """Code that only waits to be linked into a kernel, with the code that it `needs`."""

    def finalize(self) -> None:
        self.needs, self._finalized = self._linking_libraries, True


class KernelCompiler(Compiler):  # type: ignore[misc]
    library: type = _KernelLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.typingctx = _Typing(self.state.typingctx)
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _HelperCompiler(KernelCompiler):
    library = _HelperLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        return super().compile_extra(function)


class _Helper(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """A constant argument gets no copy of the helper to itself."""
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
    options |= {"no_cpython_wrapper": True}
    helper = _Helper(function, targetoptions=options, pipeline_class=_HelperCompiler)
    _HELPERS.append(helper)
    infer_global(function, types.Dispatcher(helper))
