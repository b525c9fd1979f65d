import numpy as np
import pandas as pd
import polars as pl
import pytest
import slow_survival as slow
from model_files import load_with_array
from samples import censored, small
from scipy.sparse import csr_array

import bagwood
from bagwood import RandomSurvivalForest
from bagwood.trees.cart.fast import cache_blocking
from bagwood.trees.ranks import table as ranks

X, Y = censored()
TIMES = [0.3, 0, 1, 0.05, 1, 100]


def one_tree(**arguments):
    return RandomSurvivalForest(1, bootstrap=False, max_features=None, random_state=0, **arguments)


def varied_case(seed, n_rows):
    """In turn with ties, which include the time 0, with weights, and with missing values."""
    rng = np.random.default_rng(seed)
    X, y = censored(n_rows, 3, seed, n_times=6 if seed % 2 else None)
    if seed % 3 == 0:
        X[rng.random(X.shape) < 0.2] = np.nan
    return X, y, rng.integers(1, 4, n_rows) if seed % 4 < 2 else np.ones(n_rows)


@pytest.mark.parametrize("seed", range(12))
def test_a_stumps_cut_is_the_best_by_brute_force(seed):
    X, y, weights = varied_case(seed, 14 if seed % 5 == 0 else 50)
    least_rows = 1 + seed % 4
    leaves = one_tree(max_depth=1, min_samples_leaf=least_rows).fit(X, y, weights).apply(X)[:, 0]
    found = slow.log_rank_gain(y["time"], y["event"], weights, leaves == 1)
    assert found == pytest.approx(slow.best_log_rank_gain(X, y["time"], y["event"], weights, least_rows))


def test_a_childs_cut_is_judged_by_its_own_hazard():
    X, y = censored(120, 2)
    paths = one_tree(max_depth=2, min_samples_leaf=5).fit(X, y).decision_path(X)[0].toarray() == 1
    rows = paths[:, 1]
    first_child = 2 + np.flatnonzero(paths[rows, 2:].any(axis=0))[0]
    outcomes = y["time"][rows], y["event"][rows], np.ones(rows.sum())
    found = slow.log_rank_gain(*outcomes, paths[rows, first_child])
    assert found == pytest.approx(slow.best_log_rank_gain(X[rows], *outcomes, 5))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("arguments", [{"min_samples_leaf": 12}, {"max_leaf_nodes": 3}], ids=str)
def test_each_leaf_has_its_rows_kaplan_meier_and_nelson_aalen_curves(seed, arguments):
    X, y, weights = varied_case(seed, 100)
    tree = one_tree(**arguments).fit(X, y, weights)
    times = tree.unique_times_
    leaves = tree.apply(X)[:, 0]
    assert len(set(leaves)) >= 3
    for leaf in set(leaves):
        rows = leaves == leaf
        outcomes = y["time"][rows], y["event"][rows], weights[rows]
        chances, hazards = slow.kaplan_meier(*outcomes, times), slow.nelson_aalen(*outcomes, times)
        row = X[rows][:1]
        np.testing.assert_allclose(tree.predict_survival(row, times)[0], chances, atol=1e-13)
        np.testing.assert_allclose(tree.predict_cumulative_hazard(row, times)[0], hazards, atol=1e-13)
        assert tree.predict(row) == pytest.approx(hazards[tree.is_event_time_].sum())


def test_a_forests_curve_is_the_mean_over_its_bags():
    forest = RandomSurvivalForest(5, oob_score=False, random_state=0).fit(X, Y)
    leaves = forest.apply(X)
    expected = []
    for tree, bag in enumerate(forest.estimators_samples_):
        weights = np.bincount(bag, minlength=len(X)) * (leaves[:, tree] == leaves[0, tree])
        expected.append(slow.kaplan_meier(Y["time"], Y["event"], weights, TIMES))
    np.testing.assert_allclose(forest.predict_survival(X, TIMES)[0], np.mean(expected, axis=0), atol=1e-13)
    np.testing.assert_array_equal(
        forest.predict_survival(X[:1], TIMES), forest.predict_survival(X, TIMES)[:1]
    )


def test_the_median_is_the_first_time_at_a_half_or_missing():
    forest = small(RandomSurvivalForest).fit(X, Y)
    is_past_half = forest.predict_survival_function(X, return_array=True) <= 0.5
    expected = np.where(is_past_half.any(axis=1), forest.unique_times_[is_past_half.argmax(axis=1)], np.nan)
    assert 0 < np.isnan(expected).sum() < 100
    np.testing.assert_array_equal(forest.predict_median_time(X), expected)


def test_curves_come_as_scikit_survival_gives_them():
    forest = small(RandomSurvivalForest).fit(X, Y)
    np.testing.assert_array_equal(forest.unique_times_, np.unique(Y["time"]))
    for functions, at_times in (
        (forest.predict_survival_function(X[:3]), forest.predict_survival),
        (forest.predict_cumulative_hazard_function(X[:3]), forest.predict_cumulative_hazard),
    ):
        assert functions.shape == (3,)
        np.testing.assert_allclose([function(TIMES) for function in functions], at_times(X[:3], TIMES))
        np.testing.assert_array_equal(functions[0](functions[0].x), functions[0].y)
        assert functions[1](0.3) == pytest.approx(at_times(X[:3], 0.3)[1])


