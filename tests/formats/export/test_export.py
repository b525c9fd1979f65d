"""ONNX Runtime and Treelite give the model's own predictions."""

import json
import sys
import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import treelite
from click.testing import CliRunner
from monotone_grids import DIRECTIONS, assert_monotone, wavy_table
from onnx.reference import ReferenceEvaluator
from samples import answers, as_classes, every_kind_of_term, mixed, numbers, small
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import bagwood
from bagwood.cli.main import main
from bagwood.formats.export import onnx_model, treelite_model


def as_floats(column):
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0)
    return (column.dt.total_seconds() if column.dtype.kind == "m" else column).to_numpy(float)


def onnx_inputs(proto, X):
    if isinstance(X, np.ndarray):
        return {"X": X}
    return {
        one.name: (
            X[one.name].to_numpy(object).astype(str).astype(object)
            if one.type.tensor_type.elem_type == onnx.TensorProto.STRING
            else as_floats(X[one.name])
        )[:, None]
        for one in proto.graph.input
    }


def run_onnx(proto, X):
    onnx.checker.check_model(proto, full_check=True)
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, onnx_inputs(proto, X))


def treelite_matrix(exported, X, unseen=np.nan):
    legend = exported.attributes
    columns = []
    frame = pd.DataFrame(X, columns=legend["columns"])
    for name in legend["columns"]:
        codes = {
            np.inf if level == "inf" else level: code
            for code, level in enumerate(legend["levels"].get(name, []))
        }
        is_category = name in legend["levels"]
        columns.append(
            [codes.get(cell, unseen) for cell in frame[name]] if is_category else as_floats(frame[name])
        )
    return np.array(columns, float).T


def assert_close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


def check_onnx(model, X):
    outputs = run_onnx(bagwood.to_onnx(model), X)
    expected = answers(model, X)
    assert len(outputs) == expected.ndim
    assert_close(outputs[-1], expected)
    if expected.ndim == 2:
        is_clear = (expected > expected.max(axis=1, keepdims=True) - 1e-12).sum(axis=1) == 1
        assert outputs[0][is_clear].tolist() == model.predict(X)[is_clear].tolist()


def check_treelite(model, X):
    exported = treelite.Model.deserialize_bytes(bagwood.to_treelite(model).serialize_bytes())
    expected = answers(model, X)
    is_boosted = isinstance(model, bagwood.GradientBoostingClassifier)
    for unseen in np.nan, -1:
        matrix = treelite_matrix(exported, X, unseen)
        found = treelite.gtil.predict(exported, matrix)[:, 0]
        if is_boosted and model.n_classes_ > 2:
            # Treelite's own softmax works in float32.
            np.testing.assert_allclose(found, expected, atol=1e-6)
            assert_close(
                softmax(treelite.gtil.predict(exported, matrix, pred_margin=True)[:, 0], 1), expected
            )
        else:
            assert_close(found, expected[:, -1:] if is_boosted else expected.reshape(len(X), -1))


def check_both(model, X):
    check_onnx(model, X)
    check_treelite(model, X)


def awkward(seed):
    """Every kind of column, with missing values, infinities, and levels that another seed lacks."""
    X, y = mixed(400, seed)
    rng = np.random.default_rng(seed)
    shop = rng.integers(90 + 20 * seed, size=400)
    grade = rng.integers(4 + seed, size=400)
    X["shop"] = [f"é{number}" for number in shop]
    X["grade"] = pd.Categorical(grade / 2)
    X["count"] = X["count"].astype(float).replace({0: -np.inf, 19: np.inf})
    X["empty"] = pd.Series([None] * 400, dtype=object)
    return X, np.exp((y + shop % 3 + grade % 2 + X["colour"].isna()).to_numpy() / 4)


