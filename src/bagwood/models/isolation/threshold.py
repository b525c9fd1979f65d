"""The score below which an isolation forest calls a row an outlier."""

import math

import numpy as np

from bagwood.models.isolation.fit import SubsamplePlan, isolation_scores
from bagwood.runtime.arrays import Array
from bagwood.trees.format.trees import Trees

_ROWS_FOR_THE_FENCE = 256
# The fence stands this many interquartile ranges below the lower quartile of the scores, within two bounds.
_RANGES_TO_THE_FENCE = 2.0
_HIGHEST_FENCE = -0.5
_LOWEST_FENCE = -0.65
# A score that this fraction of the rows have is that of a usual case, such as a level that is not rare.
_FRACTION_OF_A_USUAL_CASE = 0.05


def find_fence(
    trees: Trees, values: Array, weights: Array | None, plan: SubsamplePlan, n_jobs: int | None
) -> float:
    """Tukey's fence on the scores of a sample of the rows: beyond it a row stands apart."""
    scores = isolation_scores(trees, _sample_rows(values, weights, plan.seed), n_jobs)
    lower, upper = np.percentile(scores, [25, 75])
    fence = lower - _RANGES_TO_THE_FENCE * (upper - lower)
    # With few features, even the edges of an ordinary table are soon isolated.
    highest = _HIGHEST_FENCE + (_LOWEST_FENCE - _HIGHEST_FENCE) / math.sqrt(plan.features_per_tree)
    distinct, counts = np.unique(scores, return_counts=True)
    usual = distinct[counts > max(_FRACTION_OF_A_USUAL_CASE * len(scores), 3)]
    return float(min(max(fence, _LOWEST_FENCE), highest, *usual))


def _sample_rows(values: Array, weights: Array | None, seed: int) -> Array:
    if weights is None and len(values) <= _ROWS_FOR_THE_FENCE:
        return values
    probabilities = None
    if weights is not None:
        relative = weights / weights.max()
        probabilities = relative / relative.sum()
    return values[np.random.default_rng(seed).choice(len(values), _ROWS_FOR_THE_FENCE, p=probabilities)]


def score_quantile(scores: Array, weights: Array | None, contamination: float) -> float:
    """The score that has this fraction of the rows' weight below it."""
    if weights is not None:
        scores = scores[weights > 0]
        weights = weights[weights > 0] / weights.max()
        if weights.min() < 1:
            return float(np.quantile(scores, contamination, weights=weights, method="inverted_cdf"))
    return float(np.quantile(scores, contamination))
