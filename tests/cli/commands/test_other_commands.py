import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from running import as_json, as_table, refusal, succeed

import bagwood
from bagwood.workflows import predict_file


@pytest.fixture
def fitted(write_rows, tmp_path):
    def fit(target, *words):
        succeed(
            "fit",
            write_rows(target),
            "--target",
            target,
            "--trees",
            40,
            "--model",
            tmp_path / "model",
            *words,
        )
        return tmp_path / "model"

    return fit


def test_evaluate_gives_the_weighted_error_of_the_predictions(fitted, write_rows):
    model = fitted("amount")
    data = write_rows("amount", seed=1, w=np.arange(300) % 4, g=np.arange(300) // 100)
    table = pl.read_csv(data)
    squares = (bagwood.load(model).predict(table) - table["amount"].to_numpy()) ** 2
    plain = as_json("evaluate", model, data)
    assert (plain["error"], plain["rows"], plain["warnings"]) == (pytest.approx(squares.mean()), 300, [])
    weighted = as_json("evaluate", model, data, "--weights", "w")
    assert weighted["error"] == pytest.approx(np.average(squares, weights=table["w"]))
    assert as_json("evaluate", model, data, "--groups", "g")["error_interval"] != plain["error_interval"]
    table.rename({"amount": "truth"}).write_csv(data)
    assert as_json("evaluate", model, data, "--target", "truth")["error"] == plain["error"]
    assert "no column 'amount'" in refusal("evaluate", model, data)


def test_evaluate_counts_a_new_class_as_a_mistake_and_leaves_out_missing_targets(fitted, tmp_path):
    (data := tmp_path / "new.csv").write_text(
        "x,kind,noise,label\n3,a,0,HIGH\n-3,a,0,low\n3,a,0,new\n3,a,0,\n"
    )
    output = as_json("evaluate", model := fitted("label"), data)
    assert (output["rows"], output["error"], output["classes"]) == (
        3,
        pytest.approx(1 / 3),
        ["high", "low", "new"],
    )
    data.write_text("x,kind,noise,label\n3,a,0,\n")
    assert "no row" in refusal("evaluate", model, data)


def test_evaluate_doubts_some_of_the_training_rows(fitted, write_rows, tmp_path):
    model = fitted("label", "--method", "cart")
    pl.read_csv(write_rows("label")).reverse().head(250).write_csv(data := tmp_path / "part.csv")
    assert "far below" in as_json("evaluate", model, data)["warnings"][0]


def test_evaluate_knows_the_training_rows_in_any_order(fitted, write_rows, tmp_path):
    table = pl.read_csv(write_rows("amount"))
    table.sort("x").write_csv(data := tmp_path / "sorted.csv")
    assert "training rows, in another order" in refusal("evaluate", fitted("amount"), data)
    bagwood.save(
        bagwood.DecisionTreeRegressor().fit(table.drop("amount"), table["amount"]), tmp_path / "tree"
    )
    output = as_json("evaluate", tmp_path / "tree", data, "--target", "amount")
    assert "scored by cross-validation" in output["warnings"][0]
    assert output["error"] > 0.25


def test_a_model_of_several_outputs_is_shown_and_not_evaluated(write_rows, tmp_path):
    table = pl.read_csv(data := write_rows("label"))
    tree = bagwood.DecisionTreeClassifier().fit(table.select("x"), table.select("label", "kind"))
    bagwood.save(tree, tmp_path / "tree")
    assert as_json("show", tmp_path / "tree")["classes"] == [["high", "low"], ["a", "b", "c"]]
    assert "high" in succeed("show", tmp_path / "tree").stdout
    assert "several outputs" in refusal("evaluate", tmp_path / "tree", data, "--target", "label")


def test_a_point_between_commas_is_decimal_whatever_the_training_file_did(write_rows, tmp_path):
    pl.read_csv(write_rows("amount")).write_csv(data := tmp_path / "a.csv", separator=";", decimal_comma=True)
    succeed("fit", data, "--target", "amount", "--trees", 40, "--model", tmp_path / "model")
    predictions = []
    for x in "-0.5", "-1.250", "-1.25":
        data.write_text(f"noise,x,kind\n0,{x},a\n")
        predictions.append(as_json("predict", tmp_path / "model", data)["predictions"])
    assert predictions[0] != predictions[1] == predictions[2]


def test_select_drops_noise_and_its_model_needs_only_the_rest(write_rows, tmp_path):
    data, model, page = write_rows("amount"), tmp_path / "model", tmp_path / "a.html"
    words = "select", data, "--target", "amount", "--trees", 30, "--folds", 3
    output = as_json(*words, "--rule", "1se", "--model", model, "--report", page)
    assert (output["selected"], output["path"]["n_features"]) == (["x", "kind"], [3, 2, 1])
    table = pl.read_csv(data)
    selector = bagwood.OOBFeatureSelector(bagwood.RandomForestRegressor(30, random_state=0), rule="1se", cv=3)
    assert output["error"] == selector.fit(table.drop("amount"), table["amount"]).nested_error_
    assert output["baseline_error"] == pytest.approx(table["amount"].var(ddof=0))
    assert "--rule 1se" in page.read_text("utf-8")
    table.drop("noise").write_csv(data)
    assert as_table("predict", model, data).height == 300
    assert as_json("show", model)["dropped"] == {"noise": "not selected"}
    assert "too low" in as_json("evaluate", model, data)["warnings"][0]
    assert "Kept 2 of 2" in succeed(*words, "--min-features", 2).stdout
    assert "--folds 400 needs" in refusal(*words, "--folds", 400)


@pytest.mark.parametrize("target", ["label", "amount"])
def test_compare_uses_the_folds_that_fit_does(target, write_rows, tmp_path):
    words = write_rows(target), "--target", target, "--trees", 30
    output = as_json("compare", *words, "--report", tmp_path / "a.html")
    rows = {row["method"]: row for row in output["methods"]}
    assert list(rows) == ["baseline", "cart", "bagging", "forest", "adaboost", "boosting", "auto"]
    for method in "cart", "adaboost", "boosting":
        alone = as_json("fit", *words, "--method", method)
        assert rows[method]["error"] == pytest.approx(alone["error"])
        assert rows[method]["low"] < alone["error"] < rows[method]["high"]
        assert rows[method]["seconds"] > 0
    assert rows["baseline"]["error"] == pytest.approx(alone["baseline_error"], rel=0.03)
    assert (rows["baseline"]["near_best"], rows[output["best"]]["near_best"]) == (False, True)
    assert "boosting" in (tmp_path / "a.html").read_text("utf-8")
    assert f"Lowest error: {output['best']}." in succeed("compare", *words).stdout


def test_bootstrap_is_the_librarys(penguins_csv):
    table = bagwood.read_table(penguins_csv).drop_nulls("body_mass_g")
    words = "bootstrap", penguins_csv, "--column", "Body_Mass_g", "--resamples", 500
    for options, arguments in [
        ([], {}),
        (["--groups", "island", "--method", "basic"], {"groups": table["island"], "method": "basic"}),
        (["--block-length", 9, "--confidence", 0.8], {"block_length": 9, "confidence_level": 0.8}),
        (["--size", 50, "--seed", 4], {"size": 50, "random_state": 4}),
    ]:
        output = as_json(*words, "--statistic", "std", *options)
        expected = bagwood.bootstrap(
            table["body_mass_g"], "std", n_resamples=500, **{"random_state": 0} | arguments
        )
        assert (output["estimate"], output["rows"]) == (expected.estimate, 342)
        assert output["confidence_interval"] == list(expected.confidence_interval)
    both = as_json(*words, "--column", "bill_depth_mm", "--statistic", "corr")
    assert both["estimate"] == pytest.approx(np.corrcoef(table["body_mass_g"], table["bill_depth_mm"])[0, 1])
    assert "4,202" in succeed(*words).stdout
    assert "--column twice" in refusal(*words, "--statistic", "corr")
    assert "'species'" in refusal(*words, "--column", "species")


def test_outliers_scores_every_row_in_order_as_its_model_does(write_rows, tmp_path):
    data, model = write_rows("amount", id=[f"00{row}" for row in range(300)]), tmp_path / "model"
    lines = data.read_text().splitlines()
    lines[8] = "9,-9,a,40,007"
    data.write_text("\n".join(lines))
    printed = succeed("outliers", data, "--keep", "id", "--model", model, "--contamination", 0.02).stdout
    assert printed == succeed("predict", model, data, "--keep", "id").stdout
    assert printed.splitlines()[8].startswith("007,")
    output = as_json("outliers", data, "--contamination", 0.02)
    scores = pl.DataFrame(output["scores"])
    assert (scores["score"].arg_min(), scores["outlier"].sum(), output["outliers"]) == (7, 6, 6)
    assert output["dropped"] == {"id": "an identifier"}
    succeed("outliers", data, "--output", tmp_path / "a.parquet")
    assert pl.read_parquet(tmp_path / "a.parquet")["score"].equals(scores["score"])
    assert "no target" in refusal("evaluate", model, data)
    assert "overwritten" in refusal("outliers", data, "--output", data)


@pytest.mark.parametrize("keep", [[], ["--keep", "day"]])
def test_outliers_writes_an_empty_score_for_a_total(keep, tmp_path):
    amounts = np.random.default_rng(0).integers(100, 900, (2, 6, 2))
    lines = ["day,boxes,cost"]
    for month, group in enumerate(amounts, 1):
        lines += [f"2023-0{month}-1{day},{boxes},{cost}" for day, (boxes, cost) in enumerate(group)]
        lines.append("Razem,{},{}".format(*group.sum(axis=0)))
    (data := tmp_path / "a.csv").write_text("\n".join(lines))
    told = succeed("outliers", data, "--output", tmp_path / "b.csv", *keep).stderr
    scores = pl.read_csv(tmp_path / "b.csv")
    assert scores["score"].is_null().to_list() == [line.startswith("Razem") for line in lines[1:]]
    assert all(words in told for words in ("Wrote 14 rows", "2 left-out rows with no score", "of 12 rows"))


def test_coverage_adds_bounds_or_sets(fitted, write_rows):
    model, data = fitted("amount"), write_rows("amount", seed=1)
    bounds = as_table("predict", model, data, "--coverage", 0.8).select("lower", "upper").to_numpy()
    assert np.array_equal(bounds, bagwood.load(model).predict_interval(pl.read_csv(data), 0.8))
    assert "too few" in refusal("predict", model, data, "--coverage", 0.9999)
    for coverage in 0, 1, 90, "nan":
        assert "coverage" in refusal("predict", model, data, "--coverage", coverage)
    forest = bagwood.load(model := fitted("label"))
    sets = as_table("predict", model, data, "--coverage", 0.98)["prediction_set"].to_list()
    assert sets == ["|".join(forest.classes_[row]) for row in forest.predict_set(pl.read_csv(data), 0.98)]
    assert "high|low" in sets
    assert "no bags" in refusal(
        "predict", fitted("label", "--set", "bootstrap=false"), data, "--coverage", 0.9
    )
    model = fitted("label", "--method", "adaboost")
    assert "--method forest" in refusal("predict", model, data, "--coverage", 0.9)
    assert "--method forest" in refusal("predict", model, data, "--explain", 1)


@pytest.mark.parametrize("method", ["forest", "boosting"])
def test_all_of_a_rows_reasons_add_up_to_its_prediction(method, fitted, write_rows):
    table = as_table(
        "predict", fitted("amount", "--method", method), write_rows("amount", seed=1), "--explain", 9
    )
    effects = table.select("^effect_.*$").to_numpy()
    assert effects.shape == (300, 3)
    assert np.ptp(table["prediction"].to_numpy() - effects.sum(axis=1)) < 1e-9
    assert (np.diff(np.abs(effects)) <= 0).all()
    assert table["reason_1"].mode().to_list() == ["x"]


@pytest.mark.parametrize("target", ["label", "amount"])
def test_blocks_do_not_change_bounds_or_reasons(target, fitted, write_rows, monkeypatch):
    data = write_rows(target, 40, seed=1)
    words = "predict", fitted(target), data, "--coverage", 0.9, "--explain", 2, "--keep", "x"
    whole = succeed(*words).stdout
    monkeypatch.setattr(predict_file, "_MOST_VALUES_IN_A_BATCH", 50)
    assert succeed(*words).stdout == whole
    data.write_text("x,kind,noise\n")
    assert succeed(*words).stdout.splitlines() == whole.splitlines()[:1]


def test_show_and_evaluate_take_a_model_from_python(write_rows, tmp_path):
    table = pl.read_csv(data := write_rows("label"))
    bag = bagwood.BaggingClassifier([bagwood.C45Classifier()], 30, random_state=0)
    bagwood.save(bag.fit(table.drop("label"), table["label"]), model := tmp_path / "model")
    shown = as_json("show", model)
    assert shown["settings"] == {"estimator": ["C45Classifier()"], "n_estimators": 30, "random_state": 0}
    assert (shown["categorical"], shown["error"]) == (["kind"], bag.oob_error_)
    assert "Give --target" in refusal("evaluate", model, data)
    assert as_json("evaluate", model, data, "--target", "label")["error"] == bag.oob_error_
    bagwood.save(bagwood.IsolationForest().fit(np.eye(3)), model)
    assert "x2" in succeed("show", model).stdout


def test_select_warns_of_a_leak_and_of_pure_noise(write_rows, tmp_path):
    table = pl.read_csv(data := write_rows("amount"))
    table.with_columns(twice=2 * pl.col("amount")).write_csv(data)
    assert "'twice' alone" in as_json("select", data, "--target", "amount", "--trees", 30)["warnings"][0]
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(60, 200)))
    noise.with_columns(y=pl.Series(list("pq") * 30).shuffle(0)).write_csv(data)
    assert "no better" in " ".join(as_json("select", data, "--target", "y", "--trees", 60)["warnings"])