@pytest.mark.parametrize("seed", range(4))
def test_the_scores_are_harrells_c(seed):
    X, y, weights = varied_case(seed, 80)
    forest = small(RandomSurvivalForest, max_depth=1, max_features=None).fit(X, y, weights)
    outcomes = y["time"], y["event"], weights
    assert forest.oob_score_ == pytest.approx(slow.concordance(*outcomes, forest.oob_prediction_))
    assert len(set(forest.predict(X))) < len(X)
    assert forest.score(X, y, weights) == pytest.approx(slow.concordance(*outcomes, forest.predict(X)))


def test_every_form_of_y_and_any_unit_of_time_give_one_model():
    expected = small(RandomSurvivalForest).fit(X, Y).predict(X)
    for y in (
        pd.DataFrame(Y),
        pl.DataFrame({"days": Y["time"] * 1e-200, "died": Y["event"]}),
        pd.DataFrame({"t": Y["time"] * 1e200, "e": Y["event"].astype(int)}),
        np.column_stack([Y["event"], Y["time"]]),
        Y.tolist(),
    ):
        np.testing.assert_array_equal(small(RandomSurvivalForest).fit(X, y).predict(X), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y.assign(time=y["time"] - 0.1), "'time' of y is negative in"),
        (lambda y: y.assign(time=y["time"].where(y.index != 7)), "'time' of y is missing .* first in row 7"),
        (lambda y: y.assign(event=False), "no event"),
        (lambda y: y.assign(event=y.index % 3), "'event' of y seems to be the event, but has 3 different"),
        (lambda y: y.assign(event=y["event"] + 1), "Compare it with the value that means the event"),
        (lambda y: y.assign(event=(1.0 * y["event"]).where(y.index != 7)), "'event' of y is missing"),
        (lambda y: y.assign(event=1 * y["event"], time=1), "either could be the event"),
        (lambda y: y["time"], "must have two columns"),
        (lambda y: y[1:], "inconsistent numbers"),
    ],
)
def test_a_bad_target_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        small(RandomSurvivalForest).fit(X, change(pd.DataFrame(Y)))


@pytest.mark.parametrize("times", [-1, [], [np.nan], "365", [[1]]], ids=str)
def test_bad_times_are_refused(times):
    with pytest.raises(ValueError, match="times must be a number from 0 up"):
        one_tree().fit(X, Y).predict_survival(X, times)


def test_one_event_or_no_censoring_is_ordinary():
    for events in np.arange(len(X)) == 5, True:
        forest = small(RandomSurvivalForest).fit(X, pd.DataFrame(Y).assign(event=events))
        chances = forest.predict_survival_function(X, return_array=True)
        assert ((chances >= 0) & (chances <= 1)).all()
        assert (np.diff(chances) <= 0).all()
        assert chances[:, -1].mean() < 1


def test_shortcuts_change_no_tree(monkeypatch):
    X, y = censored(2000)
    X = np.where(X > 0.5, X.round(1), 0)
    expected = small(RandomSurvivalForest, max_features=None, max_depth=3).fit(X, y).predict(X)
    sparse = small(RandomSurvivalForest, max_features=None, max_depth=3).fit(csr_array(X), y)
    np.testing.assert_allclose(sparse.predict(X), expected)
    monkeypatch.setattr(ranks, "_MOST_ROW_LAYOUT_BYTES", 0)
    monkeypatch.setattr(cache_blocking, "_BLOCK_BYTES", 2000)
    in_blocks = small(RandomSurvivalForest, max_features=None, max_depth=3).fit(X, y)
    np.testing.assert_allclose(in_blocks.predict(X), expected)


def test_a_warm_start_gives_the_larger_forest():
    forest = small(RandomSurvivalForest, warm_start=True).fit(X, Y).set_params(n_estimators=50).fit(X, Y)
    whole = small(RandomSurvivalForest, n_estimators=50).fit(X, Y)
    np.testing.assert_array_equal(forest.predict_survival(X, TIMES), whole.predict_survival(X, TIMES))
    with pytest.raises(ValueError, match="times of one table"):
        forest.set_params(n_estimators=60, oob_score=False).fit(X[1:], Y[1:])


def test_low_memory_keeps_only_the_risks():
    forest = small(RandomSurvivalForest, low_memory=True).fit(X, Y)
    np.testing.assert_array_equal(forest.predict(X), small(RandomSurvivalForest).fit(X, Y).predict(X))
    with pytest.raises(ValueError, match="low_memory=True"):
        forest.predict_survival(X, 1)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("hazard_ranks", np.zeros_like),
        ("hazard_ranks", lambda ranks: ranks + 1000),
        ("hazard_counts", lambda counts: counts + 1),
        ("hazards", lambda hazards: hazards + 1),
        ("times", np.flip),
        ("is_event_time", np.zeros_like),
    ],
)
def test_a_damaged_file_is_refused(name, change, tmp_path):
    with pytest.raises(ValueError, match="damaged"):
        load_with_array(small(RandomSurvivalForest).fit(X, Y), tmp_path, name, change)


def test_the_risk_is_explained_and_exported():
    import onnxruntime

    forest = small(RandomSurvivalForest).fit(X, Y)
    shap = bagwood.shap_values(forest, X)
    assert shap.scale == "risk"
    np.testing.assert_allclose(shap.base_values + shap.values.sum(axis=1), forest.predict(X))
    dependence = bagwood.partial_dependence(forest, X, 0)
    assert dependence.average[-1] > 2 * dependence.average[0]
    session = onnxruntime.InferenceSession(bagwood.to_onnx(forest).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X})[0], forest.predict(X))
