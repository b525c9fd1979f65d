"""What a later table is checked for: levels that have changed, and times that have lost their zone."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from samples import small

import bagwood
from bagwood.cli.main import main
from bagwood.tables.schema import Schema, align, learn_schema

LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]
CITIES = pd.DataFrame({"city": ["Lima", "Oslo", "Pune"] * 40})


def unseen_warnings(schema, cells, form=pd.DataFrame):
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        align(schema, form(pd.DataFrame({"city": cells})), "model")
    return [str(warning.message) for warning in given]


@pytest.mark.parametrize("form", LIBRARIES)
@pytest.mark.parametrize("n_copies", [1, 2000])
def test_a_column_of_mostly_unseen_levels_is_named(form, n_copies):
    cells = ["LIMA", "OSLO", "PUNE", "PUNE", "Lima", None, None, None, None] * n_copies
    [message] = unseen_warnings(learn_schema(CITIES)[0], cells, form)
    assert message.startswith("Column 'city' holds unseen levels")
    assert "'Lima'" in message


@pytest.mark.parametrize("form", LIBRARIES)
@pytest.mark.parametrize(
    "cells",
    [["Rome"], ["Rome", "Bonn"], ["Rome", "Lima"] * 50, ["Lima", *[None] * 99], ["Rome", *[None] * 99]],
    ids=["one row", "two rows", "half", "gaps", "one among gaps"],
)
def test_a_few_unseen_levels_and_many_gaps_are_ordinary(form, cells):
    assert unseen_warnings(learn_schema(CITIES)[0], cells, form) == []


def test_where_new_levels_are_ordinary_it_takes_more_of_them_even_after_saving():
    tickets = [f"t{number}" for number in [*range(700), *[*range(700, 730)] * 10]]
    schema = Schema.from_json(learn_schema({"city": tickets})[0].to_json())
    new = [f"new{number}" for number in range(200)]
    assert unseen_warnings(schema, new[:150] + tickets[-50:]) == []
    assert unseen_warnings(schema, new[:8]) == []
    assert len(unseen_warnings(schema, new)) == 1


def test_many_calls_and_many_members_give_one_warning():
    member = bagwood.RandomForestRegressor(2, oob_score=False)
    bag = small(bagwood.BaggingRegressor, estimator=member).fit(CITIES, np.arange(120.0) % 3)
    with pytest.warns(UserWarning, match="'city' holds unseen levels") as given:
        bag.predict({"city": ["Rome"] * 10})
    assert len(given) == 1
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("default")
        for n_rows in range(5, 15):
            align(bag.schema_, {"city": [f"town {n_rows}"] * n_rows}, "model")
    assert len(given) == 1


def predict_file(model, rows, folder):
    bagwood.save(model, folder / "model.bagwood")
    rows.to_csv(folder / "later.csv", index=False)
    return CliRunner().invoke(main, ["predict", str(folder / "model.bagwood"), str(folder / "later.csv")])


def test_the_command_tells_of_unseen_levels_once(tmp_path):
    forest = small(bagwood.RandomForestRegressor).fit(CITIES.assign(size=1.0), np.arange(120.0) % 3)
    result = predict_file(forest, pd.DataFrame({"city": ["Rome"] * 10, "size": 1.0}), tmp_path)
    assert result.exit_code == 0
    assert result.stderr.count("'city'") == 1


TIMES = pd.DataFrame({"at": pd.date_range("2021-03-01", periods=500, freq="h", tz="Asia/Kolkata")})
NAIVE = TIMES.assign(at=TIMES["at"].dt.tz_localize(None))
TIME_FORMS = {
    "pandas": pd.DataFrame,
    "pandas on arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "objects": lambda frame: frame.astype(object),
    "text": lambda frame: frame.astype(str),
}


@pytest.mark.parametrize("form", TIME_FORMS)
@pytest.mark.parametrize("n_rows", [1, 500])
def test_times_that_have_lost_their_zone_are_refused(form, n_rows):
    schema, values = learn_schema(TIMES)
    schema, convert = Schema.from_json(schema.to_json()), TIME_FORMS[form]
    elsewhere = TIMES.assign(at=TIMES["at"].dt.tz_convert("America/Lima"))
    np.testing.assert_array_equal(align(schema, convert(elsewhere[:n_rows]), "model"), values[:n_rows])
    with pytest.raises(ValueError, match=r"'at' held times in the zone Asia/Kolkata .* row 0 .* no zone"):
        align(schema, convert(NAIVE[:n_rows]), "model")


@pytest.mark.filterwarnings("ignore:Text is read as")
@pytest.mark.parametrize("form", TIME_FORMS)
def test_every_form_of_times_gives_its_zone_and_gaps_need_none(form):
    schema = learn_schema(TIME_FORMS[form](TIMES))[0]
    assert schema.zones == {0: "UTC+05:30" if form == "text" else "Asia/Kolkata"}
    assert np.isnan(align(schema, NAIVE.assign(at=pd.NaT), "model")).all()
    assert learn_schema(TIME_FORMS[form](NAIVE))[0].zones is None


def test_a_later_file_needs_the_zone_too(tmp_path):
    forest = small(bagwood.RandomForestRegressor).fit(TIMES.assign(size=1.0), np.arange(500.0))
    answers = predict_file(forest, TIMES.assign(size=1.0), tmp_path).stdout.split()[1:]
    np.testing.assert_allclose(np.array(answers, float), forest.predict(TIMES.assign(size=1.0)))
    assert "Asia/Kolkata" in predict_file(forest, NAIVE.assign(size=1.0), tmp_path).stderr
