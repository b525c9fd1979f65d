import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import bagwood

GROUP = np.arange(60) % 3


def imputer(**arguments):
    return bagwood.ForestImputer(**{"n_estimators": 15, "random_state": 0, **arguments})


def related(n_rows=300, seed=0):
    """Five noisy copies of one signal, whole and with a fifth of the cells removed."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 1)) + rng.normal(scale=0.15, size=(n_rows, 5))
    return X, np.where(rng.random(X.shape) < 0.2, np.nan, X)


def error_over_medians(filled, whole, holed):
    medians = np.where(np.isnan(holed), np.nanmedian(holed, axis=0), holed)
    return np.linalg.norm(filled - whole) / np.linalg.norm(medians - whole)


def test_it_fills_its_own_table_and_new_rows_and_touches_nothing_else():
    model = imputer().fit(related()[1])
    for whole, holed in related(), related(seed=1):
        given = holed.copy()
        filled = model.transform(holed)
        assert error_over_medians(filled, whole, holed) < 0.35
        np.testing.assert_array_equal(filled[~np.isnan(holed)], holed[~np.isnan(holed)])
        np.testing.assert_array_equal(holed, given)
    np.testing.assert_array_equal(model.transform(holed[:7]), filled[:7])


def test_a_column_that_was_whole_in_training_can_be_filled():
    whole, holed = related(seed=1)
    assert error_over_medians(imputer().fit(related()[0]).transform(holed), whole, holed) < 0.35


def test_vehicle(data_folder):
    X = pd.read_parquet(data_folder / "vehicle.parquet").drop(columns="target").to_numpy()
    X = X / X.std(axis=0)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    assert error_over_medians(imputer(n_estimators=30, max_iter=4).fit_transform(holed), X, holed) < 0.5


def pandas_of_every_type():
    when = pd.to_datetime(["2020-01-01", "2021-05-05", "2024-02-29"])
    columns = {
        "float": np.float32([0.5, 1.5, 4]),
        "int": pd.array([1, 5, 2**40], "Int64"),
        "bool": pd.array([True, False, True], "boolean"),
        "objects": pd.Series([True, False, True], dtype=object),
        "text": pd.array(["a", "b", "c"], "string"),
        "category": pd.Categorical([10, 30, 20], [30, 20, 10, 0], ordered=True),
        "when": when,
        "zoned": when.tz_localize("Asia/Tokyo"),
        "wait": when - when[0],
        "arrow": pd.array([3, 2, 1], "int8[pyarrow]"),
    }
    return pd.DataFrame(columns).iloc[GROUP].set_axis(np.arange(60) // 2 * 7)


def polars_of_every_type():
    when = pl.Series([datetime.datetime(2020 + i, 1, 1, i) for i in range(3)])
    columns = {
        "float": pl.Series([0.5, 1.5, 4], dtype=pl.Float32),
        "int": pl.Series([1, 5, 200], dtype=pl.UInt8),
        "bool": [True, False, True],
        "decimal": [decimal.Decimal(text) for text in ("1.25", "2.50", "9.99")],
        "text": ["a", "b", "c"],
        "category": pl.Series(["x", "y", "z"], dtype=pl.Categorical),
        "enum": pl.Series(["x", "y", "z"], dtype=pl.Enum(["z", "y", "x", "w"])),
        "date": when.dt.date(),
        "time": when.dt.time(),
        "zoned": when.dt.replace_time_zone("Asia/Tokyo"),
        "wait": when - when[0],
    }
    return pl.DataFrame(columns)[GROUP]


def test_a_pandas_frame_keeps_its_types_and_index():
    whole = pandas_of_every_type()
    holed = whole.mask(np.eye(60, whole.shape[1], dtype=bool))
    given, model = holed.copy(), imputer().fit(holed)
    pd.testing.assert_frame_equal(model.transform(holed), whole)
    pd.testing.assert_frame_equal(model.transform(holed.iloc[:, ::-1].assign(extra=1)), whole)
    pd.testing.assert_frame_equal(holed, given)
    for row in range(whole.shape[1]):
        pd.testing.assert_frame_equal(model.transform(holed.iloc[[row]]), whole.iloc[[row]])


def test_polars_and_arrow_tables_keep_their_types():
    whole = polars_of_every_type()
    holed = whole.select(pl.when(pl.int_range(60) != i).then(pl.nth(i)) for i in range(whole.width))
    assert_frame_equal(imputer().fit_transform(holed), whole)
    filled = imputer().fit_transform(holed.to_arrow())
    assert filled.schema == whole.to_arrow().schema
    assert filled.to_pylist() == whole.to_arrow().to_pylist()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_new_row_whose_empty_column_has_no_type(make, missing):
    model = imputer().fit(make({"size": GROUP * 1.5, "colour": np.array(["red", "green", "blue"])[GROUP]}))
    assert pl.DataFrame(model.transform(make({"size": [1.5], "colour": [missing]}))).row(0) == (1.5, "green")
    assert pl.DataFrame(model.transform(make({"size": [missing], "colour": ["blue"]}))).row(0) == (
        3.0,
        "blue",
    )


def test_unseen_levels_stay_and_needed_levels_are_added():
    model = imputer().fit(
        pd.DataFrame({"size": GROUP * 1.4, "colour": np.array(["red", "green", "blue"])[GROUP]})
    )
    new = {"size": [0.0, 1.4, None], "colour": ["pink", None, "blue"]}
    for frame in (
        pd.DataFrame(new).astype({"colour": "category"}),
        pl.DataFrame(new).cast({"colour": pl.Enum(["pink", "blue"])}),
    ):
        assert list(model.transform(frame)["colour"]) == ["pink", "green", "blue"]
    new["size"] = [0, 1, None]
    for frame in pd.DataFrame(new).astype({"size": "Int64"}), pl.DataFrame(new):
        assert list(model.transform(frame)["size"]) == [0, 1, 3]


def test_codes_in_an_array_are_filled_with_codes():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=100), rng.choice([1.5, 7.0, np.nan], 100)])
    assert set(imputer(categorical_features=[1]).fit_transform(X)[:, 1]) == {1.5, 7}
    assert len(set(imputer().fit_transform(X)[:, 1])) > 2


def test_columns_with_little_to_learn_from():
    assert imputer().fit_transform([[1.0], [np.nan], [2.0], [9.0]])[1, 0] == 2
    X = np.array([[1, np.nan, np.inf], [2, np.nan, 5], [np.nan, np.nan, np.nan]])
    with pytest.warns(UserWarning, match="Column 1 has no finite value"):
        filled = imputer().fit_transform(X)
    np.testing.assert_array_equal(filled[:, 1:], [[np.nan, np.inf], [np.nan, 5], [np.nan, 5]])


@pytest.mark.parametrize(
    "argument",
    [
        {"n_estimators": 5},
        {"max_iter": 1},
        {"max_features": 1},
        {"max_depth": 2},
        {"min_samples_leaf": 9},
        {"max_samples": 0.3},
    ],
    ids=str,
)
def test_each_argument_has_an_effect_and_is_checked(argument):
    holed = related(80)[1]
    assert not np.array_equal(imputer(**argument).fit_transform(holed), imputer().fit_transform(holed))
    with pytest.raises(ValueError, match=f"{next(iter(argument))} must be"):
        imputer(**dict.fromkeys(argument, -1)).fit(holed)


def test_it_stops_when_the_fills_no_longer_settle():
    assert 1 < imputer(max_iter=50).fit(related()[1]).n_iter_ < 20
