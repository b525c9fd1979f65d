"""The record of an imputer: the training table with its missing values filled.

A column's forest is grown from that when it is first needed. The forests of all the columns would be
hundreds of times the table's size.
"""

import dataclasses
from typing import Any

import numpy as np

from bagwood.models.access import check_model, fit_table
from bagwood.models.base import predicted_classes
from bagwood.models.fit import Fit
from bagwood.models.forest.fit import ForestFit
from bagwood.models.forest.random_forest import RandomForestClassifier, RandomForestRegressor
from bagwood.models.imputer.seen_values import SeenValues
from bagwood.models.state import ArraysUnderPrefix, State, with_prefix
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.training.table import TrainingTable

FOREST_ARGUMENTS = ("n_estimators", "max_features", "max_depth", "min_samples_leaf", "max_samples")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ImputerFit(Fit):
    values: Array
    is_known: Array  # the cells that a forest may learn: neither missing nor infinite
    # By column that has any such cell, from the best known to the least.
    first_guesses: dict[int, float]
    seen: dict[int, SeenValues | None]
    forest_arguments: dict[str, Any]
    seed: int
    n_rounds: int = 0

    def fill_first_guesses(self, values: Array, is_missing: Array) -> list[int]:
        """Gives the columns that had missing values, in the order in which to work on them."""
        has_missing = np.count_nonzero(is_missing, axis=0) > 0
        columns = [column for column in self.first_guesses if has_missing[column]]
        for column in columns:
            values[is_missing[:, column], column] = self.first_guesses[column]
        return columns

    def grow_forest(self, column: int, n_jobs: int | None) -> ForestFit:
        """One that predicts a column from the others."""
        values = self.values[self.is_known[:, column]]
        target = values[:, column].copy()
        levels = None
        if column in self.schema.levels:
            levels, target = np.unique(target, return_inverse=True)
        table = TrainingTable(
            schema=self.schema,
            values=values,
            target=target,
            classes=levels,
            weights=None,
            groups=None,
            usable_columns=np.delete(np.arange(self.n_features), column),
        )
        # A column keeps its seed, so what changes from round to round is the table and not the draw.
        seed = (self.seed + column) % 2**63
        forest_class = RandomForestRegressor if levels is None else RandomForestClassifier
        return fit_table(
            forest_class(**self.forest_arguments, oob_score=False, n_jobs=n_jobs, random_state=seed), table
        )

    def kept_forest(self, column: int, n_jobs: int | None) -> ForestFit:
        return self.cached(("forest", column), lambda: self.grow_forest(column, n_jobs))

    def to_state(self, for_file: bool) -> State:
        arrays = {"values": self.values, "is_known": self.is_known}
        columns = []
        for column, guess in self.first_guesses.items():
            seen = self.seen[column]
            seen_header, seen_arrays = seen.to_state(for_file) if seen else (None, {})
            columns.append({"column": column, "first_guess": guess, "seen": seen_header})
            arrays |= with_prefix(f"{column}/", seen_arrays)
        arguments = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.forest_arguments.items()
        }
        header = {"columns": columns, "forest": arguments, "seed": self.seed, "n_rounds": self.n_rounds}
        return super().to_state(for_file).plus(header, arrays)

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        header, arrays = state
        values = stored_array(arrays, "values", np.float64, (None, shared.n_features))
        is_known = stored_array(arrays, "is_known", np.bool_, values.shape)
        require(np.isfinite(values[is_known]).all(), "its known values are not finite")
        first_guesses = {}
        seen = {}
        for stored in header["columns"]:
            column = stored["column"]
            is_column = type(column) is int and 0 <= column < shared.n_features
            require(is_column and is_known[:, column].any(), "it fills a column that it does not know")
            first_guesses[column] = float(stored["first_guess"])
            its_arrays = ArraysUnderPrefix(f"{column}/", arrays)
            seen[column] = stored["seen"] and SeenValues.from_state(State(stored["seen"], its_arrays))
        _require_level_numbers(shared, values, is_known, first_guesses)
        require(tuple(header["forest"]) == FOREST_ARGUMENTS, "its forests' arguments are wrong")
        check_model(RandomForestRegressor(**header["forest"]))
        seed = header["seed"]
        n_rounds = header["n_rounds"]
        require(
            type(seed) is type(n_rounds) is int and min(seed, n_rounds) >= 0, "its seed or rounds are wrong"
        )
        require(n_rounds == 0 or shared.n_features > 1, "it has rounds, but nothing to predict from")
        return {
            "values": values,
            "is_known": is_known,
            "first_guesses": first_guesses,
            "seen": seen,
            "forest_arguments": header["forest"],
            "seed": seed,
            "n_rounds": n_rounds,
        }


def _require_level_numbers(fit: Fit, values: Array, is_known: Array, first_guesses: dict[int, float]) -> None:
    """Compiled code takes a level's number as an index."""
    for column, numbers in fit.schema.level_numbers.items():
        own = list(numbers.values())
        known = np.append(values[is_known[:, column], column], first_guesses.get(column, own[:1]))
        are_levels = np.isin(values[:, column], [0, *own]).all() and np.isin(known, own).all()
        require(are_levels, "a column holds a level that it does not have")


def refill(forest: ForestFit, values: Array, rows: Array, column: int, n_jobs: int | None) -> None:
    """Write the forest's predictions into some rows of its column."""
    if not len(rows):
        return
    if forest.classes is None:
        values[rows, column] = forest.predict(values[rows], n_jobs)
    else:
        values[rows, column] = forest.classes[predicted_classes(forest, values[rows], n_jobs)]
