"""What a raw frame costs beside a ready array, and one row of a frame beside scikit-learn.

The ready array has its levels as numbers and its gaps filled, as a peer would need it. So a ratio holds
both the reading of the frame and any extra work in the trees for categories and gaps. The last
column of the table for prediction tells the two apart.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import bagwood
from bagwood.models.access import align_rows
from benchmarks.measuring import THREADS, print_table, race, warm_race, with_means
from benchmarks.tables import SPEED_TABLES, Table, Tables

N_TREES = 100
# Larger tables are fitted on this many of their rows, which only makes the reading count for more.
MOST_TRAINING_ROWS = 33_000
LIBRARIES: dict[str, Callable[[pd.DataFrame], object]] = {
    "pandas": lambda frame: frame,
    "Polars": pl.from_pandas,
    "Arrow": partial(pa.Table.from_pandas, preserve_index=False),
}
# Rows, numeric columns, columns of text, levels in each, and the share of gaps.
GENERATED = {
    "tiny": (150, 4, 2, 3, 0.0),
    "tall": (600_000, 6, 2, 8, 0.0),
    "wide": (900, 2000, 0, 0, 0.0),
    "many_levels": (45_000, 2, 4, 5000, 0.0),
    "gappy": (45_000, 10, 3, 8, 0.3),
}
ONE_ROW_TABLES = ["sonar", "gene_leukemia", "california_housing", "credit_default", "adult", "gappy"]


def generate(name: str) -> Table:
    n_rows, n_numeric, n_text, n_levels, gaps = GENERATED[name]
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(n_rows, n_numeric)), rng.integers(n_levels or 1, size=(n_rows, n_text))
    signal = numbers[:, 0] * numbers[:, 1] + numbers[:, 0] + (codes[:, :1] % 2).sum(axis=1)
    levels = np.array([f"level {number}" for number in range(n_levels)], object)
    frame = pd.DataFrame(numbers).add_prefix("x").join(pd.DataFrame(levels[codes]).add_prefix("c"))
    frame = frame.mask(rng.random(frame.shape) < gaps) if gaps else frame
    return Table(name, frame, (signal + rng.normal(size=n_rows) > 0.5).astype(int))


def _each(tables: Tables) -> Iterator[Table]:
    yield from tables.each(SPEED_TABLES)
    yield from (generate(name) for name in GENERATED if tables.only is None or name in tables.only)


def _forest(table: Table, library: object = bagwood, **arguments: object) -> object:
    kind = library.RandomForestClassifier if table.has_classes else library.RandomForestRegressor
    return kind(N_TREES, random_state=0, oob_score=False, **arguments)


def _forms(table: Table, coded: np.ndarray, rows: np.ndarray) -> dict[str, object]:
    frame = table.frame.iloc[rows].reset_index(drop=True)
    return {"array": coded[rows]} | {name: convert(frame) for name, convert in LIBRARIES.items()}


def measure(table: Table) -> tuple[dict, dict]:
    held_out, coded = table.folds() == 0, table.coded()
    if all(np.can_cast(dtype, np.float32) for dtype in table.frame.dtypes if isinstance(dtype, np.dtype)):
        coded = coded.astype(np.float32)
    training = np.flatnonzero(~held_out)[: min(MOST_TRAINING_ROWS, 4_000_000 // coded.shape[1])]
    learnt, fresh = _forms(table, coded, training), _forms(table, coded, np.flatnonzero(held_out))
    forests, y = {name: _forest(table, n_jobs=THREADS) for name in learnt}, table.y[training]
    for X in learnt.values():
        _forest(table).set_params(n_estimators=1).fit(X, y)
    fits = race({name: partial(forests[name].fit, X, y) for name, X in learnt.items()})
    calls = {name: partial(forests[name].predict, X) for name, X in fresh.items()}
    predictions = warm_race(calls | {"reading": partial(align_rows, forests["pandas"], fresh["pandas"])})
    fit_row, predict_row = (
        {"table": table.name, "array, ms": 1e3 * times["array"]}
        | {name: times[name] / times["array"] for name in LIBRARIES}
        for times in (fits, predictions)
    )
    return fit_row, predict_row | {"reading pandas alone": predictions["reading"] / predictions["array"]}


def one_row(table: Table) -> dict:
    """scikit-learn runs on one thread, where it is fastest, and behind its encoder if there is text."""
    frame, y = table.frame[:5000], table.y[:5000]
    ours, peer = _forest(table).fit(frame, y), _forest(table, ensemble, n_jobs=1)
    if text := frame.select_dtypes(exclude="number").columns.tolist():
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        peer = make_pipeline(make_column_transformer((encoder, text), remainder="passthrough"), peer)
    peer.fit(frame, y)
    rows = {name: [convert(frame[i : i + 1]) for i in range(10)] for name, convert in LIBRARIES.items()}
    calls = {name: lambda some=some: list(map(ours.predict, some)) for name, some in rows.items()}
    times = warm_race(calls | {"peer": lambda: list(map(peer.predict, rows["pandas"]))})
    return (
        {"table": table.name}
        | {f"{name}, µs": 1e5 * times[name] for name in LIBRARIES}
        | {
            "scikit-learn on pandas, µs": 1e5 * times["peer"],
            "times as fast": times["peer"] / times["pandas"],
        }
    )


def run(tables: Tables) -> None:
    fits, predictions, single_rows = [], [], []
    for table in _each(tables):
        fit_row, predict_row = measure(table)
        fits.append(fit_row)
        predictions.append(predict_row)
        if table.name in ONE_ROW_TABLES:
            single_rows.append(one_row(table))
    for title, rows in ("Fit", fits), ("Prediction", predictions):
        print(f"{title}: the time on a raw frame over that on a ready array")
        print_table(with_means(rows, *LIBRARIES))
    if single_rows:
        print_table(single_rows)
