import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from model_files import load_with_array, rewrite, rewrite_array, rewrite_header
from samples import answers, as_classes, mixed, numbers, small, unpacked
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression

import bagwood

FIXTURES = Path(__file__).parents[1] / "fixtures"
FRAME, Y = mixed()


@pytest.fixture
def path(tmp_path):
    """A saved forest that has levels, mixed leaves, weights and groups."""
    forest = small(bagwood.RandomForestClassifier, n_estimators=60, max_depth=3)
    bagwood.save(
        forest.fit(FRAME, as_classes(Y, 3), np.linspace(1, 2, 300), np.arange(300) // 2), tmp_path / "model"
    )
    return tmp_path / "model"


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["是", "no"]),
        np.array(["a", "b"], object),
        np.array([True, False]),
        np.array([3, 7], np.uint8),
        np.array(["2020", "2021"], "M8[D]"),
    ],
)
def test_classes_and_unusual_arguments_survive(labels, tmp_path):
    X, y = numbers()
    weight = {} if labels.dtype.kind == "M" else {labels[0]: np.float32(2)}
    forest = small(
        bagwood.RandomForestClassifier,
        class_weight=weight,
        voting="hard",
        categorical_features=np.array([4]),
        random_state=np.random.RandomState(0),
    )
    bagwood.save(forest.fit(X.round(), labels[as_classes(y)]), tmp_path / "model")
    loaded = bagwood.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X.round()), forest.predict(X.round()), strict=True)
    np.testing.assert_array_equal(loaded.predict_proba(X.round()), forest.predict_proba(X.round()))
    assert (loaded.class_weight, loaded.categorical_features) == (weight, [4])


@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_version_1_files_open(name, penguins_csv):
    model = bagwood.load(FIXTURES / f"version_1_{name}.bagwood")
    expected = json.loads((FIXTURES / "version_1.json").read_text())[name]
    assert answers(model, pl.read_csv(penguins_csv, null_values="NA")[::43]).tolist() == expected["answers"]
    assert model.estimators_samples_[-1][:12].tolist() == expected["last_bag"]
    assert model.oob_error_ == expected["oob_error"]
    assert model.feature_importances_.tolist() == expected["importances"]


@pytest.mark.parametrize(
    ("name", "expected"), json.loads((FIXTURES / "version_1_others.json").read_text()).items()
)
def test_version_1_files_of_the_other_kinds_open(name, expected, penguins_csv):
    model = bagwood.load(FIXTURES / f"version_1_{name}.bagwood")
    rows = pl.read_csv(penguins_csv, null_values="NA").drop_nulls("body_mass_g")[::90]
    ask = {
        "isolation": lambda: model.score_samples(rows),
        "quantiles": lambda: model.predict_quantiles(rows, [0.1, 0.9]),
    }
    np.testing.assert_allclose(ask[name]() if name in ask else answers(model, rows), expected, rtol=1e-12)


@pytest.mark.filterwarnings("ignore:.*unseen levels")
@pytest.mark.parametrize(
    ("name", "expected"), json.loads((FIXTURES / "version_1_uncertainty.json").read_text()).items()
)
def test_version_1_files_keep_their_intervals_sets_and_outliers(name, expected, penguins_csv, tmp_path):
    rows = pl.read_csv(penguins_csv, null_values="NA").drop_nulls("body_mass_g")[::40]
    model = bagwood.load(FIXTURES / f"version_1_{name}.bagwood")
    bagwood.save(model, tmp_path / "again")
    for either in model, bagwood.load(tmp_path / "again"):
        if name == "isolation":
            found = either.decision_function(rows.with_columns(island=pl.lit("Elsewhere")))
        else:
            found = either.predict_set(rows, 0.99) if is_classifier(either) else either.predict_interval(rows)
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_version_1_forest_still_knows_its_training_table(penguins_csv):
    model, table = (
        bagwood.load(FIXTURES / "version_1_classifier.bagwood"),
        pl.read_csv(penguins_csv, null_values="NA"),
    )
    assert bagwood.oob_evaluation(model, table, table["species"]).curve[-1] == pytest.approx(model.oob_error_)


def test_the_same_model_gives_the_same_bytes(path, tmp_path):
    bagwood.save(bagwood.load(path), tmp_path / "again")
    assert unpacked(tmp_path / "again") == unpacked(path)


