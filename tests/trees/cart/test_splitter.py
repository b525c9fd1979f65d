import itertools

import brute_force
import numpy as np
import pandas as pd
import pytest
from sklearn import tree as sklearn_tree

import bagwood
from bagwood.trees.format.nodes import feature_of, is_split, left_child

CRITERIA = ["gini", "entropy", "gain_ratio", "squared_error"]


def random_problem(rng, criterion, n_rows, n_values):
    X = rng.integers(n_values, size=(n_rows, rng.integers(1, 4))) * rng.choice([1, 0.37])
    X[rng.random(X.shape) < rng.choice([0, 0.25])] = np.nan
    y = (
        rng.normal(size=n_rows)
        if criterion == "squared_error"
        else rng.integers(rng.integers(2, 6), size=n_rows)
    )
    weights = [np.ones(n_rows), rng.integers(4, size=n_rows), rng.exponential(size=n_rows)][rng.integers(3)]
    weights[0] = 1
    return X, y, weights.astype(float)


def stump(criterion, forest=False, **arguments):
    kind = "Regressor" if criterion == "squared_error" else "Classifier"
    if forest:
        arguments |= {"n_estimators": 1, "bootstrap": False, "max_features": None}
    model_class = getattr(bagwood, ("RandomForest" if forest else "DecisionTree") + kind)
    return model_class(criterion=criterion, max_depth=1, random_state=0, **arguments)


def goes_left(model, X):
    return model.apply(X).ravel() == 1


