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
from bagwood.tables.unseen_levels import UnseenLevelsWarning

LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]
CITIES = pd.DataFrame({"city": ["Lima", "Oslo", "Pune"] * 40})


def unseen_warnings(schema, cells, form=pd.DataFrame):
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        align(schema, form(pd.DataFrame({"city": cells})), "model")
    return [str(warning.message) for warning in given]


@pytest.mark.parametrize("form", LIBRARIES)
@pytest.mark.parametrize("n_repeats", [1, 2000])
def test_a_column_of_mostly_unseen_levels_is_named(form, n_repeats):
    cells = ["LIMA", "OSLO", "PUNE", "PUNE", "Lima", None, None, None, None] * n_repeats
    [message] = unseen_warnings(learn_schema(CITIES)[0], cells, form)
    assert message.startswith("Column 'city' holds unseen levels")
    assert "'Lima'" in message


@pytest.mark.parametrize("form", LIBRARIES)
@pytest.mark.parametrize(
    "cells",
    [["Rome"], ["Rome", "Bonn"], ["Rome", "Lima"] * 50, ["Lima", *[None] * 99], ["Rome", *[None] * 99]],
    ids=["one row", "two rows", "half", "missing", "one among missing"],
)
def test_a_few_unseen_levels_and_many_missing_values_are_ordinary(form, cells):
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
    with pytest.warns(UnseenLevelsWarning, match="'city' holds unseen levels") as given:
        bag.predict({"city": ["Rome"] * 10})
    assert len(given) == 1
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("default")
        for n_rows in range(5, 15):
            align(bag.schema_, {"city": [f"town {n_rows}"] * n_rows}, "model")
    assert len(given) == 1


def test_the_command_tells_of_unseen_levels_once(tmp_path):
    forest = small(bagwood.RandomForestRegressor).fit(CITIES.assign(size=1.0), np.arange(120.0) % 3)
    bagwood.save(forest, tmp_path / "model.bagwood")
    pd.DataFrame({"city": ["Rome"] * 10, "size": 1.0}).to_csv(tmp_path / "later.csv", index=False)
    result = CliRunner().invoke(
        main, ["predict", str(tmp_path / "model.bagwood"), str(tmp_path / "later.csv")]
    )
    assert result.exit_code == 0
    assert result.stderr.count("'city'") == 1
