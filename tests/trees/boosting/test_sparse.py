"""A sparse table gives the trees of the same table as an array."""

import tracemalloc

import numpy as np
import pytest
from samples import answers, as_classes, mixed
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from bagwood import GradientBoostingClassifier, GradientBoostingRegressor
from bagwood.trees.boosting import rounds


def awkward_table(seed, n_rows=700):
    """Columns that are empty, full, negative, one-hot, missing and infinite, and rows that are empty."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 30)) * (rng.random((n_rows, 30)) < np.linspace(0, 1, 30) ** 3)
    X[:, 20] = -abs(X[:, 20])
    X[:, 10:15] = np.eye(5)[rng.integers(5, size=n_rows)]
    y = X @ rng.normal(size=30) + rng.normal(size=n_rows)
    X[:, 22:25][rng.random((n_rows, 3)) < 0.1] = np.nan
    X[:3, 25] = np.inf, -np.inf, np.nan
    X[3:9, :29] = 0
    return X, y


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "arguments",
    [{}, {"n_estimators": 8, "max_bins": 7}, {"n_estimators": 8, "subsample": 0.5, "min_samples_leaf": 1}],
    ids=str,
)
def test_the_bits_are_those_of_the_array(arguments, n_classes, n_jobs, monkeypatch):
    monkeypatch.setattr(rounds, "_TREE_WORK_FOR_A_THREAD", 1)
    X, y = awkward_table(n_classes)
    model_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    model = model_class(random_state=0, n_jobs=n_jobs, learning_rate=0.5, **arguments)
    y, weights = as_classes(y, n_classes) if n_classes else y, np.arange(len(y)) % 4
    expected = answers(model.fit(X, y, weights), X)
    table = sparse.csc_array(X)
    np.testing.assert_array_equal(answers(model.fit(table, y, weights), table), expected)


def test_validation_rows_may_have_either_form():
    (X, y), (X_val, y_val) = awkward_table(0), awkward_table(0, 100)
    model = GradientBoostingRegressor(10, random_state=0)
    forms = np.asarray, sparse.csr_matrix
    scores = {
        model.fit(form(X), y, X_val=other(X_val), y_val=y_val).validation_score_.tobytes()
        for form in forms
        for other in forms
    }
    assert len(scores) == 1


def test_a_table_of_zeros_gives_the_mean():
    model = GradientBoostingRegressor(2).fit(sparse.csr_array((40, 5)), np.arange(40))
    np.testing.assert_allclose(model.predict(np.ones((1, 5))), 19.5)


def test_a_one_hot_pipeline_learns():
    frame = mixed(600)[0].select_dtypes(exclude=["number", "datetime"]).astype(str)
    y = frame.iloc[:, 0] == frame.iloc[0, 0]
    assert make_pipeline(OneHotEncoder(), GradientBoostingClassifier()).fit(frame, y).score(frame, y) == 1


def test_memory_follows_the_entries():
    rows = np.arange(20_000)
    X = sparse.csr_array((np.ones(20_000), (rows, rows % 10_000 * 20)), (20_000, 200_000))
    model = GradientBoostingRegressor(2, min_samples_leaf=1, max_leaf_nodes=4, early_stopping=False)
    model.fit(X[:50], rows[:50])
    tracemalloc.start()
    model.fit(X, rows % 10_000 == 7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # As bytes, the columns that are not empty would take 200 MB.
    assert model.feature_importances_.argmax() == 140