def test_a_file_that_unpacks_too_far_is_refused_but_save_never_writes_one(path, tmp_path, monkeypatch):
    monkeypatch.setattr("bagwood.formats.archive._ALWAYS_UNPACKED", 1 << 20)
    rewrite_array(path, "weights", lambda _: np.zeros(8_000_000))
    with pytest.raises(ValueError, match=r"would unpack to 0\.1 GB, and the limit is 400 times"):
        bagwood.load(path)
    monkeypatch.setattr("bagwood.formats.archive._MAX_EXPANSION", 20)
    X = np.arange(100_000.0)[:, None]
    forest = small(bagwood.RandomForestClassifier).fit(X, X[:, 0] > 50_000)
    bagwood.save(forest, tmp_path / "easy")
    assert "padding" in zipfile.ZipFile(tmp_path / "easy").namelist()
    assert bagwood.load(tmp_path / "easy").oob_error_ == forest.oob_error_


def test_bags_of_more_rows_than_memory_holds_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("bagwood.runtime.memory.available_memory", lambda: 6e9)
    for model in small(bagwood.RandomForestRegressor, oob_score=False), bagwood.IsolationForest():
        bagwood.save(model.fit(FRAME, Y), path := tmp_path / "model")
        rewrite(path, "header.json", lambda text: text.replace(b'"n_rows": 300', b'"n_rows": 400000000'))
        with pytest.raises(MemoryError, match="400,000,000 rows"):
            bagwood.load(path).estimators_samples_[0]


def test_a_newer_format_is_refused_by_name(path):
    rewrite_header(path, format_version=99)
    with pytest.raises(ValueError, match=r"format version 99, which is newer.*Upgrade"):
        bagwood.load(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("steps", lambda steps: steps * 0),
        ("steps", lambda steps: steps + 100),
        ("steps", lambda steps: np.ones_like(steps)),
        ("tests", lambda tests: tests + 100),
        ("tests", lambda tests: tests | 2),
        ("thresholds", lambda thresholds: thresholds * np.nan),
        ("answers", lambda leaf_values: leaf_values + 3),
        ("answers", lambda leaf_values: leaf_values - 1000),
        ("mixtures", lambda leaf_vectors: leaf_vectors * 0 + 3),
        ("mixtures", lambda leaf_vectors: np.where(leaf_vectors % 1, leaf_vectors / 2, leaf_vectors)),
        ("oob_answers", lambda probabilities: probabilities * [1, 1, np.nan]),
        ("oob_answers", lambda probabilities: -probabilities),
        ("oob_classes", lambda classes: classes + 1),
        ("leaf_weights", lambda weights: -weights),
        ("node_counts", lambda counts: counts * 10**7),
        ("node_counts", lambda counts: counts[:0]),
        ("positions", lambda positions: positions[:, :-1]),
        ("groups", lambda groups: groups - 1),
        ("weights", lambda weights: weights[1:]),
        ("oob_answers", lambda probabilities: probabilities.astype(object)),
    ],
)
def test_a_wrong_array_is_refused(path, name, change):
    rewrite_array(path, name, change)
    with pytest.raises(ValueError, match="is damaged"):
        bagwood.load(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"class": "os.system"},
        {"class": "RandomForestRegressor"},
        {"fit": {}},
        {"arguments": {"n_jobs": "x"}},
        {"format": "other"},
    ],
)
def test_a_wrong_header_is_refused(path, changes):
    rewrite_header(path, **changes)
    with pytest.raises(ValueError, match="is damaged"):
        bagwood.load(path)


def test_an_array_that_declares_a_huge_size_is_refused(path):
    rewrite(path, "unit.npy", lambda content: content.replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }"))
    with pytest.raises(ValueError, match="not of the size that it declares"):
        bagwood.load(path)


def test_a_member_that_declares_a_huge_size_is_refused(path):
    with zipfile.ZipFile(path, "a") as archive:
        archive.getinfo("unit.npy").file_size = 10**6
        archive.comment = b"makes zipfile write its directory again"
    with pytest.raises(ValueError, match="impossible size"):
        bagwood.load(path)


