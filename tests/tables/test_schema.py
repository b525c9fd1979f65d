import datetime
import decimal
import enum
import fractions
import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import mixed, small

from bagwood import DecisionTreeClassifier, RandomForestRegressor
from bagwood.tables.schema import MAX_LEVELS, Schema, align, learn_schema

FRAME, Y = mixed()
SCHEMA, VALUES = learn_schema(FRAME)

FORMS = {
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(frame).cast(
        {"colour": pl.Categorical, "when": pl.Date}
    ),
    "polars enum": lambda frame: pl.from_pandas(frame).cast(
        {
            "colour": pl.Enum(["red", "pink", "grey", "blue", "green"]),
            "count": pl.Decimal(5, 1),
            "wait": pl.Duration("ms"),
        }
    ),
    "arrow": pa.Table.from_pandas,
    "pandas nullable": pd.DataFrame.convert_dtypes,
    "pandas on arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "pandas objects": lambda frame: frame.astype(object),
    "pandas categorical": lambda frame: frame.astype(
        {"colour": pd.CategoricalDtype(["red", "pink", "grey", "blue", "green"])}
    ),
    "another time zone": lambda frame: frame.assign(
        when=frame["when"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").dt.as_unit("ns")
    ),
    "object array": pd.DataFrame.to_numpy,
    "lists": lambda frame: [list(row) for row in pl.from_pandas(frame).rows()],
}


def test_each_kind_of_column_is_recognised():
    assert SCHEMA.kinds == ["number", "category", "number", "number", "date", "duration"]
    assert SCHEMA.levels == {1: ["blue", "green", "grey", "red"]}
    np.testing.assert_array_equal(VALUES[:, 1] == 0, FRAME["colour"].isna())
    np.testing.assert_array_equal(VALUES[:, 4], (FRAME["when"] - pd.Timestamp(0)).dt.total_seconds())


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_numbers(form):
    table = FORMS[form](FRAME)
    schema, values = learn_schema(table)
    assert (schema.kinds, schema.levels) == (SCHEMA.kinds, SCHEMA.levels)
    np.testing.assert_array_equal(values, VALUES)
    np.testing.assert_array_equal(align(SCHEMA, table, "model"), VALUES)
    np.testing.assert_array_equal(align(SCHEMA, FORMS[form](FRAME[:1]), "model"), VALUES[:1])


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
def test_columns_are_matched_by_name_and_extra_ones_are_ignored(form):
    np.testing.assert_array_equal(align(SCHEMA, form(FRAME.iloc[:, ::-1].assign(extra="x")), "model"), VALUES)


def test_numbered_columns_are_matched_by_their_numbers():
    frame = pd.DataFrame(np.arange(6.0).reshape(2, 3))
    np.testing.assert_array_equal(align(learn_schema(frame)[0], frame[[2, 0, 1]], "model"), frame)


def test_only_default_labels_are_matched_by_position():
    frame = pd.DataFrame(np.arange(6.0).reshape(2, 3), columns=["a", "b", 2020])
    schema = learn_schema(frame)[0]
    for later in frame.rename(columns=str).iloc[:, ::-1], pd.DataFrame(frame.to_numpy()):
        np.testing.assert_array_equal(align(schema, later, "model"), frame)
    with pytest.raises(ValueError, match="no column 'a'"):
        align(schema, frame.rename(columns={"a": 0}), "model")


def test_arrows_dictionaries_are_categories_and_its_copy_of_an_index_is_no_feature():
    table = pa.Table.from_pandas(pd.DataFrame({"code": pd.Categorical([30, 10, 30])}, index=[5, 2, 9]))
    for form in table, table.to_pandas(types_mapper=pd.ArrowDtype):
        schema, values = learn_schema(form)
        assert (schema.names, schema.levels, values.ravel().tolist()) == (["code"], {0: [10, 30]}, [2, 1, 2])


def test_a_fractional_level_matches_across_precisions_and_nan_is_never_one():
    cells = pd.arrays.ArrowExtensionArray(pa.array([0.1, np.nan, 0.2, None], pa.float32()))
    schema, values = learn_schema(pd.DataFrame({"dose": cells}), ["dose"])
    assert values.ravel().tolist() == [1, 0, 2, 0]
    assert align(schema, [[0.2], [0.3]], "model").ravel().tolist() == [2, 0]


def test_a_column_that_was_empty_in_training_takes_anything_later():
    forest = small(RandomForestRegressor).fit(FRAME.assign(empty=None), Y)
    np.testing.assert_array_equal(*(forest.predict(FRAME.assign(empty=cell)) for cell in ("text", 1.5)))


def test_a_missing_column_is_named_with_its_nearest_match():
    with pytest.raises(ValueError, match=r"no column 'colour'. Did you mean 'Color'"):
        align(SCHEMA, FRAME.rename(columns={"colour": "Color"}), "model")


def test_a_repeated_name_is_refused():
    with pytest.raises(ValueError, match="2 columns named 'size'"):
        learn_schema(FRAME[["size", "size"]])


def test_an_unseen_level_is_read_as_missing():
    forest = small(RandomForestRegressor).fit(FRAME, Y)
    with pytest.warns(UserWarning, match="'colour' holds unseen levels"):
        predictions = forest.predict(FRAME.assign(colour="pink"))
    np.testing.assert_array_equal(predictions, forest.predict(FRAME.assign(colour=None)))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
def test_a_column_of_missing_values_fits_any_kind(missing):
    values = align(SCHEMA, pd.DataFrame({name: [missing] for name in FRAME}), "model")
    np.testing.assert_array_equal(values, [[np.nan, 0, np.nan, np.nan, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("size", [1.0, "unknown"], "'size' held numbers in training, but row 1 holds 'unknown'"),
        ("when", [None, 17], "'when' held dates in training, but row 1 holds 17"),
        ("colour", [3, 4], "'colour' held categories such as 'blue' in training, but row 0 holds 3"),
    ],
)
def test_a_column_of_another_kind_is_named(column, cells, message):
    with pytest.raises(ValueError, match=message):
        align(SCHEMA, FRAME[:2].assign(**{column: cells}), "model")


def test_words_among_numbers_are_not_taken_as_categories_in_silence():
    with pytest.warns(UserWarning, match="'age' mixes values such as 31 and 'unknown'"):
        learn_schema(pd.DataFrame({"age": [31, "unknown"]}))


def test_levels_are_matched_by_value_and_large_codes_stay_distinct():
    codes = [7, 2**62, 2**62 + 1]
    schema, _ = learn_schema(pl.DataFrame({"code": codes}), ["code"])
    assert schema.levels == {0: codes}
    assert align(schema, [[7.0], [decimal.Decimal(7)], [2**62 + 1]], "model").ravel().tolist() == [1, 1, 3]


def test_times_of_day_and_masked_cells():
    times = [datetime.time(0, 1), None]
    for table in pl.DataFrame({"at": times}), pd.DataFrame({"at": times}), np.ma.masked_equal([[60], [0]], 0):
        np.testing.assert_array_equal(learn_schema(table)[1].ravel(), [60, np.nan])


def test_float32_is_not_copied():
    X = np.ones((5, 3), np.float32)
    assert np.shares_memory(learn_schema(X)[1], X)


def test_past_the_limit_the_rarest_levels_share_one():
    column = np.char.add("n", np.r_[np.arange(MAX_LEVELS + 500), [MAX_LEVELS + 499] * 3].astype(str))[:, None]
    schema, values = learn_schema(column)
    assert len(np.unique(values)) == MAX_LEVELS
    assert (values == values[-1]).sum() == 4
    y = column[:, 0] == column[-1, 0]
    assert DecisionTreeClassifier().fit(column, y).score(column, y) == 1
    assert schema.level_counts.tolist() == [MAX_LEVELS]


LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]


@pytest.mark.parametrize("form", FORMS)
def test_a_row_has_the_same_numbers_in_a_table_of_any_length(form):
    for rows in np.arange(20), np.arange(40_000) % len(FRAME):
        if len(rows) < 100 or form not in ("lists", "object array", "pandas objects"):
            table = FORMS[form](FRAME.iloc[rows].reset_index(drop=True))
            for _ in range(2):  # The second time its header is remembered.
                np.testing.assert_array_equal(align(SCHEMA, table, "model", n_jobs=2), VALUES[rows])


@pytest.mark.parametrize("form", LIBRARIES)
def test_a_remembered_frame_is_not_taken_for_another(form):
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    schema = learn_schema(frame)[0]
    for later in frame, frame[["b", "a"]], frame.astype({"a": "Int64"}), frame.astype(np.float32), frame:
        np.testing.assert_array_equal(align(schema, form(later), "model"), frame)
    for cells in ["3", "four"], pd.to_datetime(["2020-01-01"] * 2):
        with pytest.raises(ValueError, match="'b' held numbers"):
            align(schema, form(frame.assign(b=cells)), "model")
    assert b"DataFrame" not in pickle.dumps(schema)
    assert pickle.dumps(schema) == pickle.dumps(learn_schema(frame)[0])


def test_an_arrow_table_may_be_sliced_from_chunks():
    table = pa.concat_tables(pa.Table.from_pandas(FRAME[part : part + 100]) for part in (0, 100, 200))
    np.testing.assert_array_equal(align(SCHEMA, table.slice(70, 200), "model"), VALUES[70:270])
    for start, stop in (70, 270), (103, 150):
        numbers = table.select(["size", "count"]).slice(start, stop - start)
        np.testing.assert_array_equal(learn_schema(numbers)[1], VALUES[start:stop, [0, 2]])


def test_a_polars_column_may_be_named_like_a_pattern():
    schema, values = learn_schema(pl.DataFrame({"^a$": ["x", "y"], "*": [True, False]}))
    assert (schema.names, values.tolist()) == (["^a$", "*"], [[1, 1], [2, 0]])


NARROW_FORMS = {
    "as it is": lambda frame: frame,
    "reversed": lambda frame: frame.iloc[:, ::-1],
    "with a target": lambda frame: frame.assign(target=0.1),
    "nullable": lambda frame: frame.astype({"x3": "Float32"}),
    "polars": lambda frame: pl.from_pandas(frame.iloc[:, ::-1]),
    "arrow": pa.Table.from_pandas,
}


@pytest.mark.parametrize("form", NARROW_FORMS)
@pytest.mark.parametrize("beside", [{}, {"flag": True}, {"shade": "red"}], ids=str)
def test_a_float32_frame_costs_at_most_one_float32_copy(form, beside):
    frame = pd.DataFrame(np.ones((50_000, 20), np.float32)).add_prefix("x").assign(**beside)
    schema, later = learn_schema(frame)[0], NARROW_FORMS[form](frame)
    align(schema, later[:5000], "model")  # Any imports are done with.
    tracemalloc.start()
    values = align(schema, later, "model")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (values.dtype, values.min(), values.max()) == (np.float32, 1, 1)
    assert peak < 1.3 * values.nbytes


@pytest.mark.parametrize("form", LIBRARIES)
def test_a_long_column_of_text_may_hold_unseen_levels_and_missing_values(form):
    schema = learn_schema(pd.DataFrame({"shade": ["red", "", "blue"]}))[0]
    later = pd.DataFrame({"shade": ["blue", "pink", None, "", "red"] * 200})
    for dtype in "string[pyarrow]", pd.ArrowDtype(pa.string()), "string[python]", "category":
        assert align(schema, form(later.astype(dtype)), "model").ravel().tolist() == [2, 0, 0, 1, 3] * 200


@pytest.mark.parametrize(
    "names", [["whole", "real"], ["text", "whole", "truth", "real", "nullable"], ["text", "real"]]
)
def test_a_few_rows_among_many_categories_read_as_in_the_whole_frame(names):
    count = np.arange(1500)
    frame = pd.DataFrame(
        {
            "text": pd.Categorical(count.astype(str)),
            "whole": pd.Categorical(2**60 + count),
            "truth": pd.Categorical(count % 2 == 0),
            "real": np.float32(count / 7),
            "nullable": pd.array(count, "Int64"),
        }
    )[names]
    frame.iloc[1] = np.nan
    schema, values = learn_schema(frame)
    for rows in slice(1), slice(1, 2), slice(700, 701), slice(9):
        np.testing.assert_array_equal(align(schema, frame[rows], "model"), values[rows])


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Int16, pl.Boolean, pl.Float32])
def test_a_few_rows_of_a_wide_polars_frame_read_as_in_the_whole(dtype):
    frame = pl.DataFrame(np.random.default_rng(0).random((40, 600), np.float32))
    frame = frame.with_columns(other=pl.Series([None, *range(1, 40)]).cast(dtype))
    schema, values = learn_schema(frame)
    for rows in slice(1), slice(1, 2), slice(24):
        np.testing.assert_array_equal(align(schema, frame[rows], "model"), values[rows], strict=True)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_categories_are_matched_by_their_text_in_whatever_order_they_are_listed(convert):
    schema, _ = learn_schema(pd.DataFrame({"letter": list("abc")}))
    cells = ["c", None, "a", "unseen"] * 200
    for listed in ["a", "c", "unseen"], ["unseen", "c", "a"], pd.Index(["c", "a", "unseen"], dtype=object):
        frame = convert(pd.DataFrame({"letter": pd.Categorical(cells, listed)}))
        assert align(schema, frame, "model")[:, 0].tolist() == [3, 0, 1, 0] * 200


