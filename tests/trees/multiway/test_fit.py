"""The compiled ID3 and C4.5 against their slow twins and Weka's J48."""

import json
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from slow_multiway import SlowC45, SlowID3

from bagwood import C45Classifier, ID3Classifier
from bagwood.trees.multiway import fit


def random_table(seed, n_rows=120):
    """Training rows, labels and weights, the categorical columns' sizes, and rows to predict."""
    rng = np.random.default_rng(seed)
    levels = {0: 2, 2: 3, 4: (5, 5, 45)[seed % 3]}
    X = rng.integers([2, 6, 3, 400, levels[4], 2], size=(2 * n_rows, 6)).astype(float)
    y = (X[:, 0] + (X[:, 1] > 2) * X[:, 2] + (X[:, 3] > 150)).astype(int) % (2 + seed % 3)
    y = np.where(rng.random(len(y)) < 0.3, rng.integers(y.max() + 1, size=len(y)), y)
    X[rng.random(X.shape) < (0, 0.15)[seed % 2]] = np.nan
    for column, count in levels.items():
        X[:count, column] = np.arange(count)
    X[n_rows:][rng.random((n_rows, 6)) < 0.1] = np.nan
    weights = [np.ones(n_rows), rng.integers(1, 4, n_rows) * 1.0, rng.uniform(0.2, 3, n_rows)][seed // 6 % 3]
    return X[:n_rows], y[:n_rows], weights, levels, X


@pytest.mark.parametrize("seed", range(18))
def test_id3_matches_its_twin(seed):
    X, y, weights, levels, rows = random_table(seed, 70)
    model = ID3Classifier(categorical_features=list(levels)).fit(X, y, weights)
    twin = SlowID3(X, y, levels)
    root = twin.grow(weights)
    np.testing.assert_allclose(model.predict_proba(rows), [twin.predict(root, row) for row in rows])
    assert model.get_n_leaves() == sum(leaf.class_weights.any() for leaf in root.leaves())
    assert model.get_depth() == root.depth()


def test_c45_matches_its_twin_before_and_after_pruning():
    n_raised = 0
    for seed in range(36):
        X, y, weights, levels, rows = random_table(seed)
        min_cases = (2, 1, 2, 4, 2)[seed % 5]
        confidence = (0.25, 0.5, 0.25, 0.05)[seed % 4]
        twin = SlowC45(X, y, levels, weights.sum(), min_cases, confidence)
        root = twin.grow(weights)
        twin.collapse(root)
        for prune in False, True:
            if prune:
                twin.prune(root, weights)
            model = C45Classifier(confidence, min_cases, prune, categorical_features=list(levels))
            model.fit(X, y, weights)
            assert (model.get_n_leaves(), model.get_depth()) == (len(root.leaves()), root.depth()), seed
            np.testing.assert_allclose(model.predict_proba(rows), [twin.predict(root, row) for row in rows])
        n_raised += twin.n_raised
    assert n_raised >= 10


@pytest.mark.parametrize("capacities", [(1, 16, 16), (3, 1, 16), (3, 16, 1), (1, 1, 1)])
def test_a_tree_that_outgrows_its_room_is_the_same_tree(capacities, monkeypatch):
    X, y, weights, levels, _ = random_table(1)
    model = C45Classifier(min_cases=1, max_features=3, categorical_features=list(levels), random_state=0)
    expected = model.fit(X, y, 5 * weights).export_text()
    new_workspace = Mock(wraps=fit.new_workspace)
    monkeypatch.setattr(fit, "new_workspace", new_workspace)
    monkeypatch.setattr(fit, "_CAPACITIES_FOR_A_CASE", capacities)
    assert model.fit(X, y, 5 * weights).export_text() == expected
    assert new_workspace.call_count > 1


def test_c45_gives_the_trees_of_j48(data_folder):
    for name, j48 in json.loads((data_folder.parent / "reference" / "j48.json").read_text()).items():
        frame = pd.read_parquet(data_folder / f"{name}.parquet")
        y = frame.pop("target")
        is_test = np.arange(len(frame)) % 4 == 3
        train, test = (slice(None),) * 2 if j48["rows"] == "all" else (~is_test, is_test)
        model = C45Classifier().fit(frame[train], y[train])
        assert model.get_n_leaves() == j48["leaves"], name
        assert model.predict(frame[test]).astype(str).tolist() == j48["predictions"], name
