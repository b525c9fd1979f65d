"""Eight numbers handled at once, inside compiled code.

`Lanes` is an LLVM vector. Arithmetic, comparisons, `min` and `max` act on each lane, and a plain number
beside lanes is repeated in each. Integers are unsigned, and wrap around. `min(a, b)` is `a if a < b else b`,
and `max` is alike, so both give `b` if either is NaN.

LLVM uses the widest instructions that the processor has. The order of operations is fixed here,
so every processor gives the same bits.

Numba calls an `@intrinsic` while it compiles, with the types of the arguments after one that callers do
not pass. It gives the call's signature, as `result(*arguments)`, and a function that emits the instructions.
"""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.extending import intrinsic

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.lanes_type import (
    INT32,
    BinaryEmitter,
    LanesType,
    common_lanes,
    emit_add,
    emit_broadcast,
    emit_max,
    emit_min,
    emit_shuffle,
    holds_floats,
)
from bagwood.runtime.jit.lanes_type import LANES as LANES
from bagwood.runtime.jit.numba_internals import (
    Context,
    constant_table,
    item_pointer,
    llvm_type,
    make_tuple,
    vector_bits,
)

Lanes = Any  # They exist only in compiled code, so Python has no class for them.
Values = Sequence[Value]
Intrinsic = tuple[Any, Callable[..., Value | None]]

_CACHE_LINE = 64
_BYTE = ir.IntType(8)
_SIXTEEN_BYTES = ir.VectorType(_BYTE, 16)


@inlined
def whole_lanes(length: int) -> int:
    """How many sets of lanes cover `length` items: ceil(length / 8)."""
    return (length + LANES - 1) >> 3


@inlined
def first_lanes(n_lanes: int) -> int:
    """The bits of the first `n_lanes` lanes, or of all eight."""
    return (1 << min(n_lanes, LANES)) - 1


def aligned_empty(shape: tuple[int, ...], dtype: type) -> Array:
    """An array whose rows start on cache lines, so that no lanes straddle two. Rows may be lengthened."""
    lines_in_a_row = -(-shape[-1] * np.dtype(dtype).itemsize // _CACHE_LINE)
    n_bytes = math.prod(shape[:-1]) * lines_in_a_row * _CACHE_LINE
    memory = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))
    start = -address % _CACHE_LINE
    return memory[start : start + n_bytes].view(dtype).reshape(*shape[:-1], -1)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> Array:
    """As `aligned_empty`, filled with zeros."""
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


# Reading and writing arrays. An index is a number, or a tuple for an array of several dimensions.


def _emit_load(builder: IRBuilder, pointer: Value, loaded: ir.Type) -> Value:
    return builder.load(builder.bitcast(pointer, loaded.as_pointer()), align=1, typ=loaded)


def _emit_store(builder: IRBuilder, pointer: Value, value: Value) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


@intrinsic
def load(_: Any, array: types.Type, index: types.Type) -> Intrinsic:
    """The eight items of `array` that start at `index`."""
    lanes = LanesType(array.dtype)

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        pointer = item_pointer(context, builder, signature, values, LANES)
        return _emit_load(builder, pointer, llvm_type(context, lanes))

    return lanes(array, index), emit


@intrinsic
def store(_: Any, array: types.Type, index: types.Type, value: types.Type) -> Intrinsic:
    """Write lanes, or a number eight times, to `array` from `index` on."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> None:
        pointer = item_pointer(context, builder, signature, values, LANES)
        vector = emit_broadcast(context, builder, values[2], value, LanesType(array.dtype))
        _emit_store(builder, pointer, vector)

    return types.none(array, index, value), emit


@intrinsic
def load_word(_: Any, array: types.Type, index: types.Type) -> Intrinsic:
    """The four bytes that start at item `index`, at any alignment, as a 32-bit number."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        pointer = item_pointer(context, builder, signature, values, 32 // array.dtype.bitwidth)
        return _emit_load(builder, pointer, INT32)

    return types.uint32(array, index), emit


