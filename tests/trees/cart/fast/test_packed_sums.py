"""Packed sums choose the splits that plain sums do, on targets that strain their bits."""

import numpy as np
import pytest

import bagwood
from bagwood.trees.cart import forest

rng = np.random.default_rng(0)
X = np.where(rng.random((3000, 4)) < 0.1, np.nan, rng.normal(size=(3000, 4)))
SIGNAL = np.nan_to_num(X[:, 0]) + rng.normal(size=3000)
TARGETS = {
    "far from zero": 1e9 + SIGNAL,
    "heavy tails": np.exp(2 * SIGNAL),
    "one outlier": np.r_[1e12, SIGNAL[1:]],
    "tiny beside one large": np.r_[1.0, 1e-150 * SIGNAL[1:]],
    "last bits": 1 + np.finfo(float).eps * (SIGNAL > 2),
    "whole numbers": SIGNAL.round(),
}


@pytest.mark.parametrize("name", TARGETS)
def test_the_upper_splits_are_those_of_plain_sums(monkeypatch, name):
    model = bagwood.RandomForestRegressor(3, max_depth=3, oob_score=False, random_state=0)
    packed = model.fit(X, TARGETS[name]).apply(X)
    choose = forest.choose_shortcuts
    monkeypatch.setattr(forest, "choose_shortcuts", lambda *given: choose(*given)._replace(packed_sums=False))
    np.testing.assert_array_equal(packed, model.fit(X, TARGETS[name]).apply(X))
