"""Every use of what Numba does not document, each with the reason for it.

A release of Numba may change any of this, which is why `pyproject.toml` caps its version. Before the cap is
raised, run `tests/runtime/jit`. All other modules keep to `numba.njit`, `numba.extending`, `numba.types`
and llvmlite.
"""

import gc
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.extending import models, register_model

# The compiler


def is_jit_disabled() -> bool:
    """NUMBA_DISABLE_JIT as Numba read it, which may have been from its configuration file."""
    return bool(numba.config.DISABLE_JIT)


class _KernelCompiler(Compiler):
    """Pauses the garbage collector, which would take a seventh of the time to compile."""

    def compile_extra(self, function: Callable[..., Any]) -> CompileResult:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


class _StepLibrary(JITCodeLibrary):
    """Saves compile time: a step is optimised, and made into machine code, only as part of its kernels."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        # This takes the copy that kernels link, before the linkage below makes LLVM skip each function.
        self._get_module_for_linking()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class _StepCompiler(Compiler):
    """Puts a step's code in a `_StepLibrary`."""

    def compile_extra(self, function: Callable[..., Any]) -> CompileResult:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_PRIVATE_OPTIONS = {
    # No reference counts, which cost two atomic operations for each array passed to a function.
    # Without them compiled code cannot allocate.
    "_nrt": False,
    # No entry point for C, which saves compile time.
    "no_cfunc_wrapper": True,
}
PRIVATE_KERNEL_OPTIONS = _PRIVATE_OPTIONS | {"pipeline_class": _KernelCompiler}
# A step has no entry point for Python either.
PRIVATE_STEP_OPTIONS = _PRIVATE_OPTIONS | {"pipeline_class": _StepCompiler, "no_cpython_wrapper": True}


class _CompileListener(event.Listener):
    def __init__(self, callback: Callable[[], object]) -> None:
        self._callback = callback

    def on_start(self, _: event.Event) -> None:
        self._callback()

    def on_end(self, _: event.Event) -> None:
        """Numba requires both methods."""


def call_before_compiling(callback: Callable[[], object]) -> None:
    """Call `callback` whenever Numba starts to compile a function. Code from the cache does not count."""
    event.register("numba:compile", _CompileListener(callback))


# Calls between compiled functions


def ignore_literals(step: Dispatcher) -> None:
    """Saves compile time: Numba would compile the step again for each constant that it is passed."""
    get_template = step.get_call_template

    def get_plain_template(arguments: Sequence[types.Type], keywords: dict[str, types.Type]) -> Any:
        return get_template(tuple(map(types.unliteral, arguments)), keywords)

    step.get_call_template = get_plain_template


def attach_compiled(function: Any, step: Dispatcher) -> None:
    """Make compiled code call `step` wherever it names the plain Python `function`.

    Saves compile time: `register_jitable` would compile it once for kernels and again for steps.
    """
    function.compiled = step  # Numba's type holds only a weak reference.
    function._numba_type_ = types.Dispatcher(step)


# The cache


class CacheHooks(FunctionCache):
    """Numba's cache, less its files: a subclass keeps the bytes. `cache.py` says why that is safer.

    A `build` is text that names the signature, the processor and the compiler that some code is for.
    Making an instance raises RuntimeError if Numba finds no folder to write to.
    """

    def read(self, build: str) -> bytes | None:
        raise NotImplementedError

    def write(self, build: str, code: bytes) -> None:
        raise NotImplementedError

    @property
    def folder(self) -> Path:
        return Path(self.cache_path)

    def install(self, kernel: Dispatcher) -> None:
        kernel._cache = self

    def load_overload(self, signature: Any, context: BaseContext) -> CompileResult | None:
        code = self.read(_describe_build(signature, context.codegen()))
        if code is None:
            return None
        # Saves start-up time: Numba would import its whole compiler, but code needs only the runtime.
        rtsys.initialize(context)
        return self._impl.rebuild(context, pickle.loads(code))

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        if not self._impl.check_cachable(compiled):
            return
        # Saves start-up time: the last part names the modules of all that the kernel calls, and loading
        # it would import them. Only code that handles Python objects needs them.
        *parts, _ = self._impl.reduce(compiled)
        self.write(_describe_build(signature, compiled.codegen), dumps((*parts, ())))


def _describe_build(signature: Any, codegen: Any) -> str:
    processor = codegen.magic_tuple()
    return repr((signature, processor, numba.__version__, numba.config.BOUNDSCHECK))


def cache_folder(kernel: Dispatcher) -> str | None:
    """Where the kernel's code is kept, or None if it has no cache."""
    return kernel.stats.cache_path


# Generating code. These give access to vector and atomic instructions, which Numba has no way to ask for.

Context: TypeAlias = BaseContext


def register_vector_model(vector_class: type, length: int) -> None:
    """Keep each value of a Numba type in one LLVM vector. The type's `element` is that of its items."""

    @register_model(vector_class)
    class VectorModel(models.PrimitiveModel):
        def __init__(self, manager: Any, vector_type: types.Type) -> None:
            element = manager.lookup(vector_type.element).get_value_type()
            super().__init__(manager, vector_type, ir.VectorType(element, length))


def vector_bits(context: Context) -> int:
    """The width of the vector registers that the code is compiled for."""
    _, _, features = context.codegen().magic_tuple()
    enabled = features.split(",")
    return 512 if "+avx512vl" in enabled else 256 if "+avx2" in enabled else 128


def constant_table(builder: ir.IRBuilder, name: str, table: ir.Constant) -> ir.Value:
    """The address of read-only data in the compiled code."""
    return builder.module.globals.get(name) or cgutils.global_constant(builder.module, name, table)


def llvm_type(context: Context, numba_type: types.Type) -> ir.Type:
    return context.get_value_type(numba_type)


def cast_number(
    context: Context, builder: ir.IRBuilder, value: ir.Value, given: types.Type, wanted: types.Type
) -> ir.Value:
    return context.cast(builder, value, given, wanted)


def make_tuple(
    context: Context, builder: ir.IRBuilder, tuple_type: types.Type, items: Sequence[ir.Value]
) -> ir.Value:
    return context.make_tuple(builder, tuple_type, items)


def item_pointer(
    context: Context, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value], n_items: int
) -> ir.Value:
    """The address of `array[index]`, in a call whose first two arguments are `array` and `index`.

    The array is C-ordered. Under NUMBA_BOUNDSCHECK, `n_items` from there on must lie in one row.
    """
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    if array_type.ndim > 1:
        typed_indices = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    else:
        typed_indices = [(values[1], index_type)]
    first = [context.cast(builder, index, given, types.intp) for index, given in typed_indices]
    is_checked = context.enable_boundscheck
    if is_checked:
        last = [*first[:-1], builder.add(first[-1], first[-1].type(n_items - 1))]
        cgutils.get_item_pointer(context, builder, array_type, array, last, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, array_type, array, first, boundscheck=is_checked)
