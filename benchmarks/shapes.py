"""Generated tables of six shapes, to which nothing was tuned."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.tables import Table, Tables

# Rows, columns and classes.
SHAPES = {
    "tiny": (90, 5, 3),
    "tall": (300_000, 6, 2),
    "wide": (450, 4_000, 2),
    "many_classes": (18_000, 16, 120),
    "many_levels": (36_000, 8, 2),
    "gappy": (36_000, 24, 4),
}


def each_shape(tables: Tables, has_classes: bool) -> Iterator[Table]:
    for name in SHAPES:
        if (tables.only is None or name in tables.only) and (has_classes or name != "many_classes"):
            yield make_shape(name, has_classes)


def make_shape(name: str, has_classes: bool) -> Table:
    n_rows, n_columns, n_classes = SHAPES[name]
    rng = np.random.default_rng(list(SHAPES).index(name))
    X = rng.normal(size=(n_rows, n_columns))
    signal = np.abs(X[:, 0]) + X[:, 1] * (X[:, 2] > 0) + np.tanh(X[:, 3])
    frame = pd.DataFrame(X).add_prefix("x")
    if name == "many_levels":
        for column, n_levels in zip(frame.columns[4:], (12, 150, 1_500, 9_000), strict=True):
            codes = (n_levels * rng.random(n_rows) ** 2).astype(int)
            signal += rng.normal(scale=0.5, size=n_levels)[codes]
            frame[column] = np.char.add("level ", codes.astype(str))
    if name == "gappy":
        frame = frame.mask(rng.random(X.shape) < 0.3)
    signal += rng.normal(scale=1 / n_classes, size=n_rows)
    return Table(name, frame, pd.qcut(signal, n_classes, labels=False) if has_classes else signal)
