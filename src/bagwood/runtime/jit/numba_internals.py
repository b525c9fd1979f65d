"""Every use of what Numba does not document, each with the reason for it.

A release of Numba may change any of this, which is why `pyproject.toml` caps its version. Before the cap is
raised, run `tests/runtime/jit`. All other modules keep to `numba.njit`, `numba.extending`, `numba.types`
and llvmlite.
"""

import functools
import gc
import operator
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba import _dynfunc, types
from numba.core import analysis, cgutils, event, ssa, typed_passes, untyped_passes
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.ir import Var
from numba.core.ir_utils import build_definitions
from numba.core.lowering import Lower
from numba.core.postproc import VariableLifetime
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.targetconfig import ConfigStack
from numba.extending import models, register_model

# The compiler


def is_jit_disabled() -> bool:
    """NUMBA_DISABLE_JIT as Numba read it, which may have been from its configuration file."""
    return bool(numba.config.DISABLE_JIT)


class _Compiler(Compiler):
    """Runs only the passes that our code needs. It has no closures, generators or `with` blocks."""

    def _compile_core(self) -> CompileResult:
        state = self.state
        state.typingctx = _Typing(state.typingctx)
        # Numba's pass manager would analyse the whole function again after each pass.
        with ConfigStack().enter(state.flags.copy()):
            untyped_passes.TranslateByteCode().run_pass(state)
            untyped_passes.FixupArgs().run_pass(state)
            analysis.rewrite_semantic_constants(state.func_ir, state.args)
            analysis.dead_branch_prune(state.func_ir, state.args)
            untyped_passes.GenericRewrites().run_pass(state)
            state.func_ir = ssa.reconstruct_ssa(state.func_ir)
            state.func_ir._definitions = build_definitions(state.func_ir.blocks)
            typed_passes.NopythonTypeInference().run_pass(state)
            state.func_ir = typed_passes.PreLowerStripPhis()._strip_phi_nodes(state.func_ir)
            state.func_ir._definitions = build_definitions(state.func_ir.blocks)
            typed_passes.InlineOverloads().run_pass(state)
            _LoweringPass().run_pass(state)
            typed_passes.NoPythonBackend().run_pass(state)
        return state.cr


class _KernelCompiler(_Compiler):
    """Pauses the garbage collector, which would take a seventh of the time to compile."""

    def compile_extra(self, function: Callable[..., Any]) -> CompileResult:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


class _StepCompiler(_Compiler):
    """Makes no machine code."""

    def compile_extra(self, function: Callable[..., Any]) -> CompileResult:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=_null_entry_point)
        gc.collect(0)  # The last step's garbage is quickest to free while it is in the processor's cache.
        return super().compile_extra(function)


def _null_entry_point(library: JITCodeLibrary, description: Any, environment: Any) -> Any:
    """Numba knows each function by its entry point for Python, even one that has none."""
    return _dynfunc.make_function(description.lookup_module(), library.name, "", 0, environment, ())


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


# Typing and lowering. All of this saves compile time, and none of it changes what valid code computes.

# Most loops of this package run only a few times. Unrolling them would take a third of LLVM's time for it.
_NOT_UNROLLED = "bagwood.trees.cart."


