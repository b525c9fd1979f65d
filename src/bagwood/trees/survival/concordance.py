"""Harrell's C (Harrell et al. 1982), in n log n steps.

Two rows are a *pair* if one has its event while the other is still at risk. The pair is *discordant* if the
other has the higher risk, and counts as half so if their risks are equal. C is 1 less the discordant
fraction. A pair weighs the product of its rows' weights.
"""

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import kernel
from bagwood.trees.survival.times import Outcomes, has_event


def discordance_by_row(
    outcomes: Outcomes, risks: Array, weights: Array, tied_sets: Array | None = None
) -> Array:
    """Numbers whose weighted mean is 1 - C, and whose standard error is its own. NaN with no pair.

    Each is the fraction, plus the row's influence on it: the linear term of a ratio of two sums over pairs.
    `tied_sets` numbers, from 1, the sets of rows that tie whatever their risks. It is 0 for the other rows.
    """
    order = outcomes.order
    keys = outcomes.keys[order]
    weights = weights[order]
    risks = risks[order]
    pairs, discordant = _count_pairs(keys, risks, weights)
    if tied_sets is not None:
        sets = tied_sets[order]
        for number in np.unique(sets[sets > 0]):
            rows = np.flatnonzero(sets == number)
            pairs_within, discordant_within = _count_pairs(keys[rows], risks[rows], weights[rows])
            discordant[rows] += pairs_within / 2 - discordant_within

    twice_all_pairs = (weights * pairs).sum()
    by_row = np.full(len(keys), np.nan)
    if twice_all_pairs:
        fraction = (weights * discordant).sum() / twice_all_pairs
        by_row[order] = fraction + 2 * weights.sum() * (discordant - fraction * pairs) / twice_all_pairs
    return by_row


def _count_pairs(keys: Array, risks: Array, weights: Array) -> tuple[Array, Array]:
    """By row, in the order of their keys: the weight of its partners in pairs, and of the discordant ones."""
    ranks = np.unique(risks, return_inverse=True)[1]
    is_event = has_event(keys)
    earlier_lower, earlier = _weigh_rows_before(keys, ranks, weights * is_event)
    later_lower, later = (sums[::-1] for sums in _weigh_rows_before(keys[::-1], ranks[::-1], weights[::-1]))
    return earlier + later * is_event, earlier_lower + (later - later_lower) * is_event


def _weigh_rows_before(keys: Array, ranks: Array, weights: Array) -> tuple[Array, Array]:
    """By row, the weight of the rows before its key's: that of a lower rank, with half of a tie; and all."""
    lower, total = np.empty((2, len(keys)))
    partial_sums, by_rank = np.zeros((2, len(keys) + 1))
    _fill_sums(keys.copy(), ranks.copy(), weights.copy(), partial_sums, by_rank, lower, total)
    return lower, total


@kernel
def _fill_sums(
    keys: Array, ranks: Array, weights: Array, partial_sums: Array, by_rank: Array, lower: Array, total: Array
) -> None:
    """`partial_sums` is a Fenwick tree: item i sums the ranks from i less its lowest bit, up to i."""
    n_added = 0
    added_weight = 0.0
    for row in range(len(keys)):
        while keys[n_added] != keys[row]:
            added_weight += weights[n_added]
            by_rank[ranks[n_added]] += weights[n_added]
            item = ranks[n_added] + 1
            while item < len(partial_sums):
                partial_sums[unsigned(item)] += weights[n_added]
                item += item & -item
            n_added += 1
        weight = by_rank[ranks[row]] / 2
        item = ranks[row]
        while item:
            weight += partial_sums[unsigned(item)]
            item &= item - 1
        lower[row] = weight
        total[row] = added_weight
