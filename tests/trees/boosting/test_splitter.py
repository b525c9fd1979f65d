"""The cuts of a single boosted tree, on tables whose best cut is obvious."""

import numpy as np
import pandas as pd
import pytest

from bagwood import GradientBoostingRegressor


def one_step(**arguments):
    return GradientBoostingRegressor(1, learning_rate=1, min_samples_leaf=1, **arguments)


@pytest.mark.parametrize(
    "values",
    [
        [1_700_000_000, 1_700_000_001],
        [1, np.nextafter(1, 2)],
        [-np.inf, np.inf],
        [1e308, np.inf],
        [3, np.nan],
    ],
)
def test_any_two_values_are_split_apart(values):
    X = np.array(values, float)[:, None]
    assert one_step().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


def test_a_split_of_missing_from_known_holds_for_values_never_seen():
    X = np.array([[0, 1], [0, 2], [0, np.nan], [1, 5], [1, 6]])
    model = one_step().fit(X, [0, 0, 1, 50, 50])
    np.testing.assert_allclose(model.predict([[0, -9], [0, 9], [0, np.nan]]), [0, 0, 1], atol=1e-9)


@pytest.mark.parametrize(("weights", "expected"), [(None, 0), ([1, 1, 5], 6)])
def test_a_value_never_missing_in_training_follows_the_heavier_branch(weights, expected):
    model = one_step().fit([[0.0], [0.0], [1.0]], [0, 0, 6], weights)
    assert model.predict([[np.nan]]) == pytest.approx([expected])


@pytest.mark.parametrize("n_levels", [6, 600])
def test_one_cut_sorts_any_number_of_levels_into_two_sets(n_levels):
    codes = np.arange(3 * n_levels) % n_levels
    y = np.random.default_rng(0).permutation(n_levels)[codes] % 2
    frame = pd.DataFrame({"noise": codes % 5, "code": pd.Categorical(codes.astype(str))})
    np.testing.assert_allclose(one_step(max_leaf_nodes=2).fit(frame, y).predict(frame), y, atol=1e-9)