@intrinsic
def store_word(_: Any, array: types.Type, index: types.Type, word: types.Type) -> Intrinsic:
    """Write what `load_word` reads."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> None:
        pointer = item_pointer(context, builder, signature, values, 32 // array.dtype.bitwidth)
        _emit_store(builder, pointer, values[2])

    return types.none(array, index, types.uint32), emit


@intrinsic
def add_pair(
    _: Any, array: types.Type, index: types.Type, first: types.Type, second: types.Type
) -> Intrinsic:
    """Add two numbers to the items at `index` and after it, in one instruction."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> None:
        pair = ir.Constant(ir.VectorType(values[2].type, 2), ir.Undefined)
        pair = builder.insert_element(pair, values[2], INT32(0))
        pair = builder.insert_element(pair, values[3], INT32(1))
        pointer = item_pointer(context, builder, signature, values, 2)
        _emit_store(builder, pointer, emit_add(builder, _emit_load(builder, pointer, pair.type), pair))

    return types.none(array, index, array.dtype, array.dtype), emit


@intrinsic
def prefetch(_: Any, array: types.Type, index: types.Type) -> Intrinsic:
    """Start to bring an item into the processor's cache, without waiting for it."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> None:
        pointer = item_pointer(context, builder, signature, values, 1)
        pointer = builder.bitcast(pointer, ir.IntType(8).as_pointer())
        # The flags mean: for reading, into the nearest cache, as data.
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, INT32(0), INT32(3), INT32(1)])

    return types.none(array, index), emit


def _emit_call(builder: IRBuilder, name: str, result: ir.Type, arguments: Values) -> Value:
    """Call one of LLVM's own functions."""
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=function_type), arguments)


# Making lanes, and taking them apart


@intrinsic
def repeat(_: Any, number: types.Type) -> Intrinsic:
    """`number` in each lane."""
    lanes = LanesType(number)

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        return emit_broadcast(context, builder, values[0], number, lanes)

    return lanes(number), emit


@intrinsic
def counting_from(_: Any, first: types.Type) -> Intrinsic:
    """`first`, `first + 1` and so on, as 32-bit numbers."""
    lanes = LanesType(types.uint32)

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        offsets = ir.Constant(llvm_type(context, lanes), list(range(LANES)))
        return builder.add(emit_broadcast(context, builder, values[0], first, lanes), offsets)

    return lanes(first), emit


@intrinsic
def lane(_: Any, lanes: LanesType, position: types.Type) -> Intrinsic:
    """The number in one lane."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        return builder.extract_element(*values)

    return lanes.element(lanes, types.intp), emit


@intrinsic
def with_lane(_: Any, lanes: LanesType, position: types.Type, number: types.Type) -> Intrinsic:
    """`lanes`, with `number` at `position`."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        return builder.insert_element(values[0], values[2], values[1])

    return lanes(lanes, types.intp, lanes.element), emit


# Changing the type of each lane


@intrinsic
def convert(_: Any, lanes: LanesType, number_class: types.Type) -> Intrinsic:
    """Each lane as a number of another class. If that is an integer, the lane must fit it."""
    result = LanesType(number_class.instance_type)

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        if holds_floats(values[0]):
            return builder.fptoui(values[0], llvm_type(context, result))
        if isinstance(result.element, types.Float):
            return builder.uitofp(values[0], llvm_type(context, result))
        is_narrower = llvm_type(context, result).element.width < values[0].type.element.width
        return (builder.trunc if is_narrower else builder.zext)(values[0], llvm_type(context, result))

    return result(lanes, number_class), emit


@intrinsic
def signed_floats(_: Any, lanes: LanesType) -> Intrinsic:
    """Integers as floats, with the top bit read as a sign."""
    result = LanesType(types.float64)

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        return builder.sitofp(values[0], llvm_type(context, result))

    return result(lanes), emit


@intrinsic
def reinterpret(_: Any, lanes: LanesType, number_class: types.Type) -> Intrinsic:
    """The same bits as numbers of another class."""
    result = LanesType(number_class.instance_type)

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        return builder.bitcast(values[0], llvm_type(context, result))

    return result(lanes, number_class), emit


