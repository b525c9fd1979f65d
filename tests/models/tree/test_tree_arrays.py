"""`tree_` is compared with scikit-learn's, and with a walk over its own arrays."""

import numpy as np
import pandas as pd
import pytest
import sklearn.tree

import bagwood

rng = np.random.default_rng(0)
# scikit-learn's trees read float32.
X = rng.normal(size=(120, 4)).astype(np.float32).astype(float)
NUMBERS = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=120)
TARGETS = {
    "two classes": NUMBERS > 1,
    "four classes": np.digitize(NUMBERS, [0, 1, 2]),
    "two labels": np.c_[NUMBERS > 1, np.digitize(NUMBERS, [0, 2])],
    "numbers": NUMBERS,
    "two outputs": np.c_[NUMBERS, X[:, 2]],
}


def class_name(kind):
    return "DecisionTreeRegressor" if kind in ("numbers", "two outputs") else "DecisionTreeClassifier"


def preorder(tree, node=0):
    """The two libraries number their nodes differently."""
    if tree.children_left[node] < 0:
        return [node]
    return [node, *preorder(tree, tree.children_left[node]), *preorder(tree, tree.children_right[node])]


def walk(tree, row):
    node = 0
    while tree.children_left[node] >= 0:
        value = row[tree.feature[node]]
        goes_left = tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
        node = tree.children_left[node] if goes_left else tree.children_right[node]
    return node


@pytest.mark.parametrize("kind", TARGETS)
def test_the_arrays_are_scikit_learns(kind):
    weights = np.random.default_rng(1).uniform(1, 50, len(X))
    ours, theirs = (
        getattr(library, class_name(kind))(max_depth=2, min_samples_leaf=8)
        .fit(X, TARGETS[kind], weights)
        .tree_
        for library in (bagwood, sklearn.tree)
    )
    for name in "node_count", "n_leaves", "max_depth", "n_features", "n_outputs", "n_classes":
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    names = ["feature", "threshold", "value", "weighted_n_node_samples"]
    if class_name(kind) == "DecisionTreeClassifier":
        names.append("impurity")
    for name in names:
        found = getattr(ours, name)[preorder(ours)]
        np.testing.assert_allclose(found, getattr(theirs, name)[preorder(theirs)], rtol=1e-5, atol=1e-6)


def test_entropy_is_in_bits_and_rows_are_counted():
    tree = bagwood.DecisionTreeClassifier(criterion="entropy").fit(np.arange(8)[:, None], [0, 1, 2, 3] * 2)
    assert tree.tree_.impurity[0] == pytest.approx(2)
    assert tree.tree_.n_node_samples[0] == 8


def test_a_walk_over_the_arrays_reaches_the_leaf_that_predicts():
    with_missing = np.where(np.random.default_rng(2).random(X.shape) < 0.2, np.nan, X)
    member = bagwood.RandomForestRegressor(3, oob_score=False).fit(with_missing, NUMBERS).estimators_[2]
    leaves = [walk(member.tree_, row) for row in with_missing]
    np.testing.assert_array_equal(leaves, member.apply(with_missing))
    np.testing.assert_array_equal(member.tree_.value[leaves, 0, 0], member.predict(with_missing))


def test_a_split_on_levels_is_marked():
    frame = pd.DataFrame({"number": X[:, 3], "level": np.where(TARGETS["two classes"], "a", "b")})
    tree = bagwood.DecisionTreeClassifier().fit(frame, TARGETS["two classes"]).tree_
    assert tree.is_categorical.tolist() == [True, False, False]


def test_the_arrays_are_read_only():
    tree = bagwood.DecisionTreeRegressor().fit(X, NUMBERS).tree_
    with pytest.raises(ValueError, match="read-only"):
        tree.threshold[0] = 0


def test_what_a_tree_does_not_keep_is_an_error_that_says_so():
    tree = bagwood.DecisionTreeRegressor().fit(X, NUMBERS, np.abs(X[:, 0])).tree_
    with pytest.raises(AttributeError, match="keep only their means"):
        _ = tree.impurity
    with pytest.raises(AttributeError, match="weighted_n_node_samples"):
        _ = tree.n_node_samples
