import io
import re

import polars as pl
import pytest
from click.testing import CliRunner

from bagwood.cli.main import main


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def printed_error(result):
    return float(re.search(r"OOB error: ([\d.]+)", result.stdout)[1])


@pytest.mark.parametrize("target", ["species", "body_mass_g"])
def test_csv_and_parquet_fit_and_predict_alike(target, penguins_csv, tmp_path):
    table = pl.read_csv(penguins_csv, null_values="NA")
    table.write_parquet(tmp_path / "penguins.parquet")
    outputs = set()
    for data in penguins_csv, tmp_path / "penguins.parquet":
        fitted = run("fit", data, "--target", target, "--model", tmp_path / "model")
        outputs.add((fitted.stdout, run("predict", tmp_path / "model", data).stdout))
    ((_, predicted),) = outputs
    predictions = pl.read_csv(io.StringIO(predicted))
    if target == "species":
        assert predictions.columns == [
            "prediction",
            "probability_Adelie",
            "probability_Chinstrap",
            "probability_Gentoo",
        ]
        assert (predictions["prediction"] == table[target]).mean() > 0.99
    else:
        assert "Left out 2 rows" in fitted.stderr
        assert (predictions["prediction"] - table[target]).abs().mean() < 150


def test_adult_has_an_error_under_15_percent(data_folder):
    assert printed_error(run("fit", data_folder / "adult.parquet", "--target", "target")) < 15


def test_a_mistake_is_one_line(penguins_csv):
    for words, message in [
        (["fit", penguins_csv, "--target", "Specie"], "Did you mean 'species'?"),
        (["fit", penguins_csv, "--target", "species", "--model", penguins_csv], "would be overwritten"),
        (["predict", penguins_csv, penguins_csv], "not a bagwood model file"),
    ]:
        result = run(*words)
        assert result.exit_code == 1
        assert message in result.stderr
        assert len(result.stderr.splitlines()) == 1
