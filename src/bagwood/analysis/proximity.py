"""How alike a forest finds rows, and which rows are like no other (Breiman 2001)."""

import dataclasses
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from bagwood.analysis.tuning.estimators import TunedForest
from bagwood.models.access import align_rows, fit_of, require_one_output
from bagwood.models.base import Model, predicted_classes
from bagwood.models.forest.base import BaseForest
from bagwood.models.forest.fit import ForestFit
from bagwood.models.params.constraints import check_argument, whole_from
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array, starts_of
from bagwood.trees.explain.proximity import Neighbours, find_neighbours
from bagwood.views import charts
from bagwood.views.shown import Shown
from bagwood.views.tabular import ROWS_SHOWN
from bagwood.views.text import with_article

# For normal data, these turn the median and the mean absolute deviation into a standard deviation.
_PER_MEDIAN_DEVIATION = 1.4826
_PER_MEAN_DEVIATION = 1.2533


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Proximity(Shown):
    """Each row's nearest rows, and how far it stands from its class.

    Attributes
    ----------
    matrix : SciPy CSR matrix
        Rows by rows: the fraction of the trees in which the two share a leaf, for each row's nearest.
    outlier_score : array
        By row: 0 for a usual one, and the higher the stranger.
    """

    matrix: Any
    outlier_score: Array

    def _strangest_first(self) -> Array:
        return np.argsort(-self.outlier_score, kind="stable")

    def to_dict(self) -> dict[str, list[Any]]:
        """The rows from the strangest down. `nearest_row` is -1 for one that shares no leaf."""
        rows = self._strangest_first()
        highest = self.matrix.max(axis=1).toarray().ravel()
        nearest = np.where(highest > 0, np.asarray(self.matrix.argmax(axis=1)).ravel(), -1)
        return {
            "row": rows.tolist(),
            "outlier_score": self.outlier_score[rows].tolist(),
            "nearest_row": nearest[rows].tolist(),
            "proximity": highest[rows].tolist(),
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
        Any fitted forest but an isolation forest.
    X : table
        The rows to compare.
    n_neighbors : int
        How many to keep for each row. The outlier score uses all, whatever this is.

    Returns
    -------
    Proximity
    """
    model = snapshot(model)
    if not isinstance(model, BaseForest | TunedForest):
        raise ValueError(
            f"proximity needs one of bagwood's forests, but was given {with_article(type(model).__name__)}."
        )
    require_one_output(model, "proximity")
    check_argument("n_neighbors", n_neighbors, whole_from(1))
    forest: Model[Any] = model
    fit: ForestFit = fit_of(forest)
    values = align_rows(model, X)
    # For numbers, all the rows count as one class.
    labels = predicted_classes(fit, values, model.n_jobs) if fit.n_classes else np.zeros(len(values), np.intp)
    n_kept = min(int(n_neighbors), len(values))
    neighbours = find_neighbours(fit.trees, values, labels, n_kept, model.n_jobs)
    # Breiman's raw outlier score is 1 / (the sum of a row's squared proximities within its class).
    outlier_score = _standardise_by_class(1 / neighbours.squares, labels)
    return Proximity(_as_sparse(neighbours, fit.n_members), outlier_score)


def _as_sparse(neighbours: Neighbours, n_trees: int) -> Any:
    n_rows = len(neighbours.counts)
    is_neighbour = neighbours.counts > 0
    proximities = neighbours.counts[is_neighbour] / n_trees
    row_starts = starts_of(is_neighbour.sum(axis=1))
    matrix = csr_matrix((proximities, neighbours.rows[is_neighbour], row_starts), shape=(n_rows, n_rows))
    matrix.sort_indices()
    return matrix


def _standardise_by_class(scores: Array, labels: Array) -> Array:
    """Classes differ in size and in how tight they are, so a row is measured against its own."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    centred = scores - _medians_by_class(scores, labels, sizes)[labels]
    deviations = np.abs(centred)
    from_median = _PER_MEDIAN_DEVIATION * _medians_by_class(deviations, labels, sizes)
    from_mean = _PER_MEAN_DEVIATION * np.bincount(labels, deviations) / sizes
    scales = np.where(from_median > 0, from_median, from_mean)
    return centred / np.where(scales > 0, scales, 1)[labels]


def _medians_by_class(numbers: Array, labels: Array, sizes: Array) -> Array:
    order = np.argsort(numbers)
    small_labels = labels[order].astype(np.min_scalar_type(len(sizes)))  # NumPy radix-sorts small integers.
    order = order[np.argsort(small_labels, kind="stable")]
    starts = starts_of(sizes)[:-1]
    lower = numbers[order[starts + (sizes - 1) // 2]]
    upper = numbers[order[starts + sizes // 2]]
    return (lower + upper) / 2
