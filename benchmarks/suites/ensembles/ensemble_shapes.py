"""Boosting, outliers, single trees, uncertainty and imputation, each beside its fastest peer on six shapes.

A cell is "times as fast through NumPy (and through the slower of pandas and Polars)". Peers get the
table as numbers in every case, and are fitted on the array, which is their fastest way.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import xgboost
from quantile_forest import RandomForestQuantileRegressor
from sklearn import ensemble, tree
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from threadpoolctl import threadpool_limits

import bagwood
from benchmarks.measuring import THREADS, print_table
from benchmarks.shapes import each_shape
from benchmarks.tables import Table, Tables

# A call is repeated, for its best time, until it has had this many turns or this many seconds.
TURNS, SECONDS = 20, 0.08
IMPUTED_ROWS, IMPUTED_COLUMNS = 3_000, 24
LEVELS = [0.05, 0.5, 0.95]


class Entrant(NamedTuple):
    model: object
    ask: Callable[[object], Callable]  # from the rows to a call on the model
    takes_gaps: bool = True


def asking(method: str, *arguments: object) -> Callable:
    return lambda X: methodcaller(method, X, *arguments)


def adaboost(table: Table, n_jobs: int) -> list[Entrant]:
    name = "AdaBoostClassifier" if table.has_classes else "AdaBoostRegressor"
    both, ask = {"n_estimators": members(table, 50), "random_state": 0}, asking("predict")
    return [
        Entrant(getattr(bagwood, name)(n_jobs=n_jobs, **both), ask),
        Entrant(getattr(ensemble, name)(**both), ask, takes_gaps=False),
    ]


def gradient_boosting(table: Table, n_jobs: int) -> list[Entrant]:
    """All grow 31 leaves, best first. XGBoost limits a leaf's hessian, where the others limit its rows."""
    kind = "Classifier" if table.has_classes else "Regressor"
    n_rounds = 5 if table.name == "many_classes" else 50 if table.name == "gappy" else members(table, 100)
    both = {"n_estimators": n_rounds, "learning_rate": 0.1, "n_jobs": n_jobs}
    models = [
        getattr(bagwood, f"GradientBoosting{kind}")(early_stopping=False, **both),
        getattr(lightgbm, f"LGBM{kind}")(verbose=-1, **both),
        getattr(xgboost, f"XGB{kind}")(
            max_leaves=31,
            max_depth=0,
            grow_policy="lossguide",
            min_child_weight=1 if table.has_classes else 20,
            **both,
        ),
        getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=n_rounds, early_stopping=False),
    ]
    return [Entrant(model, asking("predict_proba" if table.has_classes else "predict")) for model in models]


def isolation(table: Table, n_jobs: int) -> list[Entrant]:
    models = bagwood.IsolationForest(n_jobs=n_jobs), ensemble.IsolationForest()
    return [Entrant(model, asking("score_samples")) for model in models]


def multiway(kind: type, table: Table, n_jobs: int) -> list[Entrant]:
    """Weka's J48, which `multiway_trees` times, is slower than scikit-learn's tree."""
    models = kind(n_jobs=n_jobs), tree.DecisionTreeClassifier(criterion="entropy")
    return [Entrant(model, asking("predict_proba")) for model in models]


def forest_arguments(table: Table, n_jobs: int) -> dict:
    n_trees = 100 if table.name == "tiny" else members(table, 10)
    return {"n_estimators": n_trees, "max_features": 1 / 3, "min_samples_leaf": 3, "n_jobs": n_jobs}


def quantiles(table: Table, n_jobs: int) -> list[Entrant]:
    both = forest_arguments(table, n_jobs)
    return [
        Entrant(bagwood.QuantileForestRegressor(**both), asking("predict_quantiles", LEVELS)),
        Entrant(RandomForestQuantileRegressor(**both), asking("predict", LEVELS), takes_gaps=False),
    ]


