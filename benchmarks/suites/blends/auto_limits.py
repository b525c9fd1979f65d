"""How a blend's fit grows with the rows, how well it keeps a time limit, and what it reports of noise."""

import resource
from functools import partial

import numpy as np
from sklearn.datasets import make_friedman1

import bagwood
from benchmarks.measuring import THREADS, in_new_process, print_table, seconds
from benchmarks.tables import Tables

ROWS = 1000, 10_000, 100_000, 1_000_000
LIMITS = {20_000: (0.5, 1, 3), 300_000: (2, 5, 20)}
NOISE_SEEDS = 40


def friedman(n_rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    return make_friedman1(n_rows, 20, noise=1, random_state=seed)


def blend(**arguments) -> bagwood.AutoRegressor:
    return bagwood.AutoRegressor(n_jobs=THREADS, random_state=0, **arguments)


def time_and_peak(n_rows: int) -> dict[str, object]:
    blend().fit(*friedman(6000))
    time = seconds(partial(blend().fit, *friedman(n_rows)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"rows": f"{n_rows:,}", "fit, s": time, "the process's peak, GB": peak}


def time_limits():
    blend(time_limit=100).fit(*friedman(6000))
    fresh, truth = friedman(50_000, seed=1)
    for n_rows, limits in LIMITS.items():
        for limit in limits:
            model = blend(time_limit=limit)
            time = seconds(partial(model.fit, *friedman(n_rows)))
            yield {
                "rows": f"{n_rows:,}",
                "limit, s": limit,
                "time over the limit": time / limit,
                "members tried": len(model.results_["member"]),
                "squared error": float(np.mean((model.predict(fresh) - truth) ** 2)),
            }


def noise() -> dict[str, object]:
    errors, ratios = [], []
    for seed in range(NOISE_SEEDS):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(200, 20)), rng.normal(size=200)
        errors.append(bagwood.AutoClassifier(random_state=seed).fit(X, y > 0).oob_error_)
        ratios.append(bagwood.AutoRegressor(random_state=seed).fit(X, y).oob_error_ / y.var())
    return {
        "misclassified": float(np.mean(errors)),
        "squared error over the variance": float(np.mean(ratios)),
    }


def run(tables: Tables) -> None:
    print_table([noise()])
    print_table(list(time_limits()))
    print_table([in_new_process(time_and_peak, n_rows) for n_rows in ROWS])