@pytest.mark.parametrize(
    ("labels", "fault"),
    [
        (["1", 1, "2"], "not a list of distinct labels"),
        ([[0], [1], [2]], "not a plain value"),
        (["x" * 10**6, *map(str, range(10**4))], "over a gigabyte"),
    ],
)
def test_wrong_classes_are_refused(path, labels, fault):
    with zipfile.ZipFile(path) as archive:
        fit = json.loads(archive.read("header.json"))["fit"]
    rewrite_header(path, fit=fit | {"classes": {"dtype": "U", "labels": labels}})
    with pytest.raises(ValueError, match=fault):
        bagwood.load(path)


@pytest.mark.parametrize(
    ("model", "n_outputs", "name", "change"),
    [
        (bagwood.C45Classifier(), 1, "tally_weights", lambda weights: np.append(0.5, weights[1:])),
        (
            small(bagwood.RandomForestClassifier, class_weight="balanced"),
            2,
            "class_weights",
            lambda weights: weights * [1, 1, 1, 0, 0, 0],
        ),
        (bagwood.DecisionTreeClassifier(max_depth=2), 2, "answers", lambda leaf_values: leaf_values * 0),
    ],
)
def test_weights_that_would_not_give_probabilities_are_refused(model, n_outputs, name, change, path):
    y = as_classes(Y, 3)
    bagwood.save(model.fit(FRAME, np.column_stack([y, y[::-1]]) if n_outputs > 1 else y), path)
    rewrite_array(path, name, change)
    with pytest.raises(ValueError, match=r"weigh as its children|do not sum to one|no class has any weight"):
        bagwood.load(path)


def test_other_programs_can_read_the_arrays(path):
    with np.load(path) as arrays:
        np.testing.assert_array_equal(arrays["oob_answers"], bagwood.load(path).oob_decision_function_)


def test_cut_or_flipped_bytes_are_refused_or_harmless(path):
    content, expected, n_refused = path.read_bytes(), bagwood.load(path).predict_proba(FRAME), 0
    for place in np.random.default_rng(0).integers(len(content), size=60).tolist():
        for damaged in (
            content[:place],
            content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(bagwood.load(path).predict_proba(FRAME), expected)
            except ValueError as error:
                n_refused += "is damaged" in str(error)
    assert n_refused > 110


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(*_, **__):
        raise OSError("No space left on device")

    before, model = path.read_bytes(), bagwood.load(path)
    monkeypatch.setattr(zipfile.ZipInfo, "FileHeader", fail)
    with pytest.raises(OSError, match="No space"):
        bagwood.save(model, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_what_cannot_be_saved_says_why(tmp_path):
    days = as_classes(Y).astype("M8[D]")
    tree = bagwood.DecisionTreeClassifier(class_weight={days[0].item(): 2}).fit(FRAME, days)
    with pytest.raises(TypeError, match=r"cannot hold datetime.* in an argument"):
        bagwood.save(tree, tmp_path / "model")
    with pytest.raises(TypeError, match="pickle"):
        bagwood.save(LinearRegression(), tmp_path / "model")


@pytest.fixture(scope="module")
def transformers():
    forest = bagwood.RandomForestRegressor(20, random_state=0)
    return {
        "imputer": bagwood.ForestImputer(n_estimators=3, random_state=0).fit(FRAME),
        "selector": bagwood.OOBFeatureSelector(forest, cv=2, random_state=0).fit(FRAME, Y),
    }


@pytest.mark.parametrize("name", ["imputer", "selector"])
def test_an_imputer_or_a_selector_transforms_as_it_did(transformers, name, tmp_path):
    bagwood.save(transformers[name], tmp_path / "model")
    assert bagwood.load(tmp_path / "model").transform(FRAME).equals(transformers[name].transform(FRAME))


@pytest.mark.parametrize(
    ("name", "array", "change"),
    [
        ("imputer", "values", lambda values: values + 1000),
        ("imputer", "values", lambda values: values * np.nan),
        ("imputer", "is_known", lambda is_known: is_known[1:]),
        ("selector", "columns", lambda columns: columns + 1000),
        ("selector", "rounds_kept", lambda counts: counts * 0),
        ("selector", "estimator/steps", lambda offsets: offsets * 0),
    ],
)
def test_a_damaged_imputer_or_selector_is_refused(transformers, name, array, change, tmp_path):
    with pytest.raises(ValueError, match="is damaged"):
        load_with_array(transformers[name], tmp_path, array, change)
