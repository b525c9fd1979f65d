"""What holds for every estimator on any table. `BAGWOOD_SEEDS=100:5000 pytest ...` tries other seeds."""

import os
import pickle
import traceback

import numpy as np
import pytest
from random_cases import random_case
from samples import ESTIMATORS, bits
from sklearn.base import clone

import bagwood
from bagwood.runtime import threads
from bagwood.trees.boosting import rounds

SEEDS = range(*map(int, os.environ.get("BAGWOOD_SEEDS", "0:20").split(":")))
METHODS = [
    "predict",
    "predict_proba",
    "decision_function",
    "score_samples",
    "apply",
    "transform",
    "predict_set",
    "predict_interval",
    "predict_quantiles",
    "predict_survival",
    "predict_median_time",
]
ATTRIBUTES = ["feature_importances_", "oob_error_", "oob_prediction_", "oob_decision_function_", "support_"]


def is_refusal(error):
    """Raised on purpose by bagwood, and not by NumPy or Python in passing."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    return last.filename.startswith(bagwood.__path__[0]) and last.line.startswith("raise ")


def unless_refused(call, *arguments, **named):
    try:
        return call(*arguments, **named)
    except ValueError as error:
        if not is_refusal(error):
            raise
        return None


def outputs_of(model, X):
    found = {name: getattr(model, name, None) for name in ATTRIBUTES}
    for name in filter(lambda name: hasattr(model, name), METHODS):
        more = {"predict_quantiles": [[0, 0.3, 1]], "predict_set": [0.5], "predict_interval": [0.5]}
        more["predict_survival"] = [[1e300, 2, 0.5, 0]]
        found[name] = unless_refused(getattr(model, name), X, *more.get(name, []))
    return found


def check_sense(model, outputs):
    probabilities = outputs.get("predict_proba")
    if probabilities is not None:
        for of_an_output in probabilities if isinstance(probabilities, list) else [probabilities]:
            assert of_an_output.min() >= 0
            np.testing.assert_allclose(of_an_output.sum(axis=1), 1, rtol=1e-9)
    elif outputs.get("predict") is not None:
        assert np.isfinite(outputs["predict"]).all()
    if (importances := outputs["feature_importances_"]) is not None:
        assert importances.min() >= 0
        assert importances.sum() == 0 or importances.sum() == pytest.approx(1)
    for name in "predict_interval", "predict_quantiles", "predict_survival":
        if (bounds := outputs.get(name)) is not None:
            assert (bounds[:, 1:] >= bounds[:, :-1]).all()


def check_case(case, path):
    """Gives whether the model was fitted and gave an output."""
    model = unless_refused(clone(case.model).set_params(n_jobs=1).fit, case.X, case.y, **case.extras)
    if model is None:
        return False
    outputs = outputs_of(model, case.later)
    check_sense(model, outputs)
    copies = {
        "pickled": pickle.loads(pickle.dumps(model)),
        "threaded": clone(case.model).set_params(n_jobs=3).fit(case.X, case.y, **case.extras),
    }
    bagwood.save(model, path)
    copies["loaded"] = bagwood.load(path)
    for how, copy in copies.items():
        for name, output in outputs_of(copy, case.later).items():
            assert bits(output) == bits(outputs[name]), f"{name} differs in the {how} model"
    return any(outputs.get(name) is not None for name in ("predict", "transform"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("model_class", ESTIMATORS)
def test_any_table_gives_sensible_outputs_and_the_same_bits(model_class, tmp_path, monkeypatch):
    # Tables this small would otherwise never be given a second thread.
    monkeypatch.setattr(threads, "_WORK_FOR_A_THREAD", 1)
    monkeypatch.setattr(rounds, "_TREE_WORK_FOR_A_THREAD", 1)
    n_fitted = 0
    faults = []
    for seed in SEEDS:
        case = random_case(model_class, seed)
        try:
            n_fitted += check_case(case, tmp_path / "model")
        except Exception as error:
            error.add_note(f"seed {seed}: {case.model}")
            faults.append(error)
    if faults:
        raise ExceptionGroup(f"{len(faults)} of {len(SEEDS)} cases failed", faults)
    assert n_fitted > len(SEEDS) / 3