class _Typing:
    """Numba's typing context, but it remembers the signature of a call, which is asked for at every use."""

    _signatures: ClassVar[dict[object, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Sequence[types.Type], keywords: Any) -> Any:
        if _is_min_or_max(function, arguments):
            common = self._context.unify_types(*map(types.unliteral, arguments))
            return common(common, common)
        call = function, tuple(arguments), tuple(dict(keywords).items())
        if self._signatures.get(call) is None:
            self._signatures[call] = self._context.resolve_function_type(function, arguments, keywords)
        return self._signatures[call]


def _key_of(function: Any) -> object:
    """The built-in function, or the name of the method, that has this type."""
    return getattr(function, "typing_key", None)


def _is_min_or_max(function: Any, arguments: Sequence[types.Type]) -> bool:
    are_numbers = all(isinstance(argument, types.Integer | types.Float) for argument in arguments)
    return _key_of(function) in (min, max) and len(arguments) == 2 and are_numbers


def _is_one_item(array: types.Type, index: types.Type) -> bool:
    indices = index if isinstance(index, types.BaseTuple) else [index]
    are_integers = all(isinstance(each, types.Integer) for each in indices)
    return isinstance(array, types.Array) and array.aligned and len(indices) == array.ndim and are_integers


class _Lower(Lower):
    """Writes less for LLVM to undo. Numba copies a tuple, array or range to the stack at nearly every use."""

    def _find_singly_assigned_variable(self) -> None:
        """A variable needs no place on the stack if its one assignment comes before each of its uses."""
        blocks = self.func_ir.blocks
        names = {name for name, values in build_definitions(blocks).items() if len(values) == 1}
        lifetime = VariableLifetime(blocks)
        for label, dominators in lifetime.cfg.dominators().items():
            assigned = [lifetime.usedefs.defmap[earlier] for earlier in dominators if earlier < label]
            names -= lifetime.usedefs.usemap[label].difference(*assigned)
        self._singly_assigned_vars = names - analysis.must_use_alloca(blocks)
        self._blk_local_varmap: dict[str, ir.Value] = {}

    def lower_function_body(self) -> ir.Block:
        self._jumps: dict[Any, ir.Instruction] = {}
        entry = super().lower_function_body()
        if self.fndesc.modname.startswith(_NOT_UNROLLED):
            self._forbid_unrolling()
        return entry

    def post_block(self, block: Any) -> None:
        super().post_block(block)
        self._jumps[id(block)] = self.builder.block.terminator

    def _forbid_unrolling(self) -> None:
        """Loops of a constant length are still unrolled."""
        forbidden = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        for header, loop in analysis.compute_cfg_from_blocks(self.blocks).loops().items():
            # LLVM knows a loop by a node that refers to itself, on each jump back to the loop's start.
            node = self.module.add_metadata([str(header)])
            node.operands = node, forbidden
            for block in map(self.blocks.get, loop.body):
                if header in block.terminator.get_targets():
                    self._jumps[id(block)].set_metadata("llvm.loop", node)

    def lower_getitem(
        self, wanted: types.Type, expression: Any, array: Var, index: Var, signature: Any
    ) -> Any:
        if not _is_one_item(*signature.args):
            return super().lower_getitem(wanted, expression, array, index, signature)
        address = self._address(array, index, signature)
        item = self.context.unpack_value(self.builder, signature.args[0].dtype, address)
        return self.context.cast(self.builder, item, signature.return_type, wanted)

    def lower_setitem(self, array: Var, index: Var, value: Var, signature: Any) -> None:
        array_type, index_type, value_type = signature.args
        if _is_one_item(array_type, index_type) and value_type == array_type.dtype:
            address = self._address(array, index, signature)
            self.context.pack_value(self.builder, value_type, self._cast_var(value, value_type), address)
        else:
            super().lower_setitem(array, index, value, signature)

    def _address(self, array: Var, index: Var, signature: Any) -> ir.Value:
        values = list(map(self._cast_var, (array, index), signature.args))
        return item_pointer(self.context, self.builder, signature, values, n_items=1, wraps=True)

    def lower_binop(self, wanted: types.Type, expression: Any, function: Any) -> ir.Value:
        """Numba would type the operator again for each constant, though only a power gains by that."""
        if function in (operator.pow, operator.ipow):
            return super().lower_binop(wanted, expression, function)
        signature = self.fndesc.calltypes[expression]
        operands = list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args))
        result = self._operate(function, operands, signature.args)
        return self.context.cast(self.builder, result, signature.return_type, wanted)

    def _operate(self, function: Any, operands: list[ir.Value], given: Sequence[types.Type]) -> ir.Value:
        typing = _Typing(self.context.typing_context)
        function_type = typing.resolve_value_type(function)
        signature = typing.resolve_function_type(function_type, given, {})
        cast = functools.partial(self.context.cast, self.builder)
        emit = self.context.get_function(function_type, signature)
        return emit(self.builder, list(map(cast, operands, given, signature.args)))

    def _lower_call_normal(self, function: Any, call: Any, signature: Any) -> ir.Value:
        """For `min`, `max` and `view`, Numba would compile a function of its own for each type."""
        if _is_min_or_max(function, signature.args):
            first, second = map(self._cast_var, call.args, signature.args)
            beats = operator.lt if _key_of(function) is min else operator.gt
            return self.builder.select(self._operate(beats, [second, first], signature.args), second, first)
        if _key_of(function) == "array.view" and (signature.recvr.ndim, signature.recvr.layout) == (1, "C"):
            return self._view(self.loadvar(call.func.name), signature.recvr, signature.return_type)
        return super()._lower_call_normal(function, call, signature)

    def _view(self, array: ir.Value, given: types.Array, wanted: types.Array) -> ir.Value:
        """Bytes that are too few for a last item are left out."""
        context, builder = self.context, self.builder
        old = context.make_array(given)(context, builder, array)
        new = context.make_array(wanted)(context, builder)
        new.data = builder.bitcast(old.data, new.data.type)
        new.itemsize = old.itemsize.type(context.get_abi_sizeof(context.get_data_type(wanted.dtype)))
        new.nitems = builder.udiv(builder.mul(old.nitems, old.itemsize), new.itemsize)
        new.shape = cgutils.pack_array(builder, [new.nitems])
        new.strides = cgutils.pack_array(builder, [new.itemsize])
        return new._getvalue()

    def lower_expr(self, wanted: types.Type, expression: Any) -> ir.Value:
        if expression.op == "getiter" and self._is_range_by_ones(expression.value):
            return self._start_range(self.loadvar(expression.value.name))
        if expression.op == "iternext":
            iterator = expression.value.name
            if isinstance(self.typeof(iterator), types.RangeIteratorType):
                return self._advance_range(self.loadvar(iterator))
        return super().lower_expr(wanted, expression)

    def _is_range_by_ones(self, variable: Var) -> bool:
        call, *others = self.func_ir._definitions[variable.name]
        is_plain_call = not others and getattr(call, "op", None) == "call" and call.vararg is None
        return is_plain_call and _key_of(self.typeof(call.func.name)) is range and len(call.args) < 3

    def _start_range(self, bounds: ir.Value) -> ir.Value:
        start, stop, step = cgutils.unpack_tuple(self.builder, bounds, 3)
        following = cgutils.alloca_once_value(self.builder, start)
        n_left = cgutils.alloca_once_value(self.builder, self.builder.sub(stop, start))
        return cgutils.make_anonymous_struct(self.builder, [following, stop, step, n_left])

    def _advance_range(self, iterator: ir.Value) -> ir.Value:
        """The next number, and whether there is one."""
        builder = self.builder
        following, _, step, n_left = cgutils.unpack_tuple(builder, iterator, 4)
        number, count = builder.load(following), builder.load(n_left)
        has_next = builder.icmp_signed(">", count, count.type(0))
        with builder.if_then(has_next):
            builder.store(builder.add(number, step), following)
            builder.store(builder.sub(count, count.type(1), flags=["nsw"]), n_left)
        return cgutils.make_anonymous_struct(builder, [number, has_next])


