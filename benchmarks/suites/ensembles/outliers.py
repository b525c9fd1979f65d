"""The isolation forest beside scikit-learn's: fit on a table and score all its rows."""

from functools import partial

import numpy as np
import sklearn.ensemble
from scipy.stats import spearmanr

import bagwood
from benchmarks.measuring import THREADS, print_table, warm_race, with_means
from benchmarks.tables import Table, Tables

TIMED_TREES, COMPARED_TREES = 100, 1000
TABLES = [
    "sonar",
    "gene_leukemia",
    "magic_gamma",
    "letter",
    "california_housing",
    "credit_default",
    "adult",
    "diamonds",
    "covertype",
    "classes_100000",
]


def scores(library, X: np.ndarray, n_trees: int, n_jobs: int = THREADS) -> np.ndarray:
    forest = library.IsolationForest(n_estimators=n_trees, n_jobs=n_jobs, random_state=0)
    return forest.fit(X).score_samples(X)


def measure(table: Table) -> dict:
    X, libraries = table.coded(), {"ours": bagwood, "theirs": sklearn.ensemble}
    times = warm_race(
        {
            f"{side} {n_jobs}": partial(scores, library, X, TIMED_TREES, n_jobs)
            for side, library in libraries.items()
            for n_jobs in (1, THREADS)
        }
    )
    # scikit-learn's threads can cost it more than they gain, so it gets the better of its two times.
    ours, theirs = times[f"ours {THREADS}"], min(times["theirs 1"], times[f"theirs {THREADS}"])
    agreement = spearmanr(*(scores(library, X, COMPARED_TREES) for library in libraries.values()))
    return {
        "table": table.name,
        "bagwood, ms": 1e3 * ours,
        "scikit-learn, ms": 1e3 * theirs,
        "times as fast": theirs / ours,
        "on one thread": times["theirs 1"] / times["ours 1"],
        "rank correlation": float(agreement.statistic),
    }


def run(tables: Tables) -> None:
    print_table(
        with_means([measure(table) for table in tables.each(TABLES)], "times as fast", "on one thread")
    )