def intervals(table: Table, n_jobs: int) -> list[Entrant]:
    """A conformal wrapper of scikit-learn's forest takes at least as long as that forest's own answers."""
    both = forest_arguments(table, n_jobs) | {"oob_score": True}
    name = "RandomForestClassifier" if table.has_classes else "RandomForestRegressor"
    ours, theirs = ("predict_set", "predict_proba") if table.has_classes else ("predict_interval", "predict")
    return [
        Entrant(getattr(bagwood, name)(**both), asking(ours)),
        Entrant(getattr(ensemble, name)(**both), asking(theirs)),
    ]


def imputer(table: Table, n_jobs: int) -> list[Entrant]:
    both, ask = {"n_estimators": 5, "max_features": 1 / 3}, asking("transform")
    return [
        Entrant(bagwood.ForestImputer(max_iter=2, n_jobs=n_jobs, **both), ask),
        Entrant(IterativeImputer(ensemble.RandomForestRegressor(**both), max_iter=2), ask),
    ]


def members(table: Table, usual: int) -> int:
    """The largest tables get fewer, which keeps the peers' fits short."""
    return usual // 5 if table.frame.size > 1_000_000 else usual


def with_holes(table: Table) -> Table:
    """A corner of the table, with a tenth of its cells removed."""
    frame = table.frame.iloc[:IMPUTED_ROWS, :IMPUTED_COLUMNS]
    is_removed = np.random.default_rng(0).random(frame.shape) < 0.1
    return Table(table.name, frame.mask(is_removed), table.y[:IMPUTED_ROWS])


# Each feature's entrants, bagwood's first, and whether its target is a class.
FEATURES = {
    "AdaBoost, classes": (adaboost, True),
    "AdaBoost, numbers": (adaboost, False),
    "gradient boosting, classes": (gradient_boosting, True),
    "gradient boosting, numbers": (gradient_boosting, False),
    "isolation forest": (isolation, False),
    "ID3": (partial(multiway, bagwood.ID3Classifier), True),
    "C4.5": (partial(multiway, bagwood.C45Classifier), True),
    "quantile forest": (quantiles, False),
    "intervals": (intervals, False),
    "sets": (intervals, True),
    "imputer": (imputer, False),
}


def best_time(call: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < TURNS and sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def forms(table: Table, entrant: Entrant, is_ours: bool) -> Iterator[tuple]:
    """The training rows and the fresh ones: in NumPy, pandas and Polars."""
    array = np.where(table.frame.isna() & entrant.takes_gaps, np.nan, table.coded())
    frame = table.frame if is_ours else pd.DataFrame(array, columns=table.frame.columns)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category")).copy()
    n_training = 2 * len(array) // 3
    for whole in np.ascontiguousarray(array), frame, pl.from_pandas(frame):
        yield whole[:n_training], whole[n_training:]


def time_entrant(table: Table, entrant: Entrant, is_ours: bool) -> np.ndarray:
    """Seconds by form and step."""
    times, model = [], entrant.model
    for X, fresh in forms(table, entrant, is_ours):
        fit = partial(model.fit, X, table.y[: len(X)])
        if is_ours:
            entrant.ask(fresh)(fit())  # Compile, or read the compiled code.
            entrant.ask(fresh[:1])(model)
        fitting = best_time(fit) if is_ours or not times else times[0][0]
        times.append(
            [fitting, *(best_time(partial(entrant.ask(rows), model)) for rows in (fresh, fresh[:1]))]
        )
    return np.array(times)


def run(tables: Tables, n_jobs: int = THREADS) -> None:
    rows = []
    for feature, (enter, has_classes) in FEATURES.items():
        own = [{"feature": feature, "step": step} for step in ("fit", "predict", "one row")]
        for whole in each_shape(tables, has_classes):
            table = with_holes(whole) if enter is imputer else whole
            with threadpool_limits(n_jobs):
                ours, *theirs = (
                    time_entrant(table, entrant, place == 0)
                    for place, entrant in enumerate(enter(table, n_jobs))
                )
            for row, (array, *frames) in zip(own, (np.min(theirs, axis=0) / ours).T, strict=True):
                row[table.name] = f"{array:.1f} ({min(frames):.1f})"
        rows += own
    print_table(rows)
