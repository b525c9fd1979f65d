"""Gradient boosting's arguments, early stopping and model file."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest
from model_files import load_with_array, load_with_header
from samples import answers, as_classes, mixed, numbers, small, target_for
from scipy.special import expit, softmax
from sklearn import metrics

import bagwood
from bagwood import GradientBoostingClassifier, GradientBoostingRegressor
from bagwood.models.access import fit_of
from bagwood.models.boosting.early_stopping import hold_out
from bagwood.tables.training.table import read_training_table
from bagwood.trees.format.nodes import leaf_weights
from bagwood.trees.format.topology import node_depths

BOTH = [GradientBoostingClassifier, GradientBoostingRegressor]
X, Y = numbers(1000)


def fitted(n_estimators=1, **arguments):
    return small(GradientBoostingRegressor, n_estimators=n_estimators, **arguments).fit(X, Y)


def leaf_sizes(model):
    return leaf_weights(fit_of(model).trees.nodes)


def training_table(X, y, groups=None, *, classify):
    return read_training_table(X, y, None, groups, classify=classify, categorical_features=None)


def test_the_size_of_a_tree():
    assert len(leaf_sizes(fitted())) == 31
    assert len(leaf_sizes(fitted(max_leaf_nodes=5))) == 5
    assert len(leaf_sizes(fitted(max_leaf_nodes=None, min_samples_leaf=1, max_bins=1000))) > 990
    assert node_depths(fit_of(fitted(max_depth=3)).trees.nodes).max() == 3
    assert leaf_sizes(fitted(9, min_samples_leaf=70)).min() == 70
    assert leaf_sizes(fitted(9, min_samples_leaf=0.2)).min() == 200
    assert len(leaf_sizes(fitted(max_bins=2, max_leaf_nodes=None, min_samples_leaf=1))) == 2**5


def test_shrinkage_and_the_penalty_shorten_the_step():
    def step(**arguments):
        model = GradientBoostingRegressor(1, min_samples_leaf=1, **arguments)
        return model.fit([[0], [0], [1], [1]], [-1, -1, 1, 1], [3] * 4).predict([[1]])[0]

    assert step(learning_rate=0.25) == 0.25
    assert step(learning_rate=1, l2_regularization=2) == pytest.approx(6 / 8, rel=1e-12)
    assert step(l2_regularization=np.inf) == pytest.approx(0)


def test_each_round_draws_its_own_rows():
    sizes = leaf_sizes(fitted(50, subsample=0.3, min_samples_leaf=1000))
    assert sizes.mean() == pytest.approx(300, abs=10)
    assert sizes.std() == pytest.approx(np.sqrt(1000 * 0.3 * 0.7), rel=0.3)
    assert fitted(100, subsample=0.3).score(*numbers(seed=1)) > 0.9
    np.testing.assert_allclose(fitted(5, subsample=1e-9).predict(X), Y.mean())


def test_features_are_drawn_by_the_seed():
    def root_feature(**arguments):
        return fitted(max_leaf_nodes=2, **arguments).feature_importances_.argmax()

    assert {root_feature(random_state=seed) for seed in range(5)} == {0}
    assert {root_feature(max_features=1, random_state=seed) for seed in range(40)} == set(range(5))


def test_importances_are_fractions_of_the_gain():
    grid = np.array([[0, 0, 7], [0, 1, 7], [1, 0, 7], [1, 1, 7]] * 20)
    model = GradientBoostingRegressor(100).fit(grid, 2.0 * grid[:, 0] + grid[:, 1])
    np.testing.assert_allclose(model.feature_importances_, [0.8, 0.2, 0])


@pytest.mark.parametrize(
    ("loss", "fraction"), [("absolute_error", 0.5), ("quantile", 0.1), ("quantile", 0.9)]
)
def test_a_quantile_has_its_fraction_of_fresh_rows_below_it(loss, fraction):
    rng = np.random.default_rng(0)
    x = rng.integers(1, 5, size=(8000, 1))
    y = x[:, 0] * rng.exponential(size=8000)
    model = GradientBoostingRegressor(loss=loss, quantile=fraction).fit(x[:4000], y[:4000])
    assert (y[4000:] < model.predict(x[4000:])).mean() == pytest.approx(fraction, abs=0.03)


@pytest.mark.parametrize(
    ("class_weight", "weights"), [({1: 4}, [1, 4]), ("balanced", [1000 / 1600, 1000 / 400])]
)
def test_class_weight_multiplies_the_rows_weights(class_weight, weights):
    y, model = as_classes(Y, 5) // 4, GradientBoostingClassifier(3, l2_regularization=9)
    expected = model.fit(X, y, np.array(weights)[y]).predict_proba(X)
    np.testing.assert_allclose(
        model.set_params(class_weight=class_weight).fit(X, y).predict_proba(X), expected
    )


def test_categorical_features_makes_numbers_levels():
    x = np.arange(400)[:, None] % 4
    model = GradientBoostingClassifier(1, max_depth=1)
    assert model.fit(x, x[:, 0] % 2).score(x, x[:, 0] % 2) == 0.75
    assert model.set_params(categorical_features=[0]).fit(x, x[:, 0] % 2).score(x, x[:, 0] % 2) == 1


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_each_stage_is_the_model_of_that_many_rounds(n_classes):
    frame, y = mixed()
    model_class, y = (BOTH[0], as_classes(y, n_classes) + 5) if n_classes else (BOTH[1], y)
    models = [small(model_class, n_estimators=n, subsample=0.8).fit(frame, y) for n in (1, 2, 3)]
    for method in ["predict", "predict_proba", "decision_function"][: 3 if n_classes else 1]:
        stages = list(getattr(models[-1], f"staged_{method}")(frame))
        np.testing.assert_array_equal(stages, [getattr(model, method)(frame) for model in models])
    assert (models[-1].n_iter_, models[-1].n_trees_per_iteration_) == (3, 3 if n_classes == 3 else 1)


def test_probabilities_are_the_link_of_the_decision_function():
    two, three = (GradientBoostingClassifier(5).fit(X, as_classes(Y, n)) for n in (2, 3))
    np.testing.assert_allclose(two.predict_proba(X)[:, 1], expit(two.decision_function(X)))
    np.testing.assert_allclose(three.predict_proba(X), softmax(three.decision_function(X), axis=1))


def test_one_class_is_always_predicted():
    model = GradientBoostingClassifier(3).fit(X, ["only"] * 1000)
    assert model.predict_proba(X[:2]).tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("loss", "n_classes", "metric", "factor"),
    [
        ("squared_error", 0, metrics.mean_squared_error, 0.5),
        ("absolute_error", 0, metrics.mean_absolute_error, 1),
        ("quantile", 0, lambda *given, **named: metrics.mean_pinball_loss(*given, alpha=0.7, **named), 1),
        ("poisson", 0, metrics.mean_poisson_deviance, 0.5),
        ("tweedie", 0, functools.partial(metrics.mean_tweedie_deviance, power=1.5), 0.5),
        ("log_loss", 2, metrics.log_loss, 1),
        ("log_loss", 3, metrics.log_loss, 1),
    ],
)
def test_the_validation_score_is_the_loss_of_the_held_out_rows(loss, n_classes, metric, factor):
    (frame, y), weights = mixed(5000), np.linspace(1, 7, 5000)
    y = as_classes(y, n_classes) if n_classes else np.maximum(y, 0)
    model = small(BOTH[0]) if n_classes else small(BOTH[1], quantile=0.7)
    model.set_params(loss=loss, n_estimators=4, early_stopping=True, validation_fraction=0.5, subsample=0.8)
    model.fit(frame, y, weights)
    held = hold_out(training_table(frame, y, classify=n_classes > 0), np.arange(5000), 0.5, 0)
    staged = model.staged_predict_proba if n_classes else model.staged_predict
    expected = [factor * metric(y[held], stage, sample_weight=weights[held]) for stage in staged(frame[held])]
    np.testing.assert_allclose(-model.validation_score_[1:], expected)


@pytest.mark.parametrize("patience", [1, 10, 25])
def test_it_runs_that_many_rounds_after_the_lowest_loss_and_keeps_none_of_them(patience):
    model = fitted(10**12, early_stopping=True, n_iter_no_change=patience)
    assert model.n_iter_ == model.best_iteration_ == model.validation_score_.argmax()
    assert len(model.validation_score_) - 1 == model.n_iter_ + patience
    shorter = fitted(model.n_iter_, early_stopping=True, n_iter_no_change=1000)
    np.testing.assert_array_equal(model.predict(X), shorter.predict(X))
    np.testing.assert_array_equal(model.feature_importances_, shorter.feature_importances_)


def test_tol_is_a_fraction_of_the_loss():
    assert fitted(500, early_stopping=True, tol=0.99).n_iter_ == 10
    assert 10 < fitted(500, early_stopping=True, tol=0.2).n_iter_ < fitted(500, early_stopping=True).n_iter_


@pytest.mark.parametrize(("size", "n_left"), [(0.25, 750), (40, 960)])
def test_held_out_rows_are_not_trained_on(size, n_left):
    assert leaf_sizes(fitted(early_stopping=True, validation_fraction=size)).sum() == n_left


def test_auto_stops_early_only_on_a_large_table_that_can_spare_rows():
    X, y = numbers(10_001)
    model = GradientBoostingRegressor(1)
    assert model.fit(X, y).do_early_stopping_
    assert not model.fit(X[1:], y[1:]).do_early_stopping_
    assert not model.fit(X, y, groups=np.zeros(10_001)).do_early_stopping_
    with pytest.raises(ValueError, match="none can be spared"):
        model.set_params(early_stopping=True).fit(X, y, groups=np.zeros(10_001))


@pytest.mark.parametrize("seed", range(5))
def test_what_is_held_out(seed):
    y, groups = np.repeat([0, 1, 2], [899, 100, 1]), np.arange(1000) // 7
    rows = np.arange(1000)
    assert np.bincount(y[hold_out(training_table(X, y, classify=True), rows, 0.1, seed)]).tolist() == [90, 10]
    held = hold_out(training_table(X, y, groups, classify=True), rows, 0.8, seed)
    assert set(groups[held]).isdisjoint(groups[~held])
    assert set(y[~held]) == {0, 1, 2}
    assert held.sum() == pytest.approx(800, abs=14)


def test_groups_make_it_stop_on_near_duplicates_of_noise():
    groups = np.arange(1000) // 10
    duplicates, y = X[groups] + X * 1e-6, np.random.default_rng(0).normal(size=100)[groups]
    model = small(GradientBoostingRegressor, n_estimators=100, early_stopping=True, validation_fraction=0.3)
    assert model.fit(duplicates, y).n_iter_ == 100
    assert model.fit(duplicates, y, groups=groups).n_iter_ < 30


@pytest.mark.parametrize(
    "arguments",
    [
        {"loss": "log_loss"},
        {"quantile": 1.0},
        {"quantile": None, "loss": "quantile"},
        {"learning_rate": 0},
        {"learning_rate": np.nan},
        {"learning_rate": 50, "n_estimators": 500},
        {"learning_rate": 1e308},
        {"max_leaf_nodes": 1},
        {"max_bins": 70_000},
        {"subsample": 1.1},
        {"l2_regularization": -1},
        {"validation_fraction": 1.0},
        {"validation_fraction": 1000, "early_stopping": True},
        {"n_iter_no_change": 0},
        {"tol": -1},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        GradientBoostingRegressor(**arguments).fit(X, Y)


def test_poisson_refuses_a_target_that_is_no_count():
    model = GradientBoostingRegressor(loss="poisson")
    with pytest.raises(ValueError, match=r"negative in 2 of its rows, first in row 1 \(-3"):
        model.fit(X[:4], [1, -3, -1, 0])
    with pytest.raises(ValueError, match="positive target"):
        model.fit(X[:4], [0, 0, 0, 0])
    assert not hasattr(model, "n_iter_")


@pytest.mark.parametrize(
    ("model_class", "loss", "n_classes"),
    [
        (BOTH[0], "log_loss", 2),
        (BOTH[0], "log_loss", 3),
        (BOTH[1], "squared_error", 0),
        (BOTH[1], "poisson", 0),
    ],
)
def test_a_file_keeps_the_link_and_the_validation_scores(model_class, loss, n_classes, tmp_path):
    frame, y = mixed()
    model = small(model_class, loss=loss, early_stopping=True).fit(
        frame, target_for(model_class, abs(y), n_classes)
    )
    bagwood.save(model, tmp_path / "model")
    loaded = bagwood.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(answers(loaded, frame), answers(model, frame))
    for name in "feature_importances_", "n_iter_", "validation_score_":
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name))


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"link": "logit"}, "link"),
        ({"seed": -1}, "seed"),
        ({"classes": {"dtype": "<i8", "labels": [0, 1, 2, 3]}}, "whole rounds"),
    ],
)
def test_a_damaged_header_is_refused(changes, fault, tmp_path):
    model = GradientBoostingClassifier(2).fit(X, as_classes(Y, 3))
    with pytest.raises(ValueError, match=fault):
        load_with_header(model, tmp_path, changes)


@pytest.mark.parametrize("scores", [np.zeros(2), np.full(3, np.nan)])
def test_damaged_initial_scores_are_refused(scores, tmp_path):
    model = GradientBoostingClassifier(2).fit(X, as_classes(Y, 3))
    with pytest.raises(ValueError, match="initial_scores"):
        load_with_array(model, tmp_path, "initial_scores", lambda _: scores)


@pytest.mark.process
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity and signals")
def test_many_threads_on_one_core_finish_and_ctrl_c_stops_them():
    script = """if True:
        import os, signal, threading, numpy as np, bagwood
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(50_000, 10))
        model = bagwood.GradientBoostingRegressor(200, early_stopping=False, n_jobs=8).fit(X, X[:, 0])
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            model.set_params(n_estimators=10**9).fit(X, X[:, 1])
        except KeyboardInterrupt:
            print(model.n_iter_)
    """
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120).stdout
        == "200\n"
    )


def test_predict_follows_a_subclass_that_changes_the_probabilities():
    class Cautious(GradientBoostingClassifier):
        def predict_proba(self, X):
            return super().predict_proba(X) * [1, 0]

    X = np.arange(100.0)[:, None]
    assert not Cautious(n_estimators=5).fit(X, X[:, 0] > 30).predict(X).any()
