"""Times that had a zone in training must have one later."""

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
def test_every_form_of_times_gives_its_zone_and_missing_times_need_none(form):
    schema = learn_schema(TIME_FORMS[form](TIMES))[0]
    assert schema.zones == {0: "UTC+05:30" if form == "text" else "Asia/Kolkata"}
    assert np.isnan(align(schema, NAIVE.assign(at=pd.NaT), "model")).all()
    assert learn_schema(TIME_FORMS[form](NAIVE))[0].zones is None


def predict_file(model, rows, folder):
    bagwood.save(model, folder / "model.bagwood")
    rows.to_csv(folder / "later.csv", index=False)
    return CliRunner().invoke(main, ["predict", str(folder / "model.bagwood"), str(folder / "later.csv")])


def test_a_later_file_needs_the_zone_too(tmp_path):
    forest = small(bagwood.RandomForestRegressor).fit(TIMES.assign(size=1.0), np.arange(500.0))
    predictions = predict_file(forest, TIMES.assign(size=1.0), tmp_path).stdout.split()[1:]
    np.testing.assert_allclose(np.array(predictions, float), forest.predict(TIMES.assign(size=1.0)))
    assert "Asia/Kolkata" in predict_file(forest, NAIVE.assign(size=1.0), tmp_path).stderr
