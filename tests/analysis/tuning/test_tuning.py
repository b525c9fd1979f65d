import numpy as np
import polars as pl
import pytest
from samples import answers, as_classes, mixed, numbers, small, target_for
from scipy.optimize import minimize

import bagwood
from bagwood import RandomForestRegressor, TunedForestClassifier, TunedForestRegressor
from bagwood.models import calibration
from bagwood.models.calibration import PowerLaw, calibrate, fit_calibration
from bagwood.models.held_out import HeldOut
from bagwood.models.tree import cart


def test_the_search_suits_the_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 30))
    sparse_signal = small(TunedForestRegressor, n_estimators=100).fit(
        X, np.sign(X[:, 0]) * np.sign(X[:, 1] + 0.5)
    )
    assert sparse_signal.best_params_["max_features"] > 10
    noisy = small(TunedForestRegressor, n_estimators=100).fit(X[:, :2], X[:, 0] + 2 * rng.normal(size=1000))
    assert noisy.best_params_["min_samples_leaf"] > 1
    assert noisy.forest_.min_samples_leaf == noisy.best_params_["min_samples_leaf"]


@pytest.mark.parametrize(
    ("tuned_class", "plain_class"),
    [(TunedForestClassifier, bagwood.RandomForestClassifier), (TunedForestRegressor, RandomForestRegressor)],
)
def test_tuning_lowers_the_held_out_loss(tuned_class, plain_class):
    X, y = numbers(4000, 16)
    y, losses = target_for(tuned_class, y), []
    for model_class in tuned_class, plain_class:
        found = answers(small(model_class, n_estimators=100).fit(X[:800], y[:800]), X[800:])
        losses.append(np.mean((found - (np.eye(3)[y[800:]] if found.ndim == 2 else y[800:])) ** 2))
    assert losses[0] < 0.9 * losses[1]


def test_a_small_forests_loss_is_carried_over_to_the_final_size():
    X, y = numbers(1200)
    grid = {"min_samples_leaf": [1], "max_features": [1], "max_depth": [None] * 60}
    results = TunedForestRegressor(param_grid=grid, random_state=0).fit(X, y).results_
    assert results["n_estimators"][-1] < 30 < results["n_estimators"][0]
    final = TunedForestRegressor(param_grid={"max_features": [1]}, random_state=0).fit(X, y).oob_error_
    assert results["oob_loss"][-1] == pytest.approx(final, rel=0.2)
    assert results["oob_error"][-1] > 1.5 * final


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_calibration_minimises_the_log_loss(n_classes):
    rng = np.random.default_rng(0)
    truth, weights = rng.dirichlet([0.5] * n_classes, 5000), rng.random(5000)
    y, blurred = (truth.cumsum(axis=1) < rng.random((5000, 1))).sum(axis=1), np.sqrt(truth.round(2))
    blurred *= np.arange(1, n_classes + 1)
    blurred /= blurred.sum(axis=1, keepdims=True)

    def log_loss(probabilities):
        return -np.average(
            np.log(probabilities[np.arange(5000), y] / probabilities.sum(axis=1)), weights=weights
        )

    def of_law(law):
        return log_loss(np.exp(law[2:]) * (blurred + np.exp(law[1])) ** law[0])

    found = fit_calibration(
        HeldOut(predictions=blurred, target=y, classes=np.arange(n_classes), weights=weights, groups=None)
    )
    least = minimize(of_law, np.r_[1, -3, np.zeros(n_classes)]).fun
    assert log_loss(calibrate(blurred, found)) == pytest.approx(least, rel=0.002)


