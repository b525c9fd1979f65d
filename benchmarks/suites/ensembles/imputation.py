"""The imputer with a fifth of the cells removed, beside medians and scikit-learn's iterative imputer."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer

import bagwood
from benchmarks.measuring import THREADS, print_table, seconds
from benchmarks.tables import Table, Tables


def measure(table: Table) -> dict:
    X = table.coded()
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    errors = {}

    def fill(name: str, imputer) -> float:
        return seconds(lambda: errors.update({name: np.linalg.norm(imputer.fit_transform(holed) - X)}))

    imputer = bagwood.ForestImputer(n_jobs=THREADS, random_state=0)
    imputer.fit_transform(holed[:50])
    fill("median", SimpleImputer(strategy="median"))
    ours = fill("ours", imputer)
    # The peer gets the same forests, and as many rounds as bagwood kept.
    forest = RandomForestRegressor(max_features=max(5, (X.shape[1] - 1) // 3), n_jobs=THREADS, random_state=0)
    theirs = fill("theirs", IterativeImputer(forest, max_iter=imputer.n_iter_, random_state=0))
    return {
        "table": table.name,
        "RMSE over the median's": errors["ours"] / errors["median"],
        "scikit-learn's": errors["theirs"] / errors["median"],
        "seconds": ours,
        "times as fast": theirs / ours,
    }


def run(tables: Tables) -> None:
    print_table([measure(table) for table in tables.each(["vehicle"])])
