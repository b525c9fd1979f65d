import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bagwood import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor
from bagwood.tables.fingerprint import fingerprint

X = np.arange(8.0).reshape(4, 2)
Y = [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.empty((0, 2)), []), "table is empty"),
        ((pd.DataFrame(index=range(4)), Y), "table is empty"),
        ((pl.DataFrame({"a": []}), []), "table is empty"),
        ((X[:, 0], Y), "Reshape your data"),
        ((X, Y[:3]), "X has 4 rows and y has 3"),
        ((X, X[:, :, None]), "y must be one column"),
        ((X, [0, 1, np.nan, 1]), "y is missing .* in 1 row, first in row 2"),
        ((X, pd.Series(["a", None, None, "b"])), "y is missing .* in 2 rows"),
        ((X, ["a", np.nan, "a", "b"]), "y is missing"),
        ((X, [0.5, 1, 0, 1]), "continuous. y holds values such as 0.5"),
        ((X, [np.inf, 1, 0, 1]), "y is infinite"),
        ((X, ["a", 1, "a", 1]), "y mixes values such as 'a' and 1"),
        ((X, Y, [1, -1, -2, 1]), "sample_weight is negative in 2 rows"),
        ((X, Y, [1, np.inf, np.inf, 1]), "sample_weight is infinite .* in 2 rows"),
        ((X, Y, [0, 0, 0, 0]), "Every sample_weight is zero"),
        ((X, Y, [1, 1]), "sample_weight has 2"),
        ((X, Y, None, [1, 2]), "groups has 2"),
        ((X, Y, None, [1, 2, None, 3]), "groups is missing"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier().fit(*arguments)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, np.inf, -np.inf, 2], "infinite .* in 2 rows"),
        (["1", "2", "x", "4"], "y must hold numbers, but row 0 holds '1'"),
    ],
)
def test_a_bad_numeric_target_names_its_cause(y, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor().fit(X, y)


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pd.Categorical, pd.array, pl.Series, pa.array])
@pytest.mark.parametrize(
    "labels", [["b", "a", "c", "a"], [True, False, True, False], [30, -1, 2**60, -1], [2.0, 1.0, 2.0, 3.0]]
)
def test_classes_come_back_as_they_went_in(wrap, labels):
    tree = DecisionTreeClassifier().fit(X, wrap(labels))
    assert tree.classes_.tolist() == sorted(set(labels))
    assert list(map(repr, tree.predict(X).tolist())) == list(map(repr, labels))


def test_the_fingerprint_follows_the_values_and_not_their_layout():
    values, y = np.array([[0.0, np.nan], [2, 3], [4, 5]]), np.array([0, 1, 1])
    same = np.asfortranarray([[-0.0, -np.nan], [2, 3], [4, 5]], np.float32)
    assert fingerprint(values, y, 1) == fingerprint(same, y, 1)
    others = [(values[::-1], y[::-1]), (values[:, ::-1], y), (values * 2, y), (values, y[::-1]), (values, y)]
    assert len({fingerprint(*table, 1) for table in others}) == 5
