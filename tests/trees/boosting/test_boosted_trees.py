"""The trees that gradient boosting grows, against a slow twin, a peer and closed forms."""

import numpy as np
import pytest
import slow_boosting
from samples import answers, as_classes, mixed, numbers
from sklearn.ensemble import HistGradientBoostingRegressor

from bagwood import GradientBoostingClassifier, GradientBoostingRegressor
from bagwood.trees.boosting import rounds, workspace
from bagwood.trees.boosting.bins import feature_bundling
from bagwood.trees.format.nodes import is_leaf, leaf_weights
from bagwood.trees.format.trees import slice_trees
from bagwood.trees.predict.traverse import find_leaves

LOSSES = ["squared_error", "quantile", "poisson", "gamma", "tweedie", "huber", "two classes", "four classes"]
ON_A_LOG_SCALE = "poisson", "gamma", "tweedie"


def pose(loss, y, **arguments):
    """A model for one of LOSSES, and a target that suits it."""
    arguments = {"random_state": 0} | arguments
    if loss.endswith("classes"):
        return GradientBoostingClassifier(**arguments), as_classes(y, 2 if loss == "two classes" else 4)
    model = GradientBoostingRegressor(loss=loss, quantile=0.8, **arguments)
    return model, np.exp(y / 3) if loss in ON_A_LOG_SCALE else y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", LOSSES)
def test_scores_equal_those_of_a_slow_twin(loss, seed):
    rng = np.random.default_rng(seed)
    X, y = numbers(150, 3, seed)
    X = (X * 3).round()
    weights = rng.uniform(1, 9, 150)
    l2 = [0, 5, 40][seed]
    X[:, 1:][rng.random((150, 2)) < 0.15] = np.nan
    model, y = pose(
        loss, y, n_estimators=3, learning_rate=0.2, max_leaf_nodes=6, min_samples_leaf=7, l2_regularization=l2
    )
    scores = model.fit(X, y, weights)._fitted.raw_scores(X, 1)
    expected = slow_boosting.boost(
        X, y, weights, model.loss, n_rounds=3, rate=0.2, max_leaves=6, min_leaf=7, l2=l2, quantile=0.8
    )
    np.testing.assert_allclose(scores, expected, atol=1e-9)


def test_predictions_equal_scikit_learns_where_no_values_share_a_bin():
    X, y = numbers(2000, 11)
    fresh, _ = numbers(500, 11, seed=1)
    ours = GradientBoostingRegressor(10).fit((X * 2).round(), y)
    theirs = HistGradientBoostingRegressor(max_iter=10).fit((X * 2).round(), y)
    for table in (X * 2).round(), (fresh * 2).round():
        np.testing.assert_allclose(ours.predict(table), theirs.predict(table), atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_any_number_of_threads_gives_the_same_bits(loss, splitter, monkeypatch):
    monkeypatch.setattr(rounds, "_TREE_WORK_FOR_A_THREAD", 1)
    # Two threads then grow four classes side by side, and seven share each tree.
    monkeypatch.setattr(rounds, "_ROUND_WORK_FOR_A_TEAM", 1)
    frame, y = mixed(12_000)
    results = set()
    for n_jobs in 1, 2, 7:
        model, target = pose(
            loss,
            y,
            n_estimators=12,
            subsample=0.7,
            max_features=3,
            max_bins=30,
            splitter=splitter,
            early_stopping=True,
            n_jobs=n_jobs,
        )
        model.fit(frame, target, np.linspace(1, 2, 12_000))
        parts = (
            model._fitted.trees.nodes,
            answers(model, frame),
            model.feature_importances_,
            model.validation_score_,
        )
        results.add(b"".join(part.tobytes() for part in parts))
    assert len(results) == 1


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (feature_bundling, "_MOST_CODES", 0),
        (workspace, "_HISTOGRAM_BYTES", 0),
        (workspace, "_HISTOGRAM_BYTES", 40_000),
        (rounds, "_WORK_IN_A_BATCH", 2_000_000),
        (feature_bundling, "_ROWS_FOR_A_BIN", 1000),
    ],
    ids=["no bundles", "no histogram kept", "a few kept", "short batches", "blocks for each thread"],
)
def test_savings_of_time_and_memory_change_no_bit(module, name, value, n_jobs, monkeypatch):
    monkeypatch.setattr(rounds, "_TREE_WORK_FOR_A_THREAD", 1)
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(12)[rng.integers(12, size=9000)], rng.integers(4, size=(9000, 9)), rng.normal(size=9000)]
    y = X @ rng.normal(size=22) + rng.normal(size=9000)
    X[rng.random(9000) < 0.1, 13] = np.nan
    model = GradientBoostingRegressor(8, subsample=0.9, max_features=0.5, random_state=0, n_jobs=n_jobs)
    expected = model.fit(X, y).predict(X)
    monkeypatch.setattr(module, name, value)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 1, 3000)])
