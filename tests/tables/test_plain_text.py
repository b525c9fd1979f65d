"""Text that spells numbers or dates."""

import csv
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import small

import bagwood
from bagwood.tables.schema import align, learn_schema

FORMS = {
    "rows": lambda cells: [[cell] for cell in cells],
    "dict": lambda cells: {"a": cells},
    "pandas": lambda cells: pd.DataFrame({"a": cells}),
    "pandas objects": lambda cells: pd.DataFrame({"a": cells}, dtype=object),
    "polars": lambda cells: pl.DataFrame({"a": cells}),
    "arrow": lambda cells: pa.table({"a": cells}),
}
DAY = 86_400


def reads_text():
    return pytest.warns(UserWarning, match="Text is read as .* categorical_features")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("cells", "kind", "numbers"),
    [
        (["0", "-1.5", " 2e3 ", ".5", "+7.", "", None], "number", [0, -1.5, 2000, 0.5, 7, np.nan, np.nan]),
        (["1970-01-02", "1970-01-01 00:01", "1969-12-31T23:59:59.5", " "], "date", [DAY, 60, -0.5, np.nan]),
        (["1970-01-01T06:00:00+05:30", "1970-01-02T00:00Z"], "date", [1800, DAY]),
    ],
)
def test_plain_numbers_and_iso_dates_are_read_in_any_number_of_rows(form, cells, kind, numbers):
    with reads_text():
        schema, values = learn_schema(FORMS[form](cells))
    assert (schema.kinds, schema.levels) == ([kind], {})
    np.testing.assert_array_equal(values.ravel(), numbers)
    np.testing.assert_array_equal(align(schema, FORMS[form](cells[:1]), "model").ravel(), numbers[:1])
    np.testing.assert_array_equal(align(schema, FORMS[form](cells * 300), "model").ravel(), numbers * 300)


@pytest.mark.parametrize(
    "odd_one",
    [
        "007",
        "-01",
        "1,5",
        "5%",
        "$5",
        "1_000",
        "0x1F",
        "NA",
        "nan",
        "inf",
        "1e999",
        "True",
        "\u0663",
        "1" * 18,
    ],
)
def test_one_cell_that_is_no_plain_number_keeps_the_column_as_it_is(odd_one):
    cells = ["1", "2.5", "", odd_one]
    assert learn_schema({"a": cells})[0].levels == {0: sorted(cells)}


@pytest.mark.parametrize(
    "odd_one", ["2021-02-30", "2021-03", "03/04/2021", "2021-W05-1", "20210304", "10:30"]
)
def test_one_cell_that_is_no_iso_date_keeps_the_column_as_it_is(odd_one):
    assert learn_schema({"a": ["2021-03-04", odd_one]})[0].kinds == ["category"]


def test_declared_categories_stay():
    frame = pd.DataFrame({"code": ["10", "2"], "day": ["2020-01-01", "2020-01-02"]})
    declared = frame.astype("category")
    as_enums = pl.from_pandas(frame).cast({name: pl.Enum(frame[name].tolist()) for name in frame})
    for table in declared, pl.from_pandas(declared), pa.Table.from_pandas(declared), as_enums:
        assert learn_schema(table)[0].kinds == ["category"] * 2
    schema, values = learn_schema(frame, ["code", "day"])
    assert schema.levels[0] == ["10", "2"]
    np.testing.assert_array_equal(align(schema, frame, "model"), values)


def test_one_warning_names_the_columns_and_objects_may_mix_numbers_with_their_text():
    frame = pd.DataFrame({"a": [1, "2.5"], "b": ["3", "4"], "word": ["x", "y"], "day": ["2020-01-01", None]})
    with pytest.warns(
        UserWarning, match="numbers in columns 'a', 'b', and as dates in column 'day'"
    ) as given:
        schema, _ = learn_schema(frame)
    assert (len(given), schema.kinds) == (1, ["number", "number", "category", "date"])


@pytest.mark.parametrize("n_rows", [1, 1000])
def test_later_text_that_is_not_plain_is_named(n_rows):
    schema = learn_schema({"a": [1.0, 2.0]})[0]
    with pytest.raises(ValueError, match=f"'a' held numbers in training, but row {n_rows} holds '1,5'"):
        align(schema, {"a": ["1"] * n_rows + ["1,5"]}, "model")


def test_rows_from_a_csv_reader_give_the_model_that_their_numbers_do():
    X = np.random.default_rng(0).normal(size=(200, 3))
    text = io.StringIO()
    csv.writer(text).writerows(X.tolist())
    rows = list(csv.reader(text.getvalue().splitlines()))
    expected = small(bagwood.RandomForestRegressor).fit(X, X[:, 0]).predict(X)
    for table in rows, np.array(rows):
        with reads_text():
            forest = small(bagwood.RandomForestRegressor).fit(table, X[:, 0])
        np.testing.assert_array_equal(forest.predict(table), expected)
        np.testing.assert_array_equal(forest.predict(X), expected)


@pytest.mark.parametrize("dtype", ["period[M]", object])
def test_a_period_is_its_first_moment(dtype):
    months = pd.DataFrame({"month": pd.PeriodIndex(["1970-01", "1970-02", None], freq="M")}).astype(dtype)
    schema, values = learn_schema(months)
    assert schema.kinds == ["date"]
    np.testing.assert_array_equal(values.ravel(), [0, 31 * DAY, np.nan])
    np.testing.assert_array_equal(align(schema, months[1:2], "model"), values[1:2])
    # A model that holds them as categories, as released ones do, goes on matching them.
    as_levels = learn_schema({"month": ["1970-01", "1970-02"]})[0]
    assert align(as_levels, months, "model").ravel().tolist() == [1, 2, 0]


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, lambda frame: frame.to_numpy(str)])
def test_the_imputer_fills_text_with_text_and_values_with_values(form):
    days = pd.date_range("2020-01-01", periods=60)
    typed = pd.DataFrame({"size": np.arange(60) // 6 * 1000.125, "day": days, "rank": np.arange(60.0)})
    text = typed.astype(str)
    text.loc[32, "size"], text.loc[40, "day"] = "", ""
    incomplete = typed.where(text != "")
    with reads_text():
        on_text = bagwood.ForestImputer(20, random_state=0).fit(form(text))
    for imputer in on_text, bagwood.ForestImputer(20, random_state=0).fit(incomplete):
        filled = np.asarray(imputer.transform(form(text)))
        assert all(isinstance(cell, str) for cell in filled.ravel())
        assert float(filled[32, 0]) == pytest.approx(5000, abs=600)
        assert abs(pd.Timestamp(str(filled[40, 1])) - days[40]).days < 4
    for table in incomplete, pl.from_pandas(incomplete):
        filled = on_text.transform(table)
        assert list(filled.dtypes) == list(table.dtypes)
        assert filled["size"][32] == pytest.approx(5000, abs=600)


def test_a_numeric_target_may_be_plain_text():
    X, y = np.arange(8.0)[:, None], np.arange(8) / 4
    tree = bagwood.DecisionTreeRegressor().fit(X, list(map(str, y)))
    np.testing.assert_array_equal(tree.predict(X), y)
