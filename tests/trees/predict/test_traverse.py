import numpy as np
import pandas as pd
import pytest
from samples import CLASSIFIERS, REGRESSORS, answers, mixed, numbers, small, target_for

import bagwood
from bagwood.trees.predict.cursors import MOST_ROWS


def slow_leaf(trees, tree, row):
    nodes = trees.nodes[trees.node_starts[tree] :]
    index = 0
    while nodes[index]["left_offset"] > 0:
        threshold, left_offset, feature_and_flags = nodes[index].tolist()
        value = row[feature_and_flags >> 2]
        if feature_and_flags & 2:
            value = trees.positions[tree, int(value)] or np.nan
        goes_right = feature_and_flags & 1 if np.isnan(value) else value > threshold
        index += left_offset + int(goes_right)
    return index


@pytest.mark.parametrize("model_class", [bagwood.RandomForestClassifier, bagwood.ExtraTreesRegressor])
def test_the_walk_equals_one_row_at_a_time(model_class):
    frame, y = mixed(400)
    forest = small(model_class, n_estimators=5, oob_score=False).fit(frame, target_for(model_class, y))
    fresh = mixed(333, seed=1)[0].replace({"grey": "unseen"})
    expected = [
        [slow_leaf(forest._fitted.trees, tree, row) for tree in range(5)] for row in forest._align(fresh)
    ]
    np.testing.assert_array_equal(forest.apply(fresh), expected)


@pytest.mark.parametrize("model_class", CLASSIFIERS + REGRESSORS)
def test_a_prediction_has_the_same_bits_in_any_batch_and_layout(model_class):
    X, y = numbers(3000)
    X = X.astype(np.float32)
    model = small(model_class, min_samples_leaf=3).fit(X, target_for(model_class, y))
    whole = answers(model, X)
    for rows in slice(0, 1), slice(5, 68), slice(100, 165), slice(None, None, -7):
        np.testing.assert_array_equal(answers(model, X[rows]), whole[rows])
    np.testing.assert_array_equal(answers(model, np.asfortranarray(X, np.float64)), whole)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_more_rows_than_one_run_holds_reach_their_leaves(dtype):
    """Half of the rows end at one leaf, whose run is longer than a batch."""
    rng = np.random.default_rng(0)
    X = rng.choice([np.nan, -np.inf, np.inf, *range(60)], size=(MOST_ROWS + 101, 2)).astype(dtype)
    y = np.where(X[:, 0] > 30, 0, rng.normal(size=len(X)))
    forest = bagwood.RandomForestRegressor(2, oob_score=False, n_jobs=1, random_state=0).fit(X, y)
    rows = [*range(0, len(X), 97), len(X) - 1]
    expected = [[slow_leaf(forest._fitted.trees, tree, X[row].tolist()) for tree in range(2)] for row in rows]
    np.testing.assert_array_equal(forest.apply(X)[rows], expected)


def test_a_very_deep_tree_works():
    x = np.arange(1500.0)[:, None]
    tree = bagwood.DecisionTreeClassifier().fit(x, np.arange(1500) % 2)
    assert tree.get_depth() > 1000
    assert tree.score(x, np.arange(1500) % 2) == 1
    assert tree.export_text().count("class") == 1500
    assert tree.feature_importances_.tolist() == [1]


@pytest.mark.parametrize("max_depth", [None, 3])
@pytest.mark.parametrize("n_classes", [0, 1, 2, 4])
def test_many_rows_get_the_bits_that_they_get_a_few_at_a_time(max_depth, n_classes, monkeypatch):
    """Many rows are partitioned together, or are scanned down small trees."""
    monkeypatch.setattr("bagwood.trees.predict.aggregate._FEWEST_WALKS_TO_SCAN", 10_000)
    rng = np.random.default_rng(n_classes)
    X = pd.DataFrame({"a": rng.choice([*"abcdefg", None], 2500), "b": rng.normal(size=2500)})
    X["c"] = np.char.add("n", rng.integers(300, size=2500).astype(str))
    y = rng.integers(n_classes, size=600) if n_classes else rng.normal(size=600)
    kind = bagwood.RandomForestClassifier if n_classes else bagwood.RandomForestRegressor
    forest = kind(8, max_depth=max_depth, oob_score=False, random_state=0).fit(X[:600], y)
    predict = forest.predict_proba if n_classes else forest.predict
    in_parts = np.concatenate([predict(X[start : start + 20]) for start in range(0, 2500, 20)])
    np.testing.assert_array_equal(predict(X), in_parts)
