"""Monotone constraints in boosting, on dense grids over random tables."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import treelite
from monotone_grids import DIRECTIONS, assert_monotone, steps_along, wavy_table
from scipy.sparse import csr_array
from sklearn.ensemble import HistGradientBoostingRegressor

import bagwood
from bagwood import GradientBoostingClassifier, GradientBoostingRegressor

LOSSES = ["squared_error", "absolute_error", "quantile", "huber", "poisson", "gamma", "tweedie", "log_loss"]


def fitted(loss, X, y, weights=None, **arguments):
    arguments = {"monotonic_cst": DIRECTIONS, "random_state": 0} | arguments
    if loss == "log_loss":
        return GradientBoostingClassifier(**arguments).fit(X, y > np.median(y), weights)
    return GradientBoostingRegressor(loss=loss, quantile=0.8, **arguments).fit(X, np.exp(y / 4), weights)


def predictor(model):
    return getattr(model, "predict_proba", model.predict)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("loss", LOSSES)
def test_they_hold_exactly(loss, seed):
    X, y = wavy_table(seed)
    arguments = [
        {},
        {"n_estimators": 30, "min_samples_leaf": 1, "learning_rate": 0.9},
        {"n_estimators": 30, "min_samples_leaf": 3, "splitter": "random", "subsample": 0.6},
        {"n_estimators": 30, "min_samples_leaf": 3, "l2_regularization": 5, "max_bins": 20},
    ][seed]
    weights = np.random.default_rng(seed).exponential(size=len(y)) if seed % 2 else None
    assert_monotone(predictor(fitted(loss, X, y, weights, **arguments)), X)


def test_the_grids_catch_a_booster_without_constraints():
    X, y = wavy_table()
    assert steps_along(fitted("squared_error", X, y, monotonic_cst=None).predict, X, 0).min() < 0


def test_they_hold_on_a_sparse_table_and_by_name():
    X, y = wavy_table()
    X[np.abs(X) < 0.7] = 0
    by_position = fitted("squared_error", csr_array(X), y)
    assert_monotone(by_position.predict, X)
    frame = pd.DataFrame(X, columns=list("abcde"))
    by_name = fitted("squared_error", frame, y, monotonic_cst={"d": 1, "b": -1, "a": 1})
    np.testing.assert_array_equal(by_name.predict(frame), by_position.predict(X))


@pytest.mark.parametrize("loss", ["squared_error", "gamma", "log_loss"])
def test_they_hold_after_saving_and_export(loss, tmp_path):
    X, y = wavy_table()
    bagwood.save(fitted(loss, X, y, n_estimators=20), tmp_path / "model")
    model = bagwood.load(tmp_path / "model")
    assert model.monotonic_cst == DIRECTIONS
    assert_monotone(predictor(model), X)
    exported = bagwood.to_treelite(model)
    assert_monotone(lambda rows: treelite.gtil.predict(exported, rows), X)
    session = onnxruntime.InferenceSession(bagwood.to_onnx(model).SerializeToString())
    [features] = session.get_inputs()
    assert_monotone(lambda rows: session.run(None, {features.name: rows})[-1], X)


def test_the_loss_is_that_of_scikit_learn():
    (X, y), (fresh, truth) = wavy_table(0, 4000, missing=0), wavy_table(1, 4000, missing=0)
    models = [
        GradientBoostingRegressor(100, monotonic_cst=DIRECTIONS),
        HistGradientBoostingRegressor(monotonic_cst=DIRECTIONS),
    ]
    ours, theirs = (np.mean((model.fit(X, y).predict(fresh) - truth) ** 2) for model in models)
    assert ours < 1.02 * theirs


def test_more_classes_and_categories_are_refused():
    frame = pd.DataFrame({"size": np.arange(30.0), "colour": ["red", "green"] * 15})
    with pytest.raises(ValueError, match=r"monotonic_cst .* 3 classes"):
        GradientBoostingClassifier(monotonic_cst={"size": 1}).fit(frame, np.arange(30) % 3)
    with pytest.raises(ValueError, match="'colour', which is a category"):
        GradientBoostingRegressor(monotonic_cst={"colour": 1}).fit(frame, np.arange(30))
