"""All that the fit of an isolation forest leaves behind, and its form in a model file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwood.models.tree.fit import State
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.sampling import subsampler
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import MAX_ROWS
from bagwood.trees.format.serialize import pack_trees, unpack_trees
from bagwood.trees.format.trees import Trees
from bagwood.trees.isolation.grower import Subsamples

# Rows, features and cuts each get a seed of their own. A user's seed leaves the top bit free.
_FOR_FEATURES, _FOR_CUTS = 1 << 63, 2**64 - 1


@dataclasses.dataclass(frozen=True)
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


@dataclasses.dataclass(frozen=True)
class IsolationFit:
    """The fit of an isolation forest."""

    schema: Schema
    trees: Trees
    draws: SubsamplePlan
    offset: float
    classes: None = None
    rarest_levels: Array | None = None  # by column; None without levels, and in format version 1

    def to_state(self) -> State:
        draws, arrays = dict(vars(self.draws)), pack_trees(self.trees)
        if (weights := draws.pop("weights")) is not None:
            arrays["weights"] = weights
        if self.rarest_levels is not None:
            arrays["rarest_levels"] = self.rarest_levels
        return {"schema": self.schema.to_json(), "draws": draws, "offset": self.offset}, arrays

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Mapping[str, Array]) -> "IsolationFit":
        schema, draws = Schema.from_json(header["schema"]), SubsamplePlan(**header["draws"], weights=None)
        sizes = draws.seed, draws.n_rows, draws.rows_per_tree, draws.features_per_tree
        require(
            all(type(size) is int for size in sizes)
            and type(draws.replace) is bool
            and 0 <= draws.seed < 2**63
            and 0 < draws.rows_per_tree <= draws.n_rows <= MAX_ROWS
            and 0 < draws.features_per_tree <= len(schema.kinds),
            "its seed or the size of its samples is wrong",
        )
        if "weights" in arrays:
            weights = stored_array(arrays, "weights", np.float64, (draws.n_rows,), 0, LARGEST)
            require(np.count_nonzero(weights) >= draws.rows_per_tree, "too few of its rows have a weight")
            draws = dataclasses.replace(draws, weights=weights)
        require(-1 <= header["offset"] <= 0, "its offset is not a score")
        rarest, shape = None, (len(schema.kinds),)
        if "rarest_levels" in arrays:
            rarest = stored_array(arrays, "rarest_levels", np.int64, shape, 0, schema.level_counts.sum())
        trees = unpack_trees(arrays, schema.level_counts, 0)
        return cls(schema, trees, draws, float(header["offset"]), rarest_levels=rarest)
