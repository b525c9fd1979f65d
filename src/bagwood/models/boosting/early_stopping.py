"""Hold rows out of a boosting fit, and tell when their loss has stopped falling."""

import dataclasses
import math

import numpy as np

from bagwood.models.folds import Fold, make_folds
from bagwood.models.params.constraints import is_whole
from bagwood.models.params.resolve import count_rows
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable, count_weighted_rows

_ROWS_FOR_EARLY_STOPPING = 10_000
_HELD_OUT_FRACTION = 0.1
_FOLDS = 4
# A table of more rows than this needs a smaller part of them held out.
_ROWS_FOR_MORE_FOLDS = 50_000
_MORE_FOLDS = 10
# With this many rows held out, a further fold would barely change the number of rounds.
_ENOUGH_HELD_OUT = 3000


def whole_fold(table: TrainingTable) -> Fold:
    """Every row that has weight is learnt, and none is held out."""
    rows = np.arange(len(table.target)) if table.weights is None else np.flatnonzero(table.weights)
    return rows, rows[:0]


def holds_rows_out(table: TrainingTable, early_stopping: bool | str, finds_rounds: bool) -> bool:
    """Whether the arguments ask for that. It may yet be that no row can be spared."""
    if early_stopping == "auto":
        return finds_rounds or count_weighted_rows(table) > _ROWS_FOR_EARLY_STOPPING
    return bool(early_stopping)


def stopping_fold(table: TrainingTable, size: float | str, seed: int, is_required: bool) -> Fold:
    """The rows to learn, and those that `validation_fraction` holds out."""
    rows, _ = whole_fold(table)
    size = _HELD_OUT_FRACTION if isinstance(size, str) else size
    if is_whole(size) and size >= len(rows):
        raise ValueError(
            f"validation_fraction is {size} rows, but there are only {len(rows)}. Hold out fewer."
        )
    is_held = hold_out(table, rows, size, seed)
    if not is_held.any() and is_required:
        raise ValueError(
            f"early_stopping=True needs rows to hold out, but with n_samples={len(rows)} and these "
            "classes and groups, none can be spared. Raise validation_fraction, or pass "
            "early_stopping=False."
        )
    return rows[~is_held], rows[is_held]


def search_folds(table: TrainingTable, seed: int) -> list[Fold]:
    """The folds on which settings are chosen: several of a small table, and one of a large one.

    Every class keeps a row to be learnt from, so there may be none.
    """
    rows, _ = whole_fold(table)
    n_units = table.n_units
    if n_units < 2:
        return []
    n_folds = min(_MORE_FOLDS if len(rows) > _ROWS_FOR_MORE_FOLDS else _FOLDS, n_units)
    n_needed = math.ceil(_ENOUGH_HELD_OUT * n_folds / n_units)
    places = rows if table.groups is None else table.groups[rows]
    folds = []
    for _, held in make_folds(table, n_folds, seed)[:n_needed]:
        is_held = _keep_every_class(np.isin(rows, held), table, rows, places)
        if is_held.any():
            folds.append((rows[~is_held], rows[is_held]))
    return folds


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
    return _keep_every_class(is_held, table, rows, places)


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


def _keep_every_class(is_held: Array, table: TrainingTable, rows: Array, places: Array) -> Array:
    """Where a whole class is held out, return its last row or group to training.

    For numbers the classes are 0 and the rest, since a loss on a log scale cannot learn from zeros alone.
    """
    labels = table.target[rows] if table.n_classes else (table.target[rows] != 0).astype(np.intp)
    last_place_of_class = np.zeros(labels.max() + 1, np.intp)
    np.maximum.at(last_place_of_class, labels, places)
    training_counts = np.bincount(labels, ~is_held)
    is_of_lost_class = training_counts[labels] == 0
    return is_held & ~np.isin(places, last_place_of_class[labels[is_of_lost_class]])


@dataclasses.dataclass(frozen=True)
class Patience:
    """Reads the losses before the first round, and after each so far."""

    rounds: int  # that may pass without a new lowest loss
    tolerance: float  # the fraction by which a new lowest loss must beat the last, so units do not matter

    def rounds_left(self, losses: Array) -> int:
        last_gain = 0
        lowest = losses[0]
        # Only a loss that is below all before it can beat the lowest.
        for number in np.flatnonzero(losses[1:] < np.minimum.accumulate(losses)[:-1]).tolist():
            if losses[number + 1] < lowest * (1 - self.tolerance):
                last_gain = number + 1
                lowest = losses[last_gain]
        return self.rounds - (len(losses) - 1 - last_gain)

    def best_round(self, losses: Array) -> int:
        """A model has at least one round."""
        return 1 + int(losses[1:].argmin())
