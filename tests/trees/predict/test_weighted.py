import numpy as np
import pytest

from bagwood.runtime.jit.simd import LANES
from bagwood.trees.predict.weighted import fill_medians


@pytest.mark.parametrize("n_members", [1, 2, 7, 60])
def test_the_weighted_median_is_the_one_found_by_sorting(n_members):
    rng = np.random.default_rng(n_members)
    extremes = [0, 5e-324, 1e-323, 1.5e-323, 1, np.nextafter(1, 2), 1e308, np.finfo(float).max, np.inf]
    pool = np.r_[extremes, np.negative(extremes), rng.normal(size=10)]
    predictions = rng.choice(pool, (n_members, 203 + LANES))
    weights = rng.integers(1, 4, n_members) / 4
    medians = np.empty(203)
    fill_medians(predictions, weights, medians)
    for own, median in zip(predictions.T, medians, strict=False):
        order = np.argsort(own)
        assert median == own[order][np.searchsorted(weights[order].cumsum(), weights.sum() / 2)]