# Conditions


@intrinsic
def where(_: Any, condition: types.Type, if_true: types.Type, if_false: types.Type) -> Intrinsic:
    """Choose lane by lane, as `numpy.where` does. On a plain condition it chooses without a branch."""
    if not isinstance(condition, LanesType):
        return _choose_number(types.unliteral(if_true))
    lanes = common_lanes(if_true, if_false) or LanesType(if_true)

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        first = emit_broadcast(context, builder, values[1], if_true, lanes)
        second = emit_broadcast(context, builder, values[2], if_false, lanes)
        return builder.select(values[0], first, second)

    return lanes(condition, if_true, if_false), emit


def _choose_number(number: types.Type) -> Intrinsic:
    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        choice = builder.select(*values)
        # Without this hint LLVM turns a choice in a loop back into a branch.
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return number(types.boolean, number, number), emit


def _emit_bits(builder: IRBuilder, condition: Value) -> Value:
    return builder.zext(builder.bitcast(condition, ir.IntType(LANES)), ir.IntType(64))


@intrinsic
def as_bits(_: Any, condition: LanesType) -> Intrinsic:
    """A number in which bit j is set if `condition` holds in lane j."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        return _emit_bits(builder, values[0])

    return types.int64(condition), emit


@intrinsic
def lowest_set_bit(_: Any, bits: types.Type) -> Intrinsic:
    """The position of the lowest set bit of a 64-bit number that is not 0."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        is_never_zero = ir.Constant(ir.IntType(1), 1)
        return builder.cttz(values[0], is_never_zero)

    return types.intp(types.uint64), emit


@intrinsic
def count(_: Any, condition: LanesType) -> Intrinsic:
    """The number of lanes in which `condition` holds."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        return builder.ctpop(_emit_bits(builder, values[0]))

    return types.int64(condition), emit


@intrinsic
def add_where(_: Any, condition: LanesType, sums: LanesType, amounts: types.Type) -> Intrinsic:
    """`where(condition, sums + amounts, sums)`, except that a sum of -0.0 may become 0.0."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        holds, before, _ = values
        added = emit_broadcast(context, builder, values[2], amounts, sums)
        if vector_bits(context) == 512:  # This is one instruction there.
            return builder.select(holds, emit_add(builder, before, added), before)
        return emit_add(builder, before, builder.select(holds, added, ir.Constant(added.type, None)))

    return sums(condition, sums, amounts), emit


@intrinsic
def store_where(
    _: Any, array: types.Type, index: types.Type, chosen: types.Type, lanes: LanesType
) -> Intrinsic:
    """Write some 32-bit lanes side by side, from `index` on. Gives their number.

    `chosen` has a bit for each, as from `as_bits`. All eight items from `index` on may be overwritten.
    """

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        bits, vector = values[2:]
        pointer = item_pointer(context, builder, signature, values, LANES)
        if vector_bits(context) == 512:
            holds = builder.bitcast(builder.trunc(bits, _BYTE), ir.VectorType(ir.IntType(1), LANES))
            name = f"llvm.experimental.vector.compress.v{LANES}i32"
            _emit_store(builder, pointer, _emit_call(builder, name, vector.type, [vector, holds, vector]))
        elif vector_bits(context) == 256:
            _emit_store(builder, pointer, _emit_compress(builder, bits, vector, LANES))
        else:
            # Such processors can shuffle only the bytes of one register, which holds half of the lanes.
            low_bits = builder.and_(bits, bits.type(0b1111))
            high_bits = builder.lshr(bits, bits.type(4))
            for half, half_bits in enumerate([low_bits, high_bits]):
                picks = ir.Constant(ir.VectorType(INT32, 4), list(range(4 * half, 4 * half + 4)))
                as_bytes = builder.bitcast(builder.shuffle_vector(vector, vector, picks), _SIXTEEN_BYTES)
                _emit_store(builder, pointer, _emit_compress(builder, half_bits, as_bytes, 4))
                pointer = builder.gep(pointer, [builder.ctpop(half_bits)], source_etype=INT32)
        return builder.ctpop(bits)

    return types.int64(array, index, types.int64, lanes), emit


