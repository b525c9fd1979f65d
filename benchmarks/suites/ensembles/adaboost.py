"""AdaBoost beside scikit-learn's: 200 rounds of the default member on two thirds of a table."""

from functools import partial

import numpy as np
import sklearn.ensemble

import bagwood
from benchmarks.measuring import THREADS, print_table, race, warm_race
from benchmarks.tables import Table, Tables

N_ROUNDS = 200
TABLES = ["sonar", "letter", "magic_gamma", "adult", "california_housing", "diamonds"]


def measure(table: Table) -> dict:
    held_out, coded = table.folds() == 0, table.coded()
    X, y, fresh = coded[~held_out], table.y[~held_out], coded[held_out]
    name = "AdaBoostClassifier" if table.has_classes else "AdaBoostRegressor"
    models = {
        "ours": getattr(bagwood, name)(n_estimators=2, n_jobs=THREADS, random_state=0),
        "theirs": getattr(sklearn.ensemble, name)(n_estimators=2, random_state=0),
    }
    for model in models.values():
        model.fit(X, y).set_params(n_estimators=N_ROUNDS)
    fits = race({side: partial(model.fit, X, y) for side, model in models.items()})
    predictions = warm_race({side: partial(model.predict, fresh) for side, model in models.items()})
    ours, theirs = (model.score(fresh, table.y[held_out]) for model in models.values())
    weights = [model.estimator_weights_ for model in models.values()]
    return {
        "table": table.name,
        "bagwood, s": fits["ours"],
        "scikit-learn, s": fits["theirs"],
        "fit, times as fast": fits["theirs"] / fits["ours"],
        "predict, times as fast": predictions["theirs"] / predictions["ours"],
        "accuracy or R²": ours,
        "scikit-learn's": theirs,
        "members": " and ".join(str(len(model)) for model in models.values()),
        "largest gap in a member's weight": f"{np.abs(weights[0] - weights[1]).max():.0e}",
    }


def run(tables: Tables) -> None:
    print_table([measure(table) for table in tables.each([*TABLES, "classes_20000", "friedman_20000"])])
