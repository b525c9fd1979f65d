"""A booster's intervals and sets, and its place in the selector."""

import numpy as np
import pandas as pd
import pytest
from model_files import load_with_array
from samples import numbers

import bagwood
from bagwood import GradientBoostingClassifier, GradientBoostingRegressor

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 3, (8000, 3))
AMOUNTS = RNG.gamma(4, np.exp(X[:, 0]))
OLD, NEW = slice(3000), slice(3000, None)


def is_within(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


@pytest.mark.parametrize(
    ("arguments", "validation"),
    [
        ({}, {}),
        ({"loss": "gamma"}, {}),
        ({"n_estimators": 200, "early_stopping": True, "validation_fraction": 0.5}, {}),
        ({}, {"X_val": X[-1500:], "y_val": AMOUNTS[-1500:]}),
    ],
)
def test_intervals_hold_small_and_large_amounts_alike(arguments, validation):
    model = GradientBoostingRegressor(random_state=0, **arguments).fit(X[OLD], AMOUNTS[OLD], **validation)
    bounds = model.predict_interval(X[NEW], 0.8)
    is_held = is_within(bounds, AMOUNTS[NEW])
    for rows in X[NEW, 0] < 1, X[NEW, 0] > 2:
        assert is_held[rows].mean() == pytest.approx(0.8, abs=0.05)
    if arguments.get("loss") == "gamma":
        assert model.predict_interval(X[NEW], 0.99).min() == 0


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_sets_hold_a_rare_class_too(class_weight):
    y = np.where(np.quantile(AMOUNTS, 0.92) < AMOUNTS, "rare", "usual")
    model = GradientBoostingClassifier(class_weight=class_weight, random_state=0).fit(X[OLD], y[OLD])
    is_rare = y[NEW] == "rare"
    sets = model.predict_set(X[NEW], 0.95)
    assert sets[is_rare, 0].mean() == pytest.approx(0.95, abs=0.035)
    assert sets[~is_rare, 1].mean() > 0.93
    assert sets.sum(axis=1).mean() < 1.3
    overall = model.predict_set(X[NEW], 0.97, by_class=False)
    assert np.where(is_rare, *overall.T).mean() == pytest.approx(0.97, abs=0.012)


def test_intervals_widen_past_the_last_date(tmp_path):
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=900), "x": X[:900, 0]})
    y = np.arange(900) / 20 + frame["x"] + X[:900, 1]
    bagwood.save(GradientBoostingRegressor(random_state=0).fit(frame[:720], y[:720]), tmp_path / "model")
    assert is_within(bagwood.load(tmp_path / "model").predict_interval(frame[720:]), y[720:]).mean() > 0.85


def test_later_validation_rows_do_not_end_the_widening():
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=900), "x": X[:900, 0]})
    y = np.arange(900) / 20 + frame["x"] + X[:900, 1]
    model = GradientBoostingRegressor(random_state=0)
    model.fit(frame[:600], y[:600], X_val=frame[600:750], y_val=y[600:750])
    assert is_within(model.predict_interval(frame[750:]), y[750:]).mean() > 0.85


def test_a_booster_that_held_nothing_out_says_how_to():
    with pytest.raises(ValueError, match="without n_estimators"):
        GradientBoostingRegressor(3).fit(*numbers()).predict_interval(numbers()[0])


@pytest.mark.parametrize("name", ["held_out_target", "held_out_predictions", "held_out_groups"])
def test_damaged_held_out_rows_are_refused(name, tmp_path):
    model = GradientBoostingClassifier().fit(X[:90], X[:90, 0] > 1, groups=np.arange(90) // 2)
    with pytest.raises(ValueError, match=name):
        load_with_array(model, tmp_path, name, lambda array: array + 100)


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(learning_rate=0.3, monotonic_cst={"d": -1, "a": 1}),
        GradientBoostingRegressor(20, monotonic_cst=[1, 0, 0, -1, 0]),
        bagwood.RandomForestRegressor(60, monotonic_cst={3: -1, 0: 1}),
    ],
    ids=["found rounds", "given rounds", "forest"],
)
def test_the_selector_keeps_what_matters_with_its_constraints(model, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(1400, 5)), columns=list("abcde"))
    y = frame["b"] - frame["d"] + np.random.default_rng(2).normal(size=1400) / 2
    selector = bagwood.OOBFeatureSelector(model, rule="1se", cv=3, random_state=0).fit(frame[:400], y[:400])
    bagwood.save(selector, tmp_path / "selector")
    selector = bagwood.load(tmp_path / "selector")
    assert selector.get_feature_names_out().tolist() == ["b", "d"]
    assert selector.estimator_.monotonic_cst == [0, -1]
    fresh = selector.transform(frame[400:])
    error = np.mean((selector.estimator_.predict(fresh) - y[400:]) ** 2)
    assert selector.nested_error_ == pytest.approx(error, rel=0.35)
    assert 0.85 < is_within(selector.estimator_.predict_interval(fresh), y[400:]).mean() < 0.97


def test_the_selector_keeps_the_constraints_of_each_learner_of_a_bag():
    learners = [bagwood.DecisionTreeRegressor(max_depth=depth, monotonic_cst=[0, 1, 0]) for depth in (2, 3)]
    selector = bagwood.OOBFeatureSelector(bagwood.BaggingRegressor(learners, 40), cv=None, rule="1se")
    kept = selector.set_params(random_state=0).fit(X[:200], X[:200, 1]).estimator_
    assert [learner.monotonic_cst for learner in kept.estimator] == [[1], [1]]
    assert learners[0].monotonic_cst == [0, 1, 0]