class _LoweringPass(typed_passes.NativeLowering):
    lowering_class = _Lower


# Linking and optimising


class _Library(JITCodeLibrary):
    """Saves compile time: LLVM optimises once, when a kernel is whole.

    Numba would optimise each function alone, and then the whole twice, to be rid of reference counts.
    """

    def _optimize_functions(self, _: llvm.ModuleRef) -> None:
        pass

    def link_callees(self, module: llvm.ModuleRef) -> None:
        """Link in all that the code calls, once each. Numba would copy a step into every step above it."""
        callees_first: dict[JITCodeLibrary, llvm.ModuleRef] = {}

        def visit(caller: JITCodeLibrary) -> None:
            for callee in caller._linking_libraries:
                if callee in callees_first:
                    continue
                if isinstance(callee, _StepLibrary):
                    visit(callee)
                    callees_first[callee] = callee._final_module
                else:
                    callees_first[callee] = callee._get_module_for_linking()

        visit(self)
        # The linker takes only those functions that are already called.
        for callee_module in reversed(callees_first.values()):
            module.link_in(callee_module, preserve=True)


class _KernelLibrary(_Library):
    def finalize(self) -> None:
        self._codegen._check_llvm_bugs()
        self.link_callees(self._final_module)
        pass_builder = self._codegen._pass_builder()
        pass_builder.getModulePassManager().run(self._final_module, pass_builder)
        self._finalize_final_module()


