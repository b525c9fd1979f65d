"""`--increasing` and `--decreasing`."""

import html

import numpy as np
import polars as pl
import pytest
from running import as_json, refusal, succeed
from samples import answers

import bagwood


@pytest.mark.parametrize("method", ["forest", "tuned", "extra-trees", "bagging", "cart", "adaboost"])
@pytest.mark.parametrize("target", ["amount", "label"])
def test_the_saved_model_keeps_the_constraints_and_shows_them(method, target, write_rows, tmp_path):
    path = tmp_path / "model"
    # The second class, 'low', falls with x.
    rising, falling = ("x", "noise") if target == "amount" else ("noise", "x")
    options = "--method", method, "--trees", 30, "--increasing", rising.upper(), "--decreasing", falling
    fitted = as_json("fit", write_rows(target), "--target", target, *options, "--model", path)
    assert fitted["error"] < 0.7 * fitted["baseline_error"]
    for facts in fitted, as_json("show", path):
        assert (facts["increasing"], facts["decreasing"]) == ([rising], [falling])
        assert facts["constrained_class"] == (None if target == "amount" else "low")
    grid = np.linspace(-3, 3, 60)
    rows = pl.DataFrame({rising: grid.repeat(60), falling: np.tile(grid, 60), "kind": "b"})
    surface = answers(bagwood.load(path), rows).reshape(60, 60, -1)[..., -1]
    assert np.diff(surface, axis=0).min() >= 0 >= np.diff(surface, axis=1).max()


def test_the_output_names_the_class_and_the_report_repeats_the_options(write_rows, tmp_path, monkeypatch):
    model, page = tmp_path / "model", tmp_path / "page.html"
    words = ["fit", write_rows("label"), "--target", "label", "--trees", 30, "--decreasing", "x,noise"]
    words += ["--model", model, "--report", page]
    monkeypatch.setattr("sys.argv", ["bagwood", *map(str, words)])
    sentence = "The probability of class 'low' never rises as any of 'noise', 'x' rises."
    assert sentence in succeed(*words).stdout
    assert sentence in succeed("show", model).stdout
    assert "--decreasing x,noise" in html.unescape(page.read_text("utf-8"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--increasing x --decreasing X", "Column 'x' is named in both --increasing and --decreasing."),
        ("--increasing amount", "Column 'amount' is named in both --target and --increasing."),
        ("--decreasing x --drop x", "Column 'x' is named in both --drop and --decreasing."),
        ("--decreasing id --weights id", "Column 'id' is named in both --weights and --decreasing."),
        ("--increasing id", "--increasing names 'id', which was dropped: "),
        ("--increasing nois", "no column 'nois'. Did you mean 'noise'?"),
        ("--increasing x --decreasing kind", "--decreasing constrains 'kind', which is a category"),
        ("--target kind --decreasing x", "--decreasing needs numbers or two classes, but the target has 3"),
        ("--target kind --increasing x --method c45", "--increasing does not go with --method c45"),
        ("--increasing x --learner cart --learner svm", "--increasing does not go with --learner svm"),
        ("--increasing x --set monotonic_cst=[1,0,0]", "does not go with monotonic_cst in --set"),
    ],
)
def test_what_cannot_hold_is_refused_by_name(options, message, write_rows):
    data = write_rows("amount", id=np.arange(300))
    assert message in refusal("fit", data, "--target", "amount", *options.split())