def _emit_compress(builder: IRBuilder, bits: Value, vector: Value, n_lanes: int) -> Value:
    """Move the lanes whose bits are set to the front, by a table with a shuffle for each value of `bits`."""
    n_items = vector.type.count
    items_in_a_lane = n_items // n_lanes
    is_set = np.arange(1 << n_lanes)[:, None] >> np.arange(n_items) // items_in_a_lane & 1
    shuffles = np.argsort(1 - is_set, axis=1, kind="stable").astype(np.uint8)
    constant = ir.Constant(ir.ArrayType(_BYTE, shuffles.size), bytearray(shuffles.tobytes()))
    table = constant_table(builder, f"compress_{n_lanes}_lanes", constant)
    address = builder.gep(table, [INT32(0), builder.mul(bits, bits.type(n_items))])
    picks = _emit_load(builder, address, ir.VectorType(_BYTE, n_items))
    if vector.type.element != _BYTE:
        picks = builder.zext(picks, vector.type)
    # LLVM turns these into one instruction.
    result = vector
    for item in map(INT32, range(n_items)):
        picked = builder.extract_element(vector, builder.extract_element(picks, item))
        result = builder.insert_element(result, picked, item)
    return result


# Across lanes


@intrinsic
def running_sum(_: Any, lanes: LanesType) -> Intrinsic:
    """Each lane plus those before it, by three shifts and additions (Hillis and Steele's scan)."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        sums = values[0]
        zeros = ir.Constant(sums.type, None)
        for distance in 1, 2, 4:
            earlier = emit_shuffle(builder, zeros, sums, [LANES + i - distance for i in range(LANES)])
            sums = emit_add(builder, sums, earlier)
        return sums

    return lanes(lanes), emit


def _reduction(lanes: LanesType, combine: BinaryEmitter) -> Intrinsic:
    """Combine the lanes that are 4 apart, then 2, then 1."""

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        vector = values[0]
        for distance in 4, 2, 1:
            partners = emit_shuffle(builder, vector, vector, [i ^ distance for i in range(LANES)])
            vector = combine(builder, vector, partners)
        return builder.extract_element(vector, INT32(0))

    return lanes.element(lanes), emit


@intrinsic
def total(_: Any, lanes: LanesType) -> Intrinsic:
    """The sum of the lanes."""
    return _reduction(lanes, emit_add)


@intrinsic
def smallest(_: Any, lanes: LanesType) -> Intrinsic:
    """The least of lanes that hold no NaN."""
    return _reduction(lanes, emit_min)


@intrinsic
def largest(_: Any, lanes: LanesType) -> Intrinsic:
    """The greatest of lanes that hold no NaN."""
    return _reduction(lanes, emit_max)


def _rearrangement(lanes: LanesType, picks: list[int]) -> Intrinsic:
    """Two sets of lanes from two. Laid end to end, item j of the result is item `picks[j]` of the input."""
    result = types.UniTuple(lanes, 2)

    def emit(context: Context, builder: IRBuilder, signature: Any, values: Values) -> Value:
        first = emit_shuffle(builder, values[0], values[1], picks[:LANES])
        second = emit_shuffle(builder, values[0], values[1], picks[LANES:])
        return make_tuple(context, builder, result, [first, second])

    return result(lanes, lanes), emit


@intrinsic
def zip_pairs(_: Any, first: LanesType, second: LanesType) -> Intrinsic:
    """From lanes a and b, the two sets of lanes a0 b0 ... a3 b3 and a4 b4 ... a7 b7."""
    return _rearrangement(first, [start + i for i in range(LANES) for start in (0, LANES)])


@intrinsic
def unzip_pairs(_: Any, first: LanesType, second: LanesType) -> Intrinsic:
    """Undo `zip_pairs`: the first items of eight pairs, and their second items."""
    return _rearrangement(first, [*range(0, 2 * LANES, 2), *range(1, 2 * LANES, 2)])
