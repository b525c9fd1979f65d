import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from running import as_json, as_table, refusal, succeed
from samples import pasted_noise, series, shops

import bagwood
from bagwood.cli.commands import bootstrap
from bagwood.cli.main import main
from bagwood.cli.methods import METHODS
from bagwood.resampling import intervals, named
from bagwood.workflows import assess

CASES = [(method, "label") for method in METHODS if method != "id3"] + [
    (method, "amount") for method in METHODS if method not in ("id3", "c45")
]


@pytest.mark.parametrize(("method", "target"), [*CASES, ("id3", "label")])
def test_each_method_fits_saves_predicts_and_shows(method, target, write_rows, tmp_path):
    data, model = write_rows(target), tmp_path / "model"
    fitted = as_json("fit", data, "--target", target, "--method", method, "--trees", 30, "--model", model)
    has_bags = method in ("forest", "tuned", "extra-trees", "bagging")
    assert fitted["error_source"] == (
        "oob" if has_bags else "nested" if method == "auto" else "cross-validated"
    )
    assert 0.02 < fitted["error"] / fitted["baseline_error"] < 0.5
    assert list(fitted["importance"]) == ["x", "kind", "noise"]
    assert sum(fitted["impurity_importance"].values()) == pytest.approx(1)
    expected = bagwood.load(model).predict(bagwood.read_table(data))
    assert as_table("predict", model, data)["prediction"].to_list() == expected.tolist()
    shown = as_json("show", model)
    assert shown["model"].startswith(METHODS[method].family)
    assert (shown["error"], shown["members"], shown["target"]) == (fitted["error"], fitted["members"], target)
    assert ("|--- " in succeed("show", model).stdout) == (METHODS[method].member is None)
    again = as_json("evaluate", model, data)
    assert again["error"] == fitted["error"]
    assert "training rows" in again["warnings"][0]


@pytest.mark.parametrize(
    ("learners", "target"),
    [(["logistic"], "label"), (["svm", "mlp", "c45"], "label"), (["svm"], "amount"), (["mlp"], "amount")],
)
def test_learners_get_coding_filling_and_scaling(learners, target, write_rows):
    data = write_rows(target)
    table = pl.read_csv(data).with_columns(
        pl.when(pl.col("noise") < 1).then(pl.col("noise") * 1e200), pl.col("x") * 1e-30
    )
    table.with_columns(pl.col("^amount$") * 1e9).write_csv(data)
    words = [word for name in learners for word in ("--learner", name)]
    fitted = as_json("fit", data, "--target", target, *words, "--trees", 9)
    assert fitted["error"] < 0.3 * fitted["baseline_error"]
    assert list(fitted["importance"]) == ["x", "kind", "noise"]
    assert (fitted["method"], fitted["impurity_importance"]) == ("bagging", {})


def test_settings_reach_the_model_and_its_learners(write_rows, tmp_path):
    words = "fit", write_rows("label"), "--target", "label", "--trees", 6

    def saved(*more):
        succeed(*words, *more, "--model", tmp_path / "model")
        return bagwood.load(tmp_path / "model")

    forest = saved("--set", "max_features=0.5", "--set", "bootstrap=false", "--set", "criterion=entropy")
    assert (forest.max_features, forest.bootstrap, forest.criterion) == (0.5, False, "entropy")
    bag = saved("--learner", "cart", "--learner", "c45", "--set", "estimator__max_depth=1")
    assert [member.get_depth() > 1 for member in bag.estimators_] == [False, True] * 3
    assert saved("--method", "adaboost", "--set", "estimator__max_depth=2").estimators_[0].get_depth() == 2
    assert saved("--method", "adaboost").estimators_[0].get_depth() == 1
    assert as_json(*words, "--learner", "logistic", "--set", "estimator__C=1e-9")["error"] > 0.3


@pytest.mark.parametrize("method", ["cart", "boosting"])
def test_folds_keep_groups_whole(method, tmp_path):
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(60), 10)
    features = {name: rng.normal(size=60)[subject] + rng.normal(size=600) / 1000 for name in "abc"}
    table = pl.DataFrame(features | {"subject": subject, "y": rng.choice(["p", "q"], 60)[subject]})
    table.write_csv(data := tmp_path / "a.csv")
    words = "fit", data, "--target", "y", "--method", method
    table.sample(fraction=1, shuffle=True, seed=0).write_csv(shuffled := tmp_path / "b.csv")
    assert as_json("fit", shuffled, *words[2:], "--drop", "subject")["error"] < 0.1
    grouped = as_json(*words, "--groups", "subject", "--model", tmp_path / "model")["error"]
    assert grouped > 0.3
    assert "--groups 'subject'" in refusal("evaluate", tmp_path / "model", data)
    assert as_json("evaluate", tmp_path / "model", data, "--groups", "subject")["error"] == grouped


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--method c45", "only classes"),
        ("--learner logistic", "only classes"),
        ("--method cart --learner svm", "goes with --method bagging"),
        ("--set max_dept=3", "Did you mean 'max_depth'"),
        ("--set max_depth=deep", "max_depth must be"),
        ("--set max_depth", "NAME=VALUE"),
        ("--method bagging --set max_depth=3", "estimator__max_depth"),
        ("--learner svm --set estimator__kernal=rbf", "'estimator__kernel'"),
        ("--learner mlp --set estimator__hidden_layer_sizes=[1.5]", "argument of MLPRegressor"),
        ("--learner svm --set estimator__C=-1", "'C' parameter"),
    ],
)
def test_a_wrong_choice_names_its_fix(words, message, write_rows):
    assert message in refusal("fit", write_rows("amount"), "--target", "amount", *words.split())


