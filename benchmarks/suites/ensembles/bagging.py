"""Bags beside scikit-learn's BaggingClassifier: the same members and workers, and OOB off on both sides."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import bagwood
from benchmarks.measuring import THREADS, print_table, warm_race
from benchmarks.tables import Tables

# The member, its tables, and the most rows that it is given.
CASES = {
    "CART": (None, ["vehicle", "letter", "adult", "magic_gamma"], 20_000),
    "logistic": (LogisticRegression(), ["sonar", "adult", "letter"], 10_000),
    "logistic, on a frame": (LogisticRegression(), ["sonar", "adult"], 10_000),
    "SVM": (SVC(), ["sonar", "magic_gamma"], 2000),
}
N_MEMBERS = 40


def run(tables: Tables) -> None:
    rows = []
    for name, (member, names, most_rows) in CASES.items():
        for table in tables.each(names):
            X, order = scale(table.coded()), np.random.default_rng(0).permutation(len(table.y))
            fresh, training = (
                (X[rows[:most_rows]], table.y[rows[:most_rows]]) for rows in np.split(order, [len(X) // 3])
            )
            if name.endswith("frame"):
                fresh, training = ((pd.DataFrame(X).add_prefix("x"), y) for X, y in (fresh, training))
            ours = bagwood.BaggingClassifier(
                member, N_MEMBERS, oob_score=False, n_jobs=THREADS, random_state=0
            )
            # On small tables scikit-learn is faster without its workers, so it gets the better of the two.
            bags = [
                ours,
                *(
                    ensemble.BaggingClassifier(member, N_MEMBERS, n_jobs=n_jobs, random_state=0)
                    for n_jobs in ((1, THREADS) if len(X) < 1000 else (THREADS,))
                ),
            ]
            own_fit, *fits = warm_race({bag: partial(bag.fit, *training) for bag in bags}).values()
            own_prediction, *predictions = warm_race(
                {bag: partial(bag.predict, fresh[0]) for bag in bags}
            ).values()
            rows.append(
                {
                    "member": name,
                    "table": table.name,
                    "fit, s": own_fit,
                    "fit, times as fast": min(fits) / own_fit,
                    "predict, times as fast": min(predictions) / own_prediction,
                    "error": 1 - ours.score(*fresh),
                    "scikit-learn's": 1 - bags[1].score(*fresh),
                }
            )
    print_table(rows)