class _StepLibrary(_Library):
    def finalize(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = llvm.Linkage.linkonce_odr  # LLVM drops it once it is inlined.
        self._finalized = True

    def _get_module_for_linking(self) -> llvm.ModuleRef:
        """For a caller that is plain `njit`, which expects a library to hold all that it calls."""
        module = self._final_module.clone()
        self.link_callees(module)
        return module


# Calls between compiled functions


class _WholeTupleModel(models.TupleModel):
    """Saves compile time: Numba would take a named tuple apart at each call, down to each array's strides."""

    def get_argument_type(self) -> ir.Type:
        return self.get_value_type()

    def as_argument(self, _: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return value

    from_argument = as_argument


@register_model(types.NamedTuple)
def _choose_tuple_model(manager: Any, tuple_type: types.NamedTuple) -> models.TupleModel:
    """The tuples of other libraries keep Numba's own model."""
    is_ours = tuple_type.instance_class.__module__.startswith("bagwood.")
    return (_WholeTupleModel if is_ours else models.TupleModel)(manager, tuple_type)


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


def count_builds(kernel: Dispatcher) -> int:
    """For how many signatures it has code. The public `signatures` hashes each type, which is slow."""
    return len(kernel.overloads)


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
    context: Context,
    builder: ir.IRBuilder,
    signature: Any,
    values: Sequence[ir.Value],
    n_items: int,
    wraps: bool = False,
) -> ir.Value:
    """The address of `array[index]`, in a call whose first two arguments are `array` and `index`.

    A negative index counts from the end if `wraps`. Under NUMBA_BOUNDSCHECK, `n_items` from there on must
    lie in one row.
    """
    array_type, index_type = signature.args[:2]
    field = functools.partial(context.data_model_manager[array_type].get, builder, values[0])
    shape = cgutils.unpack_tuple(builder, field("shape"))
    strides = cgutils.unpack_tuple(builder, field("strides")) if array_type.layout == "A" else None
    if isinstance(index_type, types.BaseTuple):
        typed_indices = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    else:
        typed_indices = [(values[1], index_type)]
    indices = []
    for (index, given), size in zip(typed_indices, shape, strict=True):
        index = context.cast(builder, index, given, types.intp)
        if wraps and given.signed:
            is_negative = builder.icmp_signed("<", index, index.type(0))
            index = builder.select(is_negative, builder.add(index, size), index)
        indices.append(index)
    is_checked = context.enable_boundscheck
    if is_checked and n_items > 1:
        last = builder.add(indices[-1], indices[-1].type(n_items - 1))
        cgutils.do_boundscheck(context, builder, last, shape[-1], len(shape) - 1)
    return cgutils.get_item_pointer2(
        context, builder, field("data"), shape, strides, array_type.layout, indices, boundscheck=is_checked
    )
