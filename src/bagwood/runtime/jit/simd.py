"""Eight numbers handled at once, inside compiled code.

`Lanes` is an LLVM vector. Arithmetic, comparisons, `min` and `max` act on each lane, and a
plain number beside lanes stands for eight copies of itself. LLVM turns this into the widest
instructions that the processor has. Whole numbers are unsigned, and wrap around.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined

LANES = 8
Lanes = Any

_CACHE_LINE = 64
_INDEX = ir.IntType(32)


@inlined
def whole_lanes(length: int) -> int:
    """How many sets of lanes cover `length` items."""
    return (length + LANES - 1) >> 3


class _LanesType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.element).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def aligned_empty(shape: tuple[int, ...], dtype: type) -> Array:
    """An array whose rows start on cache lines, so that no lanes straddle two. Rows may be lengthened."""
    size = np.dtype(dtype).itemsize
    n_bytes = math.prod(shape[:-1]) * -(-shape[-1] * size // _CACHE_LINE) * _CACHE_LINE
    memory = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % _CACHE_LINE
    return memory[skip : skip + n_bytes].view(dtype).reshape(*shape[:-1], -1)


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, LANES), picks))


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: _LanesType) -> Any:
    if isinstance(given, _LanesType):
        return value
    blank = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    number = context.cast(builder, value, given, wanted.element)
    return _shuffle(builder, builder.insert_element(blank, number, _INDEX(0)), blank, [0] * LANES)


def _common_lanes(*operands: Any) -> _LanesType | None:
    found = {operand for operand in operands if isinstance(operand, _LanesType)}
    return found.pop() if len(found) == 1 else None


def _holds_floats(vector: Any) -> bool:
    return not isinstance(vector.type.element, ir.IntType)


def _arithmetic(on_floats: str, on_integers: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, on_floats if _holds_floats(a) else on_integers)(a, b)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: (builder.fcmp_ordered if _holds_floats(a) else builder.icmp_unsigned)(
        sign, a, b
    )


def _extreme(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(_comparison(sign)(builder, a, b), a, b)


def _define(functions: list[Any], emit: Callable[..., Any], result: Any = None) -> None:
    def infer(a: Any, b: Any) -> Any:
        lanes = _common_lanes(a, b)
        return lanes and (result or lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes: Any = _common_lanes(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair, lanes) for pair in pairs))

    for function in functions:
        type_callable(function)(lambda _: infer)
        for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
            lower_builtin(function, *pair)(lower)


_ADD, _MIN, _MAX = _arithmetic("fadd", "add"), _extreme("<"), _extreme(">")
_define([operator.add, operator.iadd], _ADD)
_define([operator.sub, operator.isub], _arithmetic("fsub", "sub"))
_define([operator.mul], _arithmetic("fmul", "mul"))
_define([operator.truediv], ir.IRBuilder.fdiv)
_define([operator.and_, operator.iand], ir.IRBuilder.and_)
_define([operator.or_, operator.ior], ir.IRBuilder.or_)
_define([operator.xor], ir.IRBuilder.xor)
_define([operator.lshift], ir.IRBuilder.shl)
_define([operator.rshift], ir.IRBuilder.lshr)
_define(
    [operator.ne],
    lambda builder, a, b: builder.not_(_comparison("==")(builder, a, b)),
    _LanesType(types.boolean),
)
_define([min], _MIN)
_define([max], _MAX)
for _sign, _function in {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
}.items():
    _define([_function], _comparison(_sign), _LanesType(types.boolean))


def _address(
    context: Any, builder: Any, array_type: Any, array: Any, index_type: Any, index: Any, span: int
) -> Any:
    """Point at `span` items of a C-ordered array. NUMBA_BOUNDSCHECK is obeyed."""
    array = context.make_array(array_type)(context, builder, array)
    given = (
        zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
        if array_type.ndim > 1
        else [(index, index_type)]
    )
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    if context.enable_boundscheck:
        last = [*indices[:-1], builder.add(indices[-1], indices[-1].type(span - 1))]
        cgutils.get_item_pointer(context, builder, array_type, array, last, boundscheck=True)
    return cgutils.get_item_pointer(
        context, builder, array_type, array, indices, boundscheck=context.enable_boundscheck
    )


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The eight items of `array` that start at `index`."""
    lanes = _LanesType(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], index, values[1], LANES)
        vector = context.get_value_type(lanes)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=1, typ=vector)

    return lanes(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes, or eight copies of a number, to `array` from `index` on."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], index, values[1], LANES)
        vector = _as_lanes(context, builder, values[2], value, _LanesType(array.dtype))
        builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)

    return types.none(array, index, value), emit