MODELS = [
    ("RandomForestRegressor", 0, {"n_estimators": 140}),
    ("RandomForestClassifier", 2, {}),
    ("RandomForestClassifier", 7, {"min_samples_leaf": 4}),
    ("RandomForestClassifier", 2, {"voting": "hard", "min_samples_leaf": 4}),
    ("RandomForestClassifier", 4, {"voting": "hard", "min_samples_leaf": 4}),
    ("ExtraTreesClassifier", 3, {}),
    ("ExtraTreesRegressor", 0, {}),
    ("QuantileForestRegressor", 0, {}),
    ("TunedForestRegressor", 0, {}),
    ("DecisionTreeClassifier", 4, {"max_depth": 3, "class_weight": {"a": 3}}),
    ("DecisionTreeRegressor", 0, {}),
    ("DecisionTreeClassifier", 5, {"max_leaf_nodes": 12}),
    ("RandomForestRegressor", 0, {"criterion": "poisson", "ccp_alpha": 0.001}),
    ("BaggingClassifier", 3, {"max_features": 0.5}),
    ("BaggingClassifier", 2, {"voting": "soft", "weighting": "oob"}),
    ("BaggingRegressor", 0, {"weighting": "oob"}),
    ("BaggingRegressor", 0, {"estimator": [bagwood.DecisionTreeRegressor(max_depth=d) for d in (1, 6)]}),
    ("GradientBoostingClassifier", 1, {}),
    ("GradientBoostingClassifier", 2, {}),
    ("GradientBoostingClassifier", 4, {}),
    ("GradientBoostingRegressor", 0, {}),
    ("GradientBoostingRegressor", 0, {"loss": "absolute_error"}),
    ("GradientBoostingRegressor", 0, {"loss": "poisson"}),
    ("GradientBoostingRegressor", 0, {"loss": "quantile", "quantile": 0.8}),
]


def fit_awkward(name, n_classes, arguments):
    X, y = awkward(0)
    target = np.array(list("abcdefg"))[as_classes(y, n_classes)] if n_classes else y
    return small(getattr(bagwood, name), **arguments).fit(X, target)


@pytest.mark.parametrize(("name", "n_classes", "arguments"), MODELS)
def test_both_formats_give_the_models_predictions(name, n_classes, arguments):
    check_both(fit_awkward(name, n_classes, arguments), pd.concat([awkward(0)[0], awkward(1)[0]]))


@pytest.mark.parametrize(
    ("name", "n_classes", "arguments", "reason"),
    [
        ("RandomForestClassifier", 2, {"class_weight": {"a": 5}}, "class_weight"),
        ("RandomForestClassifier", 3, {"class_weight": {"a": 0, "b": 2}, "voting": "hard"}, "class_weight"),
        ("TunedForestClassifier", 2, {}, "recalibration"),
        ("TunedForestClassifier", 4, {}, "recalibration"),
    ],
)
def test_steps_after_the_mean_reach_onnx_and_treelite_refuses_them(name, n_classes, arguments, reason):
    model = fit_awkward(name, n_classes, arguments)
    check_onnx(model, pd.concat([awkward(0)[0], awkward(1)[0]]))
    with pytest.raises(ValueError, match=f"Treelite cannot express.*{reason}"):
        bagwood.to_treelite(model)


def test_the_standards_own_evaluator_agrees():
    model = fit_awkward("RandomForestClassifier", 4, {"min_samples_leaf": 9})
    X = awkward(1)[0][:20]
    proto = bagwood.to_onnx(model)
    assert_close(ReferenceEvaluator(proto).run(None, onnx_inputs(proto, X))[1], model.predict_proba(X))


@pytest.mark.parametrize("categorical", ["from_dtype", [1, 2]])
def test_an_array_gives_one_matrix(categorical):
    X, y = numbers()
    X[:, 1:3] = X[:, 1:3].round(1)
    X[::7, :2] = np.nan
    X[5::40, 2] = np.inf
    check_both(
        small(bagwood.RandomForestRegressor, categorical_features=categorical).fit(X[:150], y[:150]), X
    )


def test_a_model_fitted_on_a_sparse_matrix_takes_a_dense_one():
    X, y = numbers()
    X[np.abs(X) < 1] = 0
    X[:, 2] = 0
    check_both(small(bagwood.RandomForestRegressor).fit(csr_array(X), y), X)