@pytest.mark.process
def test_warmup_leaves_no_kernel_to_compile():
    script = """
import gc
from bagwood.cli.main import main
main(["warmup"], standalone_mode=False)
for found in gc.get_objects():
    is_kernel = type(found).__name__ == "CPUDispatcher" and not found.targetoptions.get("forceinline")
    if is_kernel and found.__module__.startswith("bagwood") and not found.signatures:
        print(found.__module__, found.__name__)
"""
    ready, *left = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert ready.startswith("Ready")
    # These are called only by other kernels, whose cached code holds them.
    assert [
        name
        for name in left
        if not name.startswith(
            ("bagwood.trees.multiway.partition", "bagwood.trees.multiway.pruning estimated_errors")
        )
    ] == []


def test_a_table_in_the_models_place_is_told_apart_from_a_damaged_model(penguins_csv, tmp_path):
    (model := tmp_path / "model").write_text("damaged")
    assert "Give the model first" in refusal("predict", penguins_csv, model)
    assert "damaged" in refusal("predict", model, penguins_csv)


def test_an_isolation_forest_says_that_it_scores_an_unseen_level(write_rows, tmp_path):
    succeed("outliers", write_rows("amount", 60), "--trees", 10, "--model", tmp_path / "model")
    (later := tmp_path / "later.csv").write_text("noise,x,kind,amount\n" + "0,0,new,0\n" * 9)
    output = as_json("predict", tmp_path / "model", later)
    assert output["notices"][0].endswith("It counts as strange.")
    assert output["warnings"] == []
