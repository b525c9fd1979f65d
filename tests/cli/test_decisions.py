"""From a file to a threshold, and from there to ranked rows with their reasons."""

import re
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from running import as_json, as_table, refusal, succeed

import bagwood

ROOT = Path(__file__).parents[2]
REAL_BANK = ROOT.parent / "shared" / "data" / "raw" / "bank.csv"


@pytest.fixture(scope="module")
def decided(tmp_path_factory):
    model = tmp_path_factory.mktemp("decided") / "model"
    words = "--target", "y", "--recall", 0.8, "--trees", 60, "--model", model
    return model, as_json("fit", ROOT / "examples" / "bank.csv", *words)


def test_the_threshold_is_saved_shown_and_exported(decided, tmp_path):
    model, fitted = decided
    (_, false_alarms), (missed, caught) = fitted["confusion"]
    assert 0.8 <= fitted["decision"]["recall"] == pytest.approx(caught / (caught + missed))
    assert fitted["decision"]["precision"] == pytest.approx(caught / (caught + false_alarms))
    assert as_json("show", model)["decision"] == fitted["decision"]
    assert "for a recall of 80%" in succeed("show", model).stdout
    assert as_json("export", model, tmp_path / "a.onnx")["threshold"] == fitted["threshold"]
    assert as_json("evaluate", model, ROOT / "examples" / "bank.csv")["decision"] == fitted["decision"]


def test_sorted_rows_have_the_reasons_for_one_class_and_their_values(decided):
    model, fitted = decided
    words = "--keep-all", "--sort", "--explain", 2, "--of-class", "YES", "--only", "for"
    rows = as_table("predict", model, ROOT / "examples" / "prospects.csv", *words)
    assert rows["probability_yes"].is_sorted(descending=True)
    assert ((rows["probability_yes"] >= fitted["threshold"]) == (rows["prediction"] == "yes")).all()
    assert rows["effect_2"].min() > 0
    explained = rows.drop_nulls("reason_1").to_dicts()
    assert len(explained) > 150
    assert all(str(row[row["reason_1"]]) == row["value_1"] for row in explained)


@pytest.mark.parametrize("method", ["cart", "boosting"])
def test_a_model_without_bags_gets_a_threshold_by_cost(method, write_rows):
    words = "fit", write_rows("label"), "--target", "label", "--method", method, "--set", "max_depth=3"
    plain, cheap = as_json(*words), as_json(*words, "--cost", 20, "--positive", "High")
    assert (plain["decision"], cheap["decision"]["positive"]) == (None, "high")
    assert cheap["metrics"]["recall_high"] > plain["metrics"]["recall_high"]


def test_options_that_do_not_fit_are_refused(decided, write_rows, penguins_csv):
    fit = "fit", write_rows("label"), "--target", "label"
    assert "only one" in refusal(*fit, "--recall", 0.5, "--cost", 2)
    assert "--recall must be a fraction" in refusal(*fit, "--recall", 80)
    assert "--positive goes with" in refusal(*fit, "--positive", "high")
    assert "'high', 'low'" in refusal(*fit, "--recall", 0.5, "--positive", "tall")
    assert "has 3" in refusal("fit", penguins_csv, "--target", "species", "--recall", 0.5)
    predict = "predict", decided[0], ROOT / "examples" / "prospects.csv"
    assert "--only goes with" in refusal(*predict, "--only", "for")
    assert "not one of the classes" in refusal(*predict, "--explain", 1, "--of-class", "maybe")


def test_outliers_name_the_strange_cell(write_rows):
    data = write_rows("amount")
    table = pl.read_csv(data)
    table[7, "noise"] = 40.0
    table.write_csv(data)
    first = as_table("outliers", data, "--explain", 1, "--sort", "--keep", "x").row(0, named=True)
    assert (first["x"], first["reason_1"], first["value_1"]) == (table[7, "x"], "noise", "40")


def test_evaluate_names_the_columns_that_drifted(write_rows, tmp_path):
    model, page = tmp_path / "model", tmp_path / "new.html"
    succeed("fit", write_rows("amount"), "--target", "amount", "--trees", 30, "--model", model)
    later = write_rows("amount", seed=1)
    assert as_json("evaluate", model, later)["drifted"] == []
    moved = pl.col("noise") + 1, pl.col("kind").replace("a", "z")
    pl.read_csv(later).with_columns(moved).write_csv(later)
    found = as_json("evaluate", model, later, "--report", page)
    assert set(found["drifted"]) == {"noise", "kind"}
    assert found["shift"]["noise"] == pytest.approx(0.38, abs=0.08)  # that of two normal curves
    text = page.read_text("utf-8")
    assert "2 columns have drifted" in text
    assert f"off by {found['error'] ** 0.5:.4g}" in text
    # The worst row is numbered as in the file, whose first is the header.
    table = bagwood.read_table(later)
    misses = np.abs(bagwood.load(model).predict(table) - table["amount"].to_numpy())
    assert re.search(r'id="worst".*?<td>(\d+)</td>', text, re.DOTALL)[1] == str(misses.argmax() + 2)


@pytest.mark.skipif(not REAL_BANK.exists(), reason="the bank table is not here")
def test_the_real_bank_table_goes_to_a_ranked_workbook(tmp_path):
    lines = REAL_BANK.read_text().splitlines(keepends=True)
    old, new, model, book = (tmp_path / name for name in ("old.csv", "new.csv", "model", "ranked.xlsx"))
    old.write_text("".join(lines[:3000]))
    new.write_text("".join(lines[:1] + lines[3000:]))
    succeed("fit", old, "--target", "y", "--recall", 0.8, "--model", model)
    low, high = as_json("evaluate", model, new)["decision"]["recall_interval"]
    assert low < 0.8 < high
    succeed("predict", model, new, "--keep-all", "--sort", "--explain", 3, "--output", book)
    header, *rows = openpyxl.load_workbook(book).active.values
    assert len(rows) == len(lines) - 3000
    assert np.mean([row[header.index("y")] == "yes" for row in rows[:100]]) > 0.45