def test_an_array_with_text_gives_an_input_for_each_column():
    X, y = mixed()
    X = X[["size", "colour"]].set_axis(["x0", "x1"], axis=1)
    model = small(bagwood.DecisionTreeRegressor).fit(X.to_numpy(object), y)
    check_both(model, X)


@pytest.mark.parametrize("scale", [1e-300, 1e307])
def test_scale_never_matters(scale):
    X, y = numbers()
    X = 1 + X * 1e-13
    check_both(small(bagwood.RandomForestRegressor).fit(X, (y + 8) * scale), X)


@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_trees_of_one_leaf(n_classes):
    X, y = numbers(40)
    X[::5, 0] = np.nan
    model = small(bagwood.RandomForestClassifier, min_samples_split=26).fit(X, as_classes(y, n_classes))
    assert min(tree.get_n_leaves() for tree in model.estimators_) == 1
    check_both(model, X)


@pytest.mark.parametrize("labels", [[False, True], [-3, 2**40], [1.0, 4.0], np.array(["é", "b"], object)])
def test_classes_keep_their_type_and_ties_go_to_the_first(labels):
    X, y = numbers()
    model = small(bagwood.RandomForestClassifier, n_estimators=6, oob_score=False)
    model.fit(X[:100], np.asarray(labels)[as_classes(y[:100])])
    assert (model.predict_proba(X) == 0.5).any()
    found = run_onnx(bagwood.to_onnx(model), X)[0]
    assert found.dtype == np.asarray(labels).dtype
    assert found.tolist() == model.predict(X).tolist()


def test_a_numeric_level_has_several_spellings():
    X = pd.DataFrame({"code": pd.Categorical([0, 1, 2.5, 7, None])})
    proto = bagwood.to_onnx(bagwood.DecisionTreeRegressor().fit(X, [0.0, 1, 2, 3, 4]))
    texts = pd.DataFrame({"code": ["0", "false", "1.0", "True", "2.5", "7", "7.0", "", "8"]})
    assert run_onnx(proto, texts)[0].tolist() == [0, 0, 1, 1, 2, 3, 3, 4, 4]


def test_a_column_may_be_named_as_an_output_but_needs_a_name():
    X, y = numbers(n_features=3)
    X = pd.DataFrame(X, columns=["prediction", "prediction_", "Concat_0"])
    check_onnx(bagwood.DecisionTreeRegressor().fit(X, y), X)
    with pytest.raises(ValueError, match="Column 1 has an empty name"):
        bagwood.to_onnx(bagwood.DecisionTreeRegressor().fit(X.set_axis(["a", "", "b"], axis=1), y))


def test_many_levels_take_room_in_proportion(monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": np.arange(70_000).astype(str), "size": rng.normal(size=70_000)})
    X = X.astype({"shop": "category"})
    model = bagwood.DecisionTreeRegressor(min_samples_leaf=10).fit(X, rng.normal(size=70_000))
    assert model.get_n_leaves() > 3000
    check_both(model, X[::23])
    assert bagwood.to_onnx(model).ByteSize() < 50 * 70_000
    assert len(bagwood.to_treelite(model).serialize_bytes()) < 100 * 70_000
    monkeypatch.setattr(treelite_model, "MAX_LIST_BYTES", 70_000)
    with pytest.raises(ValueError, match="Column 'shop' has too many levels for Treelite"):
        bagwood.to_treelite(model)


@pytest.mark.parametrize("case", [0, 2])
def test_the_size_of_an_onnx_file_is_known_before_it_is_built(case, monkeypatch):
    model = fit_awkward(*MODELS[case])
    size = bagwood.to_onnx(model).ByteSize()
    monkeypatch.setattr(onnx_model, "MAX_BYTES", 1.2 * size)
    assert bagwood.to_onnx(model).ByteSize() == size
    monkeypatch.setattr(onnx_model, "MAX_BYTES", size - 1)
    monkeypatch.delattr(onnx_model, "add_operator")
    with pytest.raises(ValueError, match="ends at 2 GB"):
        bagwood.to_onnx(model)


@pytest.mark.parametrize("extra", ["onnx", "treelite"])
def test_refusals_name_their_cause(extra, monkeypatch):
    X, y = numbers()
    export = getattr(bagwood, f"to_{extra}")
    with pytest.raises(TypeError, match="not a Ridge"):
        export(Ridge().fit(X, y))
    with pytest.raises(NotFittedError):
        export(bagwood.RandomForestRegressor())
    with pytest.raises(ValueError, match="This BaggingRegressor cannot be exported"):
        export(small(bagwood.BaggingRegressor, estimator=Ridge()).fit(X, y))
    with pytest.raises(ValueError, match="several outputs"):
        export(bagwood.DecisionTreeRegressor().fit(X, X[:, :2]))
    with pytest.raises(ValueError, match="Export its estimator_"):
        export(bagwood.OOBFeatureSelector(small(bagwood.RandomForestRegressor), cv=2).fit(X, y))
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ImportError, match=f"needs the package {extra}. To add it, run: pip install {extra}$"):
        export(bagwood.DecisionTreeRegressor().fit(X, y))


