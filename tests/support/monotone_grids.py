"""Random tables that break their monotone constraints, and a check of a model on dense grids."""

import numpy as np

DIRECTIONS = [1, -1, 0, 1, 0]


def wavy_table(seed=0, n_rows=300, missing=0.15):
    """The target follows `DIRECTIONS` only on the whole. It depends on which values are missing too."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    X[:, 3] = X[:, 3].round()
    y = X[:, 0] - X[:, 1] + 1.5 * np.sin(4 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] ** 2 / 2
    is_missing = rng.random(X.shape) < missing
    y += is_missing @ rng.normal(scale=2, size=5) + rng.normal(size=n_rows)
    X[is_missing] = np.nan
    if missing:
        X[:2, 0] = -np.inf, np.inf
    return X, y


def steps_along(predict, X, column, n_rows=25):
    """By row, how its prediction changes as the column goes through, between and beyond all its values."""
    values = np.unique(X[np.isfinite(X[:, column]), column])
    grid = np.sort([-np.inf, *values, *(values[1:] + values[:-1]) / 2, np.inf])
    rows = np.repeat(X[:n_rows], len(grid), axis=0)
    rows[:, column] = np.tile(grid, n_rows)
    predictions = np.reshape(predict(rows), (n_rows, len(grid), -1))
    # Of two classes, the first must go the other way.
    return np.diff(predictions, axis=1) * [-1, 1][-predictions.shape[2] :]


def assert_monotone(predict, X, directions=DIRECTIONS):
    """Exactly, and not by being flat."""
    steps = [
        direction * steps_along(predict, X, column)
        for column, direction in enumerate(directions)
        if direction
    ]
    assert min(map(np.min, steps)) >= 0
    assert max(map(np.max, steps)) > 0
