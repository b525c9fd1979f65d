"""How alike a forest finds rows, and which rows are like no other (Breiman 2001)."""

import dataclasses
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from bagwood.analysis.tuning.estimators import TunedForestClassifier, TunedForestRegressor
from bagwood.models.forest.random_forest import Forest
from bagwood.models.params.constraints import check_argument, whole_from
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.threads import spans
from bagwood.trees.explain.proximity import Neighbours, find_neighbours
from bagwood.views import charts
from bagwood.views.shown import Shown
from bagwood.views.tabular import ROWS_SHOWN

# For normal data, these turn the median and the mean absolute deviation into a standard deviation.
_PER_MEDIAN_DEVIATION, _PER_MEAN_DEVIATION = 1.4826, 1.2533
_SHARES_IN_A_BLOCK = 1 << 24


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Proximity(Shown):
    """Each row's nearest rows, and how far it stands from its class.

    Attributes
    ----------
    matrix : SciPy CSR matrix
        Rows by rows: the share of the trees in which the two meet in a leaf, for each row's nearest.
    outlier_score : array
        By row: 0 for a usual one, and the higher the stranger.
    """

    matrix: Any
    outlier_score: Array

    def _strangest_first(self) -> Array:
        return np.argsort(-self.outlier_score, kind="stable")

    def to_dict(self) -> dict[str, list[Any]]:
        """The rows from the strangest down. `nearest_row` is -1 for one that met no other."""
        rows, closeness = self._strangest_first(), self.matrix.max(axis=1).toarray().ravel()
        nearest = np.where(closeness > 0, np.asarray(self.matrix.argmax(axis=1)).ravel(), -1)
        return {
            "row": rows.tolist(),
            "outlier_score": self.outlier_score[rows].tolist(),
            "nearest_row": nearest[rows].tolist(),
            "proximity": closeness[rows].tolist(),
        }

    def _heading(self) -> str:
        return f"Proximity of {len(self.outlier_score):,} rows, the strangest first"

    def plot(self, ax: Any = None) -> Any:
        """The highest outlier scores."""
        rows = self._strangest_first()[:ROWS_SHOWN]
        names = [f"row {row}" for row in rows]
        return charts.ranked_bars(ax, names, self.outlier_score[rows], None, "Outlier score")


def proximity(model: Any, X: Any, n_neighbors: int = 10) -> Proximity:
    """Find each row's nearest among the other rows of `X`, which need not be the training table.

    Parameters
    ----------
    model : estimator
        A fitted forest, plain or tuned.
    X : table
        The rows to compare.
    n_neighbors : int
        How many to keep for each row. The outlier score uses all, whatever this is.

    Returns
    -------
    Proximity
    """
    model = snapshot(model)
    forest = model.forest_ if isinstance(model, TunedForestClassifier | TunedForestRegressor) else model
    if not isinstance(forest, Forest):
        raise ValueError(f"proximity needs one of bagwood's forests, but was given a {type(model).__name__}.")
    model._require_one_output("proximity")
    check_argument("n_neighbors", n_neighbors, whole_from(1))
    values, fitted = model._align(X), forest._fitted
    kinds = np.zeros(len(values), np.intp)
    if fitted.classes is not None:
        for start, stop in spans(len(values), _SHARES_IN_A_BLOCK // len(fitted.classes)):
            kinds[start:stop] = model._answers(values[start:stop]).argmax(axis=1)
    found = find_neighbours(fitted.trees, values, kinds, min(int(n_neighbors), len(values)), forest.n_jobs)
    return Proximity(_as_sparse(found, forest._n_members), _standardise_by_kind(1 / found.squares, kinds))


def _as_sparse(found: Neighbours, n_trees: int) -> Any:
    met, n_rows = found.counts > 0, len(found.counts)
    parts = found.counts[met] / n_trees, found.rows[met], starts_of(met.sum(axis=1))
    matrix = csr_matrix(parts, shape=(n_rows, n_rows))
    matrix.sort_indices()
    return matrix


def _standardise_by_kind(remoteness: Array, kinds: Array) -> Array:
    """Classes differ in size and in how tight they are, so a row is measured against its own."""
    _, kinds, sizes = np.unique(kinds, return_inverse=True, return_counts=True)
    excess = remoteness - _medians(remoteness, kinds, sizes)[kinds]
    deviations = np.abs(excess)
    scales = _PER_MEDIAN_DEVIATION * _medians(deviations, kinds, sizes)
    scales = np.where(scales > 0, scales, _PER_MEAN_DEVIATION * np.bincount(kinds, deviations) / sizes)
    return excess / np.where(scales > 0, scales, 1)[kinds]


def _medians(numbers: Array, kinds: Array, sizes: Array) -> Array:
    order = np.argsort(numbers)
    order = order[np.argsort(kinds[order].astype(np.min_scalar_type(len(sizes))), kind="stable")]
    starts = starts_of(sizes)[:-1]
    return (numbers[order[starts + (sizes - 1) // 2]] + numbers[order[starts + sizes // 2]]) / 2