# The sizes reach each way to sum: few rows, few values, a histogram, and a sort.
@pytest.mark.parametrize(
    ("n_rows", "n_values", "forest", "repeats"),
    [
        (6, 3, False, 60),
        (25, 12, False, 25),
        (30, 999, True, 10),
        (80, 6, True, 15),
        (90, 40, False, 8),
        (200, 999, True, 2),
        (700, 9999, False, 2),
    ],
)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_stump_is_the_best_of_all_cuts(criterion, n_rows, n_values, forest, repeats):
    rng = np.random.default_rng([n_rows, CRITERIA.index(criterion)])
    for _ in range(repeats):
        X, y, weights = random_problem(rng, criterion, n_rows, n_values)
        min_leaf = int(rng.choice([1, 1, 2, n_rows // 3]))
        model = stump(criterion, forest, min_samples_leaf=min_leaf).fit(X, y, weights)
        X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        left = goes_left(model, X)
        splits = [split for column in X.T for split in brute_force.numeric_splits(column, min_leaf)]
        if not splits or len(set(y)) == 1:
            assert not left.any()
            continue
        assert min(left.sum(), (~left).sum()) >= min_leaf
        if criterion == "gain_ratio":
            lowest, highest = brute_force.best_gain_ratios(X, y, weights, min_leaf)
            assert lowest - 1e-9 <= brute_force.gain_ratio(left, y, weights) <= highest + 1e-9
        else:
            best = brute_force.best_gain(splits, y, weights, criterion)
            assert brute_force.gain(left, y, weights, criterion) == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize(("n_features", "min_leaf"), [(4, 1), (8, 2), (19, 1)])
def test_every_node_of_a_small_tree_has_the_best_of_all_cuts(criterion, n_features, min_leaf):
    """Small nodes try eight features at once, and a pair of rows takes the first that parts it."""
    rng = np.random.default_rng([n_features, CRITERIA.index(criterion)])
    X = rng.integers(rng.choice([1, 2, 5, 99], n_features), size=(30, n_features)).astype(float)
    X[rng.random(X.shape) < rng.choice([0, 0.3], n_features)] = np.nan
    y = rng.normal(size=30) if criterion == "squared_error" else rng.integers(4, size=30)
    weights = rng.exponential(size=30)
    tree = stump(criterion, min_samples_leaf=min_leaf).set_params(max_depth=None).fit(X, y, weights)
    passes = tree.decision_path(X).toarray().astype(bool)
    nodes = tree._fitted.trees.nodes
    assert len(nodes) > 10
    for index, node in enumerate(nodes):
        rows = passes[:, index]
        splits = [split for column in X[rows].T for split in brute_force.numeric_splits(column, min_leaf)]
        assert is_split(node) == (bool(splits) and len(set(y[rows])) > 1)
        if is_split(node):
            gain = brute_force.gain(passes[rows, left_child(node, index)], y[rows], weights[rows], criterion)
            assert gain == pytest.approx(
                brute_force.best_gain(splits, y[rows], weights[rows], criterion), abs=1e-9
            )


@pytest.mark.parametrize("max_features", [3, 11])
def test_a_small_node_tries_as_many_varying_features_as_asked(max_features):
    rng = np.random.default_rng(5)
    y = np.arange(14) % 2
    X = np.c_[y, rng.normal(size=(14, 19)), np.zeros((14, 20))]
    forest = bagwood.RandomForestClassifier(
        3000, max_features=max_features, max_depth=1, bootstrap=False, random_state=0
    ).fit(X, y)
    roots = feature_of(forest._fitted.trees.nodes[::3])
    assert np.mean(roots == 0) == pytest.approx(max_features / 20, abs=0.025)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_a_categorical_stump_is_the_best_of_all_subsets(criterion):
    rng = np.random.default_rng(1)
    for _ in range(25):
        levels = np.array([*"abcde", None], object)[: rng.integers(2, 7)]
        column = levels[rng.integers(len(levels), size=50)]
        y = rng.normal(size=50) if criterion == "squared_error" else rng.integers(2, size=50)
        weights = rng.exponential(size=50)
        X = pd.DataFrame({"level": column})
        left = goes_left(stump(criterion).fit(X, y, weights), X)
        best = brute_force.best_gain(brute_force.subset_splits(column), y, weights, criterion)
        assert brute_force.gain(left, y, weights, criterion) == pytest.approx(best, abs=1e-9)


def test_with_several_classes_levels_are_ordered_by_the_class_with_the_best_first_cut():
    rng = np.random.default_rng(2)
    for _ in range(15):
        column = rng.choice(list("abcdefg"), 80)
        y = rng.integers(4, size=80)
        weights = rng.exponential(size=80)
        orders = (
            pd.Series((y == label) * weights).groupby(column).transform("sum")
            / pd.Series(weights).groupby(column).transform("sum")
            for label in range(4)
        )
        splits = itertools.chain(*(brute_force.numeric_splits(order.to_numpy()) for order in orders))
        left = goes_left(stump("gini").fit(column[:, None], y, weights), column[:, None])
        assert brute_force.gain(left, y, weights, "gini") == pytest.approx(
            brute_force.best_gain(splits, y, weights, "gini")
        )


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_whole_trees_and_their_importances_equal_scikit_learns(criterion):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(2000, 4)).astype(np.float32)
    weights = rng.exponential(size=2000)
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=2000)
    name = "DecisionTreeRegressor" if criterion == "squared_error" else "DecisionTreeClassifier"
    y = y if criterion == "squared_error" else np.digitize(y, [-0.5, 0.5])
    # Large leaves and uneven weights leave no ties for the two to settle differently.
    ours, theirs = (
        getattr(library, name)(criterion=criterion, max_depth=4, min_samples_leaf=40).fit(X, y, weights)
        for library in (bagwood, sklearn_tree)
    )
    method = "predict" if criterion == "squared_error" else "predict_proba"
    fresh = rng.normal(size=(500, 4)).astype(np.float32)
    np.testing.assert_allclose(getattr(ours, method)(fresh), getattr(theirs, method)(fresh), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())


def test_a_large_node_of_a_forest_is_cut_within_a_bucket_of_the_best():
    x = np.arange(5000.0)
    for boundary in 37, 2500, 4990:
        left = goes_left(stump("gini", forest=True).fit(x[:, None], x >= boundary), x[:, None])
        assert abs(left.sum() - boundary) <= 5000 / 256


def test_equal_splits_are_settled_by_the_draw_and_not_by_position():
    x = np.random.default_rng(4).normal(size=200)
    forest = bagwood.RandomForestRegressor(max_features=None, random_state=0).fit(np.c_[x, x, -x], x)
    np.testing.assert_allclose(forest.feature_importances_, 1 / 3, atol=0.07)


def test_constant_features_do_not_use_up_the_draw():
    x = np.arange(100.0)
    X = np.c_[np.zeros((100, 30)), x, np.full(100, np.nan)]
    forest = bagwood.RandomForestClassifier(20, max_features=1, bootstrap=False, random_state=0).fit(
        X, x < 50
    )
    assert {tree.get_n_leaves() for tree in forest.estimators_} == {2}


def test_a_split_of_no_gain_is_taken_so_that_exclusive_or_is_learnt():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert bagwood.DecisionTreeClassifier().fit(X, [0, 1, 1, 0]).predict(X).tolist() == [0, 1, 1, 0]


def test_random_cuts_are_uniform_over_finite_values_and_not_over_ranks():
    x = np.r_[-np.inf, np.linspace(0, 1, 200), 100, np.inf][:, None]
    forest = bagwood.ExtraTreesRegressor(1000, max_depth=1, bootstrap=False, random_state=0).fit(
        x, np.arange(203.0)
    )
    fraction_right = (forest.apply([[-1.0], [25.0], [75.0], [100.0]]) == 2).mean(axis=1)
    np.testing.assert_allclose(fraction_right, [0, 0.25, 0.75, 1], atol=0.05)
