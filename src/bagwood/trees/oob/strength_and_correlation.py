"""The strength of an ensemble's members and the correlation between them, out of bag (Breiman 2001).

A forest's error is at most correlation * (1 - strength**2) / strength**2, so a good one has strong members
whose mistakes differ. A row's *rival* is the wrong class with the most hard votes, and its *margin* is the
fraction of the hard votes for its own class, less that for its rival.
"""

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.jit.simd import lowest_set_bit


@kernel
def find_margins(hard_votes: Array, target: Array, rivals: Array, margins: Array) -> None:
    """`hard_votes` counts them, as (n_rows, n_classes). A row with no wrong vote has the rival -1."""
    for row in range(len(margins)):
        own = signed(target[row])
        n_votes = 0.0
        n_for_rival = 0.0
        rivals[row] = -1
        for other in range(hard_votes.shape[1]):
            n_votes += hard_votes[row, other]
            if other != own and hard_votes[row, other] > n_for_rival:
                n_for_rival = hard_votes[row, other]
                rivals[row] = other
        margins[row] = (hard_votes[row, own] - n_for_rival) / n_votes


@kernel
def weigh_rival_votes(
    predictions: Array, oob_mask: Array, rivals: Array, weights: Array, totals: Array
) -> None:
    """By member, the weight of its out-of-bag rows on which it predicts the rival."""
    for member in range(len(predictions)):
        total = 0.0
        for word in range(oob_mask.shape[1]):
            bits = oob_mask[member, word]
            while bits:
                row = unsigned(64 * word + lowest_set_bit(bits))
                bits &= bits - unsigned(1)
                total += weights[row] * (predictions[member, row] == rivals[row])
        totals[member] = total


def _mean_and_variance(by_row: Array, weights: Array) -> tuple[float, float]:
    is_known = ~np.isnan(by_row)
    weights = weights[is_known]
    by_row = by_row[is_known]
    mean = (weights * by_row).sum() / weights.sum()
    return mean, (weights * (by_row - mean) ** 2).sum() / weights.sum()


def for_classes(margins: Array, weights: Array, p_right: Array, p_rival: Array) -> tuple[float, float]:
    """strength = mean(margin), and correlation = var(margin) / mean(sd)**2.

    sd is the standard deviation of one member's own margin, which is 1 with probability `p_right`, -1 with
    `p_rival`, and else 0.
    """
    strength, variance = _mean_and_variance(margins, weights)
    deviations = np.sqrt(np.maximum(p_right + p_rival - (p_right - p_rival) ** 2, 0))
    return float(strength), float(variance / (deviations.sum() / len(deviations)) ** 2)


def for_numbers(target: Array, weights: Array, member_errors: Array, error: float) -> tuple[float, float]:
    """strength = the members' mean R², and correlation = error / mean(sqrt(member_errors))**2."""
    n_members = len(member_errors)
    _, variance = _mean_and_variance(target, weights)
    strength = 1 - member_errors.sum() / n_members / variance
    return float(strength), float(error / (np.sqrt(member_errors).sum() / n_members) ** 2)
