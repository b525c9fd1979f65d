"""The blend beside CatBoost and ChimeraBoost at their defaults, and its own error beside the true one."""

import sys
from functools import partial

import numpy as np
from sklearn import ensemble

from benchmarks.defaults import contestant, peer_result, warm_up
from benchmarks.measuring import THREADS, print_table, race, seconds, with_means
from benchmarks.tables import SET_ASIDE, TUNED_ON, Table, Tables, held_out_thirds

PEERS = ["CatBoost", "ChimeraBoost"]
RATIOS = [*(f"over {name}'s" for name in PEERS), "fit time", "predict time", "reported error"]
# The time of a forest's prediction barely grows with the rows that it learnt, and its fit is slow.
ROWS_FOR_THE_FOREST = 10_000


def predict_times(table: Table, held_out: np.ndarray, ours) -> dict[str, float]:
    forest = ensemble.RandomForestClassifier if table.has_classes else ensemble.RandomForestRegressor
    X = table.coded()
    learnt = np.flatnonzero(~held_out)[:ROWS_FOR_THE_FOREST]
    peer = forest(300, max_features="sqrt", n_jobs=THREADS).fit(X[learnt], table.y[learnt])
    one_thread = forest(300).set_params(n_jobs=1)
    vars(one_thread).update(vars(peer), n_jobs=1)
    calls = {"two": partial(peer.predict, X[held_out]), "one": partial(one_thread.predict, X[held_out])}
    times = race(calls | {"ours": ours}, turns=2)
    return {"predict": times["ours"], "forest": min(times["one"], times["two"])}


def measure_third(table: Table, held_out: np.ndarray) -> dict[str, float]:
    model, frame, _ = contestant("auto", table)
    time = seconds(partial(model.fit, frame[~held_out], table.y[~held_out]))
    fresh = frame[held_out]
    if table.has_classes:
        answers = np.zeros((len(fresh), table.y.max() + 1))
        answers[:, model.classes_] = model.predict_proba(fresh)
        error = np.mean(answers.argmax(axis=1) != table.y[held_out])
    else:
        answers = model.predict(fresh)
        error = table.loss(answers, held_out)
    figures = {
        "loss": table.loss(answers, held_out),
        "fit": time,
        "error": error,
        "reported": model.oob_error_,
    }
    return figures | predict_times(table, held_out, partial(model.predict, fresh))


def measure(table: Table) -> dict[str, object]:
    thirds = [measure_third(table, held_out) for held_out in held_out_thirds(table)]
    ours = {name: float(np.mean([third[name] for third in thirds])) for name in thirds[0]}
    row = {"table": table.name, "loss": ours["loss"]}
    row |= {f"over {name}'s": ours["loss"] / peer_result(name, table).loss for name in PEERS}
    row |= {"fit, s": ours["fit"], "fit time": ours["fit"] / peer_result("CatBoost", table).seconds}
    return row | {
        "predict time": ours["predict"] / ours["forest"],
        "reported error": ours["reported"] / ours["error"],
    }


def run(tables: Tables) -> None:
    warm_up("auto", "ChimeraBoost")
    every_row = []
    for names in SET_ASIDE, TUNED_ON:
        rows = []
        for table in tables.each(names):
            rows.append(measure(table))
            print(rows[-1], file=sys.stderr, flush=True)
        print_table(with_means(rows, *RATIOS))
        every_row += rows
    print_table(with_means(every_row, *RATIOS)[-1:])
