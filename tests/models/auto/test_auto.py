"""`AutoClassifier` and `AutoRegressor`, beyond what every estimator promises."""

import functools
import math

import numpy as np
import pandas as pd
import pytest
from model_files import load_with_array, load_with_header
from monotone_grids import DIRECTIONS, assert_monotone, wavy_table
from processes import python
from running import as_json, as_table, refusal, succeed
from samples import answers, as_classes, bits, every_kind_of_term, numbers, pasted_noise, shops

import bagwood
from bagwood import AutoClassifier, AutoRegressor
from bagwood.models.auto import algorithm
from bagwood.runtime import deadline


def mean_squared_error(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


def weight_of(model, member):
    return model.results_["weight"][model.results_["member"].index(member)]


# Accuracy


def assert_beats_the_booster(make_table, factor):
    training, fresh = make_table(0), make_table(1)
    model = AutoRegressor(random_state=0).fit(*training)
    booster = bagwood.GradientBoostingRegressor(random_state=0).fit(*training)
    assert mean_squared_error(model, *fresh) < factor * mean_squared_error(booster, *fresh)
    return model


def test_a_linear_target_goes_to_the_linear_member():
    def linear(seed):
        X = np.random.default_rng(seed).normal(size=(400, 13))
        return X[:, 1:], X.sum(axis=1)

    assert weight_of(assert_beats_the_booster(linear, 0.6), "linear model") > 0.7


def test_a_product_of_two_columns_is_derived():
    def product(seed):
        X = np.random.default_rng(seed).normal(size=(800, 4))
        return X, np.sin(3 * X[:, 0] * X[:, 1])

    assert weight_of(assert_beats_the_booster(product, 0.3), "boosting, derived columns") > 0.7


def test_a_weekday_is_derived_from_a_date():
    def sales(seed):
        rng = np.random.default_rng(seed)
        dates = pd.to_datetime(rng.integers(5000, size=500), unit="D")
        return pd.DataFrame({"date": dates}), 5 * (dates.day_of_week > 4) + rng.normal(size=500)

    assert_beats_the_booster(sales, 0.3)


def test_pairs_of_levels_are_derived():
    effects = np.random.default_rng(9).normal(size=(20, 20))
    effects -= effects.mean(axis=0)
    effects -= effects.mean(axis=1, keepdims=True)

    def pairs(seed):
        codes = np.random.default_rng(seed).integers(20, size=(2400, 4))
        return pd.DataFrame(codes).astype("category"), effects[codes[:, 0], codes[:, 1]]

    assert_beats_the_booster(pairs, 0.6)


# The error


def test_noise_is_not_reported_as_skill():
    errors, ratios = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(100, 10)), rng.normal(size=100)
        errors.append(AutoClassifier(random_state=seed).fit(X, as_classes(y)).oob_error_)
        ratios.append(AutoRegressor(random_state=seed).fit(X, y).oob_error_ / y.var())
    assert np.mean(errors) > 0.45
    assert np.mean(ratios) > 0.99


def test_duplicates_are_held_out_together():
    assert AutoClassifier(random_state=0).fit(*pasted_noise(0, n_copies=3)).oob_error_ > 0.4


@functools.cache
def in_two_stages():
    X, y = numbers(6000, 4)
    return AutoRegressor(random_state=0).fit(X, y), X, y


def test_the_error_and_the_intervals_hold_on_fresh_rows():
    model, X, y = in_two_stages()
    fresh, truth = numbers(20_000, 4, seed=1)
    evaluation = bagwood.oob_evaluation(model, X, y)
    assert (evaluation.error_source, evaluation.error) == ("nested", pytest.approx(model.oob_error_))
    assert model.oob_error_ == pytest.approx(np.mean((model.oob_prediction_ - y) ** 2))
    assert model.oob_error_ == pytest.approx(mean_squared_error(model, fresh, truth), rel=0.05)
    low, high = model.predict_interval(fresh, 0.8).T
    assert np.mean((low < truth) & (truth < high)) == pytest.approx(0.8, abs=0.02)
    with pytest.raises(ValueError, match="not the model's training table"):
        bagwood.oob_evaluation(model, X, -y)


