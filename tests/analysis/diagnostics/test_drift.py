import numpy as np
import pytest
from scipy.stats import chi2_contingency

from bagwood.analysis.diagnostics.drift import _p_value, find_drift, profile_column
from bagwood.tables.schema import Schema

SCHEMA = Schema(names=["a"], names_are_text=True, kinds=["number"], levels={})


def drift(training, later):
    (found,) = find_drift(SCHEMA, {"a": profile_column(training, is_category=False)}, later[:, None])
    return found


def test_the_test_is_scipys():
    counts = np.array([[30.0, 50, 20], [45, 30, 25]])
    assert _p_value(counts) == pytest.approx(chi2_contingency(counts).pvalue)


@pytest.mark.parametrize("n_rows", [1, 8, 40, 500])
def test_rows_like_the_training_rows_seldom_drift(n_rows):
    rng = np.random.default_rng(0)
    assert sum(drift(rng.normal(size=400), rng.normal(size=n_rows)).has_drifted for _ in range(200)) <= 6


@pytest.mark.parametrize("changed", [np.nan, -1.0, 1.0, np.inf])
def test_the_shift_is_the_share_that_left_a_constant(changed):
    found = drift(np.zeros(500), np.where(np.arange(200) < 50, changed, 0))
    assert (found.shift, found.has_drifted) == (0.25, True)