def test_the_derivatives_from_sparse_probabilities_are_those_of_the_dense_ones():
    rng = np.random.default_rng(0)
    raw = rng.multinomial(5, np.full(30, 1 / 30), size=200) / 5
    raw[::7] = np.nan
    y, weights = rng.integers(30, size=200), rng.integers(3, size=200) / 2
    law = PowerLaw(1.7, 0.01, rng.uniform(0.5, 2, 30))
    parts = [calibration.SparseProbabilities.of(part) for part in (raw[:50], raw[50:])]
    sample = calibration._Sample.of(calibration.SparseProbabilities.join(parts), y, weights)

    is_scored = ~np.isnan(raw[:, 0])
    raw, is_own, weights = raw[is_scored], np.eye(30, dtype=bool)[y[is_scored]], weights[is_scored]
    p = calibrate(raw, np.r_[law.exponent, law.floor, law.factors])
    logs = np.log(raw + law.floor)
    logs -= (p * logs).sum(axis=1, keepdims=True)
    by_row = [np.ones(len(p)), -np.log(p[is_own]), -logs[is_own], (p * logs**2).sum(axis=1)]
    by_row += [p - is_own, p * (1 - p), p * logs]
    for found, terms in zip(calibration._loss_derivatives(sample, law), by_row, strict=True):
        np.testing.assert_allclose(found, weights @ terms)


def test_a_number_is_corrected_by_the_least_squares_line():
    (X, y), weights = numbers(), np.linspace(1, 2, 300)
    model = small(TunedForestRegressor).fit(X, y, weights)
    line = np.polynomial.Polynomial.fit(model.forest_.oob_prediction_, y, 1, w=weights**0.5)
    np.testing.assert_allclose(model.predict(X), line(model.forest_.predict(X)), atol=1e-9)
    assert model.oob_error_ == pytest.approx(
        np.average((line(model.forest_.oob_prediction_) - y) ** 2, weights=weights)
    )


def test_results_hold_each_setting_of_the_grid():
    X, y = numbers()
    grid = [{"max_features": np.array([1, 4])}, {"splitter": ["random"], "criterion": ["entropy"]}]
    model = small(TunedForestClassifier, param_grid=[grid[0], grid[1]]).fit(X, as_classes(y))
    results = model.results_
    assert (results["max_features"], results["splitter"]) == ([1, 4, 2], ["best", "best", "random"])
    assert results["strength"][0] < results["strength"][1]
    assert results["correlation"][0] < results["correlation"][1]
    assert model.best_params_["max_features"] == results["max_features"][np.argmin(results["oob_loss"])]
    assert len(model.plot().lines) == 3


@pytest.mark.parametrize("model_class", [TunedForestClassifier, TunedForestRegressor])
@pytest.mark.parametrize("param_grid", [None, [{"max_features": [1, 2]}, {"splitter": ["random"]}]])
def test_a_file_keeps_the_grid_and_its_results(model_class, param_grid, tmp_path):
    frame, y = mixed()
    model = small(model_class, param_grid=param_grid).fit(frame, target_for(model_class, y))
    bagwood.save(model, tmp_path / "model")
    loaded = bagwood.load(tmp_path / "model")
    np.testing.assert_array_equal(answers(loaded, frame), answers(model, frame))
    for name in "best_params_", "results_", "oob_error_", "param_grid":
        assert getattr(loaded, name) == getattr(model, name)
    assert loaded.forest_.get_params() == model.forest_.get_params()
    assert param_grid or len(pl.DataFrame(model.results_)) > 4


def test_the_table_is_ranked_once(monkeypatch):
    calls, rank = [], cart.rank_columns
    monkeypatch.setattr(cart, "rank_columns", lambda *arguments: calls.append(1) or rank(*arguments))
    small(TunedForestRegressor).fit(*numbers())
    assert calls == [1]


@pytest.mark.parametrize(
    ("param_grid", "message"),
    [
        ({"depth": [1]}, "may name only"),
        ({"max_features": 2}, "lists of values"),
        ({"max_features": [0]}, "max_features must"),
        ({"splitter": ["x"]}, "splitter must"),
        ([], "no setting"),
    ],
)
def test_a_bad_grid_is_named(param_grid, message):
    with pytest.raises(ValueError, match=message):
        TunedForestRegressor(param_grid=param_grid).fit(*numbers())
