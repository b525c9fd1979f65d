import tracemalloc

import numpy as np
import pytest
from samples import as_classes, mixed, numbers, small, target_for
from scipy.stats import median_abs_deviation
from sklearn.exceptions import NotFittedError

import bagwood


def all_pairs(forest, X):
    return sum(leaves[:, None] == leaves for leaves in forest.apply(X).T) / forest.n_estimators


@pytest.mark.parametrize(
    ("model_class", "arguments"),
    [
        (bagwood.RandomForestRegressor, {}),
        (bagwood.RandomForestClassifier, {}),
        (bagwood.ExtraTreesClassifier, {"n_estimators": 300, "max_depth": 2}),
        (bagwood.TunedForestClassifier, {"param_grid": {"min_samples_leaf": [3]}}),
    ],
)
@pytest.mark.parametrize("n_neighbors", [1, 10, 10**9])
def test_it_equals_the_comparison_of_all_pairs(model_class, arguments, n_neighbors):
    (frame, y), new = mixed(400), mixed(450, seed=1)[0]
    model = small(model_class, **arguments).fit(frame, target_for(model_class, y))
    result = bagwood.proximity(model, new, n_neighbors)
    full = all_pairs(getattr(model, "forest_", model), new)
    kept, others = result.matrix.toarray(), full - np.eye(450)
    np.testing.assert_array_equal(kept[kept > 0], others[kept > 0])
    np.testing.assert_array_equal(np.sort(kept)[:, -n_neighbors:], np.sort(others)[:, -n_neighbors:])
    assert result.matrix.getnnz(axis=1).max() <= n_neighbors
    kinds = model.predict(new) if hasattr(model, "classes_") else np.zeros(450)
    for kind in np.unique(kinds):
        rows = kinds == kind
        raw = 1 / (full[np.ix_(rows, rows)] ** 2).sum(axis=1)
        expected = (raw - np.median(raw)) / median_abs_deviation(raw, scale="normal")
        np.testing.assert_allclose(result.outlier_score[rows], expected, rtol=1e-4, atol=1e-9)


def test_wrong_labels_are_the_strangest_rows():
    y = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(400, 4)) + 4 * y[:, None]
    y[:3] = 1 - y[:3]
    result = bagwood.proximity(small(bagwood.RandomForestClassifier, n_estimators=100).fit(X, y), X)
    table = result.to_dict()
    assert set(table["row"][:3]) == {0, 1, 2}
    assert table["proximity"][0] == result.matrix[table["row"][0], table["nearest_row"][0]] > 0
    assert "400 rows" in repr(result)
    assert "outlier_score" in result._repr_html_()
    assert result.plot().get_yticklabels()[0].get_text() == f"row {table['row'][0]}"


def test_one_row_and_identical_rows():
    X, y = numbers()
    forest = small(bagwood.RandomForestRegressor).fit(X, y)
    assert bagwood.proximity(forest, X[:1]).to_dict()["nearest_row"] == [-1]
    result = bagwood.proximity(forest, np.ones((100, 5)), 3)
    assert result.matrix.data.tolist() == [1] * 300
    assert not result.outlier_score.any()


def test_threads_do_not_matter_and_memory_is_not_square():
    X, y = numbers(6000)
    forest = small(bagwood.RandomForestClassifier, n_jobs=1).fit(X, as_classes(y))
    alone = bagwood.proximity(forest, X)
    tracemalloc.start()
    shared = bagwood.proximity(forest.set_params(n_jobs=3), X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 / 2
    assert (alone.matrix != shared.matrix).nnz == 0
    np.testing.assert_array_equal(alone.outlier_score, shared.outlier_score)


def test_bad_input_is_refused():
    frame, y = mixed()
    forest = small(bagwood.RandomForestRegressor)
    with pytest.raises(NotFittedError):
        bagwood.proximity(forest, frame)
    with pytest.raises(ValueError, match="n_neighbors must be a whole number of at least 1"):
        bagwood.proximity(forest.fit(frame, y), frame, 0)
    with pytest.raises(ValueError, match="no column 'size'"):
        bagwood.proximity(forest, frame.drop(columns="size"))
    with pytest.raises(ValueError, match="forests, but was given a C45Classifier"):
        bagwood.proximity(bagwood.C45Classifier(), frame)
