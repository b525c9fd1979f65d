"""Sum gradients by bin, in whole numbers.

Whole numbers add up to the same bits in any order, so threads may share the rows as they like, and
a parent less one child is exactly the other. Each tree scales its gradients and hessians so that
their totals nearly fill 64 bits. A bin holds two sums: the gradient, and the *mass*, which is the
hessian in its high bits and the number of rows in its low `count_bits`.
"""

import math
from typing import Any

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import LANES, add_pair, load, prefetch, store
from bagwood.trees.boosting.feature_bundling import BLOCK, Columns
from bagwood.trees.boosting.workspace import Shards

# A shard's parts: the rows that the tree is grown on, and those that only follow its splits.
DRAWN, FOLLOWING = range(2)
_LOOK_AHEAD = 48


@inlined
def _row_ahead(rows: Array, i: int) -> int:
    """A node's rows are scattered, so what is to be read of this one is best asked for now."""
    return signed(rows[unsigned(min(i + _LOOK_AHEAD, len(rows) - 1))])


@inlined
def scale_to_bits(amount: float, bits: int) -> float:
    """The power of two that brings an amount to just under 2**bits."""
    return math.ldexp(1.0, bits - math.frexp(max(amount, 1e-100))[1])


@inlined
def count_in(mass: Any, plan: Any) -> Any:
    return mass & (1 << plan.count_bits) - 1


@inlined
def hessian_in(mass: Any, plan: Any) -> Any:
    return mass >> plan.count_bits


@inlined
def round_amounts(gradients: Array, amounts: Array, plan: Any) -> tuple[int, int]:
    """Turn some rows' gradients and hessians into their amounts. Gives the sums of those."""
    gradient_scale, hessian_scale, count_bits = plan.gradient_scale, plan.hessian_scale, plan.count_bits
    gradient_sum = mass_sum = 0
    for i in range(len(gradients) // 2):
        gradient = signed(gradients[2 * i] * gradient_scale)
        # Every row keeps some hessian, so that nothing is divided by zero.
        mass = max(signed(gradients[2 * i + 1] * hessian_scale + 0.5), 1) << count_bits | 1
        amounts[2 * i], amounts[2 * i + 1] = gradient, mass
        gradient_sum, mass_sum = gradient_sum + gradient, mass_sum + mass
    return gradient_sum, mass_sum


@inlined
def sum_amounts(shards: Shards, shard: int, node: int) -> tuple[int, int]:
    gradient_sum = mass_sum = 0
    for row in shards.rows[shards.ranges[shard, node, DRAWN, 0] : shards.ranges[shard, node, DRAWN, 1]]:
        gradient_sum, mass_sum = (
            gradient_sum + shards.amounts[2 * row],
            mass_sum + shards.amounts[2 * row + 1],
        )
    return gradient_sum, mass_sum


@inlined
def is_gathered(columns: Columns, node: int) -> bool:
    """Amounts that several blocks read are worth laying side by side. The root's already lie so."""
    return (len(columns.codes) > 1) & (node > 0)


@inlined
def gather_amounts(shards: Shards, shard: int, node: int) -> None:
    start, stop = shards.ranges[shard, node, DRAWN, 0], shards.ranges[shard, node, DRAWN, 1]
    rows, amounts, gathered = shards.rows[start:stop], shards.amounts, shards.gathered[2 * start : 2 * stop]
    for i in range(len(rows)):
        prefetch(amounts, 2 * _row_ahead(rows, i))
        row = signed(rows[i])
        gathered[2 * i], gathered[2 * i + 1] = amounts[2 * row], amounts[2 * row + 1]


@inlined
def clear(histogram: Array, columns: Columns, block: int) -> None:
    first, stop = columns.block_starts[block], columns.block_starts[block + 1]
    for at in range(2 * columns.starts[first], 2 * columns.starts[stop], LANES):
        store(histogram, at, 0)


@inlined
def add_rows(histogram: Array, columns: Columns, block: int, shards: Shards, shard: int, node: int) -> None:
    """Add one shard of a node to the bins of one block. Most of a fit's time is spent here."""
    start, stop = shards.ranges[shard, node, DRAWN, 0], shards.ranges[shard, node, DRAWN, 1]
    rows, codes, by_place = shards.rows[start:stop], columns.codes[block], is_gathered(columns, node)
    amounts = shards.gathered[2 * start : 2 * stop] if by_place else shards.amounts
    first, width = columns.block_starts[block], columns.block_starts[block + 1] - columns.block_starts[block]
    # A tuple stays in registers. An array would be read again after each write.
    at = columns.starts[first:]
    offsets = (
        at[0],
        at[min(1, width)],
        at[min(2, width)],
        at[min(3, width)],
        at[min(4, width)],
        at[min(5, width)],
        at[min(6, width)],
        at[min(7, width)],
    )
    flat = codes.reshape(codes.size)
    for i in range(len(rows)):
        prefetch(flat, _row_ahead(rows, i) * BLOCK)
        row = signed(rows[i])
        if not by_place:
            prefetch(amounts, 2 * _row_ahead(rows, i))
        pair = 2 * (i if by_place else row)
        gradient, mass = amounts[unsigned(pair)], amounts[unsigned(pair + 1)]
        for j in range(BLOCK):
            if j >= width:
                break
            add_pair(histogram, 2 * (offsets[j] + flat[unsigned(row * BLOCK + j)]), gradient, mass)


@inlined
def merge(histogram: Array, parts: Array, columns: Columns, column: int) -> None:
    """Sum the shards' histograms of a column."""
    for at in range(2 * columns.starts[column], 2 * columns.starts[column + 1], LANES):
        sums = load(parts, (0, at))
        for shard in range(1, len(parts)):
            sums += load(parts, (shard, at))
        store(histogram, at, sums)


@inlined
def subtract(histogram: Array, sibling: Array, columns: Columns, column: int) -> None:
    """Turn a parent's histogram of a column into that of its larger child."""
    for at in range(2 * columns.starts[column], 2 * columns.starts[column + 1], LANES):
        store(histogram, at, load(histogram, at) - load(sibling, at))
