import itertools
import math

import numpy as np
import pytest
from samples import as_classes, mixed, numbers, oob_mask, small

import bagwood


def tuned(model_class):
    return small(model_class, param_grid={"min_samples_leaf": [1, 4]})


def regressors():
    plain = bagwood.RandomForestRegressor, bagwood.ExtraTreesRegressor, bagwood.QuantileForestRegressor
    return [*map(small, plain), tuned(bagwood.TunedForestRegressor)]


def classifiers():
    return [
        small(bagwood.RandomForestClassifier, voting="hard"),
        small(bagwood.ExtraTreesClassifier, class_weight={0: 5, 1: 1, 2: 1}),
        tuned(bagwood.TunedForestClassifier),
    ]


def covered(bounds, y):
    return ((bounds[:, 0] <= y) & (y <= bounds[:, 1])).mean()


@pytest.mark.parametrize("model", regressors(), ids=lambda model: type(model).__name__)
def test_intervals_equal_their_definition_also_after_loading(model, tmp_path):
    (frame, y), new = mixed(199), mixed(50, seed=1)[0]
    model.fit(frame, y)
    trees = getattr(model, "forest_", model).estimators_
    votes = np.array([tree.predict(frame) for tree in trees])
    spreads = np.nanstd(np.where(oob_mask(model, 199), votes, np.nan), axis=0)
    floor = 0.02 * spreads.mean()
    scores = np.sort(np.abs(y - model.oob_prediction_) / (spreads + floor))
    reach = scores[180 - 1] * (np.std([tree.predict(new) for tree in trees], axis=0) + floor)
    expected = np.column_stack([model.predict(new) - reach, model.predict(new) + reach])
    np.testing.assert_allclose(model.predict_interval(new), expected, atol=1e-9)
    bagwood.save(model, tmp_path / "model")
    np.testing.assert_array_equal(
        bagwood.load(tmp_path / "model").predict_interval(new), model.predict_interval(new)
    )


@pytest.mark.parametrize("model", classifiers(), ids=lambda model: type(model).__name__)
def test_sets_equal_their_definition_also_after_loading(model, tmp_path):
    (X, y), new = numbers(), numbers(seed=1)[0]
    y = as_classes(y, 3)
    model.fit(X, y)
    bagwood.save(model, tmp_path / "model")
    own, probabilities = model.oob_decision_function_[np.arange(300), y], model.predict_proba(new)

    def least(own, coverage):
        return np.sort(own)[::-1][math.ceil((len(own) + 1) * coverage) - 1]

    for coverage, by_class in itertools.product([0.3, 0.95], [False, True]):
        bounds = [least(own[y == label] if by_class else own, coverage) for label in range(3)]
        expected = (probabilities >= bounds) | np.eye(3, dtype=bool)[model.predict(new)]
        for either in model, bagwood.load(tmp_path / "model"):
            np.testing.assert_array_equal(either.predict_set(new, coverage, by_class), expected, strict=True)
    assert 1.1 < expected.sum(axis=1).mean() < 2.5


@pytest.mark.parametrize("coverage", [0.7, 0.9])
def test_new_rows_are_covered_as_often_as_asked(coverage):
    X, y = numbers(6000)
    forest = small(bagwood.RandomForestRegressor, n_estimators=150).fit(X[:2000], y[:2000])
    assert covered(forest.predict_interval(X[2000:], coverage), y[2000:]) == pytest.approx(coverage, abs=0.03)
    y = as_classes(y, 8)
    forest = small(bagwood.RandomForestClassifier).fit(X[:2000], y[:2000])
    sets = forest.predict_set(X[2000:], coverage, by_class=False)
    assert sets[np.arange(4000), y[2000:]].mean() == pytest.approx(coverage, abs=0.04)
    sets = forest.predict_set(X[2000:], coverage)
    assert min(sets[y[2000:] == label, label].mean() for label in range(8)) > coverage - 0.05


