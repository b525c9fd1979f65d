"""Quantile regression forests (Meinshausen 2006)."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from bagwood.models.fitted import Fitted, State
from bagwood.models.forests import RandomForestRegressor
from bagwood.runtime.compiling import Array
from bagwood.sampling import Bags
from bagwood.tables.stored import require, stored_array
from bagwood.tables.training import TrainingTable
from bagwood.trees.nodes import LARGEST, count_trees, starts_of
from bagwood.trees.quantiles import (
    ATOM,
    LEAST_SHARE,
    Distributions,
    as_atoms,
    find_quantiles,
    gather_distributions,
)
from bagwood.trees.stacking import require_room


@dataclasses.dataclass(kw_only=True)
class _FittedWithLeaves(Fitted):
    leaves: Distributions

    def to_state(self) -> State:
        header, arrays = super().to_state()
        targets, atoms, starts = self.leaves
        sizes = np.diff(starts)[self.trees.nodes["step"] <= 0]
        return header, arrays | {
            "targets": targets,
            "atom_counts": sizes.astype(np.min_scalar_type(sizes.max())),
            "atom_ranks": atoms["rank"].astype(np.min_scalar_type(len(targets))),
            "atom_shares": np.ascontiguousarray(atoms["share"]),
        }

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Mapping[str, Array]) -> "_FittedWithLeaves":
        forest = Fitted.from_state(header, arrays)
        targets = stored_array(arrays, "targets", np.float64, (None,), -LARGEST, LARGEST)
        require((targets[1:] > targets[:-1]).all(), "its targets are not in order")
        is_leaf = forest.trees.nodes["step"] <= 0
        sizes = np.zeros(len(is_leaf), np.uint32)
        sizes[is_leaf] = stored_array(arrays, "atom_counts", np.uint32, (int(is_leaf.sum()),), 1)
        starts = starts_of(sizes)
        shape = (int(starts[-1]),)
        atoms = as_atoms(
            stored_array(arrays, "atom_ranks", np.uint32, shape, 0, len(targets) - 1),
            stored_array(arrays, "atom_shares", np.float32, shape, LEAST_SHARE, 1),
        )
        return cls(**vars(forest), leaves=Distributions(targets, atoms, starts))


def _read_levels(quantiles: Any) -> Array:
    levels = np.asarray(quantiles)
    are_numbers = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size
    if not (are_numbers and ((levels >= 0) & (levels <= 1)).all()):
        raise ValueError(
            f"quantiles must be a number from 0 to 1, or a list of them such as [0.05, 0.5, 0.95], but is "
            f"{quantiles!r}."
        )
    return levels.astype(np.float64)


class QuantileForestRegressor(RandomForestRegressor):
    """A `RandomForestRegressor` whose leaves keep the distribution of their targets, not only the mean.

    It takes the same arguments and grows the same trees, and `predict` still gives the mean.
    """

    _FITTED: ClassVar[Any] = _FittedWithLeaves
    _SEVERAL_OUTPUTS = False

    def _complete(self, fitted: Fitted, table: TrainingTable, bags: Bags) -> Fitted:
        if fitted.training and fitted.training.is_mixed:
            raise ValueError(
                "A quantile forest's leaves hold the targets of one table, so warm_start=True needs the "
                "same rows, weights and bags as before. Set warm_start=False."
            )
        # An atom for each distinct row of a bag and a start for each node, held twice as they are joined.
        n_trees, n_atoms = count_trees(fitted.trees), min(bags.n_draws or bags.n_rows, bags.n_rows)
        require_room(n_trees, 2 * (ATOM.itemsize * n_atoms + 8 * len(fitted.trees.nodes) / n_trees))
        leaves = gather_distributions(fitted.trees, bags, table.values, table.target, self.n_jobs)
        return _FittedWithLeaves(**vars(fitted), leaves=leaves)

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """The target's quantiles for each row. All come from one distribution, so they never cross.

        Parameters
        ----------
        X : table
            The rows to predict.
        quantiles : float or list of float
            Each from 0 to 1.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            A single number gives a flat array.
        """
        fitted, levels = self._fitted, _read_levels(quantiles)
        found = find_quantiles(fitted.trees, fitted.leaves, self._align(X), levels.ravel(), self.n_jobs)
        return found if levels.ndim else found[:, 0]
