"""Teach Numba the type `Lanes` and its operators. Kernels import `simd.py`, which describes both."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from bagwood.runtime.jit.numba_internals import Context, cast_number, llvm_type, register_vector_model

LANES = 8
INT32 = ir.IntType(32)

# Emits the instructions that combine two vectors, lane by lane.
BinaryEmitter = Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]


class LanesType(types.Type):
    """Numba's type for `LANES` numbers of the type `element`."""

    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


register_vector_model(LanesType, LANES)


def common_lanes(*operands: types.Type) -> LanesType | None:
    """The type of those operands that are lanes, or None unless there is just one such type."""
    found = {operand for operand in operands if isinstance(operand, LanesType)}
    return found.pop() if len(found) == 1 else None


def holds_floats(vector: ir.Value) -> bool:
    return not isinstance(vector.type.element, ir.IntType)


def emit_shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, picks: list[int]) -> ir.Value:
    """Lane j is item `picks[j]` of the two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, LANES), picks))


def emit_broadcast(
    context: Context, builder: ir.IRBuilder, value: ir.Value, given: types.Type, wanted: LanesType
) -> ir.Value:
    """Lanes as they are, or a number cast to the wanted type and repeated in each lane."""
    if isinstance(given, LanesType):
        return value
    blank = ir.Constant(llvm_type(context, wanted), ir.Undefined)
    number = cast_number(context, builder, value, given, wanted.element)
    in_first_lane = builder.insert_element(blank, number, INT32(0))
    return emit_shuffle(builder, in_first_lane, blank, [0] * LANES)


def emit_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fadd(a, b) if holds_floats(a) else builder.add(a, b)


def _emit_subtract(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fsub(a, b) if holds_floats(a) else builder.sub(a, b)


def _emit_multiply(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fmul(a, b) if holds_floats(a) else builder.mul(a, b)


def _emit_compare(sign: str, builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fcmp_ordered(sign, a, b) if holds_floats(a) else builder.icmp_unsigned(sign, a, b)


def _emit_not_equal(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """An ordered `!=` would be false for NaN."""
    return builder.not_(_emit_compare("==", builder, a, b))


def emit_min(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(_emit_compare("<", builder, a, b), a, b)


def emit_max(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(_emit_compare(">", builder, a, b), a, b)


def _define(function: Callable[..., Any], emit: BinaryEmitter, result: LanesType | None = None) -> None:
    """Let `function` take lanes, or lanes and a number. By default it gives lanes of the same type."""

    def infer(a: types.Type, b: types.Type) -> LanesType | None:
        lanes = common_lanes(a, b)
        if lanes is None:
            return None
        return result or lanes

    def lower(
        context: Context, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]
    ) -> ir.Value:
        lanes = common_lanes(*signature.args)
        assert lanes is not None
        a = emit_broadcast(context, builder, values[0], signature.args[0], lanes)
        b = emit_broadcast(context, builder, values[1], signature.args[1], lanes)
        return emit(builder, a, b)

    type_callable(function)(lambda _: infer)
    for operands in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *operands)(lower)


_define(operator.add, emit_add)
_define(operator.iadd, emit_add)
_define(operator.sub, _emit_subtract)
_define(operator.isub, _emit_subtract)
_define(operator.mul, _emit_multiply)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.iand, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.ior, ir.IRBuilder.or_)
_define(operator.xor, ir.IRBuilder.xor)
_define(operator.lshift, ir.IRBuilder.shl)
_define(operator.rshift, ir.IRBuilder.lshr)
_define(min, emit_min)
_define(max, emit_max)

_CONDITION = LanesType(types.boolean)
_define(operator.lt, functools.partial(_emit_compare, "<"), _CONDITION)
_define(operator.le, functools.partial(_emit_compare, "<="), _CONDITION)
_define(operator.eq, functools.partial(_emit_compare, "=="), _CONDITION)
_define(operator.gt, functools.partial(_emit_compare, ">"), _CONDITION)
_define(operator.ge, functools.partial(_emit_compare, ">="), _CONDITION)
_define(operator.ne, _emit_not_equal, _CONDITION)
