"""Dicts of Python's values, record arrays, and the types that only Arrow or Polars has."""

import datetime
import decimal
import sys
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from samples import small

import bagwood
from bagwood.tables.edit import take
from bagwood.tables.schema import align, learn_schema

NAN = np.nan
WORDS = ["b", None, "a"] * 300
MOMENTS = [0, None, 1_000_000] * 300
DECIMALS = [decimal.Decimal("0.1"), None, decimal.Decimal(10) ** 45] * 300
UUIDS = [uuid.UUID(int=2).bytes, None, uuid.UUID(int=1).bytes] * 300
ARROW_COLUMNS = {
    "offset": (pa.array(MOMENTS, pa.timestamp("us", "+05:30")), [0, NAN, 1]),
    "decimal256": (pa.array(DECIMALS, pa.decimal256(60, 2)), [0.1, NAN, 1e45]),
    "string view": (pa.array(WORDS, pa.string_view()), [2, 0, 1]),
    "runs of text": (pc.run_end_encode(pa.array(WORDS)), [2, 0, 1]),
    "runs of numbers": (pc.run_end_encode(pa.array([2.5, None, 1] * 300)), [2.5, NAN, 1]),
    "uuid": (pa.array(UUIDS, pa.uuid()), [2, 0, 1]),
    "dictionary with a null": (pa.array(WORDS).dictionary_encode("encode"), [2, 0, 1]),
    "dictionary of times": (pa.array(MOMENTS, pa.timestamp("us")).dictionary_encode(), [1, 0, 2]),
}


@pytest.mark.parametrize("in_pandas", [False, True])
@pytest.mark.parametrize("name", ARROW_COLUMNS)
def test_arrows_rarer_types_read_alike_in_any_number_of_rows(name, in_pandas):
    cells, expected = ARROW_COLUMNS[name]

    def first_rows(n_rows):
        table = pa.table({"rare": cells, "plain": np.ones(900)}).slice(0, n_rows)
        return table.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else table

    schema, values = learn_schema(first_rows(900))
    np.testing.assert_array_equal(values[:, 0], expected * 300)
    for n_rows in 1, 2, 3, 900:
        np.testing.assert_array_equal(align(schema, first_rows(n_rows), "model"), values[:n_rows])
    picked = take(first_rows(900), [2, 1], axis=0)
    np.testing.assert_array_equal(align(schema, picked, "model"), values[[2, 1]])


@pytest.mark.parametrize("name", ["offset", "decimal256"])
def test_a_parquet_file_may_hold_types_that_polars_refuses(name, tmp_path, capfd, monkeypatch):
    cells, expected = ARROW_COLUMNS[name]
    pq.write_table(pa.table({"rare": cells, "plain": np.arange(900) % 7}), path := tmp_path / "rare.parquet")
    np.testing.assert_array_equal(learn_schema(bagwood.read_table(path))[1][:, 0], expected * 300)
    assert "time zone" not in capfd.readouterr().err
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ValueError, match=r"(\+05:30|256 bits), which needs Arrow"):
        bagwood.read_table(path)


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        ([1, 2.5], "number", [1, 2.5]),
        ((True, 2, pd.NA, decimal.Decimal("0.5")), "number", [1, 2, NAN, 0.5]),
        (["a", NAN], "category", [1, 0]),
        ([NAN, np.str_("b"), "a"], "category", [0, 2, 1]),
        (np.array([NAN, "a"], object), "category", [0, 1]),
        ([datetime.date(1970, 1, 2), datetime.datetime(1970, 1, 1, 1), NAN], "date", [86_400, 3600, NAN]),
        (np.array([5, "NaT"], "M8[s]"), "date", [5, NAN]),
    ],
)
def test_a_dict_s_column_is_read_by_all_its_values(cells, kind, expected):
    schema, values = learn_schema({"a": cells})
    assert schema.kinds == [kind]
    np.testing.assert_array_equal(values.ravel(), expected)
    for row, number in enumerate(expected):
        np.testing.assert_array_equal(align(schema, {"a": cells[row : row + 1]}, "model"), [[number]])


def test_a_dict_of_uneven_columns_names_them():
    with pytest.raises(ValueError, match=r"same length.*'b'"):
        learn_schema({"a": [1, 2, 3], "b": [1, 2]})


RECORDS = np.rec.fromarrays([np.arange(40) % 3 == 0, np.arange(40.0)], names="event,time")


@pytest.mark.parametrize(
    "model",
    [bagwood.RandomForestClassifier, bagwood.GradientBoostingRegressor],
)
def test_a_record_array_is_no_target(model):
    with pytest.raises(ValueError, match=r"y must be one column, but is a record array .*'event', 'time'"):
        model().fit(np.arange(40.0)[:, None], RECORDS)


def test_the_bootstrap_takes_a_record_array_s_fields_as_columns():
    as_frame = bagwood.bootstrap(pd.DataFrame(RECORDS), "mean", random_state=0)
    result = bagwood.bootstrap(RECORDS, "mean", random_state=0)
    assert list(result.names) == ["event", "time"]
    np.testing.assert_array_equal(result.distribution, as_frame.distribution)
    assert bagwood.bootstrap(RECORDS, lambda rows: rows["time"].mean(), n_resamples=99).estimate == 19.5


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_the_imputer_fills_whole_numbers_of_128_bits(dtype):
    whole = pl.Series([row % 4 * 10**30 + 1 for row in range(80)], dtype=dtype)
    incomplete = pl.Series([None if row == 3 else value for row, value in enumerate(whole)], dtype=dtype)
    frame = pl.DataFrame({"incomplete": incomplete, "whole": whole})
    filled = bagwood.ForestImputer(10, random_state=0).fit_transform(frame)
    assert filled["incomplete"].to_list() == whole.to_list()
    assert filled.dtypes == frame.dtypes


def test_a_report_draws_the_largest_floats(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    X, y = pd.DataFrame({"vast": x[:, 0] * np.finfo(float).max, "plain": x[:, 1]}), x[:, 0] * (1 + x[:, 1])
    forest = small(bagwood.RandomForestRegressor).fit(X, y)
    bagwood.write_report(forest, X, y, tmp_path / "report.html")
    assert bagwood.partial_dependence(forest, X, "vast").plot().get_xlabel() == "vast (in units of 1e308)"
