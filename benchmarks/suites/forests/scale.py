"""How time and memory grow: 10 two-class trees on up to ten million rows of 20 float32 columns."""

import math
import resource
from functools import partial

import numpy as np
import psutil
from sklearn import ensemble

import bagwood
from bagwood.models.access import fit_of
from benchmarks.measuring import THREADS, in_new_process, print_table, race
from benchmarks.tables import Tables

ROWS = 100_000, 1_000_000, 10_000_000


def make_table(n_rows: int, n_columns: int = 20, n_classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:10] @ np.linspace(0.5, 0.1, 7, dtype=np.float32)
    signal += rng.standard_normal(n_rows, np.float32)
    return X, np.digitize(signal, np.quantile(signal[:100_000], np.arange(1, n_classes) / n_classes))


def forest(n_trees: int = 10, **arguments: object) -> bagwood.RandomForestClassifier:
    return bagwood.RandomForestClassifier(n_trees, n_jobs=THREADS, random_state=0, **arguments)


def resident_mb() -> float:
    return psutil.Process().memory_info().rss / 1e6


def peak_beyond_input(oob_score: bool) -> dict:
    """The peak is the whole process's, so a prediction's shows only if it is above the fit's."""
    forest(30).fit(*make_table(1000))
    X, y = make_table(ROWS[-1])
    before, model = resident_mb(), forest(oob_score=oob_score).fit(X, y)
    model.predict(X)
    peak, fitted = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6, fit_of(model)
    arrays = [
        fitted.trees.nodes,
        *([fitted.out_of_bag.predictions, fitted.out_of_bag.row_scores] if oob_score else []),
    ]
    held = sum(array.nbytes for array in arrays) / 1e6
    return {
        "out-of-bag error": "on" if oob_score else "off",
        "input, MB": X.nbytes / 1e6,
        "model, MB": held,
        "peak beyond both, MB": peak - before - held,
        "over the input": (peak - before - held) / (X.nbytes / 1e6),
    }


def fitted_mb(library: str, n_classes: int) -> float:
    """What the process has grown by after a fit of 300 trees."""
    X, y = make_table(50_000, n_classes=n_classes or 10_000)
    name = "RandomForestClassifier" if n_classes else "RandomForestRegressor"
    make = partial(
        getattr(bagwood if library == "bagwood" else ensemble, name), max_features=2, n_jobs=THREADS
    )
    make(4).fit(X, y)
    before, model = resident_mb(), make(300).fit(X, y)
    assert len(model.estimators_) == 300
    return resident_mb() - before


def growth_with_rows() -> list[dict]:
    forest().fit(*make_table(1000))
    times = race({n_rows: partial(forest().fit, *make_table(n_rows)) for n_rows in ROWS})
    costs = {n_rows: times[n_rows] / (n_rows * math.log(n_rows)) for n_rows in ROWS}
    return [
        {"rows": f"{n_rows:,}", "fit, s": times[n_rows]}
        | ({"growth over n log n's": costs[n_rows] / costs[n_rows // 10]} if n_rows > ROWS[0] else {})
        for n_rows in ROWS
    ]


def growth_with_the_rest() -> list[dict]:
    usual = make_table(ROWS[0])
    times = race(
        {
            "usual": partial(forest().fit, *usual),
            "trees": partial(forest(100).fit, *usual),
            "columns": partial(forest().fit, *make_table(ROWS[0], n_columns=200)),
            "classes": partial(forest().fit, *make_table(ROWS[0], n_classes=20)),
        }
    )
    return [{"ten times the": name, "time": times[name] / times["usual"]} for name in list(times)[1:]]


def run(tables: Tables) -> None:
    print_table([in_new_process(peak_beyond_input, oob_score) for oob_score in (True, False)])
    print_table(growth_with_rows())
    print_table(growth_with_the_rest())
    rows = []
    for target, n_classes in ("numbers", 0), ("2 classes", 2), ("20 classes", 20):
        ours, theirs = (
            in_new_process(fitted_mb, library, n_classes) for library in ("bagwood", "scikit-learn")
        )
        rows.append(
            {"target": target, "bagwood, MB": ours, "scikit-learn, MB": theirs, "ratio": ours / theirs}
        )
    print_table(rows)
