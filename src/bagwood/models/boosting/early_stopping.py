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
    stops_early = len(rows) > _ROWS_FOR_EARLY_STOPPING if is_automatic else early_stopping
    if not stops_early:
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
    training_rows = rows[~is_held]
    return np.concatenate((training_rows, rows[is_held])), len(training_rows)


def hold_out(table: TrainingTable, rows: Array, size: float, seed: int) -> Array:
    """A mask of about `size` of these rows: whole groups, or else the same fraction of each class.

    Every class keeps a row to be learnt from, so it may be that none is held out.
    """
    generator = np.random.default_rng(seed)
    n_held = count_rows(size, len(rows))
    labels = table.target[rows] if table.n_classes else np.zeros(len(rows), np.intp)
    # `places` puts the rows in a random order. The rows of a group share a place.
    if table.groups is None:
        places = generator.permutation(len(rows))
        is_held = _pick_stratified(labels, places, n_held)
    else:
        places = generator.permutation(table.groups.max() + 1)[table.groups[rows]]
        is_held = _pick_first_groups(places, n_held)
    return _keep_every_class(is_held, labels, places)


def _pick_stratified(labels: Array, places: Array, n_held: int) -> Array:
    """Evenly spaced picks from the rows, once those are sorted by class and shuffled within each."""
    n_rows = len(labels)
    order = np.argsort(labels * n_rows + places)
    picks = (2 * np.arange(n_held) + 1) * n_rows // (2 * n_held)
    is_held = np.zeros(n_rows, bool)
    is_held[order[picks]] = True
    return is_held


def _pick_first_groups(places: Array, n_held: int) -> Array:
    """Whole groups in the order of their places, until they have `n_held` rows."""
    group_sizes = np.bincount(places)
    rows_before = group_sizes.cumsum() - group_sizes
    return (rows_before < n_held)[places]


def _keep_every_class(is_held: Array, labels: Array, places: Array) -> Array:
    """Where a whole class is held out, return its last row or group to training."""
    last_place_of_class = np.zeros(labels.max() + 1, np.intp)
    np.maximum.at(last_place_of_class, labels, places)
    training_counts = np.bincount(labels, ~is_held)
    is_of_lost_class = training_counts[labels] == 0
    return is_held & ~np.isin(places, last_place_of_class[labels[is_of_lost_class]])


class Patience:
    """Counts down the rounds that may still pass without a new lowest loss."""

    def __init__(self, rounds: int, tolerance: float) -> None:
        self._rounds = rounds
        self._tolerance = tolerance  # a fraction of the loss, so that units do not matter
        self._best_round = 0
        self._n_seen = 0

    def rounds_left(self, losses: list[float]) -> int:
        """`losses` has the loss before the first round, and after each so far."""
        for number in range(self._n_seen, len(losses)):
            if losses[number] < losses[self._best_round] * (1 - self._tolerance):
                self._best_round = number
        self._n_seen = len(losses)
        rounds_since_best = len(losses) - 1 - self._best_round
        return self._rounds - rounds_since_best
