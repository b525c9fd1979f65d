import numpy as np
import pandas as pd
import pytest

from bagwood import GradientBoostingClassifier, GradientBoostingRegressor
from bagwood.trees.boosting.bins.binning import bin_columns


@pytest.mark.parametrize("max_bins", [2, 63, 64, 65, 255, 256, 257, 1000])
def test_a_bin_is_the_number_of_thresholds_below_a_value(max_bins):
    rng = np.random.default_rng(max_bins)
    odd = rng.choice([np.nan, -np.inf, -1e308, -0.0, 0.0, 5e-324, 1e308, np.inf], 3000)
    X = np.c_[rng.normal(size=3000), np.arange(3000) % max_bins, odd, np.ones(3000), np.full(3000, np.nan)]
    rows = rng.permutation(3000)[:2900]
    bins = bin_columns(X, np.zeros(5, np.int64), np.arange(5), rows, 2900, max_bins, np.full(5, 10), 1)
    for values, codes, n_bins, thresholds in zip(
        X[rows].T, bins.codes, bins.counts, bins.thresholds.reshape(5, -1), strict=True
    ):
        expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(thresholds[1 : n_bins - 1], values))
        np.testing.assert_array_equal(codes, expected)
        assert set(codes.tolist()) | {0, 1} == set(range(n_bins))
    assert max_bins // 2 < bins.counts[0] <= bins.counts[1] == max_bins + 1


def test_bins_are_finer_in_the_tails_and_not_wasted_on_a_common_value():
    x = np.arange(100_000.0)[:, None]
    tail = GradientBoostingClassifier(30, early_stopping=False).fit(x, x[:, 0] >= 99_980).predict(x)
    assert tail[-20:].all()
    assert not tail[:-40].any()
    x = np.maximum(x[:20_000], 18_000)
    model = GradientBoostingRegressor(1, min_samples_leaf=1, max_leaf_nodes=None, early_stopping=False)
    assert len(np.unique(model.fit(x, x[:, 0]).predict(x))) > 220


def test_rare_levels_are_not_told_apart_and_unseen_ones_are_missing():
    frame = pd.DataFrame({"name": [*map(str, range(60)), *["common"] * 30, *[None] * 30]})
    model = GradientBoostingRegressor(1, learning_rate=1, min_samples_leaf=10)
    model.fit(frame, [*[0, 2] * 30, *[5] * 30, *[9] * 30])
    np.testing.assert_allclose(
        model.predict(pd.DataFrame({"name": ["0", "1", "common", None, "new"]})), [1, 1, 5, 9, 9]
    )
