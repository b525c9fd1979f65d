"""The record of a quantile forest: a forest, and the distribution of the targets in each leaf."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from bagwood.models.fit import Fit
from bagwood.models.forest.fit import ForestFit
from bagwood.models.state import State
from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.trees.format.nodes import is_leaf
from bagwood.trees.format.trees import Trees
from bagwood.trees.predict.leaf_distributions import (
    LEAST_PROBABILITY,
    LeafDistributions,
    as_atoms,
    find_quantiles,
)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class QuantileFit(ForestFit):
    leaves: LeafDistributions
    leaf_size: int | None = None  # if the forest chose it
    # For evenly spaced levels from 0 to 1, the levels at which to read the leaves.
    corrected_levels: Array | None = None

    def quantiles(self, values: Array, levels: Array, n_jobs: int | None) -> Array:
        """Of shape (n_rows, n_levels)."""
        if self.corrected_levels is not None:
            even_levels = np.linspace(0, 1, len(self.corrected_levels))
            levels = np.interp(levels, even_levels, self.corrected_levels)
        return find_quantiles(self.trees, self.leaves, values, levels, n_jobs)

    def merge(self, others: Sequence[Self]) -> Self:
        leaves = _join_distributions([fit.leaves for fit in (self, *others)])
        return dataclasses.replace(super().merge(others), leaves=leaves)

    def to_state(self, for_file: bool) -> State:
        targets, atoms, starts = self.leaves
        sizes = np.diff(starts)[is_leaf(self.trees.nodes)]
        arrays = {
            "targets": targets,
            "atom_counts": sizes.astype(np.min_scalar_type(sizes.max())),
            "atom_ranks": atoms["rank"].astype(np.min_scalar_type(len(targets))),
            "atom_shares": np.ascontiguousarray(atoms["probability"]),
            "corrected_levels": self.corrected_levels,
        }
        return super().to_state(for_file).plus({"leaf_size": self.leaf_size}, arrays)

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        fields = super()._restore_fields(state, shared)
        leaf_size = state.header.get("leaf_size")
        require(leaf_size is None or (type(leaf_size) is int and leaf_size > 0), "its leaf size is wrong")
        if "corrected_levels" in state.arrays:
            levels = stored_array(state.arrays, "corrected_levels", np.float64, (None,), 0, 1)
            require(len(levels) > 1 and (np.diff(levels) >= 0).all(), "its levels are not in order")
            fields["corrected_levels"] = levels
        return fields | {
            "leaves": _stored_distributions(state.arrays, fields["trees"]),
            "leaf_size": leaf_size,
        }


def _stored_distributions(arrays: Mapping[str, Array], trees: Trees) -> LeafDistributions:
    targets = stored_array(arrays, "targets", np.float64, (None,), -LARGEST, LARGEST)
    require((targets[1:] > targets[:-1]).all(), "its targets are not in order")
    leaves = is_leaf(trees.nodes)
    sizes = np.zeros(len(leaves), np.uint32)
    sizes[leaves] = stored_array(arrays, "atom_counts", np.uint32, (int(leaves.sum()),), 1)
    starts = starts_of(sizes)
    shape = (int(starts[-1]),)
    ranks = stored_array(arrays, "atom_ranks", np.uint32, shape, 0, len(targets) - 1)
    probabilities = stored_array(arrays, "atom_shares", np.float32, shape, LEAST_PROBABILITY, 1)
    return LeafDistributions(targets, as_atoms(ranks, probabilities), starts)


def _join_distributions(parts: list[LeafDistributions]) -> LeafDistributions:
    targets = np.unique(np.concatenate([part.targets for part in parts]))
    ranks = np.concatenate([targets.searchsorted(part.targets)[part.atoms["rank"]] for part in parts])
    probabilities = np.concatenate([part.atoms["probability"] for part in parts])
    sizes = np.concatenate([np.diff(part.starts) for part in parts])
    return LeafDistributions(targets, as_atoms(ranks, probabilities), starts_of(sizes))
