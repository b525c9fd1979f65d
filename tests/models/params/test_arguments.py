"""Every argument has its effect, and a bad one is refused by name."""

import numpy as np
import pandas as pd
import pytest
from samples import CLASSIFIERS, REGRESSORS, as_classes, numbers, small, target_for

from bagwood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from bagwood.models.params.resolve import count_features

X, Y = numbers()
LABELS = as_classes(Y)
EVERY_MODEL = pytest.mark.parametrize("model_class", CLASSIFIERS + REGRESSORS)


def fit(model_class, **arguments):
    return small(model_class, **arguments).fit(X, target_for(model_class, Y))


def trees_and_rows(model):
    """Each tree with its distinct in-bag rows."""
    if not hasattr(model, "estimators_"):
        return [(model, X)]
    return [
        (tree, X[np.unique(rows)])
        for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True)
    ]


def leaf_sizes(model):
    return np.concatenate(
        [np.unique(tree.apply(rows), return_counts=True)[1] for tree, rows in trees_and_rows(model)]
    )


def test_n_estimators():
    assert fit(RandomForestRegressor, n_estimators=7, oob_score=False).apply(X).shape == (300, 7)
    assert len(RandomForestClassifier().fit(X, LABELS).estimators_) == 300


@pytest.mark.parametrize("model_class", CLASSIFIERS)
def test_each_criterion_grows_other_trees(model_class):
    leaves = {
        criterion: fit(model_class, criterion=criterion).apply(X).tobytes()
        for criterion in ("gini", "entropy", "gain_ratio", "log_loss")
    }
    assert len(set(leaves.values())) == 3
    assert leaves["log_loss"] == leaves["entropy"]


@pytest.mark.parametrize(
    ("max_features", "n_features", "expected"),
    [
        ("sqrt", 24, 4),
        ("log2", 24, 4),
        ("log2", 1, 1),
        ("third", 3, 3),
        ("third", 9, 5),
        ("third", 30, 10),
        (None, 8, 8),
        (0.5, 9, 4),
        (0.01, 9, 1),
        (3, 9, 3),
        (99, 9, 9),
    ],
)
def test_max_features_is_counted(max_features, n_features, expected):
    assert count_features(max_features, n_features) == expected


@pytest.mark.parametrize("max_features", [1, 2, 5])
def test_the_best_feature_wins_the_root_as_often_as_it_is_drawn(max_features):
    forest = RandomForestRegressor(1000, max_features=max_features, max_depth=1, random_state=0).fit(
        X, X[:, 0]
    )
    assert forest.feature_importances_[0] == pytest.approx(max_features / 5, abs=0.05)


def test_max_features_on_a_single_tree():
    stumps = [
        DecisionTreeRegressor(max_features=1, max_depth=1, random_state=seed).fit(X, Y) for seed in range(40)
    ]
    assert len({stump.feature_importances_.argmax() for stump in stumps}) == 5


def test_feature_sampling():
    used = {
        way: [
            tuple(np.flatnonzero(tree.feature_importances_))
            for tree in fit(RandomForestRegressor, max_features=2, feature_sampling=way).estimators_
        ]
        for way in ("node", "tree")
    }
    assert set(map(len, used["node"])) == {5}
    assert set(map(len, used["tree"])) == {2}
    assert len(set(used["tree"])) > 5


@EVERY_MODEL
def test_max_depth(model_class):
    assert max(tree.get_depth() for tree, _ in trees_and_rows(fit(model_class, max_depth=3))) == 3


@EVERY_MODEL
@pytest.mark.parametrize("size", [6, 0.02])
def test_min_samples_leaf_counts_distinct_in_bag_rows(model_class, size):
    assert leaf_sizes(fit(model_class, min_samples_leaf=size)).min() == 6


@pytest.mark.parametrize("model_class", REGRESSORS)
def test_min_samples_split(model_class):
    assert leaf_sizes(fit(model_class)).max() == 1
    assert leaf_sizes(fit(model_class, min_samples_split=6)).max() == 5


@pytest.mark.parametrize("model_class", REGRESSORS)
def test_min_weight_fraction_leaf(model_class):
    weights = np.linspace(0.1, 3, 300)
    every_row = {} if model_class is DecisionTreeRegressor else {"bootstrap": False}
    leaves = (
        small(model_class, min_weight_fraction_leaf=0.05, **every_row)
        .fit(X, Y, weights)
        .apply(X)
        .reshape(300, -1)
    )
    lightest = min(pd.Series(weights).groupby(column).sum().min() for column in leaves.T)
    assert 0.05 <= lightest / weights.sum() < 0.055


