import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from model_files import load_with_array
from samples import answers, as_classes, mixed, numbers, target_for
from sklearn.datasets import make_blobs
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import bagwood
from bagwood import AdaBoostClassifier, AdaBoostRegressor, DecisionTreeClassifier, DecisionTreeRegressor

BOTH = [AdaBoostClassifier, AdaBoostRegressor]
X, Y = numbers(600)
X = X.astype(np.float32).astype(np.float64)  # scikit-learn's trees see only float32
FRAME, FRAME_Y = mixed(1500)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 2, 1500)


def assert_same_rounds(ours, theirs):
    assert len(ours) == len(theirs) > 1
    np.testing.assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, rtol=1e-9)
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=1e-9)


@pytest.mark.parametrize(("n_classes", "learning_rate"), [(2, 1.0), (3, 0.3), (7, 1.0)])
def test_stumps_are_scikit_learns(n_classes, learning_rate):
    y = np.array(list("abcdefg"))[as_classes(Y, n_classes)]
    ours, theirs = (
        library.AdaBoostClassifier(n_estimators=30, learning_rate=learning_rate).fit(X, y, WEIGHTS[:600])
        for library in (bagwood, sklearn.ensemble)
    )
    assert_same_rounds(ours, theirs)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert list(ours.staged_score(X, y, WEIGHTS[:600])) == list(theirs.staged_score(X, y, WEIGHTS[:600]))


@pytest.mark.parametrize(("loss", "learning_rate"), [("linear", 1.0), ("square", 0.5), ("exponential", 1.0)])
def test_the_regressor_is_scikit_learns(loss, learning_rate):
    ours, theirs = (
        ensemble.AdaBoostRegressor(
            tree.DecisionTreeRegressor(max_depth=1),
            n_estimators=20,
            loss=loss,
            learning_rate=learning_rate,
            random_state=3,
        ).fit(X, Y, WEIGHTS[:600])
        for ensemble, tree in [(bagwood, bagwood), (sklearn.ensemble, sklearn.tree)]
    )
    assert_same_rounds(ours, theirs)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(list(ours.staged_score(X, Y)), list(theirs.staged_score(X, Y)))


class PlainClassifier(DecisionTreeClassifier):
    """A subclass is fitted as any other estimator is: on a table that it reads and sorts for itself."""


class PlainRegressor(DecisionTreeRegressor):
    pass


@pytest.mark.parametrize(
    "arguments",
    [
        {"max_depth": 3, "min_samples_leaf": 20},
        {"max_depth": 2, "criterion": "entropy", "max_features": 3},
        {"max_depth": 2, "splitter": "random"},
        {"max_depth": 2, "class_weight": {0: 3, 1: 1, 2: 1}, "categorical_features": ["count"]},
    ],
)
def test_ranking_once_changes_no_member(arguments):
    weights = WEIGHTS * (WEIGHTS > 0.4)
    fast, plain = (
        AdaBoostClassifier(tree(**arguments), n_estimators=8, random_state=0).fit(
            FRAME, as_classes(FRAME_Y, 3), weights
        )
        for tree in (DecisionTreeClassifier, PlainClassifier)
    )
    assert_same_rounds(fast, plain)
    np.testing.assert_allclose(fast.predict_proba(FRAME), plain.predict_proba(FRAME))
    np.testing.assert_allclose(fast.feature_importances_, plain.feature_importances_, atol=1e-6)


def test_counts_of_draws_are_as_good_as_the_drawn_rows():
    with_missing = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    fast, plain = (
        AdaBoostRegressor(tree(max_depth=2), n_estimators=8, random_state=0).fit(with_missing, Y)
        for tree in (DecisionTreeRegressor, PlainRegressor)
    )
    assert_same_rounds(fast, plain)
    np.testing.assert_allclose(fast.predict(with_missing), plain.predict(with_missing))


@pytest.mark.parametrize(
    ("name", "member"),
    [
        ("AdaBoostClassifier", LogisticRegression()),
        ("AdaBoostClassifier", sklearn.tree.ExtraTreeClassifier(max_depth=2)),
        ("AdaBoostRegressor", KNeighborsRegressor(1)),
    ],
)
def test_members_from_another_library(name, member, tmp_path):
    frame, y = pd.DataFrame(X).add_prefix("x"), target_for(getattr(bagwood, name), Y)
    ours, theirs = (
        getattr(library, name)(member, n_estimators=6, random_state=0).fit(frame, y)
        for library in (bagwood, sklearn.ensemble)
    )
    assert_same_rounds(ours, theirs)
    assert list(ours[0].feature_names_in_) == list(frame)
    assert type(ours.estimator_) is type(member)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).predict(frame), theirs.predict(frame))
    with pytest.raises(TypeError, match="pickle"):
        bagwood.save(ours, tmp_path / "model")


def test_a_bagwood_member_that_is_not_one_tree_points_to_pickle(tmp_path):
    model = AdaBoostRegressor(bagwood.ExtraTreesRegressor(3, oob_score=False), n_estimators=2).fit(X, Y)
    with pytest.raises(TypeError, match=r"not over ExtraTreesRegressor\. Use pickle"):
        bagwood.save(model, tmp_path / "model")


@pytest.mark.parametrize("model_class", BOTH)
def test_a_stage_is_the_model_of_that_many_rounds(model_class):
    y = target_for(model_class, FRAME_Y)
    short, long = (model_class(n_estimators=n, random_state=0).fit(FRAME, y) for n in (11, 20))
    for method in {"predict", "predict_proba", "decision_function"} & set(dir(model_class)):
        stages = list(getattr(long, f"staged_{method}")(FRAME))
        assert len(stages) == len(long) == 20
        np.testing.assert_array_equal(stages[10], getattr(short, method)(FRAME))
        np.testing.assert_array_equal(stages[-1], getattr(long, method)(FRAME))