def test_a_member_that_earns_no_weight_on_the_first_fold_stops_there():
    results = pd.DataFrame(in_two_stages()[0].results_).set_index("member")
    assert results.loc["linear model", "rows"] == 6000
    assert results.loc["linear model", "loss"] == pytest.approx(0.25, rel=0.05)
    stopped = results[results["rows"] < 6000]
    assert set(stopped["rows"]) == {1200}
    assert not stopped["weight"].any()
    assert results["weight"].sum() == pytest.approx(1)


def test_a_long_table_holds_out_only_some_rows(monkeypatch):
    monkeypatch.setattr(algorithm, "_ENOUGH_HELD_OUT", 100)
    X, y = numbers(400)
    model = AutoClassifier(random_state=0).fit(X, y > 0)
    is_scored = ~np.isnan(model.oob_decision_function_[:, 0])
    assert is_scored.sum() == 100
    assert model.oob_error_ == np.mean((model.oob_decision_function_.argmax(axis=1) != (y > 0))[is_scored])


def test_sets_hold_the_class():
    (X, y), (fresh, truth) = numbers(900), numbers(5000, seed=1)
    sets = AutoClassifier(random_state=0).fit(X, np.digitize(y, [-1, 1])).predict_set(fresh, 0.95)
    assert sets[np.arange(5000), np.digitize(truth, [-1, 1])].mean() == pytest.approx(0.95, abs=0.025)


def test_later_dates_get_their_own_error_and_wider_intervals():
    frame, y, day = shops(0, "walk", n_shops=2)
    model = AutoRegressor(random_state=0).fit(frame[day < 300], y[day < 300])
    evaluation = bagwood.oob_evaluation(model, frame[day < 300], y[day < 300])
    assert evaluation.later_error > model.oob_error_
    low, high = model.predict_interval(frame).T
    assert np.mean(((low < y) & (y < high))[day >= 300]) > 0.85
    assert (high - low)[day == 399].min() > 1.5 * (high - low)[day < 300].max()


@pytest.mark.parametrize(("n_rows", "groups", "words"), [(1, None, "n_samples=1"), (9, [0] * 9, "1 group")])
def test_a_table_that_can_spare_no_row_is_refused(n_rows, groups, words):
    with pytest.raises(ValueError, match=words):
        AutoRegressor().fit(*numbers(n_rows), groups=groups)


def test_very_many_classes_get_only_forests():
    y = np.arange(606) // 6
    X = (y + np.random.default_rng(0).uniform(0, 0.1, 606))[:, None]
    model = AutoClassifier(random_state=0).fit(X, y)
    assert model.results_["member"] == ["random forest", "extra trees"]
    assert model.oob_error_ < 0.02


# Constraints and explanations


@pytest.mark.parametrize("model_class", [AutoRegressor, AutoClassifier])
def test_constraints_hold_through_every_member(model_class):
    X, y = wavy_table(n_rows=150)
    model = model_class(monotonic_cst=DIRECTIONS, random_state=0)
    model.fit(X, as_classes(y) if model_class is AutoClassifier else y)
    assert_monotone(functools.partial(answers, model), X)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_shap_values_add_up_to_the_raw_score(n_classes):
    model, X, _ = every_kind_of_term(n_classes)
    shap = bagwood.shap_values(model, X)
    scores = model.decision_function(X) if n_classes else model.predict(X)
    np.testing.assert_allclose(shap.values.sum(axis=1) + shap.base_values, scores, atol=1e-9)
    assert shap.scale == {0: "prediction", 2: "log odds", 3: "raw score"}[n_classes]
    assert set(shap.to_dict()["feature"][:3]) == {"size", "colour", "when"}


def test_the_shap_values_of_a_linear_target_are_its_terms():
    model, X, _ = in_two_stages()
    np.testing.assert_allclose(bagwood.shap_values(model, X[:50]).values, X[:50] * [2, 1, 0, 0], atol=0.25)


def test_importance_and_dependence_are_in_the_users_columns():
    model, X, y = in_two_stages()
    # Shuffling x raises the squared error by twice its coefficient's square.
    assert bagwood.oob_importance(model, X, y).mean == pytest.approx([8, 2, 0, 0], abs=0.4)
    grouped = bagwood.oob_importance(model, X, y, feature_groups={"both": [0, 1]})
    assert grouped.mean == pytest.approx([10, 0, 0], abs=0.5)
    assert model.feature_importances_ == pytest.approx([0.8, 0.2, 0, 0], abs=0.05)
    dependence = bagwood.partial_dependence(model, X[:50], 1)
    assert np.polyfit(dependence.grid, dependence.average, 1)[0] == pytest.approx(1, abs=0.05)
    with pytest.raises(ValueError, match="only method='permutation'"):
        bagwood.oob_importance(model, X, y, method="conditional")


