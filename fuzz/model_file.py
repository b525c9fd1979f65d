"""Fuzz the model-file loader, and then use whatever it lets through.

An input that starts as a zip does is loaded as it is. Any other is a recipe: which model to start
from, and what to change in its header, in its arrays, or in the bytes of the finished file.
"""

import copy
import io
import json
import os
import sys
import tempfile
import traceback
import warnings
import zipfile
from pathlib import Path

os.environ["NUMBA_BOUNDSCHECK"] = "1"

import atheris
import numpy as np
import polars as pl
from sklearn.base import is_classifier

import bagwood
from bagwood.formats import archive, model_file
from bagwood.models.tree import fit as tree_fit
from bagwood.runtime import stored_checks
from bagwood.tables import schema

CAPS = ["-rss_limit_mb=3000", "-malloc_limit_mb=1000", "-timeout=60", "-len_control=0", "-max_len=64"]
FOLDER = tempfile.TemporaryDirectory()
PATH = Path(FOLDER.name, "model")
AGAIN = Path(FOLDER.name, "again")

_rng = np.random.default_rng(0)
_size = _rng.normal(size=60)
_shade = _rng.integers(3, size=60)
X = pl.DataFrame(
    {
        "size": np.where(_rng.random(60) < 0.1, np.nan, _size),
        "shade": np.array(["red", "green", "blue"])[_shade],
        "day": _rng.integers(900, size=60).astype("M8[D]"),
    }
)
AMOUNTS = np.exp(_size + _shade + _rng.normal(size=60))
TWO = AMOUNTS > 3
THREE = np.array(["low", "middle", "high"])[np.digitize(AMOUNTS, [1.5, 5])]
WEIGHTED = {"sample_weight": np.linspace(1, 2, 60)}
GROUPED = WEIGHTED | {"groups": np.arange(60) // 2}

# fmt: off
ODD_VALUES = [
    None, True, False, "", "x", "\ud800", "\0", "category", "number", "date", "O", "<i1", "<f2", "<M8", "U9",
    0, 1, -1, 2, 3, 61, 2**27, 2**31, 499_999_999, 2**63 - 1, 2**64, 10**400, 0.0, 0.5, 99.0, 1e308, 5e-324,
    np.nan, np.inf, -np.inf, [], [[]], [None], [0], ["x", "x"], {}, {"pairs": []}, {"x": 1},
]
ODD_NUMBERS = [
    0, 1, -1, 2, 3, 0.5, 1.5, -1.5, 255, 2**16 - 1, 2**31 - 1, 2**62, 1e308, -1e308, 5e-324, np.nan, np.inf,
]
# fmt: on
ODD_TYPES = ["?", "i1", "u8", "i8", "f2", "f4", "f8", ">f8", "c16", "U1", "M8[s]"]


def fitted_models():
    """One of each family, with the table's target."""
    b = bagwood
    grid = {"min_samples_leaf": [3, 9]}
    members = [b.C45Classifier(), b.DecisionTreeClassifier(max_depth=2)]
    for model, y, extras in [
        (b.RandomForestClassifier(9, max_depth=2, class_weight="balanced"), THREE, GROUPED),
        (b.ExtraTreesClassifier(9, max_depth=2, voting="hard"), TWO, {}),
        (b.RandomForestRegressor(9, max_depth=2), AMOUNTS, GROUPED),
        (b.RandomForestRegressor(2, max_depth=2, oob_score=False), AMOUNTS, {}),
        (b.RandomForestRegressor(9, max_depth=2), np.column_stack([AMOUNTS, _size]), {}),
        (b.RandomForestClassifier(9, max_depth=2), np.column_stack([TWO, _shade]), {}),
        (b.QuantileForestRegressor(4, max_depth=2), AMOUNTS, {}),
        (b.DecisionTreeClassifier(max_depth=3), THREE, {}),
        (b.DecisionTreeRegressor(max_depth=3), AMOUNTS, {}),
        (b.ID3Classifier(), TWO, {}),
        (b.C45Classifier(), THREE, WEIGHTED),
        (b.BaggingClassifier(members, 4, weighting="oob"), THREE, {}),
        (b.BaggingRegressor(b.DecisionTreeRegressor(max_depth=2), 5, max_features=2), AMOUNTS, GROUPED),
        (b.AdaBoostClassifier(n_estimators=3), THREE, {}),
        (b.AdaBoostRegressor(n_estimators=3), AMOUNTS, {}),
        (b.GradientBoostingClassifier(2, min_samples_leaf=9), THREE, {}),
        (b.GradientBoostingClassifier(2, min_samples_leaf=9, early_stopping=True), TWO, {}),
        (b.GradientBoostingRegressor(learning_rate=1), AMOUNTS, {}),
        (b.GradientBoostingRegressor(2, min_samples_leaf=9, loss="poisson"), AMOUNTS, {}),
        (b.IsolationForest(n_estimators=3, max_samples=8), None, WEIGHTED),
        (b.TunedForestClassifier(9, param_grid=grid), THREE, {}),
        (b.TunedForestRegressor(9, param_grid=grid), AMOUNTS, {}),
    ]:
        yield model.set_params(random_state=0).fit(X, y, **extras), y


def take_apart(model):
    bagwood.save(model, PATH)
    with PATH.open("rb") as file:
        opened = archive.Archive(file)
        return opened.header, dict(opened)


def places_in(value):
    """Every container in some JSON, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def change_header(choose, header, donor):
    container, key = choose(list(places_in(header[choose(["fit", "fit", "fit", "arguments"])])) or [({}, 0)])
    how = choose(["odd", "odd", "odd", "drop", "repeat", "borrow", "class"])
    if how == "odd":
        container[key] = copy.deepcopy(choose(ODD_VALUES))
    elif how == "drop" and container:
        del container[key]
    elif how == "repeat" and isinstance(container, list):
        container.append(copy.deepcopy(container[key]))
    elif how == "borrow":
        its_container, its_key = choose(list(places_in(donor)))
        container[its_key if isinstance(container, dict) else key] = copy.deepcopy(its_container[its_key])
    elif how == "class":
        header["class"] = donor["class"]
        header["arguments"] = copy.deepcopy(donor["arguments"])


def change_array(choose, arrays, donor):
    name = choose(sorted(arrays))
    array = arrays[name].copy()
    how = choose(["cell", "cell", "cell", "swap", "nudge", "fill", "type", "shape", "drop", "borrow"])
    if how in ("cell", "swap", "nudge", "fill") and array.size and array.dtype.kind in "iuf":
        place = choose(range(array.size))
        odd = np.array(choose(ODD_NUMBERS)).astype(array.dtype)
        value = {"swap": choose(array.flat), "nudge": array.flat[place] + 1}.get(how, odd)
        array.flat[slice(None) if how == "fill" else place] = value
    elif how == "type" and array.dtype.kind in "iuf":
        array = array.astype(choose(ODD_TYPES))
    elif how == "shape":
        array = choose([array[1:], array[:0], array[::-1], array[None], array.T, np.concatenate([array] * 2)])
    arrays[name] = array
    if how == "drop":
        del arrays[name]
    elif how == "borrow":
        name = choose(sorted(donor))
        arrays[name] = donor[name]


def change_bytes(choose, content):
    place = choose(range(len(content) or 1))
    patch = choose([b"", b"\0", b"\xff\xff\xff\x7f", b"\xff" * 4, b"9" * 12, bytes([choose(range(256))])])
    return content[:place] + (patch and patch + content[place + len(patch) :])


def as_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def follow_recipe(data):
    """A file's bytes, and the target of the model that it came from."""
    recipe = atheris.FuzzedDataProvider(data)

    def choose(choices):
        return choices[recipe.ConsumeIntInRange(0, len(choices) - 1)]

    (header, arrays), y = choose(STARTS)
    header = copy.deepcopy(header)
    arrays = dict(arrays)
    changes = [
        choose(["header", "array"] * 4 + ["member", "file"]) for _ in range(choose([1, 1, 1, 2, 2, 3]))
    ]
    with np.errstate(all="ignore"):
        for _ in range(changes.count("header")):
            change_header(choose, header, choose(STARTS)[0][0])
        for _ in range(changes.count("array")):
            change_array(choose, arrays, choose(STARTS)[0][1])
    members = {archive.HEADER: json.dumps(header).encode()}
    members |= {f"{name}.npy": as_npy(array) for name, array in arrays.items()}
    if "member" in changes:
        name = choose(list(members))
        members[name] = change_bytes(choose, members[name])
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        for name, content in members.items():
            zipped.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return change_bytes(choose, file.getvalue()) if "file" in changes else file.getvalue(), y


def unless_refused(call, *arguments):
    """Only an error that bagwood raises on purpose is a clear one."""
    try:
        return call(*arguments)
    except (ValueError, TypeError, AttributeError) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        if not (last.filename.startswith(bagwood.__path__[0]) and last.line.startswith("raise ")):
            raise
        return None


def predictions_of(model):
    found = unless_refused(getattr(model, "predict_proba" if is_classifier(model) else "predict"), X)
    return [] if found is None else found if isinstance(found, list) else [found]


def use(model, y):
    first = predictions_of(model)
    for predictions in first:
        assert len(predictions) == len(X)
        assert not np.isnan(predictions).any()
        assert not is_classifier(model) or (
            predictions.min() >= 0 and np.allclose(predictions.sum(axis=1), 1)
        )
    for name in "predict", "predict_set", "predict_interval", "decision_function", "apply", "decision_path":
        if hasattr(model, name):
            unless_refused(getattr(model, name), X)
    if hasattr(model, "predict_quantiles"):
        unless_refused(model.predict_quantiles, X, [0, 0.5, 1])
    if hasattr(model, "export_text"):
        unless_refused(model.export_text)
    for name in "feature_importances_", "oob_error_", "estimators_", "best_params_", "results_":
        if hasattr(type(model), name):
            unless_refused(getattr, model, name)
    repr(model)
    unless_refused(bagwood.oob_evaluation, model, X, y)
    unless_refused(bagwood.shap_values, model, X[:3])
    unless_refused(bagwood.to_onnx, model)
    unless_refused(bagwood.to_treelite, model)
    bagwood.save(model, AGAIN)
    assert all(map(np.array_equal, predictions_of(bagwood.load(AGAIN)), first))


def try_one(data):
    content, y = (data, AMOUNTS) if data.startswith(b"PK\3\4") else follow_recipe(data)
    PATH.write_bytes(content)
    if (model := unless_refused(bagwood.load, PATH)) is not None:
        use(model, y)


def watch_the_loader():
    """Coverage guides the search. Kernels are left alone, since Numba compiles from their bytecode."""
    modules = [module for name, module in sys.modules.items() if name.startswith("bagwood.")]
    owners = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    restorers = "from_state", "_restore_fields"
    functions = {
        getattr(owner, name).__func__ for owner in owners for name in restorers if name in vars(owner)
    }
    for module in archive, model_file, tree_fit, schema, stored_checks:
        own = (
            value for value in vars(module).values() if getattr(value, "__module__", "") == module.__name__
        )
        functions |= {value for value in own if hasattr(value, "__code__")}
    for function in functions:
        atheris.instrument_func(function)


warnings.simplefilter("ignore")
STARTS = []
for _model, _y in fitted_models():
    use(_model, _y)  # Compiling must not count toward an input's time.
    STARTS.append((take_apart(_model), _y))

if __name__ == "__main__":
    watch_the_loader()
    atheris.Setup([sys.argv[0], *CAPS, *sys.argv[1:]], try_one)
    atheris.Fuzz()
