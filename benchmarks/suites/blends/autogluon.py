"""AutoGluon's default, scored as the other peers are.

Its pins conflict with theirs. So run this suite in an environment of its own, which has bagwood, pandas,
pyarrow and `autogluon.tabular[catboost,fastai,lightgbm,xgboost]`.
"""

import importlib.util
import sys
import tempfile
from functools import partial

import numpy as np

from benchmarks.measuring import THREADS, print_table, seconds
from benchmarks.tables import SET_ASIDE, TUNED_ON, Table, Tables, held_out_thirds


def fit_and_score(table: Table, held_out: np.ndarray) -> tuple[float, float]:
    """It is told the loss that it will be judged by, or for classes the nearest that it knows."""
    from autogluon.tabular import TabularPredictor

    frame = table.frame.set_axis([f"x{place}" for place in range(table.frame.shape[1])], axis=1)
    kind, metric = "regression", "root_mean_squared_error"
    if table.has_classes:
        kind, metric = "binary" if table.y.max() == 1 else "multiclass", "log_loss"
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor("y", kind, metric, path=folder, verbosity=0)
        time = seconds(partial(predictor.fit, frame.assign(y=table.y)[~held_out], num_cpus=THREADS))
        if table.has_classes:
            found = predictor.predict_proba(frame[held_out])
            answers = found.reindex(columns=range(table.y.max() + 1), fill_value=0.0)
        else:
            answers = predictor.predict(frame[held_out])
    return table.loss(answers.to_numpy(float), held_out), time


def run(tables: Tables) -> None:
    if importlib.util.find_spec("autogluon") is None:
        print("(AutoGluon is not installed)")
        return
    rows = []
    for table in tables.each([*SET_ASIDE, *TUNED_ON]):
        try:
            loss, time = np.mean(
                [fit_and_score(table, rows) for rows in held_out_thirds(table)], axis=0
            ).tolist()
            rows.append({"table": table.name, "loss": loss, "seconds": time})
        except (ValueError, AssertionError, RuntimeError) as error:
            rows.append({"table": table.name, "failure": type(error).__name__})
        print(rows[-1], file=sys.stderr, flush=True)
    print_table(rows)