def test_a_schema_from_before_zones_and_unseen_levels_were_kept_still_aligns():
    schema, values = learn_schema({"code": ["1", "2", "x"], "day": [datetime.date(2020, 1, 1)] * 3})
    old = pickle.loads(pickle.dumps(schema))
    del vars(old)["zones"], vars(old)["unseen_shares"]
    later = {"code": ["1", "2", None] * 2, "day": ["2020-01-01"] * 6}
    np.testing.assert_array_equal(align(old, later, "model")[:2], values[:2])


def test_levels_and_names_of_any_type_come_back_from_json_as_they_were():
    columns = {
        "\udc80": ["\ud800", np.str_("a"), b"bytes", (1, 2), 1j],
        7: [10**400, -(2**63), np.uint64(2**64 - 1), enum.IntEnum("Size", "SMALL").SMALL, False],
        None: [np.inf, -np.inf, np.float32(0.1), decimal.Decimal("1e999"), fractions.Fraction(1, 3)],
        (1, 2): [datetime.date.max, datetime.time(1), pd.Period("2020-01"), np.timedelta64(1, "ns"), None],
        "empty": [None] * 5,
        "zoned": pd.date_range("2020", periods=5, tz="Asia/Tokyo"),
    }
    frame = pd.DataFrame(np.array(list(columns.values()), object).T, dtype=object)
    schema, _ = learn_schema(frame.set_axis(pd.Index(list(columns), object), axis=1), [0, 1, 2, 3])
    assert schema.zones == {5: "Asia/Tokyo"}
    for stored in schema.to_json(), json.loads(json.dumps(schema.to_json())):
        # `repr` tells 1 from 1.0 and True, and the state has the fields that `==` leaves out.
        assert repr(Schema.from_json(stored).__getstate__()) == repr(schema.__getstate__())
