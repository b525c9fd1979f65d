import csv
import io
import json
import re

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from running import as_json, run

import bagwood
from bagwood.tables.files.read import opening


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


def test_a_wrong_option_is_two_lines(penguins_csv):
    result = run("fit", penguins_csv, "--target", "species", "--task", "guess")
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 2)


def test_a_name_is_understood_under_an_ascii_locale(tmp_path):
    (tmp_path / "a.csv").write_text("x,好瓜\n" + "1,是\n2,否\n" * 9, "utf-8")
    as_it_arrives = "好瓜".encode().decode("ascii", "surrogateescape")
    assert fit_json(tmp_path / "a.csv", "--target", as_it_arrives)["target"] == "好瓜"


def fit_json(*words):
    return as_json("fit", *words)


@pytest.fixture
def model(penguins_csv, tmp_path):
    fit_json(penguins_csv, "--target", "species", "--trees", 30, "--model", tmp_path / "model")
    return tmp_path / "model"


def test_the_options_reach_the_forest(penguins_csv):
    roles = [
        "--drop",
        "sex",
        "--categorical",
        "flipper_length_mm",
        "--weights",
        "body_mass_g",
        "--groups",
        "island",
    ]
    output = fit_json(penguins_csv, "--target", "Bill_Depth_mm", *roles, "--trees", 40, "--seed", 3)
    table = bagwood.read_table(penguins_csv, categorical=["flipper_length_mm"]).drop_nulls("bill_depth_mm")
    forest = bagwood.RandomForestRegressor(40, random_state=3)
    forest.fit(table[output["features"]], table["bill_depth_mm"], table["body_mass_g"], table["island"])
    assert output["error"] == pytest.approx(forest.oob_error_, rel=1e-12)
    assert (output["task"], output["rows"], list(output["dropped"])) == ("regression", 342, ["sex"])
    assert output["categorical"] == ["species", "flipper_length_mm"]


def test_the_librarys_warnings_are_in_the_json(penguins_csv):
    (warning,) = fit_json(penguins_csv, "--target", "species", "--trees", 2)["warnings"]
    assert "in every bag" in warning
    assert warning.endswith("Raise --trees.")


@pytest.mark.parametrize("source", ["csv", "parquet"])
def test_blocks_and_formats_do_not_change_the_predictions(source, model, penguins_csv, tmp_path, monkeypatch):
    table = bagwood.read_table(penguins_csv).with_columns(pl.col("island").replace("Dream", "Atlantis"))
    data = tmp_path / f"new.{source}"
    getattr(table, f"write_{source}")(data)
    monkeypatch.setattr(opening, "_CHARACTERS_IN_A_BLOCK", 4000)
    monkeypatch.setattr(opening, "_CELLS_IN_A_BLOCK", 1)
    printed = run("predict", model, data, "--keep", "species")
    assert "'island' has a level that training did not in 124 rows" in printed.stderr
    predicted = pl.read_csv(printed.stdout_bytes)
    assert predicted[:, 2:].to_numpy() == pytest.approx(bagwood.load(model).predict_proba(table), abs=1e-12)
    assert predicted["species"].equals(table["species"])
    summary = run("predict", model, data, "--keep", "species", "--output", tmp_path / "out.parquet", "--json")
    assert json.loads(summary.stdout)["unseen"] == {"island": 124}
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), predicted, rel_tol=1e-11, abs_tol=0)
    output = json.loads(run("predict", model, data, "--keep", "species", "--json").stdout)
    assert (output["predictions"], output["rows"]) == (
        pl.read_parquet(tmp_path / "out.parquet").to_dicts(),
        344,
    )


