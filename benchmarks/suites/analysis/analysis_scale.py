"""How the analyses' time and memory grow with ten times the rows, the classes or the columns."""

import tracemalloc
from functools import partial

import numpy as np

import bagwood
from benchmarks.measuring import print_table, seconds
from benchmarks.tables import Tables

N_TREES = 6
# Rows, columns and classes: the larger table, and the one a tenth of its size.
GROWTH = {
    "1,000,000 rows": ((1_000_000, 8, 0), (100_000, 8, 0)),
    "1,000 classes": ((20_000, 8, 1000), (20_000, 8, 100)),
    "50,000 columns": ((400, 50_000, 2), (400, 5000, 2)),
}


def analyses(n_rows: int, n_columns: int, n_classes: int) -> dict:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(scale=0.1, size=n_rows)
    if n_classes:
        y = y.argsort().argsort() * n_classes // n_rows
    kind = bagwood.RandomForestClassifier if n_classes else bagwood.RandomForestRegressor
    forest = kind(N_TREES, max_features="sqrt", n_jobs=1, random_state=0).fit(X, y)
    calls = {
        "OOB evaluation": partial(bagwood.oob_evaluation, forest, X, y),
        **{
            f"{method} importance": partial(bagwood.oob_importance, forest, X, y, method=method)
            for method in ("permutation", "conditional", "impurity")
            if method != "conditional" or n_columns <= 10_000
        },
        "SHAP, 16 rows": partial(bagwood.shap_values, forest, X[:16]),
        "partial dependence": partial(bagwood.partial_dependence, forest, X, 0),
        "interactions": partial(bagwood.interactions, forest, X),
        "proximity": partial(bagwood.proximity, forest, X),
        "bootstrap, 200 means": partial(bagwood.bootstrap, X, "mean", n_resamples=200, n_jobs=1),
    }
    if n_rows < 100_000:
        calls["selection"] = partial(bagwood.OOBFeatureSelector(forest, cv=None).fit, X, y)
    return calls


def measure(call) -> tuple[float, float]:
    tracemalloc.start()
    time, peak = seconds(call), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return time, peak / 1e6


def run(tables: Tables) -> None:
    for shape in (200, 30, 0), (200, 30, 3):  # to compile
        for call in analyses(*shape).values():
            call()
    rows = {}
    for growth, sizes in GROWTH.items():
        large, small = ({name: measure(call) for name, call in analyses(*size).items()} for size in sizes)
        for name, (time, peak) in large.items():
            cell = (
                f"{time:.2f} s ({time / small[name][0]:.0f}x), {peak:,.0f} MB ({peak / small[name][1]:.0f}x)"
            )
            rows.setdefault(name, {"over a tenth of the size": name})[growth] = cell
    print_table(list(rows.values()))