def test_the_chart_has_a_bar_for_each_member():
    model, _, _ = every_kind_of_term(0)
    ax = model.plot()
    assert [bar.get_width() for bar in ax.patches] == model.results_["weight"]
    assert [label.get_text() for label in ax.get_yticklabels()] == model.results_["member"]


# The time limit


class Clock:
    """Moves on by a second whenever it is read, so that the tests do not depend on the machine."""

    def __init__(self):
        self.now = 0

    def perf_counter(self):
        self.now += 1
        return self.now


def test_more_time_gives_more_members_and_enough_gives_the_same_bits(monkeypatch):
    X, y = numbers(300)
    monkeypatch.setattr(deadline, "time", Clock())
    models = [AutoRegressor(limit, random_state=0).fit(X, y) for limit in (1, 100, 1e6)]
    tried = [model.results_["member"] for model in models]
    assert tried[0] == ["quick boosting"]
    assert len(tried[1]) > 1
    assert models[0].oob_error_ > models[1].oob_error_
    assert bits(models[2].predict(X)) == bits(AutoRegressor(random_state=0).fit(X, y).predict(X))
    assert bagwood.oob_importance(models[0], X, y).mean.argmax() == 0


@pytest.mark.parametrize("limit", [0, -1, True, math.nan])
def test_a_limit_must_be_some_seconds(limit):
    with pytest.raises(ValueError, match="time_limit must be"):
        AutoRegressor(limit).fit(*numbers())


@pytest.mark.process
def test_ctrl_c_stops_a_fit_and_keeps_the_last():
    script = """
        import os, signal, threading, numpy, bagwood
        X = numpy.random.default_rng(0).normal(size=(200_000, 10))
        model = bagwood.AutoRegressor().fit(X[:100, :3], X[:100, 0])
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            model.fit(X, X[:, 0] * X[:, 1])
        except KeyboardInterrupt:
            print(model.n_features_in_)
    """
    assert python(script).split() == ["3"]


# Files and the command


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("term_weights", lambda weights: -weights),
        ("intercepts", lambda intercepts: intercepts[:0]),
        ("directions", lambda _: np.ones(1, np.int8)),
    ],
)
def test_a_damaged_array_is_refused(name, change, tmp_path):
    with pytest.raises(ValueError, match="damaged"):
        load_with_array(every_kind_of_term(0)[0], tmp_path, name, change)


@pytest.mark.parametrize(
    "derived",
    [
        {"formulas": [["ratio", [0, 99], [1, 1]]], "statistics": []},
        {"formulas": [["eval", [0], [1]]], "statistics": []},
        {"formulas": [], "statistics": [[0]]},
    ],
)
def test_a_damaged_derived_column_is_refused(derived, tmp_path):
    with pytest.raises(ValueError, match=r"damaged.*(formula|statistics)"):
        load_with_header(
            every_kind_of_term(0)[0], tmp_path, {"terms": [{"kind": "boosting", "derived": derived}]}
        )


def test_the_command_fits_reports_explains_and_exports(tmp_path):
    _, X, y = every_kind_of_term(0)
    data, model, page = tmp_path / "data.parquet", tmp_path / "model", tmp_path / "page.html"
    X.assign(y=y).to_parquet(data)
    options = "--method", "auto", "--increasing", "size", "--model", model, "--report", page
    fitted = as_json("fit", data, "--target", "y", *options)
    assert fitted["error"] < 0.3 * fitted["baseline_error"]
    assert (fitted["error_source"], fitted["increasing"]) == ("nested", ["size"])
    assert (
        fitted["members"]
        == np.count_nonzero(fitted["results"]["weight"])
        == as_json("show", model)["members"]
    )
    assert "The members of the blend" in page.read_text("utf-8")
    assert as_json("evaluate", model, data)["error"] == pytest.approx(fitted["error"])
    rows = as_table("predict", model, data, "--coverage", 0.9, "--explain", 1)
    assert {"lower", "upper", "reason_1"} < set(rows.columns)
    succeed("export", model, tmp_path / "model.onnx")
    assert "ONNX" in refusal("export", model, tmp_path / "model.tl", "--format", "treelite")
