"""Hold rows out of a boosting fit, and tell when their loss has stopped falling."""

import numpy as np

from bagwood.models.params.constraints import is_whole
from bagwood.models.params.resolve import count_rows
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable

_ROWS_FOR_EARLY_STOPPING = 10_000


def arrange_rows(
    table: TrainingTable, early_stopping: bool | str, size: float, seed: int
) -> tuple[Array, int]:
    """The rows that take part, with the held-out ones last, and the number that are learnt from."""
    rows = np.arange(len(table.values)) if table.weights is None else np.flatnonzero(table.weights)
    is_automatic = early_stopping == "auto"
    if not (len(rows) > _ROWS_FOR_EARLY_STOPPING if is_automatic else early_stopping):
        return rows, len(rows)
    if is_whole(size) and size >= len(rows):
        raise ValueError(
            f"validation_fraction is {size} rows, but there are only {len(rows)}. Hold out fewer."
        )
    is_held = hold_out(table, rows, size, seed)
    if not is_held.any() and not is_automatic:
        raise ValueError(
            f"early_stopping=True needs rows to hold out, but with n_samples={len(rows)} and these "
            "classes and groups, none can be spared. Raise validation_fraction, or pass "
            "early_stopping=False."
        )
    return np.concatenate((rows[~is_held], rows[is_held])), len(rows) - int(is_held.sum())


def hold_out(table: TrainingTable, rows: Array, size: float, seed: int) -> Array:
    """Mark about `size` of these rows: whole groups, or else the same share of each class.

    Every class keeps a row to be learnt from, so it may be that none is marked.
    """
    generator, n_held = np.random.default_rng(seed), count_rows(size, len(rows))
    labels = table.target[rows] if table.n_classes else np.zeros(len(rows), np.intp)
    if table.groups is None:
        turns, is_held = generator.permutation(len(rows)), np.zeros(len(rows), bool)
        # Evenly spaced picks from the rows, once those are shuffled within each class.
        picks = (2 * np.arange(n_held) + 1) * len(rows) // (2 * n_held)
        is_held[np.argsort(labels * len(rows) + turns)[picks]] = True
    else:
        turns = generator.permutation(table.groups.max() + 1)[table.groups[rows]]
        sizes = np.bincount(turns)
        is_held = (sizes.cumsum() - sizes < n_held)[turns]
    last_turns = np.zeros(labels.max() + 1, np.intp)
    np.maximum.at(last_turns, labels, turns)
    is_lost = np.bincount(labels, ~is_held)[labels] == 0
    return is_held & ~np.isin(turns, last_turns[labels[is_lost]])


class Patience:
    """Counts down the rounds that may still pass without a new lowest loss."""

    def __init__(self, rounds: int, tolerance: float) -> None:
        self._rounds, self._tolerance = rounds, tolerance
        self._best = self._n_seen = 0

    def rounds_left(self, losses: list[float]) -> int:
        """The tolerance is a share of the loss, so that units do not matter."""
        for number in range(self._n_seen, len(losses)):
            if losses[number] < losses[self._best] * (1 - self._tolerance):
                self._best = number
        self._n_seen = len(losses)
        return self._best + self._rounds + 1 - len(losses)