def test_small_classes_share_a_bound_and_are_named():
    X, y = numbers(600)
    y = np.searchsorted(np.sort(y)[[290, 584, 592]], y, side="right")
    forest = small(bagwood.RandomForestClassifier).fit(X, y)
    with pytest.warns(UserWarning, match="too few training rows: 2, 3. They share"):
        sets = forest.predict_set(X)
    least = np.sort(forest.oob_decision_function_[np.arange(600), y][y > 1])[0]
    np.testing.assert_array_equal(sets[:, 2:], forest.predict_proba(X)[:, 2:] >= least)


def test_coverage_is_a_fraction_of_the_weight():
    rng = np.random.default_rng(0)
    noisy = rng.random(4000) < 0.2
    X, y = rng.normal(size=(4000, 2)), rng.normal(size=4000) * np.where(noisy, 10, 1)
    weights = np.where(noisy, 4.0, 1.0)
    forest = small(bagwood.RandomForestRegressor, n_estimators=150, min_samples_leaf=100)
    bounds = forest.fit(X[:2000], y[:2000], weights[:2000]).predict_interval(X[2000:], 0.8)
    inside = (bounds[:, 0] <= y[2000:]) & (y[2000:] <= bounds[:, 1])
    assert np.average(inside, weights=weights[2000:]) == pytest.approx(0.8, abs=0.04)


def test_groups_keep_coverage_for_new_subjects():
    X, y = numbers(1200)
    groups = np.arange(2000) // 10
    duplicates = X[groups] + np.random.default_rng(1).normal(scale=0.01, size=(2000, 5))
    forest = small(bagwood.RandomForestRegressor, n_estimators=100)
    assert covered(forest.fit(duplicates, y[groups], groups=groups).predict_interval(X[200:]), y[200:]) > 0.85
    assert covered(forest.fit(duplicates, y[groups]).predict_interval(X[200:]), y[200:]) < 0.8


def test_trees_that_never_disagree():
    X, y = numbers(1000)
    assert (small(bagwood.RandomForestRegressor).fit(X, np.full(1000, 3.0)).predict_interval(X) == 3).all()
    with pytest.warns(UserWarning, match="every bag"):
        lone = small(bagwood.RandomForestRegressor, n_estimators=1).fit(X[:500], y[:500])
    assert 0.83 < covered(lone.predict_interval(X[500:]), y[500:]) < 0.97


@pytest.mark.parametrize(
    ("arguments", "fitting", "coverage", "message"),
    [
        *(
            ({}, {}, bad, "coverage must be a number above 0 and below 1")
            for bad in (0, 1, 90, np.nan, "0.9", None)
        ),
        ({}, {}, 0.999, "at least 999 rows .* too few: 300"),
        ({}, {"groups": np.arange(300) % 8}, 0.9, "at least 9 groups .* too few: 8"),
        ({}, {"sample_weight": np.r_[1e4, np.ones(299)]}, 0.9, "so uneven that they are worth 1.1"),
        ({"bootstrap": False}, {}, 0.9, "bootstrap=False, so it has no bags"),
        ({"oob_score": False}, {}, 0.9, "oob_score=False"),
    ],
)
def test_what_cannot_be_promised_is_refused(arguments, fitting, coverage, message):
    X, y = numbers()
    arguments = {"n_estimators": 200, **arguments}
    with pytest.raises(ValueError, match=message):
        small(bagwood.RandomForestRegressor, **arguments).fit(X, y, **fitting).predict_interval(X, coverage)
    with pytest.raises(ValueError, match=message):
        small(bagwood.RandomForestClassifier, **arguments).fit(X, y > 0, **fitting).predict_set(X, coverage)


def test_nine_rows_are_just_enough_for_ninety_percent():
    X, y = numbers(9)
    assert np.isfinite(small(bagwood.RandomForestRegressor).fit(X, y).predict_interval(X)).all()


def test_a_kept_bound_serves_only_its_own_coverage_and_fit():
    X, y = numbers()
    model = small(bagwood.RandomForestRegressor).fit(X, y)
    assert (np.diff(model.predict_interval(X, 0.5)) < np.diff(model.predict_interval(X, 0.9))).all()
    model.set_params(warm_start=True, n_estimators=60).fit(X, y)
    fresh = small(bagwood.RandomForestRegressor, n_estimators=60).fit(X, y)
    np.testing.assert_array_equal(model.predict_interval(X, 0.9), fresh.predict_interval(X, 0.9))
