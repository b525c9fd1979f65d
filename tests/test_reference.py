"""The reference forest is right on its own, and the fast forest agrees with it."""

from pathlib import Path

import numpy as np
import pytest
from samples import as_classes, numbers
from sklearn import tree as sklearn_tree

import bagwood
from bagwood import reference
from bagwood.models.params.resolve import count_features
from bagwood.reference import Forest

each_task = pytest.mark.parametrize("task", ["classification", "regression"])


def model_class(library, kind, task):
    return getattr(library, kind + ("Classifier" if task == "classification" else "Regressor"))


def table(task, n_rows, n_features, seed=0):
    """The features are exact in float32, to which scikit-learn rounds them."""
    X, y = numbers(n_rows, n_features, seed)
    return X.astype(np.float32).astype(np.float64), as_classes(y, 3) if task == "classification" else y


def as_targets(y, task):
    return np.eye(3)[y] if task == "classification" else y[:, None]


def full_tree(X, y, task):
    return reference.grow_tree(X, as_targets(y, task), task, X.shape[1], np.random.default_rng(0))


def leaf_values(model, X, task):
    return model.predict_proba(X) if task == "classification" else model.predict(X)[:, None]


def cut_at(node, depth):
    if depth == 0 or node.children is None:
        return reference.TreeNode(node.value)
    children = tuple(cut_at(child, depth - 1) for child in node.children)
    return reference.TreeNode(node.value, node.feature, node.threshold, children)


def depth_of(node):
    nodes = [node]
    depth = 0
    while nodes := [child for parent in nodes for child in parent.children or ()]:
        depth += 1
    return depth


def test_it_is_short_enough_to_read():
    assert len(Path(reference.__file__).read_text("utf-8").splitlines()) <= 250


# In a node of a few rows, several features give the same split. So trees are compared down to depth 3,
# where no two splits of these tables tie, and in full on a table of one feature.
@each_task
@pytest.mark.parametrize("library", [sklearn_tree, bagwood], ids=["scikit-learn", "bagwood"])
@pytest.mark.parametrize(("n_features", "depth"), [(4, 3), (1, None)])
def test_a_tree_is_that_of_the_libraries(task, library, n_features, depth):
    X, y = table(task, 600, 4)
    X = X[:, :n_features]
    new_rows = table(task, 1000, 4, seed=1)[0][:, :n_features]
    ours = cut_at(full_tree(X, y, task), depth or reference.MAX_DEPTH)
    theirs = model_class(library, "DecisionTree", task)(max_depth=depth, random_state=0).fit(X, y)
    np.testing.assert_allclose(reference.predict_tree(ours, new_rows), leaf_values(theirs, new_rows, task))


@each_task
def test_on_the_fast_forests_bags_the_trees_votes_and_oob_error_are_the_same(task):
    """With at most 256 values in a column, the fast forest tries every cut too."""
    X, y = table(task, 250, 4)
    fast = model_class(bagwood, "RandomForest", task)(20, max_features=None, max_depth=2, random_state=0)
    bags = list(fast.fit(X, y).estimators_samples_)
    trees = [cut_at(full_tree(X[bag], y[bag], task), 2) for bag in bags]
    oob_masks = [~np.isin(np.arange(len(X)), bag) for bag in bags]
    np.testing.assert_allclose(reference.vote(trees, X), leaf_values(fast, X, task), atol=1e-6)
    oob_error = reference.oob_error(trees, oob_masks, X, as_targets(y, task), task)
    assert oob_error == pytest.approx(fast.oob_error_)


@each_task
@pytest.mark.filterwarnings("ignore:.*in every bag")
def test_the_fast_forest_agrees_within_chance(task):
    """Each column has 800 values, so the fast forest tries spaced cuts in its large nodes.

    Chance is measured by refitting the fast forest. The reference must pass for one more of its seeds.
    """
    X, y = table(task, 800, 12)
    new_rows = table(task, 500, 12, seed=1)[0]
    ours = Forest(n_trees=20, task=task, random_state=0).fit(X, y)
    fast_class = model_class(bagwood, "RandomForest", task)
    fast = [fast_class(20, random_state=seed).fit(X, y) for seed in range(40)]
    consensus = np.mean([leaf_values(one, new_rows, task) for one in fast[20:]], axis=0)
    seeds = fast[:20]

    def distance(values):
        return np.mean((values - consensus) ** 2)

    def assert_within_chance(figure, figures_by_seed):
        mean, deviation = np.mean(figures_by_seed, axis=0), np.std(figures_by_seed, axis=0, ddof=1)
        np.testing.assert_array_less(np.abs(figure - mean), 4 * deviation)

    assert_within_chance(ours.oob_error_, [one.oob_error_ for one in seeds])
    assert_within_chance(
        distance(reference.vote(ours.trees_, new_rows)),
        [distance(leaf_values(one, new_rows, task)) for one in seeds],
    )
    assert_within_chance(
        ours.importance_,
        [bagwood.oob_importance(one, X, y, method="breiman").mean for one in seeds],
    )


