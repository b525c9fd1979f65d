"""Survival forests beside their peers, each with 100 trees and else its defaults; and on a million rows.

The tables are the Parquet files of the folder `survival`, which each have the columns `event` and `time`.
"""

import importlib.util
import resource
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bagwood
from benchmarks.measuring import THREADS, geometric_mean, in_new_process, print_table, race, seconds
from benchmarks.r_process import RProcess, has_r_package
from benchmarks.tables import Tables

TREES = 100


class Bagwood:
    def fit(self, X, y):
        self.model = bagwood.RandomSurvivalForest(TREES, n_jobs=THREADS, random_state=0).fit(X, y)

    def predict(self, X, times):
        return self.model.predict(X), self.model.predict_survival(X, times)


class ScikitSurvival:
    def fit(self, X, y):
        from sksurv.ensemble import RandomSurvivalForest

        self.model = RandomSurvivalForest(TREES, n_jobs=THREADS, random_state=0).fit(X, y)

    def predict(self, X, times):
        chances = self.model.predict_survival_function(X, return_array=True)
        return self.model.predict(X), at_times(chances, self.model.unique_times_, times)


class Comprisk:
    def fit(self, X, y):
        from comprisk import CompetingRiskForest

        self.model = CompetingRiskForest(TREES, n_jobs=THREADS, random_state=0)
        self.model.fit(X, y["time"], y["event"].astype(int))

    def predict(self, X, times):
        return self.model.predict_risk(X), 1 - self.model.predict_cif(X, times)[:, 0]


class Grf:
    def __init__(self) -> None:
        self._r = RProcess("grf")

    def fit(self, X, y):
        arguments = f"num.trees={TREES}, fast.logrank=TRUE, num.threads={THREADS}, seed=1"
        code = f"model <- survival_forest(x, time, event, {arguments})"
        return self._r.run(code, x=X, time=y["time"], event=y["event"])

    def predict(self, X, times):
        """It has no risk of its own, so it gets the same one as the others."""
        chances, log_chances = (
            self._r.numbers(f"predict(model, x, prediction.type='{kind}')$predictions", x=X)
            .reshape(-1, len(X))
            .T
            for kind in ("Kaplan-Meier", "Nelson-Aalen")
        )
        risks = -np.log(log_chances).sum(axis=1)
        return risks, at_times(chances, self._r.numbers("model$failure.times"), times)


class RandomForestSrc:
    def __init__(self) -> None:
        self._r = RProcess("randomForestSRC")
        self._r.run(f"options(rf.cores={THREADS})")

    def fit(self, X, y):
        code = f"model <- rfsrc(Surv(time, event) ~ ., data.frame(x, time, event), ntree={TREES}, seed=-1)"
        return self._r.run(code, x=X, time=y["time"], event=y["event"])

    def predict(self, X, times):
        self._r.run("found <- predict(model, data.frame(x))", x=X)
        chances = self._r.numbers("found$survival").reshape(-1, len(X)).T
        own_times = self._r.numbers("found$time.interest")
        return self._r.numbers("found$predicted"), at_times(chances, own_times, times)


def at_times(chances: np.ndarray, own_times: np.ndarray, times: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(chances)), chances])[:, own_times.searchsorted(times, side="right")]


def installed() -> dict[str, object]:
    found = {"bagwood": Bagwood()}
    for name, peer in ("grf", Grf), ("randomForestSRC", RandomForestSrc):
        if has_r_package(name):
            found[name] = peer()
    for name, module, peer in (
        ("comprisk", "comprisk", Comprisk),
        ("scikit-survival", "sksurv", ScikitSurvival),
    ):
        if importlib.util.find_spec(module):
            found[name] = peer()
    return found


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """As all can take it: levels as codes, and the median for a missing value."""
    frame = pd.read_parquet(path)
    y = np.rec.fromarrays([frame.pop("event"), frame.pop("time")], names="event,time").view(np.ndarray)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype("category").cat.codes
    return frame.fillna(frame.median()).to_numpy(float), y


def measure(contestant, X: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    """The means over three folds, by scikit-survival's scores: C, the integrated Brier score, and seconds."""
    from sksurv.metrics import concordance_index_censored, integrated_brier_score

    folds = np.random.default_rng(0).permutation(len(y)) % 3
    results = []
    for fold in range(3):
        held = folds == fold
        time = seconds(partial(contestant.fit, X[~held], y[~held]))
        times = np.linspace(*np.quantile(y["time"][held], [0.05, 0.9]), 50)
        risks, chances = contestant.predict(X[held], times)
        concordance = concordance_index_censored(y["event"][held], y["time"][held], risks)[0]
        results.append((concordance, integrated_brier_score(y, y[held], chances, times), time))
    return tuple(np.mean(results, axis=0).tolist())


def generated(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20))
    lives = rng.exponential(np.exp(-X[:, 0] - X[:, 1] * X[:, 2] / 2))
    ends = rng.exponential(3, n_rows)
    return X, np.rec.fromarrays([lives <= ends, np.minimum(lives, ends)], names="event,time").view(np.ndarray)


def million_rows(is_survival: bool, arguments: dict) -> dict[str, object]:
    forest = bagwood.RandomSurvivalForest if is_survival else bagwood.RandomForestRegressor
    for n_rows in 1000, 1_000_000:
        X, y = generated(n_rows)
        model = forest(TREES, n_jobs=THREADS, **arguments)
        time = seconds(partial(model.fit, X, y if is_survival else np.log(y["time"])))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {
        "forest": forest.__name__,
        "settings": arguments or "",
        "fit, s": time,
        "the process's peak, GB": peak,
    }


def run(tables: Tables) -> None:
    alike = {"max_features": "sqrt", "min_samples_leaf": 50}
    print_table([in_new_process(million_rows, *case) for case in ((True, {}), (False, {}), (False, alike))])
    paths = sorted(tables.folder.glob("survival/*.parquet")) if tables.folder else []
    if not (paths and importlib.util.find_spec("sksurv")):
        print("(The tables, or scikit-survival, were not found)")
        return
    contestants = installed()
    race({name: partial(one.fit, *generated(300)) for name, one in contestants.items()}, turns=1)
    results = {}
    for path in paths:
        results[path.stem] = {name: measure(one, *read(path)) for name, one in contestants.items()}
        print(path.stem, results[path.stem], file=sys.stderr, flush=True)
    for place, title in enumerate(["C", "integrated Brier score", "fit, s"]):
        rows = [
            {title: table} | {name: found[name][place] for name in found} for table, found in results.items()
        ]
        mean = geometric_mean if place else np.mean
        means = {name: f"{mean([row[name] for row in rows]):.4g}" for name in contestants}
        print_table([*rows, {title: "geometric mean" if place else "mean"} | means])