def test_a_leaf_keeps_the_weight_of_the_rows_that_reach_it(weights):
    frame, y = mixed(3000)
    model = GradientBoostingRegressor(5).fit(frame, y, weights)
    for number, leaves in enumerate(find_leaves(model._fitted.trees, model._align(frame), 1).T):
        nodes = slice_trees(model._fitted.trees, number, number + 1).nodes
        expected = np.bincount(leaves, weights)[is_leaf(nodes)]
        np.testing.assert_allclose(leaf_weights(nodes), expected, rtol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_scales_of_features_and_weights_do_not_matter(loss):
    X, y = numbers()
    weights = np.linspace(1, 3, 300)
    model, y = pose(loss, y, n_estimators=20, early_stopping=True)
    expected = answers(model.fit(X, y, weights), X)
    for scale in 2.0**-40, 2.0**900:
        np.testing.assert_array_equal(answers(model.fit(X * scale, y, weights * scale), X * scale), expected)


@pytest.mark.parametrize("loss", LOSSES[:-2])
@pytest.mark.parametrize("scale", [2.0**-40, 2.0**-900, 2.0**1000])
def test_the_scale_of_the_target_does_not_matter(loss, scale):
    X, y = numbers()
    model, y = pose(loss, y, early_stopping=True)
    expected = model.fit(X, y).predict(X)
    n_rounds = model.n_iter_
    tolerance = 1e-11 if loss in ON_A_LOG_SCALE else 0
    np.testing.assert_allclose(model.fit(X, y * scale).predict(X) / scale, expected, rtol=tolerance)
    assert model.n_iter_ == n_rounds


@pytest.mark.parametrize("loss", ["squared_error", "tweedie", "two classes"])
def test_a_weight_counts_as_repeats_where_a_leaf_may_have_one_row(loss):
    X, y = numbers(200)
    repeats = np.arange(200) % 4
    model, y = pose(loss, y, n_estimators=5, min_samples_leaf=1, max_leaf_nodes=4, max_bins=1000)
    expected = answers(model.fit(X.repeat(repeats, axis=0), y.repeat(repeats)), X)
    np.testing.assert_allclose(answers(model.fit(X, y, repeats), X), expected)


def test_rows_of_no_weight_take_no_part():
    frame, y = mixed(600)
    weights = np.arange(600) % 3
    model = GradientBoostingRegressor(10, max_bins=20)
    expected = model.fit(frame[weights > 0], y[weights > 0], weights[weights > 0]).predict(frame)
    np.testing.assert_array_equal(
        model.fit(frame, np.where(weights, y, 1e300), weights).predict(frame), expected
    )


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
def test_a_constant_target_gives_no_split(loss):
    model = GradientBoostingRegressor(3, loss=loss).fit(numbers()[0], np.full(300, 0.1))
    assert not model.feature_importances_.any()
    np.testing.assert_allclose(model.predict(numbers()[0]), 0.1, rtol=1e-14)


def test_a_rare_class_does_not_make_the_steps_run_away():
    X, y = numbers(4000)
    y = np.where(y > np.sort(y)[-8], 3, as_classes(y, 3))
    model = GradientBoostingClassifier(30).fit(X, y)
    losses = [-np.log(stage[np.arange(4000), y]).mean() for stage in model.staged_predict_proba(X)]
    assert (np.diff(losses) < 0).all()
