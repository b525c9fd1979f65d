"""`predict_standard_error` beside the spread of the predictions over fresh samples."""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import make_friedman1

import bagwood
from benchmarks.measuring import THREADS, print_table
from benchmarks.tables import Tables

SAMPLES = 20
ASKED = 200
REAL_TABLES = "california_housing", "diamonds", "nyc_flights"


def measure(name: str, X, y: np.ndarray, n_rows: int, **arguments) -> dict[str, object]:
    """Each sample is a part of the table that no other has."""
    order = np.random.default_rng(0).permutation(len(y))
    rows_of = X.take if hasattr(X, "columns") else X.__getitem__
    asked = rows_of(order[:ASKED])
    predictions, errors = [], []
    for seed, rows in enumerate(order[ASKED:][: SAMPLES * n_rows].reshape(SAMPLES, -1)):
        forest = bagwood.RandomForestRegressor(n_jobs=THREADS, random_state=seed, **arguments)
        forest.fit(rows_of(rows), y[rows])
        predictions.append(forest.predict(asked))
        errors.append(forest.predict_standard_error(asked))
    ratios = np.array(errors) / np.std(predictions, axis=0, ddof=1)
    low, high = np.quantile(ratios, [0.1, 0.9]).tolist()
    return {
        "table": name,
        "rows": f"{n_rows:,}",
        "settings": ", ".join(f"{key}={value}" for key, value in arguments.items()),
        "error over spread, median": float(np.median(ratios)),
        "lowest tenth": low,
        "highest tenth": high,
    }


def cases(tables: Tables) -> Iterator[dict[str, object]]:
    X, y = make_friedman1(SAMPLES * 20_000 + ASKED, 10, noise=1, random_state=0)
    for n_rows in 100, 1000, 20_000:
        yield measure("Friedman", X, y, n_rows)
    for arguments in (
        {"n_estimators": 50},
        {"n_estimators": 2000},
        {"min_samples_leaf": 10},
        {"max_samples": 0.3},
    ):
        yield measure("Friedman", X, y, 500, **arguments)
    noise = np.random.default_rng(0).normal(size=len(y))
    yield measure("one column", X[:, :1], np.sin(6 * X[:, 0]) + noise * X[:, 0], 500)
    yield measure("noise", X, noise, 500)
    for table in tables.each(REAL_TABLES):
        yield measure(table.name, table.frame, table.y, 1000)


def run(tables: Tables) -> None:
    print_table(list(cases(tables)))