def test_two_classes_have_the_log_odds_of_the_exponential_loss():
    """With one binary feature, the least loss is where the probabilities are the true fractions."""
    feature, y = np.repeat([0.0, 1.0], 10)[:, None], np.r_[[0] * 9, 1, [0] * 3, [1] * 7]
    model = AdaBoostClassifier(n_estimators=1).fit(feature, y)
    np.testing.assert_allclose(model.predict_proba([[0], [1]]), [[0.8, 0.2], [0.2, 0.8]])


@pytest.mark.parametrize("depth", [1, 3, None])
def test_probabilities_of_ten_separable_classes_are_informative(depth):
    features, y = make_blobs(1000, centers=5 * np.eye(10), cluster_std=0.3, random_state=0)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), random_state=0).fit(features, y)
    assert model.predict_proba(features)[np.arange(1000), y].mean() > 0.9


@pytest.mark.parametrize("model_class", BOTH)
def test_a_perfect_first_member_is_the_only_one(model_class):
    feature, y = np.repeat([0.0, 1.0], 50)[:, None], np.repeat([3, 5], 50)
    model = model_class(n_estimators=3, random_state=0).fit(feature, y)
    assert (model.estimator_weights_.tolist(), model.estimator_errors_.tolist()) == ([1, 0, 0], [0, 1, 1])
    np.testing.assert_array_equal(model.predict(feature), y)


def test_a_perfect_later_member_decides_alone():
    stump = DecisionTreeClassifier(max_depth=1, max_features=1)
    model = AdaBoostClassifier(stump, n_estimators=500, learning_rate=3, random_state=0).fit(X, X[:, 4] > 0)
    assert 1 < len(model) < 500
    assert model.estimator_errors_[len(model) - 1] == 0
    fresh = numbers(2000, seed=1)[0]
    np.testing.assert_array_equal(model.predict(fresh), model[-1].predict(fresh))


@pytest.mark.parametrize("n_copies", [1, 3, 7, 25])
def test_a_first_member_at_chance_is_refused_whatever_the_rounding(n_copies):
    corners = np.tile(list(itertools.product([0, 1], repeat=2)), (n_copies, 1))
    with pytest.raises(ValueError, match=r"no better than chance.*max_depth"):
        AdaBoostClassifier().fit(corners, corners.sum(axis=1) % 2)


def test_a_later_member_at_chance_is_dropped():
    model = AdaBoostClassifier().fit(np.zeros((10, 1)), [0] * 7 + [1] * 3)
    assert len(model) == 1
    np.testing.assert_allclose(model.predict_proba([[0]]), [[0.7, 0.3]])


def test_a_regressor_keeps_a_poor_first_member():
    model = AdaBoostRegressor(random_state=0).fit(np.zeros((100, 1)), np.arange(100) % 2)
    assert (len(model), model.estimator_weights_[0]) == (1, 1)
    assert model.estimator_errors_[0] >= 0.5
    assert 0.3 < model.predict([[0]])[0] < 0.7


def test_weights_that_would_underflow_over_2000_rounds():
    y = X[:100, 0] + X[:100, 1] > 0
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=2000, random_state=0)
    model.fit(X[:100], y)
    assert len(model) == 2000
    log_probabilities = model.predict_log_proba(X[:100])
    assert -np.inf < log_probabilities.min() < np.log(np.finfo(float).tiny)
    np.testing.assert_array_equal(model.predict(X[:100]), y)


@pytest.mark.parametrize("model_class", BOTH)
def test_a_huge_learning_rate_overflows_nothing(model_class):
    model = model_class(learning_rate=1e4, random_state=0).fit(X, target_for(model_class, Y))
    assert np.isfinite(answers(model, X)).all()
    assert np.isfinite(model.estimator_weights_).all()


def test_named_categories_are_cut_as_sets():
    codes = np.arange(60)[:, None] % 6
    model = AdaBoostClassifier(n_estimators=1, categorical_features=[0]).fit(codes, codes[:, 0] % 2)
    assert model.estimator_errors_[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learning_rate": 0}, "learning_rate must be"),
        ({"estimator": LinearRegression()}, "estimator must be .* classifier"),
        ({"estimator": LogisticRegression}, "estimator must be None, or an instance"),
        ({"estimator": KNeighborsClassifier()}, "sample_weight.*KNeighborsClassifier"),
        ({"estimator": DecisionTreeClassifier(max_depth=0)}, "max_depth must be"),
        ({"estimator": LogisticRegression(), "categorical_features": [0]}, "as it came"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(**arguments).fit(X, as_classes(Y))


@pytest.mark.parametrize("weights", [np.ones(4), np.array([1, np.nan, 1]), np.zeros(3)])
def test_stored_weights_must_fit_the_members(weights, tmp_path):
    model = AdaBoostRegressor(n_estimators=3, random_state=0).fit(X, Y)
    with pytest.raises(ValueError, match=r"member_(weights|errors)"):
        load_with_array(model, tmp_path, "member_weights", lambda _: weights)


def test_an_ensemble_is_the_list_of_its_members():
    assert AdaBoostRegressor()
    model = AdaBoostRegressor(n_estimators=4, random_state=0).fit(X, Y)
    assert [tree.get_depth() for tree in model] == [3] * 4
    np.testing.assert_array_equal(model[1:][-1].predict(X), model.estimators_[3].predict(X))
