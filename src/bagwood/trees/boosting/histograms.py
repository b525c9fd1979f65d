"""Sum gradients by bin, in whole numbers.

Whole numbers add up to the same bits in any order, so threads may share the rows as they like, and
a parent less one child is exactly the other. Each tree quantizes its gradients and hessians, on scales
at which their totals nearly fill the fraction of a float.

A row or a bin is a pair of numbers, side by side in a flat array: the gradient, and the *packed*
hessian, `hessian << count_bits | n_rows`. One addition of pairs so sums all three.
"""

import math
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable, overrides
from bagwood.runtime.jit.simd import LANES, Lanes, add_pair, load, prefetch, reinterpret, store, whole_lanes
from bagwood.trees.boosting.bins.feature_bundling import BLOCK, ColumnBlocks, count_blocks
from bagwood.trees.boosting.bins.sparse import SparseCodes
from bagwood.trees.boosting.records import RoundState
from bagwood.trees.boosting.workspace import DRAWN, RowShards

# Of 64 bits, one is the sign and one is left for rounding up.
PACKED_BITS = 62
# A total of this many bits, even once rounded up, is within the range of `as_floats`.
SUM_BITS = 50
_FLOAT_OF_ZERO = 1.5 * 2.0**52
_BITS_OF_ZERO = 0x4338000000000000
_PREFETCH_DISTANCE = 48


@inlined
def scale_to_bits(amount: float, bits: int) -> float:
    """The power of two that brings an amount to just under 2**bits."""
    return math.ldexp(1.0, bits - math.frexp(max(amount, 1e-100))[1])


@inlined
def as_floats(numbers: Lanes) -> Lanes:
    """Whole numbers within 2**51 of 0, exactly. Only AVX-512 has an instruction for wider ones.

    Floats near `_FLOAT_OF_ZERO` lie 1 apart, so adding a number to its bits adds the same to its value.
    """
    return reinterpret(numbers + _BITS_OF_ZERO, np.float64) - _FLOAT_OF_ZERO


@inlined
def count_in(packed: Any, state: RoundState) -> Any:
    """The number of rows in a packed sum, or in lanes of them."""
    return packed & ((1 << state.count_bits) - 1)


@inlined
def hessian_in(packed: Any, state: RoundState) -> Any:
    """The quantized hessian in a packed sum, or in lanes of them."""
    return packed >> state.count_bits


