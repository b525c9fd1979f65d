"""Fit each library's model at its defaults on a table, and score it on rows that it did not learn."""

import os
from functools import partial
from typing import NamedTuple

import catboost
import chimeraboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import xgboost

import bagwood
from benchmarks.measuring import THREADS, seconds
from benchmarks.tables import Table, held_out_thirds


class Result(NamedTuple):
    loss: float
    seconds: float  # to fit


def contestant(name: str, table: Table) -> tuple[object, pd.DataFrame, dict]:
    """A model, the table in the form in which it takes categories, and the further arguments of its fit."""
    kind = "Classifier" if table.has_classes else "Regressor"
    frame = table.frame.set_axis([f"x{place}" for place in range(table.frame.shape[1])], axis=1)
    text = list(frame.select_dtypes(exclude="number"))
    if name in ("CatBoost", "ChimeraBoost"):
        frame[text] = frame[text].astype(object).fillna("missing").astype(str)
        places = {"cat_features": [frame.columns.get_loc(column) for column in text]}
        if name == "ChimeraBoost":
            model = getattr(chimeraboost, f"ChimeraBoost{kind}")(thread_count=THREADS, random_state=0)
            return model, frame, places
        quiet = {"verbose": 0, "allow_writing_files": False}
        return getattr(catboost, f"CatBoost{kind}")(thread_count=THREADS, **quiet), frame, places
    frame = frame.astype(dict.fromkeys(text, "category"))
    model_class = {
        "bagwood": getattr(bagwood, f"GradientBoosting{kind}"),
        "auto": getattr(bagwood, f"Auto{kind}"),
        "LightGBM": partial(getattr(lightgbm, f"LGBM{kind}"), verbose=-1),
        "XGBoost": partial(getattr(xgboost, f"XGB{kind}"), enable_categorical=True),
    }[name]
    return model_class(n_jobs=THREADS, random_state=0), frame, {}


def fit_and_score(name: str, table: Table, held_out: np.ndarray) -> Result:
    model, frame, arguments = contestant(name, table)
    y = table.y[~held_out]
    if table.has_classes:  # XGBoost needs classes that count from 0, and a fold may lack one.
        classes, y = np.unique(y, return_inverse=True)
    time = seconds(partial(model.fit, frame[~held_out], y, **arguments))
    if not table.has_classes:
        return Result(table.loss(model.predict(frame[held_out]), held_out), time)
    probabilities = np.zeros((held_out.sum(), table.y.max() + 1))
    probabilities[:, classes] = model.predict_proba(frame[held_out])
    return Result(table.loss(probabilities, held_out), time)


def mean_result(name: str, table: Table) -> Result:
    results = [fit_and_score(name, table, held_out) for held_out in held_out_thirds(table)]
    return Result(*np.mean(results, axis=0).tolist())


# The peers take far longer than bagwood. With this variable set, their results are kept in its folder.
_KEPT = joblib.Memory(os.environ.get("BENCHMARK_CACHE"), verbose=0)


@_KEPT.cache(ignore=["table"])
def _peer_result(name: str, table_name: str, table: Table) -> Result:
    return mean_result(name, table)


def peer_result(name: str, table: Table) -> Result:
    return _peer_result(name, table.name, table)


def warm_up(*names: str) -> None:
    """bagwood and ChimeraBoost compile, and do so again for classes and for many levels."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"number": rng.normal(size=3000), "few": rng.integers(3, size=3000).astype(str)})
    for X in frame, frame.assign(many=rng.integers(400, size=3000).astype(str)):
        for y in rng.normal(size=3000), rng.integers(2, size=3000), rng.integers(3, size=3000):
            for name in names:
                fit_and_score(name, Table("warm-up", X, y), np.arange(3000) < 300)
