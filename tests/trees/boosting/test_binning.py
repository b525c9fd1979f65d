import numpy as np
import pytest

from bagwood.trees.boosting.binning import bin_columns


@pytest.mark.parametrize("max_bins", [2, 63, 64, 65, 255, 256, 257, 1000])
def test_a_bin_is_the_number_of_thresholds_below_a_value(max_bins):
    rng = np.random.default_rng(max_bins)
    odd = rng.choice([np.nan, -np.inf, -1e308, -0.0, 0.0, 5e-324, 1e308, np.inf], 3000)
    X = np.c_[rng.normal(size=3000), np.arange(3000) % max_bins, odd, np.ones(3000), np.full(3000, np.nan)]
    rows = rng.permutation(3000)[:2900]
    bins = bin_columns(X, np.zeros(5, np.int64), rows, 2900, max_bins, 10, 1)
    for values, codes, n_bins, thresholds in zip(X[rows].T, *bins[:2], bins.thresholds, strict=True):
        expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(thresholds[1 : n_bins - 1], values))
        np.testing.assert_array_equal(codes, expected)
        assert set(codes.tolist()) | {0} == set(range(n_bins))
    assert max_bins // 2 < bins.counts[0] <= bins.counts[1] == max_bins + 1