def test_the_command_writes_each_format_and_a_refusal_leaves_the_old_file(tmp_path, monkeypatch):
    def export(*words):
        return CliRunner().invoke(main, ["export", "model", *words], catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    model = fit_awkward(*MODELS[2])
    X = awkward(1)[0]
    bagwood.save(model, "model")
    summary = json.loads(export("out.onnx", "--json").stdout)
    assert (summary["bytes"], summary["columns"]) == ((tmp_path / "out.onnx").stat().st_size, list(X))
    assert "Wrote" in export("out.tl").stderr
    export("out.bin", "--format", "treelite")
    assert (tmp_path / "out.bin").read_bytes() == (tmp_path / "out.tl").read_bytes()
    assert treelite.Model.deserialize("out.tl").attributes["classes"] == list("abcdefg")
    assert "add --format" in export("out.txt").stderr
    assert "is an input" in export("model", "--format", "onnx").stderr
    monkeypatch.setitem(sys.modules, "treelite", None)
    advice = "needs the package treelite. To add it, run: pip install treelite"
    assert advice in " ".join(export("out.onnx", "--format", "treelite").stderr.split())
    assert_close(run_onnx(onnx.load("out.onnx"), X)[1], model.predict_proba(X))


@pytest.mark.parametrize("y", [[0, 0, 9, 10], [10, 9, 0, 0]])
def test_no_root_has_one_number_on_both_sides_which_older_runtimes_take_for_a_leaf(y):
    X = np.arange(4.0)[:, None]
    model = bagwood.DecisionTreeRegressor().fit(X, y)
    [node] = [node for node in bagwood.to_onnx(model).graph.node if node.op_type == "TreeEnsemble"]
    lists = {attribute.name: attribute.ints for attribute in node.attribute}
    assert lists["nodes_truenodeids"][0] != lists["nodes_falsenodeids"][0]
    check_onnx(model, X)


def test_levels_that_a_format_cannot_spell():
    X = pd.DataFrame({"code": pd.Series([10**400, "\ud800"], dtype=object)})
    model = bagwood.DecisionTreeRegressor(categorical_features=["code"]).fit(X, [0, 1])
    for export in bagwood.to_onnx, bagwood.to_treelite:
        with pytest.raises(ValueError, match="not a character"):
            export(model)
    model.fit(X[:1], [0])
    assert bagwood.to_treelite(model).attributes["levels"] == {"code": [str(10**400)]}


@pytest.mark.parametrize(
    ("table", "name", "arguments"),
    [
        ("adult", "RandomForestClassifier", {}),
        ("adult", "GradientBoostingClassifier", {}),
        ("california_housing", "RandomForestRegressor", {}),
        ("letter", "RandomForestClassifier", {"min_samples_leaf": 5}),
    ],
)
def test_public_tables_with_missing_values_and_unseen_levels(table, name, arguments, data_folder):
    rng = np.random.default_rng(0)
    X = pd.read_parquet(data_folder / f"{table}.parquet")
    y = X.pop("target")
    X = X.mask(rng.random(X.shape) < 0.03)
    later = X[1::30].copy()
    for column in later.select_dtypes(exclude="number"):
        later[column] = later[column].astype(object).mask(rng.random(len(later)) < 0.05, "unseen")
    check_both(small(getattr(bagwood, name), **arguments).fit(X[::2], y[::2]), later)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "GradientBoostingClassifier"])