def test_text_is_written_back_as_it_came_but_never_as_a_formula(tmp_path):
    kept = ["007", "7", "1234567890123456789", "-1.5", "-1,5", "-", "NA", "=1+1", "@a", "+a", "-1+1", "\t=1"]
    table = pl.DataFrame({"=id": kept, "^x$": [0, 1] * 6, "*": ["<script>", "=1+1"] * 6})
    table.write_csv(tmp_path / "a.csv")
    assert "[red]" in run("fit", tmp_path / "a.csv", "--target", "[red]").stderr
    fit_json(tmp_path / "a.csv", "--target", "*", "--model", tmp_path / "model")
    words = "predict", tmp_path / "model", tmp_path / "a.csv", "--keep", "=id"
    header, *rows = csv.reader(io.StringIO(run(*words).stdout))
    assert header == ["'=id", "prediction", "probability_<script>", "probability_=1+1"]
    assert [row[0] for row in rows] == kept[:7] + ["'" + cell for cell in kept[7:]]
    assert [row[1] for row in rows] == ["<script>", "'=1+1"] * 6
    run(*words, "--output", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")[:, :2].rows() == table[:, ::2].rows()


def test_a_file_with_no_header_is_predicted_with_or_without_its_target(penguins_csv, tmp_path):
    table = bagwood.read_table(penguins_csv)
    table.write_csv(tmp_path / "all.csv", include_header=False)
    table.drop("species").write_csv(tmp_path / "new.csv", include_header=False)
    fit_json(tmp_path / "all.csv", "--no-header", "--target", 1, "--trees", 30, "--model", tmp_path / "model")
    (printed,) = {
        run("predict", tmp_path / "model", tmp_path / name).stdout for name in ("all.csv", "new.csv")
    }
    assert len(printed.splitlines()) == 345


def test_a_missing_value_in_a_file_of_one_column_is_a_row(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n" + "1,a\n2,b\n,c\n" * 10)
    (tmp_path / "b.csv").write_text('x\n1\n\n2\n""\n\n')
    fit_json(tmp_path / "a.csv", "--target", "y", "--trees", 30, "--model", tmp_path / "model")
    predicted = pl.read_csv(run("predict", tmp_path / "model", tmp_path / "b.csv").stdout_bytes)
    assert predicted["prediction"].to_list() == ["a", "c", "b", "c"]


def test_a_parquet_column_of_lists_is_dropped_or_refused(tmp_path):
    pl.DataFrame({"x": [1, 2] * 9, "tags": [[1], [2]] * 9, "y": [0, 1] * 9}).write_parquet(
        data := tmp_path / "a"
    )
    assert fit_json(data, "--target", "y")["dropped"] == {"tags": "not single values"}
    assert "not single values" in run("fit", data, "--target", "y", "--weights", "tags").stderr


def test_a_header_alone_gives_a_header_and_a_failure_leaves_the_old_output(
    model, penguins_csv, tmp_path, monkeypatch
):
    text, new, output = penguins_csv.read_text(), tmp_path / "new.csv", tmp_path / "out.csv"
    new.write_text(text.splitlines()[0])
    assert run("predict", model, new, "--output", output).exit_code == 0
    monkeypatch.setattr(opening, "_CHARACTERS_IN_A_BLOCK", 4000)
    new.write_text(text + "Adelie,Dream,long,1,1,1,male\n")
    assert "row 346 holds 'long'" in run("predict", model, new, "--output", output).stderr
    assert output.read_text() == "prediction,probability_Adelie,probability_Chinstrap,probability_Gentoo\n"
    assert "would be overwritten" in run("predict", model, new, "--output", new).stderr


@pytest.mark.parametrize(
    ("name", "words", "dropped", "n_rows"),
    [
        ("titanic_train.csv", ["Survived"], ["PassengerId", "Name"], 891),
        ("bank.csv", ["y"], [], 4521),
        ("horse-colic.csv", ["24", "--no-header"], [], 300),
        ("watermelon3_0_Ch.csv", ["好瓜"], ["?编号"], 17),
        ("Real estate valuation data set.xlsx", ["Y house price of unit area"], ["No"], 414),
    ],
)
def test_public_files_fit_and_predict(name, words, dropped, n_rows, data_folder, tmp_path):
    data = data_folder / "raw" / name
    output = fit_json(data, "--target", *words, "--trees", 100, "--model", tmp_path / "model")
    assert (list(output["dropped"]), output["rows"]) == (dropped, n_rows)
    assert output["task"] == "regression" if name.endswith("xlsx") else output["error"] < 0.3
    assert len(run("predict", tmp_path / "model", data).stdout.splitlines()) == n_rows + 1


def test_two_exports_of_one_table_give_one_error(data_folder):
    words = "--target", "CO(GT)", "--trees", 10, "--drop", "Time"
    commas, export = (
        data_folder / "raw" / f"AirQualityUCI_{form}.csv" for form in ("decimal_comma", "excel_export")
    )
    for data in commas, export:
        warnings = " ".join(fit_json(data, "--target", "CO(GT)", "--trees", 30)["warnings"])
        assert "--na -200" in warnings
        assert "row order" in warnings
    errors = fit_json(commas, *words, "--na", -200), fit_json(export, *words, "--na", -200, "--drop", "Date")
    assert errors[0]["error"] == errors[1]["error"] < 0.3


def test_titanic_has_an_error_under_21_percent(data_folder):
    assert fit_json(data_folder / "raw" / "titanic_train.csv", "--target", "Survived")["error"] < 0.21
