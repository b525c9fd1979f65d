"""The standard error of a forest's prediction, by the jackknife after the bootstrap (Wager et al. 2014).

A training row's influence is how far the mean answer of the trees that missed it lies from the mean of all.
The sampling variance is the sum of the squared influences. That is a sum over pairs of trees: the overlap of
the rows that they missed, times the product of their answers' deviations. The pairs of a tree with itself
hold only the noise of having few trees, and are left out.

What is left is unbiased, but with fewer trees than rows it is mostly noise. As a share of the variance of the
trees' answers, though, it is much the same from row to row. So the share is averaged over many typical rows,
and a row's own counts only as far as its noise allows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx

from bagwood.models.forest.fit import ForestFit
from bagwood.runtime.arrays import Array
from bagwood.runtime.memory import require_memory
from bagwood.runtime.threads import spans
from bagwood.sampling import Bags, chances_out_of_bag, draw_oob_mask, one_row_of_each_unit
from bagwood.trees.explain.typical_rows import draw_typical_rows
from bagwood.trees.predict.leaf_values import visit_leaf_values

_FEWEST_TREES = 30
_MOST_TYPICAL_ROWS = 4000
_FEWEST_TYPICAL_ROWS = 50
_TYPICAL_CELLS = 2_000_000
# How far the rows' true shares lie from the mean share, as a fraction of it.
_SPREAD_OF_SHARES = 0.5
_CELLS_IN_A_BLOCK = 1 << 22


class _Jackknife(NamedTuple):
    overlaps: Array  # by pair of trees; 0 for a tree with itself
    mean_share: float
    trust: float  # in a row's own share, from 0 to 1


def standard_errors(fit: ForestFit, values: Array, n_jobs: int | None) -> Array:
    jackknife = fit.cached("jackknife", lambda: _prepare_jackknife(fit, n_jobs))
    sampling, of_trees = np.empty((2, len(values)))

    def find_variances(deviations: Array, rows: slice) -> None:
        sampling[rows] = np.einsum("tr,tr->r", jackknife.overlaps @ deviations, deviations)
        of_trees[rows] = np.einsum("tr,tr->r", deviations, deviations) / (fit.n_members - 1)

    _visit_deviations(find_variances, fit, values, n_jobs)
    blended = jackknife.trust * sampling + (1 - jackknife.trust) * jackknife.mean_share * of_trees
    # Another seed would move the prediction too.
    return np.sqrt(np.maximum(blended, 0) + of_trees / fit.n_members) * fit.trees.scale


def _prepare_jackknife(fit: ForestFit, n_jobs: int | None) -> _Jackknife:
    if fit.why_no_bags or fit.out_of_bag is None:
        raise ValueError(
            fit.why_no_bags
            or "Standard errors need out-of-bag rows. Fit with bootstrap and oob_score left on."
        )
    if fit.n_members < _FEWEST_TREES:
        raise ValueError(
            f"Standard errors need at least {_FEWEST_TREES} trees, but there are {fit.n_members}. Raise "
            "n_estimators."
        )
    overlaps = _overlaps_of_bags(fit.bags(), fit.n_members, n_jobs)
    # Made-up rows have about the sampling variance of real ones, but the trees disagree on them more.
    spreads = fit.oob_scores().spread
    assert spreads is not None
    of_real_rows = fit.held_out().mean((spreads / fit.trees.scale) ** 2)
    mean_share = min(_typical_variance(fit, overlaps, n_jobs) / of_real_rows, 1.0) if of_real_rows else 0.0
    signal = (_SPREAD_OF_SHARES * mean_share) ** 2
    noise = 2 * float((overlaps**2).sum())  # the variance of a share, if the answers ignored the bags
    return _Jackknife(overlaps, mean_share, trust=signal / (signal + noise) if signal else 0.0)


def _typical_variance(fit: ForestFit, overlaps: Array, n_jobs: int | None) -> float:
    """Even this mean has noise. So it is taken as normal, and cut off at 0, which no variance is below."""
    n_rows = min(max(_TYPICAL_CELLS // fit.n_features, _FEWEST_TYPICAL_ROWS), _MOST_TYPICAL_ROWS)
    values = draw_typical_rows(fit.trees, fit.schema.level_counts, n_rows, np.random.default_rng(0))
    deviations = np.empty((fit.n_members, n_rows))

    def keep(its_deviations: Array, rows: slice) -> None:
        deviations[:, rows] = its_deviations

    _visit_deviations(keep, fit, values, n_jobs)
    terms = overlaps * (deviations @ deviations.T) / n_rows
    estimate = terms.sum()
    noise = np.sqrt(2 * (terms**2).sum())
    if not noise:
        return 0.0
    return float(estimate + noise * np.sqrt(2 / np.pi) / erfcx(-estimate / noise / np.sqrt(2)))


def _overlaps_of_bags(bags: Bags, n_trees: int, n_jobs: int | None) -> Array:
    """By pair of different trees, how many more units both missed than most pairs do.

    A unit counts by the inverse square of its chance of being missed.
    """
    require_memory(
        n_trees * (bags.n_rows + 24 * n_trees), f"Standard errors of {n_trees:,} trees", "Use fewer trees."
    )
    oob_mask = draw_oob_mask(bags, n_trees, n_jobs)
    is_missed = np.unpackbits(oob_mask.view(np.uint8), axis=1, count=bags.n_rows, bitorder="little")
    rows = one_row_of_each_unit(bags)
    factors = 1 / np.maximum(chances_out_of_bag(bags), 1 / n_trees)
    products = np.zeros((n_trees, n_trees))
    for start, stop in spans(bags.n_units, _CELLS_IN_A_BLOCK // n_trees):
        block = is_missed.take(rows[start:stop], axis=1) * factors[start:stop] - 1
        products += block @ block.T

    # Centred as in a U-statistic, so that each tree's overlaps with the others sum to 0.
    np.fill_diagonal(products, 0)
    by_tree = products.sum(axis=1) / (n_trees - 2)
    products -= by_tree[:, None] + by_tree - by_tree.sum() / (n_trees - 1)
    np.fill_diagonal(products, 0)
    return products / (n_trees * (n_trees - 3))


def _visit_deviations(
    visit: Callable[[Array, slice], None], fit: ForestFit, values: Array, n_jobs: int | None
) -> None:
    """For each block of rows, the trees' answers less their mean, in units of the trees' scale."""

    def centre(leaf_values: Array, rows: slice) -> None:
        answers = leaf_values[:, : rows.stop - rows.start] / fit.trees.scale
        answers = answers - answers[0]  # Equal answers then have a mean of exactly 0.
        visit(answers - answers.mean(axis=0), rows)

    visit_leaf_values(centre, fit.trees, values, n_jobs)