def test_bootstrap():
    forest = fit(ExtraTreesRegressor, bootstrap=False)
    np.testing.assert_array_equal(forest.estimators_samples_[3], np.arange(300))
    np.testing.assert_allclose(forest.predict(X), Y)
    assert not hasattr(forest, "oob_error_")


@pytest.mark.parametrize(("max_samples", "expected"), [(None, 300), (0.25, 75), (55, 55), (1.1, 330)])
def test_max_samples(max_samples, expected):
    forest = fit(RandomForestRegressor, max_samples=max_samples)
    assert {len(rows) for rows in forest.estimators_samples_} == {expected}
    assert forest.estimators_[0].get_n_leaves() == len(set(forest.estimators_samples_[0]))


def test_oob_score_can_be_turned_off_and_a_refit_forgets_the_old_figure():
    forest = fit(RandomForestClassifier, oob_score=True)
    assert 0 < forest.oob_error_ < 0.5
    with pytest.raises(AttributeError, match="no out-of-bag figures"):
        _ = forest.set_params(oob_score=False).fit(X, LABELS).oob_score_


def test_a_forests_class_weight_multiplies_its_probabilities():
    plain, weighted = fit(RandomForestClassifier), fit(RandomForestClassifier, class_weight={0: 5, 2: 0.5})
    for before, after in (
        (plain.predict_proba(X), weighted.predict_proba(X)),
        (plain.oob_decision_function_, weighted.oob_decision_function_),
    ):
        expected = before * [5, 1, 0.5]
        np.testing.assert_allclose(after, expected / expected.sum(axis=1, keepdims=True))


def test_a_class_of_no_weight_is_never_predicted():
    forest = fit(RandomForestClassifier, class_weight={0: 0})
    assert 0 not in forest.predict(X)
    np.testing.assert_allclose(forest.predict_proba(X).sum(axis=1), 1)


def test_a_trees_class_weight_multiplies_its_rows_weights():
    by_class = small(DecisionTreeClassifier, max_depth=3, class_weight={1: 8}).fit(X, LABELS)
    by_row = small(DecisionTreeClassifier, max_depth=3).fit(X, LABELS, np.where(LABELS, 8, 1))
    np.testing.assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_voting(voting, n_classes):
    forest = small(RandomForestClassifier, voting=voting, max_depth=3).fit(X, as_classes(Y, n_classes))
    votes = [
        tree.predict_proba(X) if voting == "soft" else np.eye(n_classes)[tree.predict(X)]
        for tree in forest.estimators_
    ]
    np.testing.assert_allclose(forest.predict_proba(X), np.mean(votes, axis=0), atol=1e-12)


@pytest.mark.parametrize("chosen", [["code"], [1], [-1], [False, True], np.array([False, True])])
def test_categorical_features(chosen):
    frame = pd.DataFrame({"flat": 0.0, "code": np.arange(100) % 10})
    y = frame["code"] % 2
    assert DecisionTreeClassifier(categorical_features=chosen).fit(frame, y).get_n_leaves() == 2
    assert DecisionTreeClassifier().fit(frame, y).get_n_leaves() == 10


def test_splitter():
    x = np.arange(100.0)[:, None]
    n_leaves = [
        small(DecisionTreeClassifier, splitter=way).fit(x, x[:, 0] < 37).get_n_leaves()
        for way in ("best", "random")
    ]
    assert n_leaves[0] == 2 < n_leaves[1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("n_estimators", 2.5),
        ("criterion", "squared_error"),
        ("max_features", "auto"),
        ("max_features", 0),
        ("max_features", 1.5),
        ("max_depth", 0),
        ("min_samples_split", 1),
        ("min_samples_leaf", -1),
        ("max_samples", 0.0),
        ("max_samples", 10**9),
        ("class_weight", {0: -1}),
        ("class_weight", {"cat": 2}),
        ("categorical_features", [9]),
        ("categorical_features", ["a"]),
        ("categorical_features", [True]),
        ("n_jobs", 0),
        ("random_state", -1),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        fit(RandomForestClassifier, **{name: value})


@pytest.mark.parametrize("arguments", [{"oob_score": True}, {"max_samples": 0.5}])
def test_arguments_that_need_bags_say_so(arguments):
    with pytest.raises(ValueError, match="needs bootstrap=True"):
        fit(RandomForestClassifier, bootstrap=False, **arguments)