@intrinsic
def load_word(_: Any, array: Any, index: Any) -> Any:
    """The four bytes that start at item `index`, at any alignment, as a 32-bit number."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], index, values[1], 32 // array.dtype.bitwidth)
        return builder.load(builder.bitcast(address, _INDEX.as_pointer()), align=1, typ=_INDEX)

    return types.uint32(array, index), emit


@intrinsic
def store_word(_: Any, array: Any, index: Any, word: Any) -> Any:
    """Write what `load_word` reads."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], index, values[1], 32 // array.dtype.bitwidth)
        builder.store(values[2], builder.bitcast(address, _INDEX.as_pointer()), align=1)

    return types.none(array, index, types.uint32), emit


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    """Eight copies of a number."""
    lanes = _LanesType(number)
    return lanes(number), lambda context, builder, _, values: _as_lanes(
        context, builder, values[0], number, lanes
    )


@intrinsic
def lane(_: Any, lanes: Any, position: Any) -> Any:
    """The number in one lane."""
    return lanes.element(lanes, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


@intrinsic
def with_lane(_: Any, lanes: Any, position: Any, number: Any) -> Any:
    """`lanes`, with `number` at `position`."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.insert_element(values[0], values[2], values[1])

    return lanes(lanes, types.intp, lanes.element), emit


@intrinsic
def where(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane, as `numpy.where` does. Between two numbers it chooses without a branch."""
    if not isinstance(condition, _LanesType):
        return _choose_number(_, condition, if_true, if_false)
    lanes = _common_lanes(if_true, if_false) or _LanesType(if_true)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = _as_lanes(context, builder, values[1], if_true, lanes)
        return builder.select(values[0], first, _as_lanes(context, builder, values[2], if_false, lanes))

    return lanes(condition, if_true, if_false), emit


def _choose_number(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        choice = builder.select(*values)
        # Without this hint LLVM turns a choice in a loop back into a branch.
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    number = types.unliteral(if_true)
    return number(types.boolean, number, number), emit


@intrinsic
def convert(_: Any, lanes: Any, number_class: Any) -> Any:
    """Floats as whole numbers, or whole numbers and truth values as floats or wider ones."""
    result = _LanesType(number_class.instance_type)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        widen = builder.uitofp if isinstance(result.element, types.Float) else builder.zext
        return (builder.fptoui if _holds_floats(values[0]) else widen)(
            values[0], context.get_value_type(result)
        )

    return result(lanes, number_class), emit


@intrinsic
def reinterpret(_: Any, lanes: Any, number_class: Any) -> Any:
    """The same bits as numbers of another class."""
    result = _LanesType(number_class.instance_type)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(lanes, number_class), emit


@intrinsic
def running_sum(_: Any, lanes: Any) -> Any:
    """Each lane plus those before it."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        sums, zeros = values[0], ir.Constant(values[0].type, None)
        for distance in 1, 2, 4:
            earlier = _shuffle(builder, zeros, sums, [LANES + i - distance for i in range(LANES)])
            sums = _ADD(builder, sums, earlier)
        return sums

    return lanes(lanes), emit


def _reduction(combine: Callable[..., Any]) -> Any:
    def reduce(_: Any, lanes: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            vector = values[0]
            for distance in 4, 2, 1:
                vector = combine(
                    builder, vector, _shuffle(builder, vector, vector, [i ^ distance for i in range(LANES)])
                )
            return builder.extract_element(vector, _INDEX(0))

        return lanes.element(lanes), emit

    return intrinsic(reduce)


total, smallest, largest = _reduction(_ADD), _reduction(_MIN), _reduction(_MAX)


def _as_bits(builder: Any, condition: Any) -> Any:
    return builder.zext(builder.bitcast(condition, ir.IntType(LANES)), ir.IntType(64))


@intrinsic
def as_bits(_: Any, condition: Any) -> Any:
    """A number in which bit j is set if `condition` holds in lane j."""
    return types.int64(condition), lambda _, builder, __, values: _as_bits(builder, values[0])


@intrinsic
def count(_: Any, condition: Any) -> Any:
    """The number of lanes in which `condition` holds."""
    return types.int64(condition), lambda _, builder, __, values: builder.ctpop(_as_bits(builder, values[0]))


@intrinsic
def compress(_: Any, condition: Any, lanes: Any) -> Any:
    """The 32-bit lanes in which `condition` holds, moved to the front. The rest hold anything."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        vector = values[1].type
        signature = ir.FunctionType(vector, [vector, values[0].type, vector])
        name = f"llvm.experimental.vector.compress.v{LANES}i32"
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(function, [values[1], values[0], values[1]])

    return lanes(condition, lanes), emit


@intrinsic
def counting_from(_: Any, first: Any) -> Any:
    """`first`, `first + 1` and so on, as 32-bit numbers."""
    lanes = _LanesType(types.uint32)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        steps = ir.Constant(context.get_value_type(lanes), list(range(LANES)))
        return builder.add(_as_lanes(context, builder, values[0], first, lanes), steps)

    return lanes(first), emit


@intrinsic
def lowest_set_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a 64-bit number that is not 0."""
    return types.intp(types.uint64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def signed_floats(_: Any, lanes: Any) -> Any:
    """Whole numbers as floats, with the top bit read as a sign."""
    result = _LanesType(types.float64)
    return result(lanes), lambda context, builder, _, values: builder.sitofp(
        values[0], context.get_value_type(result)
    )


def _rearrangement(picks: list[int]) -> Any:
    def rearrange(_: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            halves = [
                _shuffle(builder, values[0], values[1], half) for half in (picks[:LANES], picks[LANES:])
            ]
            return context.make_tuple(builder, signature.return_type, halves)

        return types.UniTuple(first, 2)(first, second), emit

    return intrinsic(rearrange)


# Two sets of lanes as eight pairs, and eight pairs as their first and their second items.
zip_pairs = _rearrangement([i // 2 + i % 2 * LANES for i in range(2 * LANES)])
unzip_pairs = _rearrangement([*range(0, 2 * LANES, 2), *range(1, 2 * LANES, 2)])


@intrinsic
def add_pair(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Add two numbers to the items at `index` and after it, in one step."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = ir.VectorType(values[2].type, 2)
        pair = ir.Constant(vector, ir.Undefined)
        for i in 0, 1:
            pair = builder.insert_element(pair, values[2 + i], _INDEX(i))
        address = _address(context, builder, array, values[0], index, values[1], 2)
        address = builder.bitcast(address, vector.as_pointer())
        builder.store(_ADD(builder, builder.load(address, align=1, typ=vector), pair), address, align=1)

    return types.none(array, index, array.dtype, array.dtype), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an item into the cache, without waiting for it."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.bitcast(
            _address(context, builder, array, values[0], index, values[1], 1), cgutils.voidptr_t
        )
        signature = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        # For reading, into the nearest cache, as data.
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.none(array, index), emit
