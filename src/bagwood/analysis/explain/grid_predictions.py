"""Predict rows with some of their features set to each point of a grid.

A point is given by donors: the rows that hold its values. So a value keeps the type that it has in the table.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector

from bagwood.analysis.evaluation.metrics import predictions_of
from bagwood.models.access import align_rows, fit_of
from bagwood.models.additive import Additive
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans
from bagwood.tables.adapters.source import Source
from bagwood.tables.edit import with_cells_from
from bagwood.tables.schema import match_columns
from bagwood.tables.sources import open_table
from bagwood.trees.explain.partial_dependence import as_columns, ice_curves, mean_dependence
from bagwood.trees.format.tree_sum import TreeSum

_CELLS_IN_A_BATCH = 1 << 21

# By column of the grid, the donor of each point's value.
Donors = dict[int, Array]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class GridPredictor:
    """Compiled code takes a sum of trees over the grid. Any other model predicts on altered copies."""

    model: Any
    additive: Additive | None
    classes: Array | None
    X: Any  # the table as it came
    values: Array  # the same, as aligned numbers
    rows: Array  # those to predict; any row of the table may be a donor

    @classmethod
    def of(cls, model: Any, X: Any) -> Self:
        values = align_rows(model, X)
        return cls(
            model=model,
            additive=fit_of(model).additive(),
            classes=model.classes_ if is_classifier(model) else None,
            X=X,
            values=values,
            rows=np.arange(len(values)),
        )

    def for_rows(self, rows: Array) -> Self:
        return self if np.array_equal(rows, self.rows) else dataclasses.replace(self, rows=rows)

    @property
    def is_linear(self) -> bool:
        """Whether the mean prediction can be had without each row's own."""
        return self.additive is not None and self.additive.is_linear

    def scores(self, donors: Donors) -> Array:
        """The sums of the trees, or any other model's predictions, as (n_rows, n_points, n_outputs)."""
        if self.additive is not None:
            return self._run_kernel(ice_curves, self.additive.tree_sum, donors)
        cells_for_a_row = _count_points(donors) * self._source.shape[1]
        batches = spans(len(self.rows), _CELLS_IN_A_BATCH // cells_for_a_row)
        return np.concatenate(
            [self._predict_copies(self.rows[start:stop], donors) for start, stop in batches]
        )

    def mean_scores(self, donors: Donors) -> Array:
        """The mean of `scores` over the rows."""
        if self.additive is not None:
            return self._run_kernel(mean_dependence, self.additive.tree_sum, donors)
        return (self.scores(donors) / len(self.rows)).sum(axis=0)

    def predictions(self, donors: Donors) -> Array:
        """Numbers, class probabilities or outlier scores, as (n_rows, n_points, n_outputs)."""
        return self._as_predictions(self.scores(donors))

    def mean_predictions(self, donors: Donors) -> Array:
        """The mean of `predictions` over the rows, if `is_linear`."""
        return self._as_predictions(self.mean_scores(donors)[None])[0]

    @functools.cached_property
    def _columns(self) -> Array:
        return as_columns(self.values[self.rows])

    @functools.cached_property
    def _source(self) -> Source:
        return open_table(self.X)

    def _run_kernel(self, kernel: Callable[..., Array], tree_sum: TreeSum, donors: Donors) -> Array:
        grid = np.array([self.values[rows, column] for column, rows in donors.items()])
        return kernel(tree_sum, self._columns, list(donors), grid, self.model.n_jobs)

    def _as_predictions(self, scores: Array) -> Array:
        if self.additive is None:
            return scores
        n_rows, n_points, n_outputs = scores.shape
        return self.additive.predictions(scores.reshape(-1, n_outputs)).reshape(n_rows, n_points, -1)

    def _predict_copies(self, rows: Array, donors: Donors) -> Array:
        """A member from another library needs the table in the form in which it came."""
        model = self.model
        n_points = _count_points(donors)
        positions = match_columns(fit_of(model).schema, self._source, type(model).__name__, donors)
        donors_by_position = {
            position: np.tile(its_donors, len(rows))
            for position, its_donors in zip(positions, donors.values(), strict=True)
        }
        copies = with_cells_from(self._source, rows.repeat(n_points), donors_by_position)
        predictions = (
            model.score_samples(copies) if is_outlier_detector(model) else predictions_of(model, copies)
        )
        return predictions.reshape(len(rows), n_points, -1)


def _count_points(donors: Donors) -> int:
    return len(next(iter(donors.values())))
