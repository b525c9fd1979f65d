"""CART trees and their forests on extreme values, missing values and uneven weights."""

import numpy as np
import pytest
from samples import CLASSIFIERS, REGRESSORS, as_classes, numbers, small, target_for

from bagwood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

X, Y = numbers()
FRESH = numbers(seed=1)[0]
LARGEST = np.finfo(float).max


def test_large_close_values_are_split_apart():
    x = 1_700_000_000 + np.arange(200)[:, None]
    tree = DecisionTreeClassifier().fit(x, np.arange(200) >= 100)
    assert tree.get_n_leaves() == 2
    assert tree.score(x, np.arange(200) >= 100) == 1


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_every_pair_of_neighbouring_doubles_is_split_apart(splitter):
    positive = [5e-324, 1e-323, 1, np.nextafter(1, 2), 1 + 2**-51, np.nextafter(LARGEST, 0), LARGEST, np.inf]
    x, y = np.r_[-np.array(positive), 0, positive, np.nan][:, None], np.arange(18.0)
    for seed in range(5):
        assert (
            DecisionTreeRegressor(splitter=splitter, random_state=seed).fit(x, y).predict(x).tolist()
            == y.tolist()
        )


def test_a_large_offset_in_the_target_does_not_drown_its_signal():
    shifted = small(RandomForestRegressor).fit(X, Y + 1e12)
    assert shifted.oob_score_ == pytest.approx(small(RandomForestRegressor).fit(X, Y).oob_score_, abs=0.02)


@pytest.mark.parametrize("model_class", [RandomForestRegressor, DecisionTreeRegressor])
def test_infinity_is_the_largest_value(model_class):
    infinite, finite = (small(model_class).fit(np.where(X > 1, top, X), Y) for top in (np.inf, 1e6))
    np.testing.assert_array_equal(
        infinite.predict(np.where(FRESH > 1, np.inf, FRESH)), finite.predict(np.where(FRESH > 1, 1e6, FRESH))
    )


def test_a_thin_tail_is_found():
    x = np.random.default_rng(0).permutation(100_000)[:, None] / 7
    forest = small(RandomForestClassifier).fit(x, x[:, 0] >= 99_980 / 7)
    assert forest.predict(np.arange(99_900, 100_000)[:, None] / 7).tolist() == [False] * 80 + [True] * 20


@pytest.mark.parametrize("model_class", CLASSIFIERS)
def test_being_missing_is_learnt_without_error(model_class):
    def with_missing(features):
        return np.c_[np.where(features[:, 4] > 0, np.nan, features[:, 0]), features[:, 1]], features[:, 4] > 0

    assert small(model_class).fit(*with_missing(X)).score(*with_missing(FRESH)) == 1


@pytest.mark.parametrize(
    ("boundary", "weight_below", "expected"), [(30, 1, False), (70, 1, True), (30, 5, True)]
)
def test_a_missing_value_first_seen_in_prediction_follows_the_heavier_branch(
    boundary, weight_below, expected
):
    below = np.arange(100) < boundary
    tree = DecisionTreeClassifier().fit(np.arange(100)[:, None], below, np.where(below, weight_below, 1))
    assert tree.predict([[np.nan]]).tolist() == [expected]


@pytest.mark.parametrize("model_class", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_weights_of_any_spread_still_fit_every_row(model_class):
    weights = 10.0 ** np.random.default_rng(0).uniform(-150, 150, 300)
    y = target_for(model_class, Y)
    tree = small(model_class).fit(X, y, weights)
    np.testing.assert_array_equal(tree.predict(X), y)
    assert tree.feature_importances_.sum() == pytest.approx(1)


def test_merging_equal_rows_into_weights_costs_little():
    def sample(seed):
        rng = np.random.default_rng(seed)
        features = rng.geometric(0.6, size=(6000, 4))
        return features, as_classes(features[:, 0] - features[:, 1] + rng.normal(size=6000))

    (features, y), (fresh, fresh_y) = sample(0), sample(1)
    merged, counts = np.unique(np.c_[features, y], axis=0, return_counts=True)
    forests = (
        RandomForestClassifier(random_state=0).fit(features, y),
        RandomForestClassifier(random_state=0).fit(merged[:, :4], merged[:, 4], counts),
    )
    losses = [np.mean((forest.predict_proba(fresh)[:, 1] - fresh_y) ** 2) for forest in forests]
    assert losses[1] == pytest.approx(losses[0], rel=0.05)
    assert not np.isnan(forests[1].oob_decision_function_).any()


@pytest.mark.parametrize("model_class", CLASSIFIERS + REGRESSORS)
def test_a_constant_target_is_predicted_and_no_feature_matters(model_class):
    model = small(model_class).fit(X, np.full(300, 7))
    assert (model.predict(FRESH) == 7).all()
    assert not model.feature_importances_.any()