def test_treelite_gets_the_same_model_in_parts_as_whole(name, monkeypatch):
    model = fit_awkward(name, 3, {})
    whole = bagwood.to_treelite(model).serialize_bytes()
    monkeypatch.setattr(treelite_model, "_BYTES_IN_A_PART", 1)
    monkeypatch.setattr(treelite_model, "_MOST_BYTES_IN_MEMORY", 0)
    assert bagwood.to_treelite(model).serialize_bytes() == whole


def test_treelite_gets_many_classes_one_tree_at_a_time():
    X = np.random.default_rng(0).random((900, 2))
    model = bagwood.RandomForestClassifier(8, oob_score=False).fit(X, np.arange(900) % 300)
    exported = bagwood.to_treelite(model)
    np.testing.assert_allclose(treelite.gtil.predict(exported, X)[:, 0], model.predict_proba(X))
    tracemalloc.start()
    bagwood.to_treelite(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(exported.serialize_bytes()) / 2


def test_exporting_to_treelite_keeps_no_memory_and_prints_nothing(capfd):
    rng = np.random.default_rng(0)
    model = bagwood.RandomForestRegressor(10, oob_score=False).fit(rng.random((2000, 2)), rng.random(2000))
    size = len(bagwood.to_treelite(model).serialize_bytes())
    tracemalloc.start()
    bagwood.to_treelite(model)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < size / 10
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "arguments", "suits_treelite"),
    [
        ("DecisionTreeRegressor", {}, True),
        ("RandomForestClassifier", {}, True),
        ("TunedForestRegressor", {}, True),
        ("RandomForestClassifier", {"class_weight": {0: 1, 1: 30}}, False),
        ("RandomForestClassifier", {"class_weight": {0: 1, 1: 3}, "voting": "hard"}, False),
        ("TunedForestClassifier", {}, False),
    ],
)
def test_monotone_constraints_hold_exactly_after_export(name, arguments, suits_treelite):
    X, y = wavy_table()
    model = small(getattr(bagwood, name), monotonic_cst=DIRECTIONS, **arguments)
    model.fit(X, as_classes(y) if name.endswith("Classifier") else y)
    check_onnx(model, X)
    proto = bagwood.to_onnx(model)
    assert_monotone(lambda rows: run_onnx(proto, rows)[-1], X)
    if suits_treelite:
        exported = bagwood.to_treelite(model)
        assert_monotone(lambda rows: treelite.gtil.predict(exported, rows), X)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_blend_gives_the_same_answers_in_onnx(n_classes):
    model, X, _ = every_kind_of_term(n_classes)
    X = pd.concat([X, mixed(50, seed=1)[0].assign(shop=X["shop"][:50], size=np.linspace(-40, 40, 50))])
    X.iloc[:3, -1] = "a new shop"
    predictions, *probabilities = run_onnx(bagwood.to_onnx(model), X)
    assert_close(probabilities[0] if n_classes else predictions, answers(model, X))
    assert not n_classes or (predictions == model.predict(X)).all()


def test_a_blend_keeps_its_constraints_in_onnx():
    X, y = wavy_table(n_rows=100)
    model = bagwood.AutoClassifier(monotonic_cst=DIRECTIONS, random_state=0).fit(X, y > 0)
    session = onnxruntime.InferenceSession(bagwood.to_onnx(model).SerializeToString())
    assert_close(session.run(None, {"X": X})[1], model.predict_proba(X))
    assert_monotone(lambda rows: session.run(None, {"X": rows})[1], X)
