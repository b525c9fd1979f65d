"""The decorators that compile a function."""

import contextlib
import gc
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from bagwood.runtime.jit.cache import KernelCache

if numba.config.DISABLE_JIT:
    raise ImportError(
        "bagwood cannot run with NUMBA_DISABLE_JIT=1, since its kernels use vector instructions that exist "
        "only in compiled code. Unset NUMBA_DISABLE_JIT, or set it to 0."
    )

Function = TypeVar("Function", bound=Callable[..., Any])


# Kernels allocate nothing, so they need no reference counts (`_nrt`), which would otherwise
# cost two atomic operations for each array handed to a function.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _KernelCompiler(Compiler):
    """Pauses the garbage collector, which would take a seventh of the time."""

    def compile_extra(self, function: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(**_OPTIONS, pipeline_class=_KernelCompiler)(function)
    # Numba raises RuntimeError when it finds no folder to write to. We then compile in memory.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


class _StepLibrary(JITCodeLibrary):
    """A step's code, which is optimised and made into machine code only as part of its kernels."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # takes the copy that kernels will get
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _StepCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def inlined(function: Function) -> Function:
    """Compile a step of a kernel. Only compiled code may call it."""
    dispatcher = numba.njit(
        **_OPTIONS, forceinline=True, no_cpython_wrapper=True, pipeline_class=_StepCompiler
    )(function)
    # Numba would compile the step again for each constant that it is passed.
    typed = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, named: typed(tuple(map(numba.types.unliteral, types)), named)
    return cast(Function, dispatcher)


def also_in_python(function: Function) -> Function:
    """A step that Python may call too. It then runs as it is written, and so may be given whole arrays."""
    both: Any = function
    both.compiled = inlined(function)
    both._numba_type_ = numba.types.Dispatcher(both.compiled)
    return function


def overridable(function: Function) -> Function:
    """Compile a step that `overrides` replaces for some kinds of table."""
    return inlined(function)


def is_compiled(a_kernel: Any) -> bool:
    """Whether a kernel has been compiled, or loaded, for any types yet."""
    return bool(a_kernel.overloads)


def overrides(step: Any, kind: type) -> Callable[[Function], Function]:
    """Compile a step that takes another's place wherever an argument is, or holds, this kind of tuple.

    The choice is made while compiling, so neither costs the other any time, then or later.
    """

    def holds(argument: Any) -> bool:
        is_tuple = isinstance(argument, numba.types.BaseNamedTuple)
        return is_tuple and (argument.instance_class is kind or any(map(holds, argument)))

    def register(function: Function) -> Function:
        variant: Any = inlined(function)
        typed = step.get_call_template

        def choose(types: Any, named: Any) -> Any:
            if any(map(holds, types)):
                variant.get_call_template(types, named)
                step.overloads.update(variant.overloads)
            return typed(types, named)

        step.get_call_template = choose
        return cast(Function, variant)

    return register
