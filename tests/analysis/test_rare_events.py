"""Importance, selection, probabilities and sets where one class is rare or the target is skewed."""

import numpy as np
import pytest
from samples import pasted_noise, rare_defaults, rare_event, small
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import bagwood
from bagwood import RandomForestClassifier, oob_importance
from bagwood.workflows.assess import assess


@pytest.mark.parametrize("seed", range(3))
def test_the_signal_leads_related_noise_and_is_selected(seed):
    X, y = rare_event(seed)
    forest = RandomForestClassifier(150, random_state=seed).fit(X, y)
    *noise, late = oob_importance(forest, X, y, random_state=0).mean
    assert late > max(noise)
    assert np.abs(noise).max() < 0.001
    assert oob_importance(forest, X, y, method="conditional", random_state=0).mean.argmax() == 5
    assert oob_importance(forest, X, y, method="breiman", random_state=0).mean.argmin() == 5
    assert bagwood.OOBFeatureSelector(small(RandomForestClassifier), cv=None).fit(X, y).support_[5]


@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_target_does_not_raise_related_noise(seed):
    X = rare_event(seed)[0]
    y = np.exp(0.5 * X[:, 5] + np.random.default_rng(seed + 9).normal(size=len(X)))
    forest = small(bagwood.RandomForestRegressor).fit(X, y)
    assert oob_importance(forest, X, y, random_state=0).mean.argmax() == 5
    assert oob_importance(forest, X, y, method="breiman", random_state=0).mean.argmax() != 5


@pytest.mark.parametrize(
    "model",
    [
        small(bagwood.BaggingClassifier, estimator=LogisticRegression(), n_estimators=5, oob_score=False),
        small(RandomForestClassifier, min_samples_leaf=50),
        small(bagwood.GradientBoostingClassifier, max_depth=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_that_never_votes_for_the_rare_class_still_shows_its_signal(model):
    X, y = rare_event(0)
    *noise, late = assess(model.fit(X, y), X, y).importance.mean
    assert late > 2 * np.abs(noise).max()


def test_duplicates_do_not_make_noise_matter():
    X, y = pasted_noise(0, 3)
    forest = RandomForestClassifier(random_state=0).fit(X, y)
    assert oob_importance(forest, X, y, method="breiman").mean.min() > 0.1
    assert np.abs(oob_importance(forest, X, y, random_state=0).mean).max() < 0.03


@pytest.mark.parametrize("seed", range(2))
def test_rare_defaults_are_ranked_calibrated_and_covered(seed, data_folder):
    X, y = rare_defaults(data_folder, seed)
    training, new, truth = (X[:16000], y[:16000]), X[16000:], y[16000:]
    forest = RandomForestClassifier(100, random_state=0).fit(*training)
    assert oob_importance(forest, *training, random_state=0).to_dict()["feature"][0] == "PAY_0"
    tuned = bagwood.TunedForestClassifier(100, random_state=0).fit(*training)
    probabilities = tuned.predict_proba(new)[:, 1]
    assert probabilities.mean() == pytest.approx(y[:16000].mean(), rel=0.1)
    assert probabilities.min() > 0
    plain = RandomForestClassifier(100, min_samples_leaf=20, random_state=0).fit(*training)
    assert log_loss(truth, probabilities) < 1.01 * log_loss(truth, plain.predict_proba(new))
    for model in forest, tuned:
        sets = model.predict_set(new)
        assert min(sets[truth, 1].mean(), sets[~truth, 0].mean()) >= 0.85


@pytest.mark.parametrize("seed", range(3))
def test_a_tuned_forest_is_calibrated_for_a_rare_event(seed):
    X, y = rare_event(seed, 20_000)
    tuned = small(bagwood.TunedForestClassifier, n_estimators=100).fit(X[:8000], y[:8000])
    probabilities, truth = tuned.predict_proba(X[8000:])[:, 1], y[8000:]
    assert probabilities.mean() == pytest.approx(y[:8000].mean(), rel=0.1)
    assert probabilities.min() > 0
    assert log_loss(truth, probabilities) < log_loss(truth, np.full(len(truth), y[:8000].mean()))
    assert tuned.predict_set(X[8000:])[truth, 1].mean() > 0.82
    assert tuned.predict_set(X[8000:], by_class=False)[truth, 1].mean() < 0.2
