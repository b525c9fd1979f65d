"""Where missing values go. Nothing is imputed: each split learns a side for them.

1. If some of a node's rows lack the feature, each cut is scored twice: with all those rows on the right,
   and with all on the left. The higher gain wins, and a tie goes to the right.
2. One more split is tried then: the rows that have a value against those that lack it.
3. If none of the node's rows lacks the feature, a value that is missing in prediction follows the heavier
   child, and the right one on a tie.

A level that a tree's bag lacks counts as missing.
"""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import LANES, Lanes, load, repeat, store, total, where
from bagwood.trees.cart.node_stats import NodeStats, sets_of, summed_channels
from bagwood.trees.ranks.ranked_rows import MISSING

RIGHT, LEFT = range(2)
# The threshold of rule 2's split. No value lies above it, so only missing values go right.
PRESENT_VERSUS_MISSING = np.inf


@inlined
def sides_to_try(has_missing: bool) -> range:
    """Rule 1: RIGHT, and then LEFT if there is anything to put there."""
    return range(2 if has_missing else 1)


@inlined
def key_limit(last_key: int, has_missing: bool, side: int) -> int:
    """Rule 2. The keys below this limit are cuts, which leave some row on each side.

    `last_key` has every value on its left, so it is a cut only if missing values are on its right.
    """
    parts_present_from_missing = has_missing & (side == RIGHT)
    return last_key + 1 if parts_present_from_missing else last_key


@inlined
def missing_goes_left(has_missing: bool, best_side: int, left_weight: float, weight: float) -> bool:
    """The side that a split stores: the one that scored best, or by rule 3 the heavier."""
    return where(has_missing, best_side == LEFT, 2 * left_weight > weight)


@inlined
def sum_missing(ranks: Array, amounts: Array, channels: Array, node: NodeStats, missing_sums: Array) -> None:
    """Sum each channel over the rows whose value is missing. Scoring adds that to the side being tried."""
    for number in summed_channels(node):
        channel = channels[number]
        sums = repeat(0.0)
        for i in sets_of(channel):
            is_missing = load(ranks, i * LANES) == MISSING
            sums += where(is_missing, load(amounts, channel.offset + i * LANES), 0.0)
        store(missing_sums, number * LANES, total(sums))


@inlined
def with_missing_on_side(ranks: Lanes, missing_left: bool) -> Lanes:
    """Ranks in the same order, with the missing ones first if they go left, and else last."""
    # Branch-free: MISSING is the largest rank, and adding 1 wraps it round to 0.
    return ranks + np.uint32(missing_left)
