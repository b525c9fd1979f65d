"""Forests with pruning, the Poisson criterion and several outputs, beside scikit-learn's."""

from functools import partial

import numpy as np
import sklearn.ensemble

import bagwood
from benchmarks.measuring import THREADS, print_table, race
from benchmarks.tables import Table, Tables

TABLES = ["california_housing", "letter"]
TREES = 30
OPTIONS = [
    {"max_leaf_nodes": 32},
    {"max_leaf_nodes": 1000},
    {"min_impurity_decrease": 1e-3},
    {"ccp_alpha": 1e-3},
    {"criterion": "poisson"},
]


def measure(table: Table, X: np.ndarray, y: np.ndarray, options: dict, n_jobs: int) -> dict:
    name = "RandomForestClassifier" if table.has_classes else "RandomForestRegressor"
    shared = {"max_features": 0.5, "oob_score": False, "n_jobs": n_jobs, "random_state": 0}
    forests = {
        side: getattr(library, name)(TREES, **shared, **options)
        for side, library in (("bagwood", bagwood), ("scikit-learn", sklearn.ensemble))
    }
    test = table.folds() == 0
    forests["bagwood"].fit(X[:100], y[:100])
    times = race({side: partial(forest.fit, X[~test], y[~test]) for side, forest in forests.items()}, 2)
    misses = {side: forest.predict(X[test]) - y[test] for side, forest in forests.items()}
    return {
        "table": table.name,
        "with": ", ".join(f"{key}={value}" for key, value in options.items()) or f"{y.shape[1]} outputs",
        "fit, s": times["bagwood"],
        "times as fast": times["scikit-learn"] / times["bagwood"],
    } | {
        f"error, {side}": float(np.mean(miss != 0 if table.has_classes else miss**2))
        for side, miss in misses.items()
    }


def run(tables: Tables, n_jobs: int = THREADS) -> None:
    rows = []
    for table in tables.each(TABLES):
        X, y = table.coded(), table.y if table.has_classes else table.y / table.y.std()
        usable = [options for options in OPTIONS if not (table.has_classes and "criterion" in options)]
        rows += [measure(table, X, y, options, n_jobs) for options in usable]
        # Two of the features become further outputs.
        extra = X[:, :2].astype(int) if table.has_classes else X[:, :2] / X[:, :2].std(axis=0)
        rows.append(measure(table, X[:, 2:], np.column_stack([y, extra]), {}, n_jobs))
    print_table(rows)
