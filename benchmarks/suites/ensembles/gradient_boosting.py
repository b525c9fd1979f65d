"""Fit and predict beside LightGBM: 200 rounds of 31 leaves on two thirds of a table, then the rest."""

import sys
from functools import partial

import lightgbm
from sklearn.metrics import log_loss, mean_squared_error

import bagwood
from benchmarks.measuring import THREADS, print_table, race, with_means
from benchmarks.tables import SPEED_TABLES, Table, Tables

N_ROUNDS, WARM_UP_ROUNDS = 200, 2
LEAST_ROWS = 15_000
# A fit of more cells than this, over all its outputs, takes so long that one turn measures it well.
MANY_CELLS = 100_000_000


def contestants(has_classes: bool, n_rounds: int, n_jobs: int = THREADS) -> dict:
    ours, theirs = (
        (bagwood.GradientBoostingClassifier, lightgbm.LGBMClassifier)
        if has_classes
        else (bagwood.GradientBoostingRegressor, lightgbm.LGBMRegressor)
    )
    both = {"n_estimators": n_rounds, "learning_rate": 0.1, "n_jobs": n_jobs, "random_state": 0}
    return {
        "bagwood": ours(max_leaf_nodes=31, min_samples_leaf=20, early_stopping=False, **both),
        "LightGBM": theirs(num_leaves=31, min_child_samples=20, verbose=-1, **both),
    }


def measure(table: Table, n_rounds: int = N_ROUNDS) -> tuple[dict, dict]:
    """Both sides get the same frame, with its gaps, and with its text as categories."""
    frame = table.frame.astype(dict.fromkeys(table.frame.select_dtypes(exclude="number"), "category"))
    held_out = table.folds() == 0
    X, y, fresh, truth = frame[~held_out], table.y[~held_out], frame[held_out], table.y[held_out]
    for model in contestants(table.has_classes, WARM_UP_ROUNDS).values():
        model.fit(X, y).predict(fresh)
    models = contestants(table.has_classes, n_rounds)
    n_outputs = y.max() + 1 if table.has_classes and y.max() > 1 else 1
    turns = 1 if X.size * n_outputs > MANY_CELLS else 3
    fits = race({name: partial(model.fit, X, y) for name, model in models.items()}, turns)
    answer = {
        name: partial(model.predict_proba if table.has_classes else model.predict, fresh)
        for name, model in models.items()
    }
    predictions = race(answer, turns)
    losses = {
        name: (log_loss if table.has_classes else mean_squared_error)(truth, answer[name]())
        for name in models
    }
    name = {"table": table.name}
    return name | {
        "bagwood, s": fits["bagwood"],
        "LightGBM, s": fits["LightGBM"],
        "times as fast": fits["LightGBM"] / fits["bagwood"],
        "loss": losses["bagwood"],
        "LightGBM's loss": losses["LightGBM"],
        "loss ratio": losses["bagwood"] / losses["LightGBM"],
    }, name | {
        "bagwood, ms": 1e3 * predictions["bagwood"],
        "LightGBM, ms": 1e3 * predictions["LightGBM"],
        "times as fast": predictions["LightGBM"] / predictions["bagwood"],
    }


def run(tables: Tables) -> None:
    results = []
    for table in tables.each(SPEED_TABLES):
        if len(table.y) >= LEAST_ROWS:
            results.append(measure(table))
            print(*results[-1], file=sys.stderr, flush=True)
    print_table(with_means([fit for fit, _ in results], "times as fast", "loss ratio"))
    print_table(with_means([prediction for _, prediction in results], "times as fast"))
