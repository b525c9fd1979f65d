"""Gradient boosting at its defaults, beside CatBoost, LightGBM, XGBoost and ChimeraBoost at theirs."""

import sys
from functools import partial

import catboost
import chimeraboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost

import bagwood
from benchmarks.measuring import THREADS, print_table, seconds, with_means
from benchmarks.tables import SET_ASIDE, TUNED_ON, Table, Tables

# A smaller table is scored on each of its thirds, and a larger one on the first.
ROWS_FOR_ONE_FOLD = 12_000
NAMES = "bagwood", "LightGBM", "XGBoost", "ChimeraBoost", "CatBoost"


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
        "LightGBM": partial(getattr(lightgbm, f"LGBM{kind}"), verbose=-1),
        "XGBoost": partial(getattr(xgboost, f"XGB{kind}"), enable_categorical=True),
    }[name]
    return model_class(n_jobs=THREADS, random_state=0), frame, {}


def fit_and_score(name: str, table: Table, held_out: np.ndarray) -> tuple[float, float]:
    """The held-out loss, and the seconds to fit."""
    model, frame, arguments = contestant(name, table)
    y = table.y[~held_out]
    if table.has_classes:  # XGBoost needs classes that count from 0, and a fold may lack one.
        classes, y = np.unique(y, return_inverse=True)
    time = seconds(partial(model.fit, frame[~held_out], y, **arguments))
    if not table.has_classes:
        return table.loss(model.predict(frame[held_out]), held_out), time
    probabilities = np.zeros((held_out.sum(), table.y.max() + 1))
    probabilities[:, classes] = model.predict_proba(frame[held_out])
    return table.loss(probabilities, held_out), time


def measure(table: Table) -> dict[str, object]:
    folds = range(3 if len(table.y) < ROWS_FOR_ONE_FOLD else 1)
    results = [[fit_and_score(name, table, table.folds() == fold) for name in NAMES] for fold in folds]
    *others, (peer_loss, peer_time) = np.mean(results, axis=0).tolist()
    row = {"table": table.name, "CatBoost's loss": peer_loss, "CatBoost, s": peer_time}
    row |= {f"loss: {name}": loss / peer_loss for name, (loss, _) in zip(NAMES, others, strict=False)}
    return row | {f"speed: {name}": peer_time / time for name, (_, time) in zip(NAMES, others, strict=False)}


def warm_up() -> None:
    """Two of the libraries compile, and do so again for classes and for many levels."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"number": rng.normal(size=3000), "few": rng.integers(3, size=3000).astype(str)})
    for X in frame, frame.assign(many=rng.integers(400, size=3000).astype(str)):
        for y in rng.normal(size=3000), rng.integers(2, size=3000), rng.integers(3, size=3000):
            for name in NAMES[:-1]:
                fit_and_score(name, Table("warm-up", X, y), np.arange(3000) < 300)


def run(tables: Tables) -> None:
    warm_up()
    ratios = [f"{figure}: {name}" for figure in ("loss", "speed") for name in NAMES[:-1]]
    every_row = []
    for names in SET_ASIDE, TUNED_ON:
        rows = []
        for table in tables.each(names):
            rows.append(measure(table))
            print(rows[-1], file=sys.stderr, flush=True)
        print_table(with_means(rows, *ratios))
        every_row += rows
    print_table(with_means(every_row, *ratios)[-1:])
