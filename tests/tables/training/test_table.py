from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bagwood import (
    BaggingClassifier,
    DecisionTreeClassifier,
    OOBFeatureSelector,
    RandomForestClassifier,
    RandomForestRegressor,
)
from bagwood.runtime.messages import ArgumentError

X = np.arange(8.0).reshape(4, 2)
Y = [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.empty((0, 2)), []), "table is empty"),
        ((pd.DataFrame(index=range(4)), Y), "table is empty"),
        ((pl.DataFrame({"a": []}), []), "table is empty"),
        ((X[:, 0], Y), "Reshape your data"),
        (("a.csv", Y), "got 'a.csv'.* bagwood.read_table"),
        ((pd.Series(Y), Y), r"got a Series.* series.to_frame\(\)"),
        ((X, Y, "size"), "sample_weight must be a column of values, but is the name 'size'"),
        ((X, Y, None, "ward"), "groups must be a column of values, but is the name 'ward'"),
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
    ("arguments", "message"),
    [
        ({"sample_weight": [0, 0, 0, 0]}, "Every <each_weight> is zero"),
        ({"sample_weight": [1, -1, 1, 1]}, "<sample_weight> is negative in 1 row"),
        ({"sample_weight": list("abcd")}, "<sample_weight> must hold numbers"),
        ({"groups": [1, "a", 1, "a"]}, "<groups> mixes values"),
    ],
)
def test_an_error_carries_its_argument_for_the_command_to_spell(arguments, message):
    with pytest.raises(ArgumentError) as raised:
        RandomForestClassifier().fit(X, Y, **arguments)
    assert raised.value.message.spelt(lambda argument: f"<{argument.name}>").startswith(message)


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


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("new.xlsx", "got 'new.xlsx'.* bagwood.read_table"),
        (Path("new.xlsx"), "got 'new.xlsx'.* bagwood.read_table"),
        (pd.DataFrame(X).iloc[0], r"frame of one row, such as X.iloc\[\[0\]\]"),
        (pl.Series(X[0]), r"frame of one row, such as X\[:1\]"),
        (X[0], "Reshape your data"),
    ],
)
def test_what_is_not_a_table_is_refused_with_its_own_fix(rows, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier().fit(X, Y).predict(rows)


@pytest.mark.parametrize(
    "model_class", [RandomForestClassifier, RandomForestRegressor, BaggingClassifier, OOBFeatureSelector]
)
def test_a_name_in_place_of_the_target_is_refused_with_the_fix(model_class):
    with pytest.raises(ValueError, match=r"is the name 'Status'. Pass table\['Status'\]"):
        model_class().fit(pd.DataFrame({"a": X[:, 0], "Status": Y}), "Status")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("model_class", "target"),
    [
        (RandomForestClassifier, ["b", "a", "b", "a"]),
        (RandomForestClassifier, [True, False, True, False]),
        (RandomForestRegressor, [0.1, 2.5, 0.1, -3.0]),
    ],
)
def test_a_target_left_among_the_features_is_warned_of(frame, model_class, target):
    table = frame({"a": X[:, 0], "Status": target})
    with pytest.warns(UserWarning, match="target 'Status' is also a column of X") as caught:
        model_class(random_state=0).fit(table, table["Status"])
    assert len(caught) == 1


def test_one_of_several_outputs_left_among_the_features_is_warned_of():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": Y})
    with pytest.warns(UserWarning, match="target 'b' is also a column of X"):
        RandomForestRegressor(random_state=0).fit(table[["a", "b"]], table[["c", "b"]])


@pytest.mark.parametrize("earlier", [[0, 1, 1, 0], [0, 1, 0, None], ["a", "b", "a", "b"]])
def test_a_column_that_has_only_the_targets_name_draws_no_warning(earlier, recwarn):
    DecisionTreeClassifier().fit(pd.DataFrame({"Status": earlier}), pd.Series(Y, name="Status"))
    assert not recwarn.list
