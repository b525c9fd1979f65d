"""From an ensemble's arguments to the plan of its bags. Bags are drawn from the plan, and never stored."""

import dataclasses
from typing import Any

import numpy as np

from bagwood.models.params.constraints import MAX_DRAWS_FOR_A_ROW, is_whole
from bagwood.models.state import EMPTY_STATE, State
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.sampling import Bags, plan_bags
from bagwood.tables.training.table import MAX_ROWS


@dataclasses.dataclass(frozen=True, kw_only=True)
class BagSettings:
    """The arguments that decide a bag's size, and whether the rows out of it are scored."""

    bootstrap: bool
    max_samples: float | None
    oob_score: Any
    can_paste: bool = False  # whether bags may be drawn without replacement
    weighs_by_oob: bool = False  # whether the members' weights need out-of-bag errors

    def draws_per_row(self, n_rows: int) -> float | None:
        """A bag's draws for each row, or None if every member gets all the rows."""
        if self.max_samples is None:
            draws = 1.0
        else:
            draws = float(self.max_samples / n_rows if is_whole(self.max_samples) else self.max_samples)
        if draws > MAX_DRAWS_FOR_A_ROW:
            raise ValueError(
                f"max_samples is {self.max_samples}, but the limit is {MAX_DRAWS_FOR_A_ROW} draws for each "
                f"of the {n_rows} rows."
            )
        if self.bootstrap:
            return draws
        if self.max_samples is not None and (draws > 1 or not self.can_paste):
            raise ValueError(
                f"max_samples={self.max_samples} needs bootstrap=True. Without it no row is drawn twice, and "
                "a forest's trees get all the rows."
            )
        if draws < 1:
            return draws
        if self.oob_score and self.oob_score != "auto":
            raise ValueError("oob_score=True needs bootstrap=True. Without it no row is left out of bag.")
        return None

    def scores_oob(self, draws_per_row: float | None) -> bool:
        return draws_per_row is not None and bool(self.oob_score or self.weighs_by_oob)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BagPlan:
    """What regenerates the bags, and tells the training table from any other."""

    seed: int
    n_rows: int
    draws_per_row: float | None  # or per group; None: no drawing, every member gets all the rows
    weights: Array | None
    groups: Array | None
    fingerprint: str
    replace: bool = True
    is_mixed: bool = False  # a warm start added members from another table, or from other bags
    # If not 0, the members come from so many partitions. The rows are then only those that were scored.
    n_partitions: int = 0

    @property
    def has_bags(self) -> bool:
        return self.draws_per_row is not None

    def bags(self) -> Bags:
        return plan_bags(self.seed, self.n_rows, self.draws_per_row, self.weights, self.groups, self.replace)

    def to_state(self) -> State:
        header = {
            "seed": self.seed,
            "n_rows": self.n_rows,
            "share": self.draws_per_row,
            "fingerprint": self.fingerprint,
            "replace": self.replace,
            "is_mixed": self.is_mixed,
            "n_partitions": self.n_partitions,
        }
        return EMPTY_STATE.plus(header, {"weights": self.weights, "groups": self.groups})

    @classmethod
    def from_state(cls, state: State) -> "BagPlan":
        header, arrays = state
        seed = header["seed"]
        n_rows = header["n_rows"]
        draws = header["share"]
        replace = bool(header.get("replace", True))
        n_partitions = header.get("n_partitions", 0)
        require(type(seed) is int and 0 <= seed < 2**64, "its seed is wrong")
        require(type(n_rows) is int and 0 < n_rows <= MAX_ROWS, "its number of rows is wrong")
        most_draws = MAX_DRAWS_FOR_A_ROW if replace else 1
        require(draws is None or 0 < draws <= most_draws, "its bags' size is wrong")
        require(type(n_partitions) is int and n_partitions >= 0, "its number of partitions is wrong")
        weights = groups = None
        if "weights" in arrays:
            weights = stored_array(arrays, "weights", np.float64, (n_rows,), 0, LARGEST)
            require(weights.any(), "its weights are all zero")
        if "groups" in arrays:
            groups = stored_array(arrays, "groups", np.intp, (n_rows,), 0, n_rows - 1)
        return cls(
            seed=seed,
            n_rows=n_rows,
            draws_per_row=draws,
            weights=weights,
            groups=groups,
            fingerprint=str(header["fingerprint"]),
            replace=replace,
            is_mixed=bool(header.get("is_mixed")),
            n_partitions=n_partitions,
        )