def test_what_cannot_be_saved_is_refused_before_the_file_is_read(tmp_path):
    (data := tmp_path / "empty.csv").touch()
    words = "fit", data, "--target", "y", "--model", tmp_path / "out"
    assert "cannot be saved" in refusal(*words, "--learner", "cart", "--learner", "mlp")
    assert "two outputs" in refusal(*words, "--report", tmp_path / "out")
    assert "overwritten" in refusal(*words, "--report", data)


def test_the_printed_ranking_is_not_by_impurity(tmp_path):
    rng = np.random.default_rng(0)
    signal = rng.integers(2, size=1000)
    y = np.where(rng.random(1000) < 0.3 + 0.4 * signal, "p", "q")
    pl.DataFrame({"noise": rng.normal(size=1000), "signal": signal, "y": y}).write_csv(
        data := tmp_path / "a.csv"
    )
    words = "fit", data, "--target", "y", "--trees", 40
    impurity, printed = as_json(*words)["impurity_importance"], succeed(*words).stdout
    assert impurity["noise"] > impurity["signal"]
    assert printed.index("signal") < printed.index("noise")


@pytest.mark.parametrize("method", ["forest", "boosting"])
def test_the_report_repeats_no_work_and_says_how_to_repeat_the_run(method, write_rows, tmp_path, monkeypatch):
    calls = []
    for name in "estimate_own_rows", "cross_validate":
        real = getattr(assess, name)
        monkeypatch.setattr(
            assess, name, lambda *given, real=real, **more: calls.append(1) or real(*given, **more)
        )
    data = write_rows("label", same=["x"] * 300)
    succeed(
        "fit", data, "--target", "label", "--method", method, "--trees", 30, "--report", tmp_path / "a.html"
    )
    page = (tmp_path / "a.html").read_text("utf-8")
    assert calls == [1]
    assert f"--method {method} --trees 30" in page
    assert "constant" in page


def test_text_from_a_table_stays_text(tmp_path):
    names = ["<script>", "[red]", "$x$", "=1+1", "\x1b[31m"]
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.choice(names, 60) for name in names})
    table.write_parquet(data := tmp_path / "a.parquet")
    model, page = tmp_path / "model", tmp_path / "a.html"
    words = data, "--target", names[-1], "--trees", 10
    fitted = succeed("fit", *words, "--method", "cart", "--model", model, "--report", page).output
    assert "&lt;script&gt;" in page.read_text("utf-8")
    assert "<script" not in page.read_text("utf-8")
    for printed in (
        fitted,
        succeed("show", model).output,
        succeed("select", *words, "--min-features", 4).output,
    ):
        assert all(name in printed for name in names[:-1])
        assert "\\x1b[31m" in printed
    reasons = as_table("predict", model, data, "--explain", 4).select("^reason_.*$").row(0)
    assert set(reasons) == {"<script>", "[red]", "$x$", "'=1+1"}


@pytest.mark.parametrize("name", main.commands)
def test_each_command_has_an_example_and_json(name):
    text = " ".join(succeed(name, "--help").stdout.split())
    assert f"bagwood {name}" in text[text.index("Example") :]
    assert "--json" in text


def test_the_choices_are_the_librarys():
    assert (set(bootstrap.STATISTICS), set(bootstrap.INTERVALS)) == (set(named.NAMES), set(intervals.METHODS))


@pytest.mark.process
def test_jobs_limits_every_pool_of_threads(penguins_csv):
    script = """
import sys
from bagwood.cli.main import main
assert not {"numpy", "polars", "sklearn"} & set(sys.modules)
main(["bootstrap", sys.argv[1], "--column", "body_mass_g", "--jobs", "1"], standalone_mode=False)
import polars, threadpoolctl
from bagwood.runtime.threads import usable_cores
pools = [one["num_threads"] for one in threadpoolctl.threadpool_info()]
print({polars.thread_pool_size(), usable_cores(), *pools})
"""
    environment = os.environ | {"POLARS_MAX_THREADS": "3"}
    assert (
        subprocess.check_output([sys.executable, "-c", script, penguins_csv], env=environment).split()[-1]
        == b"{1}"
    )


@pytest.mark.parametrize("words", [["fit"], ["fit", "--method", "cart"], ["select"], ["compare"]])
def test_every_command_leads_with_the_error_to_believe(words, tmp_path):
    def run_on(X, y):
        pl.DataFrame(X).with_columns(y=y).write_csv(tmp_path / "a.csv")
        trees = [] if "cart" in words else ["--trees", 30]
        found = as_json(*words, tmp_path / "a.csv", "--target", "y", *trees, "--report", tmp_path / "a.html")
        return found | found.get("methods", [{}])[-1], " ".join((tmp_path / "a.html").read_text().split())

    found, page = run_on(*pasted_noise(0))
    assert found["error_source"] == "copies held out"
    assert found["error"] > 0.4
    assert "duplicates" in page
    found, page = run_on(*series(0, 800))
    assert (found["error_source"], found["later_error"]) == ("later rows", pytest.approx(found["error"]))
    assert "latest fifth" in page
    frame, y, _ = shops(0, "trend", 200)
    found, page = run_on(pl.from_pandas(frame), y)
    assert found["later_error"] > 1.1 * found["error"]
    assert "latest fifth" in page
