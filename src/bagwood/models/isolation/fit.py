"""The record of an isolation forest, and its scores."""

import dataclasses
from typing import Any

import numpy as np

from bagwood.models.fit import Fit
from bagwood.models.state import EMPTY_STATE, State
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.sampling import subsampler
from bagwood.tables.schema import match_columns
from bagwood.tables.sources import open_table
from bagwood.tables.training.table import MAX_ROWS
from bagwood.trees.format.serialize import pack_trees, unpack_trees
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.isolation.grower import Subsamples
from bagwood.trees.isolation.unseen_levels import sum_paths_with_unseen
from bagwood.trees.predict.leaf_values import add_leaf_values

# Rows, features and cuts each get a seed of their own. A user's seed leaves the top bit free.
_FOR_FEATURES = 1 << 63
_FOR_CUTS = 2**64 - 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class SubsamplePlan:
    """What regenerates each tree's rows and features."""

    seed: int
    n_rows: int
    rows_per_tree: int
    features_per_tree: int
    replace: bool
    weights: Array | None
    is_mixed: bool = False  # a warm start added trees that drew in another way

    @property
    def seed_of_cuts(self) -> int:
        return self.seed ^ _FOR_CUTS

    def subsamples(self, n_features: int) -> Subsamples:
        return Subsamples(
            self.rows_per_tree,
            self.features_per_tree,
            subsampler(self.seed, self.n_rows, self.weights, self.rows_per_tree, self.replace),
            subsampler(self.seed ^ _FOR_FEATURES, n_features, None, self.features_per_tree, False),
        )

    def to_state(self) -> State:
        header = {name: value for name, value in vars(self).items() if name != "weights"}
        return EMPTY_STATE.plus(header, {"weights": self.weights})

    @classmethod
    def from_state(cls, state: State, n_features: int) -> "SubsamplePlan":
        plan = cls(**state.header, weights=None)
        numbers = plan.seed, plan.n_rows, plan.rows_per_tree, plan.features_per_tree
        require(
            all(type(number) is int for number in numbers)
            and type(plan.replace) is bool
            and 0 <= plan.seed < 2**63
            and 0 < plan.rows_per_tree <= plan.n_rows <= MAX_ROWS
            and 0 < plan.features_per_tree <= n_features,
            "its seed or the size of its samples is wrong",
        )
        if "weights" not in state.arrays:
            return plan
        weights = stored_array(state.arrays, "weights", np.float64, (plan.n_rows,), 0, LARGEST)
        require(np.count_nonzero(weights) >= plan.rows_per_tree, "too few of its rows have a weight")
        return dataclasses.replace(plan, weights=weights)


def isolation_scores(trees: Trees, values: Array, n_jobs: int | None) -> Array:
    sums = np.zeros((len(values), 1))
    add_leaf_values(trees, values, np.zeros(count_trees(trees), np.uint32), sums, n_jobs)
    return _as_scores(sums[:, 0], trees)


def _as_scores(sums_of_paths: Array, trees: Trees) -> Array:
    """-2 ** -(mean path length / that of an average row). A leaf already holds that ratio."""
    return -np.exp2(sums_of_paths / (-count_trees(trees) / trees.scale))


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class IsolationFit(Fit):
    trees: Trees
    plan: SubsamplePlan
    offset: float
    rarest_levels: Array | None = None  # by column; None without levels, and in format version 1

    @property
    def n_members(self) -> int:
        return count_trees(self.trees)

    def predict(self, values: Array, n_jobs: int | None) -> Array:
        """The scores, with an unseen level read as missing."""
        return isolation_scores(self.trees, values, n_jobs)

    def scores_with_unseen(self, values: Array, is_unseen: Array, n_jobs: int | None) -> Array:
        """For rows with levels that training did not hold. `is_unseen` has the shape of `values`."""
        fractions = np.zeros(self.n_features)
        for column, fraction in (self.schema.unseen_shares or {}).items():
            fractions[column] = fraction
        assert self.rarest_levels is not None
        values = np.where(is_unseen, self.rarest_levels, values)
        sums = sum_paths_with_unseen(
            self.trees, values, is_unseen, fractions, self.plan.rows_per_tree, n_jobs
        )
        return _as_scores(sums, self.trees)

    def to_state(self, for_file: bool) -> State:
        state = super().to_state(for_file).with_part("draws", self.plan.to_state())
        return state.plus(
            {"offset": self.offset}, pack_trees(self.trees) | {"rarest_levels": self.rarest_levels}
        )

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        header, arrays = state
        level_counts = shared.schema.level_counts
        require(shared.classes is None, "its classes do not fit its kind of model")
        require(-1 <= header["offset"] <= 0, "its offset is not a score")
        rarest = None
        if "rarest_levels" in arrays:
            rarest = stored_array(
                arrays, "rarest_levels", np.int64, level_counts.shape, 0, level_counts.sum()
            )
        return {
            "plan": SubsamplePlan.from_state(state.part("draws"), shared.n_features),
            "trees": unpack_trees(arrays, level_counts, 0),
            "offset": float(header["offset"]),
            "rarest_levels": rarest,
        }


def find_unseen(fit: IsolationFit, X: Any, values: Array) -> tuple[Array, Array]:
    """The rows with a level that training did not hold, and which of their cells those are.

    Such a level is numbered 0, as a missing one is, so only the table as it came tells them apart.
    """
    schema = fit.schema
    categories = [] if fit.rarest_levels is None else schema.levels
    columns = [column for column in categories if not values[:, column].all()]
    is_unseen = np.zeros(values.shape if columns else (0, 0), bool)
    if columns:
        source = open_table(X)
        positions = match_columns(schema, source, "IsolationForest", columns)
        for column, position in zip(columns, positions, strict=True):
            is_unseen[:, column] = (values[:, column] == 0) & (source.distinct(position).codes >= 0)
    rows = np.flatnonzero(is_unseen.any(axis=1))
    return rows, is_unseen[rows]
