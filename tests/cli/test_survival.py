import numpy as np
import polars as pl
import pytest
from running import as_json, as_table, refusal, succeed
from samples import censored

import bagwood

ROLES = "--target", "days", "--event", "status", "--trees", 40


@pytest.fixture
def write(tmp_path):
    def write_file(words=(0, 1), seed=0, **changed):
        X, y = censored(seed=seed)
        status = [words[int(event)] for event in y["event"]]
        columns = {"age": X[:, 0], "size": X[:, 1], "noise": X[:, 2], "days": y["time"], "status": status}
        pl.DataFrame(columns | changed).write_csv(path := tmp_path / f"rows{seed}.csv")
        return path

    return write_file


def test_a_model_is_fitted_reported_shown_and_used(write, tmp_path):
    model, page = tmp_path / "model", tmp_path / "page.html"
    fitted = as_json("fit", write(), *ROLES, "--model", model, "--report", page, "--at", 0.5)
    assert (fitted["task"], fitted["features"]) == ("survival", ["age", "size", "noise"])
    assert fitted["metrics"]["concordance"] > 0.7
    assert next(iter(fitted["importance"])) == "age"
    assert "Predicted chance of no event by 0.5" in page.read_text("utf-8")
    assert "of pairs in the wrong order" in succeed("show", model).stdout
    assert as_json("evaluate", model, write())["error"] == fitted["error"]

    later = write(("no", "yes"), seed=1)
    forest, rows = bagwood.load(model), pl.read_csv(later)
    predicted = as_table("predict", model, later, "--at", 0.5, "--at", 2)
    assert predicted.columns == ["risk", "median_time", "survival_0.5", "survival_2"]
    np.testing.assert_allclose(predicted[:, 2:], forest.predict_survival(rows, [0.5, 2]), atol=1e-12)
    scores = as_json("evaluate", model, later)["metrics"]
    assert scores["concordance"] == pytest.approx(forest.score(rows, censored(seed=1)[1]))
    assert scores["integrated_brier"] < scores["baseline_integrated_brier"]
    assert "No training row was followed past" in succeed("predict", model, later, "--at", 365).stderr


@pytest.mark.parametrize(
    ("words", "more"),
    [
        ((False, True), ()),
        (("Alive", "Dead"), ()),
        ((0.0, 1.0), ()),
        ((1, 2), ("--positive", 2)),
        ((1, 0), ("--positive", 0)),
        (("stayed", "left"), ("--positive", "Left")),
    ],
)
def test_any_spelling_of_the_event_gives_one_model(write, tmp_path, words, more):
    expected = as_json("fit", write(), *ROLES)["error"]
    assert as_json("fit", write(words), *ROLES, *more, "--model", tmp_path / "model")["error"] == expected
    assert as_json("evaluate", tmp_path / "model", write(words, seed=1))["error"] < 0.35


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"words": (1, 2)}, "Name the value that means the event with --positive"),
        ({"words": (0, 0)}, "has no event"),
        ({"words": (None, 1)}, "gives the events, but is missing"),
        ({"status": np.arange(300) % 3}, "must hold two values"),
        ({"days": np.arange(300.0) - 1}, "negative or infinite in 1 row, first in row 2"),
        ({"days": [None, *range(299)]}, "gives the times, but is missing in 1 row"),
    ],
)
def test_a_bad_column_is_named(write, changed, message):
    assert message in refusal("fit", write(**changed), *ROLES)


def test_a_one_under_the_name_censored_must_be_explained(write):
    path = write(censored=np.arange(300) % 2)
    assert "--positive" in refusal("fit", path, "--target", "days", "--event", "censored")


def test_options_that_do_not_go_with_survival_are_refused(write, write_rows, tmp_path):
    assert "--method forest" in refusal("fit", write(), *ROLES, "--method", "boosting")
    assert "both --event and --target" in refusal("fit", write(), "--target", "days", "--event", "days")
    succeed("fit", write_rows("amount"), "--target", "amount", "--trees", 30, "--model", tmp_path / "model")
    assert "--at needs a survival forest" in refusal(
        "predict", tmp_path / "model", write_rows("amount"), "--at", 1
    )


def test_boruta_selects_and_saves_a_model(write, tmp_path):
    outputs = "--model", tmp_path / "model", "--report", tmp_path / "page.html"
    result = as_json("select", write(), *ROLES, "--rule", "boruta", "--folds", 2, *outputs)
    assert result["selected"] == as_json("show", tmp_path / "model")["features"] == ["age", "size"]
    assert 0.2 < result["nested_error"] < 0.35
    assert "The best shuffled copy" in (tmp_path / "page.html").read_text("utf-8")
    assert "--min-features" in refusal("select", write(), *ROLES, "--rule", "boruta", "--min-features", 2)


def test_a_later_file_in_another_coding_is_not_inverted(tmp_path):
    X, y = censored(200)
    table = pl.DataFrame({"x": X[:, 0], "time": y["time"], "status": y["event"].astype(int)})
    old, new, model = tmp_path / "old.csv", tmp_path / "new.csv", tmp_path / "model"
    table[:100].write_csv(old)
    table[100:].with_columns(pl.col("status") + 1).write_csv(new)
    succeed("fit", old, "--target", "time", "--event", "status", "--trees", 30, "--model", model)
    assert "--positive" in refusal("evaluate", model, new)
    assert as_json("evaluate", model, new, "--positive", 2)["metrics"]["concordance"] > 0.6
