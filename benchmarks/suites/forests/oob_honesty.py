"""By simulation: does the OOB interval hold the error on fresh rows, and are p-values even on noise?"""

import numpy as np
from sklearn.datasets import make_friedman1

import bagwood
from benchmarks.measuring import print_table
from benchmarks.tables import Tables

RUNS, N_ROWS, N_FRESH = 200, 500, 5000


def holds(has_classes: bool, seed: int) -> bool:
    X, y = make_friedman1(N_ROWS + N_FRESH, 10, noise=1, random_state=seed)
    y = (y > 14).astype(int) if has_classes else y
    model_class = bagwood.RandomForestClassifier if has_classes else bagwood.RandomForestRegressor
    model = model_class(random_state=seed).fit(X[:N_ROWS], y[:N_ROWS])
    low, high = bagwood.oob_evaluation(model, X[:N_ROWS], y[:N_ROWS]).error_interval
    return low <= np.mean((model.predict(X[N_ROWS:]) - y[N_ROWS:]) ** 2) <= high


def p_values_on_noise(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(100, 40)), rng.integers(2, size=100)
    model = bagwood.RandomForestClassifier(100, random_state=seed).fit(X, y)
    return bagwood.oob_importance(model, X, y, n_permutations=99, random_state=seed).p_value


def run(_: Tables) -> None:
    rows = [
        {
            "figure": f"intervals that hold the fresh error, {name}",
            "%": 100 * np.mean([holds(has_classes, seed) for seed in range(RUNS)]),
        }
        for name, has_classes in (("classes", True), ("numbers", False))
    ]
    p_values = np.concatenate([p_values_on_noise(seed) for seed in range(20)])
    print_table(
        [
            *rows,
            {
                "figure": f"of {len(p_values)} p-values on noise, under 0.05",
                "%": 100 * np.mean(p_values < 0.05),
            },
        ]
    )
