"""A call gives the result of one fit, whatever another thread does, and what it returns is the caller's."""

import contextlib
import dataclasses
import inspect
import threading

import numpy as np
import pytest
from samples import ESTIMATORS, answers, as_classes, as_survival, mixed, numbers, quick, small, unpacked
from sklearn.base import BaseEstimator, is_classifier

import bagwood
from bagwood.models.base import Model

pytestmark = pytest.mark.filterwarnings("ignore:.*were in every bag")

FRAME, Y = mixed(120)
NOT_ABOUT_A_FIT = ("fit", "set_", "get_params", "get_metadata_routing", "cost_complexity_pruning_path")
AS_A_LIST = ("__len__", "__iter__", "__getitem__")
FUNCTIONS = {
    "oob_evaluation": lambda model, y, path: bagwood.oob_evaluation(model, FRAME, y),
    "oob_importance": lambda model, y, path: bagwood.oob_importance(model, FRAME, y, random_state=0),
    "partial_dependence": lambda model, y, path: bagwood.partial_dependence(model, FRAME, "size"),
    "interactions": lambda model, y, path: bagwood.interactions(model, FRAME[:20]),
    "shap_values": lambda model, y, path: bagwood.shap_values(model, FRAME[:2]),
    "proximity": lambda model, y, path: bagwood.proximity(model, FRAME[:9]),
    "to_onnx": lambda model, y, path: bagwood.to_onnx(model),
    "to_treelite": lambda model, y, path: bagwood.to_treelite(model),
    "save": lambda model, y, path: bagwood.save(model, path),
}


def fitted(model_class):
    model = quick(model_class)
    if "early_stopping" in model.get_params():  # Intervals and sets need held-out rows.
        model.set_params(early_stopping=True, validation_fraction=0.5)
    if hasattr(model, "predict_standard_error"):
        model.set_params(n_estimators=30)
    y = as_classes(Y, 3) if is_classifier(model) else Y
    if model_class is bagwood.RandomSurvivalForest:
        y = as_survival(y)
    return model.fit(FRAME, y), y


def public_calls(model, y):
    """Every public property and method, each as a function of no arguments."""
    given = {"X": FRAME, "y": y, "quantiles": 0.5, "times": 50, "index": 0}
    for name in dir(model):
        is_public = name in AS_A_LIST or not name.startswith(("_", *NOT_ABOUT_A_FIT))
        if not is_public or name in vars(model) or not hasattr(model, name):
            continue
        if isinstance(inspect.getattr_static(model, name), property):
            yield name, lambda name=name: getattr(model, name)
        elif callable(method := getattr(model, name)):
            arguments = {key: given[key] for key in inspect.signature(method).parameters if key in given}
            if name == "inverse_transform":
                arguments = {"X": np.zeros((1, model.support_.sum()))}
            yield name, lambda method=method, arguments=arguments: method(**arguments)


@contextlib.contextmanager
def counting_reads(model, monkeypatch):
    """The reads of the estimator's own fit. Those of a snapshot are safe, and do not count."""
    reads, read = [], Model._fitted.fget
    with monkeypatch.context() as patch:
        patch.setattr(Model, "_fitted", property(lambda self: reads.append(self is model) or read(self)))
        yield reads


@pytest.mark.parametrize("model_class", ESTIMATORS, ids=lambda found: found.__name__)
def test_no_method_or_function_reads_the_fit_twice(model_class, monkeypatch, tmp_path):
    (model, y), repeated = fitted(model_class), []
    for name, call in public_calls(model, y):
        with counting_reads(model, monkeypatch) as reads:
            found = call()
            if name.startswith(("staged_", "estimators_")):
                list(found)
        repeated += [name] * (sum(reads) > 1)
    for name, function in FUNCTIONS.items():
        with counting_reads(model, monkeypatch) as reads, contextlib.suppress(TypeError, ValueError):
            function(model, y, tmp_path / "model")
        repeated += [name] * (sum(reads) > 1)
    assert repeated == []


def test_a_report_reads_the_fit_once(monkeypatch, tmp_path):
    model, y = fitted(bagwood.RandomForestRegressor)
    with counting_reads(model, monkeypatch) as reads:
        bagwood.write_report(model, FRAME, y, tmp_path / "page.html")
    assert sum(reads) <= 1 < len(reads)


@pytest.mark.parametrize("model_class", [bagwood.RandomForestRegressor, bagwood.GradientBoostingRegressor])
def test_predictions_beside_a_refit_are_the_old_models_or_the_new_ones(model_class):
    tables = [FRAME[["size", "count"]], FRAME]
    model = small(model_class, n_jobs=1)
    expected = [model.fit(table, Y).predict(FRAME).tobytes() for table in tables]
    refits = threading.Thread(target=lambda: [model.fit(table, Y) for table in tables * 15])
    refits.start()
    found = set()
    while refits.is_alive():
        found.add(model.predict(FRAME).tobytes())
    assert found
    assert found <= set(expected)


@pytest.mark.parametrize("model_class", [bagwood.AdaBoostRegressor, bagwood.GradientBoostingRegressor])
def test_stages_are_those_of_the_fit_that_they_were_asked_of(model_class):
    X, y = numbers()
    model = small(model_class).fit(X, y)
    expected, stages = list(model.staged_predict(X)), model.staged_predict(X)
    model.fit(X[:, :2], -y)
    np.testing.assert_array_equal(list(stages), expected)


def spoil(value):
    """Write over all that can be written in a value, and refit an estimator."""
    if isinstance(value, np.ndarray) and value.flags.writeable and value.size:
        value[...] = value.flat[0] if value.dtype.kind in "OUMm" else 7
    elif isinstance(value, list | dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            spoil(part)
        if not isinstance(value, tuple):
            value.clear()
    elif isinstance(value, BaseEstimator):
        X, y = numbers(120)
        value.fit(X, y > 0)
    elif dataclasses.is_dataclass(value):
        spoil(tuple(getattr(value, field.name) for field in dataclasses.fields(value)))


@pytest.mark.parametrize("model_class", ESTIMATORS, ids=lambda found: found.__name__)
def test_what_is_returned_cannot_damage_the_model(model_class, tmp_path):
    model, y = fitted(model_class)

    def state():
        bagwood.save(model, tmp_path / "model")
        stored = unpacked(tmp_path / "model")
        if hasattr(model, "transform"):
            return stored, model.transform(FRAME).to_csv(), str(getattr(model, "stability_", None))
        return stored, answers(model, FRAME).tobytes()

    before = state()
    calls = dict(public_calls(model, y))
    calls |= {name: lambda call=call: call(model, y, tmp_path / "other") for name, call in FUNCTIONS.items()}
    for name, call in calls.items():
        with contextlib.suppress(TypeError, ValueError):
            spoil(call())
        assert state() == before, name