@inlined
def quantize(gradients: Array, quantized: Array, state: RoundState) -> tuple[int, int]:
    """Turn pairs of gradient and hessian into pairs of whole numbers. Gives the sums of those."""
    # Locals stay in registers. The fields would be read again after each write.
    gradient_scale = state.gradient_scale
    hessian_scale = state.hessian_scale
    count_bits = state.count_bits
    gradient_sum = packed_sum = 0
    for i in range(len(gradients) // 2):
        gradient = signed(gradients[2 * i] * gradient_scale)
        # Every row keeps some hessian, so that nothing is divided by zero.
        hessian = max(signed(gradients[2 * i + 1] * hessian_scale + 0.5), 1)
        packed = hessian << count_bits | 1
        quantized[2 * i] = gradient
        quantized[2 * i + 1] = packed
        gradient_sum += gradient
        packed_sum += packed
    return gradient_sum, packed_sum


@inlined
def sum_quantized(quantized: Array, rows: Array) -> tuple[int, int]:
    gradient_sum = packed_sum = 0
    for row in rows:
        gradient_sum += quantized[2 * row]
        packed_sum += quantized[2 * row + 1]
    return gradient_sum, packed_sum


@inlined
def _row_ahead(rows: Array, i: int) -> int:
    """The row to prefetch while at place `i`. A node's rows are too scattered for the processor to guess."""
    return signed(rows[unsigned(min(i + _PREFETCH_DISTANCE, len(rows) - 1))])


@inlined
def is_gathered(columns: ColumnBlocks, node: int) -> bool:
    """Whether a node's pairs are first copied together, which pays if several blocks read them.

    The root's are together already.
    """
    return (count_blocks(columns) > 1) & (node > 0)


@inlined
def gather_quantized(shards: RowShards, shard: int, node: int) -> None:
    start, stop = shards.ranges[shard, node, DRAWN, 0], shards.ranges[shard, node, DRAWN, 1]
    rows = shards.rows[start:stop]
    quantized = shards.quantized
    gathered = shards.gathered[2 * start : 2 * stop]
    for i in range(len(rows)):
        prefetch(quantized, 2 * _row_ahead(rows, i))
        row = signed(rows[i])
        # Both are read before either is written, so that they can move as one vector.
        gathered[2 * i], gathered[2 * i + 1] = quantized[2 * row], quantized[2 * row + 1]


@inlined
def clear(histogram: Array, columns: ColumnBlocks, block: int) -> None:
    first, stop = columns.block_starts[block], columns.block_starts[block + 1]
    for at in range(2 * columns.starts[first], 2 * columns.starts[stop], LANES):
        store(histogram, at, 0)


@inlined
def clear_bins(histogram: Array, n_bins: int) -> None:
    for i in range(2 * whole_lanes(n_bins)):
        store(histogram, i * LANES, 0)


@overridable
def add_rows(
    histogram: Array, columns: ColumnBlocks, block: int, shards: RowShards, shard: int, node: int
) -> None:
    """Add one shard of a node to the bins of one block. Most of a fit's time is spent here."""
    start, stop = shards.ranges[shard, node, DRAWN, 0], shards.ranges[shard, node, DRAWN, 1]
    rows = shards.rows[start:stop]
    reads_gathered = is_gathered(columns, node)
    pairs = shards.gathered[2 * start : 2 * stop] if reads_gathered else shards.quantized

    first_column = columns.block_starts[block]
    n_columns = columns.block_starts[block + 1] - first_column
    starts = columns.starts[first_column:]
    # A tuple stays in registers. An array would be read again after each write.
    first_bins = (
        starts[0],
        starts[min(1, n_columns)],
        starts[min(2, n_columns)],
        starts[min(3, n_columns)],
        starts[min(4, n_columns)],
        starts[min(5, n_columns)],
        starts[min(6, n_columns)],
        starts[min(7, n_columns)],
    )
    block_codes = columns.codes[block]
    codes = block_codes.reshape(block_codes.size)

    for i in range(len(rows)):
        prefetch(codes, _row_ahead(rows, i) * BLOCK)
        row = signed(rows[i])
        if not reads_gathered:
            prefetch(pairs, 2 * _row_ahead(rows, i))
        at = 2 * (i if reads_gathered else row)
        gradient, packed = pairs[unsigned(at)], pairs[unsigned(at + 1)]
        # A constant bound lets the loop be unrolled.
        for j in range(BLOCK):
            if j >= n_columns:
                break
            add_pair(histogram, 2 * (first_bins[j] + codes[unsigned(row * BLOCK + j)]), gradient, packed)


@overrides(add_rows, SparseCodes)
def _add_sparse_rows(
    histogram: Array, columns: ColumnBlocks, block: int, shards: RowShards, shard: int, node: int
) -> None:
    row_starts = columns.codes.row_starts[block]
    for row in shards.rows[shards.ranges[shard, node, DRAWN, 0] : shards.ranges[shard, node, DRAWN, 1]]:
        gradient, packed = shards.quantized[2 * row], shards.quantized[2 * row + 1]
        for code in columns.codes.codes[row_starts[row] : row_starts[row + 1]]:
            add_pair(histogram, 2 * code, gradient, packed)


@inlined
def merge(histogram: Array, shard_histograms: Array, columns: ColumnBlocks, column: int) -> None:
    """Sum the shards' histograms of a column."""
    for at in range(2 * columns.starts[column], 2 * columns.starts[column + 1], LANES):
        sums = load(shard_histograms, (0, at))
        for shard in range(1, len(shard_histograms)):
            sums += load(shard_histograms, (shard, at))
        store(histogram, at, sums)


@inlined
def subtract(histogram: Array, sibling: Array, columns: ColumnBlocks, column: int) -> None:
    """Turn a parent's histogram of a column into that of its larger child."""
    for at in range(2 * columns.starts[column], 2 * columns.starts[column + 1], LANES):
        store(histogram, at, load(histogram, at) - load(sibling, at))