@pytest.mark.parametrize(("task", "rule"), [("classification", "sqrt"), ("regression", "third")])
def test_it_draws_as_many_features_as_the_fast_forest_and_no_constant_one(task, rule):
    rng = np.random.default_rng(0)
    for n_varying in range(1, 40):
        X = rng.normal(size=(3, n_varying))
        max_features = reference.count_features(n_varying, task)
        drawn = reference.draw_features(np.c_[X, np.ones((3, 50))], max_features, rng)
        assert len(set(drawn)) == count_features(rule, n_varying)
        assert drawn.max() < n_varying


def test_a_bag_misses_a_fraction_1_over_e_of_the_rows():
    bag, oob_mask = reference.draw_bag(20_000, np.random.default_rng(0))
    assert len(bag) == 20_000
    assert set(np.flatnonzero(~oob_mask)) == set(bag)
    assert oob_mask.mean() == pytest.approx(1 / np.e, abs=0.01)


@pytest.mark.parametrize("labels", [["no", "yes"], [True, False], [2.0, -7.0], ["only", "only"]])
def test_classes_come_back_as_they_went_in(labels):
    y = np.repeat(labels, 20)
    forest = Forest(n_trees=10, random_state=0).fit(np.repeat([[0.0], [1.0]], 20, axis=0), y.tolist())
    np.testing.assert_array_equal(forest.predict([[0], [1]]), np.array(labels), strict=True)
    assert forest.oob_error_ == 0


def test_constant_features_give_the_commonest_class_and_no_importance():
    forest = Forest(n_trees=10, random_state=0).fit(np.ones((40, 2)), ["a"] * 10 + ["b"] * 30)
    assert forest.predict([[0, 5]]).tolist() == ["b"]
    assert forest.importance_.tolist() == [0, 0]


@pytest.mark.parametrize("start", [-1.7e308, -1e-323, 1.0, 1.7e308])
def test_adjacent_floats_are_split_apart(start):
    X = np.nextafter.accumulate([start] + [np.inf] * 7)[:, None]
    y = np.arange(8.0)
    np.testing.assert_array_equal(reference.predict_tree(full_tree(X, y, "regression"), X)[:, 0], y)


def test_a_row_in_every_bag_is_not_scored():
    leaf = reference.TreeNode(np.array([1.0]))
    targets = np.array([[100.0], [3.0]])
    assert reference.oob_error([leaf], [np.array([False, True])], np.ones((2, 1)), targets, "regression") == 4


def test_a_table_of_one_row_has_no_oob_figures():
    forest = Forest(n_trees=3, task="regression").fit([[1, 2]], [5])
    assert forest.predict([[0, 0]]).tolist() == [5]
    assert np.isnan([forest.oob_error_, *forest.importance_]).all()


def test_a_tree_that_peels_off_one_row_at_a_time_stops_short_of_the_recursion_limit():
    X = np.arange(1200.0)[:, None]
    tree = full_tree(X, np.arange(1200) % 2, "classification")
    np.testing.assert_allclose(reference.predict_tree(tree, X).sum(axis=1), 1)
    assert depth_of(tree) == reference.MAX_DEPTH


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (-3e150, 0), (1, 2.0**30)])
def test_the_units_of_y_change_no_split(scale, shift):
    X, y = numbers(60, 3)
    y = np.round(y * 1024) / 1024  # Exact after the shift too.
    plain, other = (Forest(3, "regression", random_state=0).fit(X, its) for its in (y, y * scale + shift))
    np.testing.assert_allclose((other.predict(X) - shift) / scale, plain.predict(X), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "X", "y", "message"),
    [
        ({"task": "ranking"}, [[1]], [1], "task must be 'classification' or 'regression', but is 'ranking'"),
        ({"n_trees": 0}, [[1]], [1], "n_trees must be at least 1"),
        ({}, [[np.nan]], [1], "X holds NaN"),
        ({}, [1, 2], [1, 2], r"X must have shape .* but has \(2,\)"),
        ({}, np.empty((0, 2)), [], r"X must have shape .* but has \(0, 2\)"),
        ({}, [[1], [2]], [1], r"y must have shape \(2,\).* but has \(1,\)"),
        ({}, [[1], [2]], ["a", np.nan], "y holds None or NaN"),
        ({}, [[1], [2]], ["a", None], "y holds None or NaN"),
        ({"task": "regression"}, [[1]], [np.inf], "y holds NaN or infinity"),
    ],
)
def test_bad_input_is_refused(arguments, X, y, message):
    with pytest.raises(ValueError, match=message):
        Forest(**arguments).fit(X, y)


def test_a_table_of_another_width_is_refused():
    with pytest.raises(ValueError, match="X has 3 features, but the forest learnt from 2"):
        Forest(n_trees=1).fit([[1, 2]], [0]).predict([[1, 2, 3]])


def test_fractions_are_not_taken_as_classes():
    with pytest.raises(ValueError, match="task='regression'"):
        Forest().fit([[0], [1]], [0.5, 1.0])
