import numpy as np
import pandas as pd
import pytest
import slow_survival as slow
from samples import censored, small

import bagwood
from bagwood import RandomSurvivalForest
from bagwood.analysis.evaluation import survival_metrics as metrics
from bagwood.models.held_out import HeldOut

X, Y = censored(400)


def as_target(y):
    return np.column_stack([y["time"], y["event"]])


@pytest.mark.parametrize("n_times", [None, 8])
def test_the_brier_score_and_kaplan_meier_follow_their_definitions(n_times):
    _, y = censored(60, n_times=n_times)
    times = np.unique(y["time"])[:6]
    chances = np.random.default_rng(0).random((60, 6))
    expected = [slow.brier_score(y["time"], y["event"], chances[:, i], time) for i, time in enumerate(times)]
    np.testing.assert_allclose(metrics.brier_scores(as_target(y), np.ones(60), times, chances), expected)
    integral = np.trapezoid(expected, times) / np.ptp(times)
    assert metrics.integrated_brier_score(as_target(y), np.ones(60), times, chances) == pytest.approx(
        integral
    )
    weights = np.arange(1.0, 61)
    curve = metrics.kaplan_meier(as_target(y), weights, times).chances
    np.testing.assert_allclose(curve, slow.kaplan_meier(y["time"], y["event"], weights, times))


def test_the_standard_error_of_c_is_its_spread_over_samples():
    errors, standard_errors = [], []
    for seed in range(200):
        X, y = censored(100, seed=seed)
        held_out = HeldOut(predictions=X[:, 0], target=as_target(y), classes=None, weights=None, groups=None)
        errors.append(held_out.error)
        standard_errors.append(held_out.standard_error(held_out.errors))
    assert np.mean(standard_errors) == pytest.approx(np.std(errors), rel=0.15)


def test_the_oob_figures_are_those_of_new_rows():
    forest = small(RandomSurvivalForest, n_estimators=100).fit(X, Y)
    scores = bagwood.oob_evaluation(forest, X, Y)
    assert scores.metrics["concordance"] == pytest.approx(forest.oob_score_)
    assert (scores.error_source, scores.warnings) == ("oob", [])
    fresh, truth = censored(4000, seed=1)
    low, high = scores.error_interval
    assert low < 1 - forest.score(fresh, truth) < high
    chances = forest.predict_survival(fresh, scores.times)
    on_new_rows = metrics.integrated_brier_score(as_target(truth), np.ones(4000), scores.times, chances)
    assert scores.metrics["integrated_brier"] == pytest.approx(on_new_rows, rel=0.15)
    assert scores.metrics["integrated_brier"] < 0.8 * scores.metrics["baseline_integrated_brier"]
    assert len(scores.plot().lines) == 8
    assert scores.plot_calibration(at=1).get_xlabel() == "Predicted chance of no event by 1"


def test_noise_is_no_better_than_the_baseline_even_in_copies():
    noise, y = np.tile(X[:200, 2:], (3, 1)), np.tile(Y[:200], 3)
    forest = small(RandomSurvivalForest, min_samples_leaf=3).fit(noise, y)
    scores = bagwood.oob_evaluation(forest, noise, y)
    assert forest.oob_error_ < 0.35
    assert (scores.error_source, scores.error > 0.43) == ("copies held out", True)
    assert scores.metrics["integrated_brier"] > scores.metrics["baseline_integrated_brier"]


def test_a_column_that_gives_the_event_away_is_named():
    frame = pd.DataFrame({"age": X[:, 0], "cause": np.where(Y["event"], "heart", None)})
    scores = bagwood.oob_evaluation(small(RandomSurvivalForest).fit(frame, Y), frame, Y)
    assert "'cause' alone gives the target away" in scores.warnings[0]


def test_importance_and_both_selectors_find_the_columns_that_matter():
    forest = small(RandomSurvivalForest).fit(X, Y)
    importance = bagwood.oob_importance(forest, X, Y, n_permutations=9, random_state=0)
    assert 1 > importance.mean[0] > importance.mean[1] > 2 * np.abs(importance.mean[2:]).max()
    assert importance.p_value[:2].tolist() == [0.1, 0.1]
    with pytest.raises(ValueError, match="no method='breiman'"):
        bagwood.oob_importance(forest, X, Y, method="breiman")
    for selector in bagwood.OOBFeatureSelector(forest, rule="min", cv=2), bagwood.BorutaSelector(cv=2):
        selector.set_params(random_state=0).fit(X, Y)
        assert selector.support_[:2].all()
        assert selector.nested_error_ == pytest.approx(forest.oob_error_, abs=0.04)


def test_rows_that_the_forest_cannot_tell_apart_tie():
    """Out of bag, a row's own absence would order them, and against its outcome."""
    X, y = censored(400)
    arms = (X[:, :1] > 0).astype(float)
    forest = bagwood.RandomSurvivalForest(100, random_state=0).fit(arms, y)
    assert forest.oob_score_ == pytest.approx(forest.score(arms, y))
    assert bagwood.oob_evaluation(forest, arms, y).metrics["concordance"] == pytest.approx(forest.oob_score_)
    assert forest.fit(0 * arms, y).oob_score_ == pytest.approx(0.5)


@pytest.mark.parametrize("n_events", [1, 2, 5])
def test_with_few_events_the_interval_is_wide(n_events):
    n_missed = 0
    for seed in range(15):
        X, y = censored(200, seed=seed)
        y["event"] = np.arange(200) < n_events
        X = np.random.default_rng(seed).permutation(X)
        forest = bagwood.RandomSurvivalForest(40, random_state=seed).fit(X, y)
        low, high = bagwood.oob_evaluation(forest, X, y).error_interval
        n_missed += not low <= 0.5 <= high
    assert n_missed <= 2
