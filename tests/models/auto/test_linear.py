"""The linear member, against scikit-learn's elastic nets."""

import numpy as np
import pytest
from samples import as_classes, numbers
from scipy.special import softmax
from sklearn.linear_model import ElasticNet, LogisticRegression

import bagwood
from bagwood.models.access import read_for
from bagwood.models.auto import linear
from bagwood.models.auto.linear import Descent

WEIGHTS = np.random.default_rng(1).uniform(1, 3, 300)
NO_DIRECTIONS = np.empty(0)


@pytest.fixture(autouse=True)
def _run_to_the_end(monkeypatch):
    monkeypatch.setattr(linear, "_TOLERANCE", 1e-16)
    monkeypatch.setattr(linear, "_MOST_SWEEPS", 5000)


def standard(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize("is_positive", [False, True])
def test_numbers_get_the_elastic_net(is_positive):
    X, y = numbers()
    y = (y - 2 * X[:, 2]) / np.sqrt(np.cov(y - 2 * X[:, 2], aweights=WEIGHTS, ddof=0))
    table = read_for(bagwood.AutoRegressor(), X, y, WEIGHTS, None)
    ours = Descent(table, np.ones(5) if is_positive else NO_DIRECTIONS).run(l1=0.03, l2=0.07)
    peer = ElasticNet(0.1, l1_ratio=0.3, positive=is_positive, tol=1e-12).fit(standard(X), y, WEIGHTS)
    assert (peer.coef_ == 0).any()
    np.testing.assert_allclose(ours.scores(X)[:, 0], peer.predict(standard(X)), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_get_the_penalised_logistic_model(n_classes):
    X, y = numbers()
    y = as_classes(y, n_classes)
    scores = (
        Descent(read_for(bagwood.AutoClassifier(), X, y, WEIGHTS, None), NO_DIRECTIONS).run(0, 0.05).scores(X)
    )
    ours = softmax(np.pad(scores, ((0, 0), (n_classes - scores.shape[1], 0))), axis=1)
    peer = LogisticRegression(C=1 / (0.05 * WEIGHTS.sum()), tol=1e-10).fit(standard(X), y, WEIGHTS)
    np.testing.assert_allclose(ours, peer.predict_proba(standard(X)), atol=1e-5)


def test_a_level_and_a_gap_each_have_a_coefficient():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(4, size=300), rng.normal(size=300)]
    X[::7, 0] = X[::5, 1] = np.nan
    y = np.where(np.isnan(X[:, 0]), 9, X[:, 0] % 2) + np.nan_to_num(X[:, 1], nan=-4)
    table = read_for(bagwood.AutoRegressor(categorical_features=[0]), X, y, None, None)
    np.testing.assert_allclose(
        Descent(table, NO_DIRECTIONS).run(0, 1e-9).scores(table.values)[:, 0], y, atol=1e-4
    )
