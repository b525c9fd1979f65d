"""How time and memory grow where a plain method would cost rows times classes, rows or levels."""

import multiprocessing
import re
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bagwood
from benchmarks.measuring import print_table, race
from benchmarks.tables import Tables

Call = Callable[[], object]


def clusters(n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    y = rng.permutation(n_rows) % n_classes
    return rng.normal(size=(n_classes, 8))[y] + rng.normal(scale=0.5, size=(n_rows, 8)), y


def tune(n_rows: int, n_classes: int) -> Call:
    model = bagwood.TunedForestClassifier(20, n_jobs=1, random_state=0)
    return partial(model.fit, *clusters(n_rows, n_classes))


def fit_forest(n_rows: int, n_classes: int) -> Call:
    model = bagwood.RandomForestClassifier(20, oob_score=False, n_jobs=1, random_state=0)
    return partial(model.fit, *clusters(n_rows, n_classes))


def predict_quantiles(n_rows: int) -> Call:
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, n_rows, 8))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows)
    model = bagwood.QuantileForestRegressor(100, max_depth=3, min_samples_leaf=1, n_jobs=1, random_state=0)
    return partial(model.fit(X, y).predict_quantiles, new, [0.05, 0.5, 0.95])


def fit_c45(n_rows: int, n_levels: int, missing: float) -> Call:
    rng = np.random.default_rng(0)
    codes, x = rng.integers(n_levels, size=n_rows), rng.normal(size=n_rows)
    y = (codes % 2 == 0) ^ (rng.random(n_rows) < 0.1)
    level = pd.Categorical.from_codes(np.where(rng.random(n_rows) < missing, -1, codes), range(n_levels))
    return partial(bagwood.C45Classifier(n_jobs=1).fit, pd.DataFrame({"level": level, "x": x}), y)


# What is timed, and its arguments for the smaller and the larger input.
TIMED = {
    "tuned forest, 100 to 1,000 classes": (tune, (5000, 100), (5000, 1000)),
    "the same with 5 rows a class": (tune, (500, 100), (5000, 1000)),
    "a plain forest on those": (fit_forest, (500, 100), (5000, 1000)),
    "quantiles at depth 3, 5,000 to 50,000 rows": (predict_quantiles, (5000,), (50_000,)),
    "C4.5, 5,000 to 50,000 rows, 50 to 500 levels": (fit_c45, (5000, 50, 0.0), (50_000, 500, 0.0)),
    "the same with 1,000 missing values": (fit_c45, (5000, 50, 0.2), (50_000, 500, 0.02)),
    "the same with 20% missing": (fit_c45, (5000, 50, 0.2), (50_000, 500, 0.2)),
}


def time_both(name: str) -> dict[str, object]:
    prepare, small, large = TIMED[name]
    times = race({"small": prepare(*small), "large": prepare(*large)}, turns=2)
    return {
        "work": name,
        "smaller, s": times["small"],
        "larger, s": times["large"],
        "times the time": times["large"] / times["small"],
    }


def weigh_evaluation(oob_score: bool) -> tuple[int, int]:
    """The peak beside the matrix of probabilities."""
    X, y = clusters(12_000, 3000)
    forest = bagwood.RandomForestClassifier(10, oob_score=oob_score, n_jobs=1, random_state=0).fit(X, y)
    bagwood.oob_evaluation(forest, X, y)  # to compile
    tracemalloc.start()
    bagwood.oob_evaluation(forest, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, 8 * 12_000 * 3000


def resident_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def weigh_treelite() -> tuple[int, int]:
    """The peak beside the result. `tracemalloc` cannot see Treelite's memory, so Linux is asked."""
    forest = bagwood.RandomForestClassifier(10, oob_score=False, n_jobs=1, random_state=0)
    bagwood.to_treelite(forest.fit(*clusters(50, 5)))  # to compile
    forest.fit(*clusters(6000, 1000))
    before = resident_bytes("VmRSS")
    exported = bagwood.to_treelite(forest)
    return resident_bytes("VmHWM") - before, len(exported.serialize_bytes())


def run(tables: Tables) -> None:
    print_table([time_both(name) for name in TIMED])
    # A new process has no earlier peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        of_treelite = pool.submit(weigh_treelite).result()
    weighed = {
        "oob_evaluation, 12,000 rows of 3,000 classes": weigh_evaluation(oob_score=True),
        "the same with oob_score=False": weigh_evaluation(oob_score=False),
        "to_treelite, 10 trees of 1,000 classes": of_treelite,
    }
    print_table(
        [
            {"work": name, "peak, MB": peak / 1e6, "matrix or result, MB": size / 1e6, "times": peak / size}
            for name, (peak, size) in weighed.items()
        ]
    )
