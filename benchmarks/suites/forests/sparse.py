"""Default forests beside scikit-learn's on 20,000 rows by 100,000 columns, with 0.1% of cells filled."""

import resource
from functools import partial

import numpy as np
import scipy.sparse
import sklearn.ensemble

import bagwood
from benchmarks.measuring import THREADS, print_table, race
from benchmarks.tables import Tables

ROWS, HELD_OUT, COLUMNS, ENTRIES_IN_A_ROW, TREES = 20_000, 5_000, 100_000, 100, 100


def generate(skew: float) -> tuple:
    """A column's share of the entries falls as its number to the power `skew`. With 1 they are like words."""
    rng, n_rows = np.random.default_rng(0), ROWS + HELD_OUT
    chances = (10.0 + np.arange(COLUMNS)) ** -skew
    columns = rng.choice(COLUMNS, n_rows * ENTRIES_IN_A_ROW, p=chances / chances.sum())
    rows = np.arange(len(columns)) // ENTRIES_IN_A_ROW
    X = scipy.sparse.csr_matrix((rng.random(len(rows)), (rows, columns)), (n_rows, COLUMNS))
    signal = X @ (rng.normal(size=COLUMNS) * (rng.random(COLUMNS) < 0.05))
    return X, signal > np.median(signal)


def measure(name: str, skew: float, n_trees: int = TREES, n_jobs: int = THREADS, turns: int = 2) -> dict:
    X, y = generate(skew)
    ours, theirs = (
        library.RandomForestClassifier(n_trees, n_jobs=n_jobs, random_state=0)
        for library in (bagwood, sklearn.ensemble)
    )
    ours.fit(X[:100], y[:100]).predict(X[:100])
    forests = {"bagwood": ours, "scikit-learn": theirs}
    fit = race({side: partial(forest.fit, X[:ROWS], y[:ROWS]) for side, forest in forests.items()}, turns)
    predict = race({side: partial(forest.predict, X[ROWS:]) for side, forest in forests.items()})
    return {
        "table": name,
        "fit, s": fit["bagwood"],
        "fit, times as fast": fit["scikit-learn"] / fit["bagwood"],
        "predict, times as fast": predict["scikit-learn"] / predict["bagwood"],
        **{
            f"Brier, {side}": float(np.mean((forest.predict_proba(X[ROWS:])[:, 1] - y[ROWS:]) ** 2))
            for side, forest in forests.items()
        },
        "peak of the process, MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def run(_: Tables) -> None:
    print_table([measure("evenly scattered", 0), measure("like words", 1)])
