"""Ask a model what it would say of some rows, if some of their features had the values of other rows."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from bagwood.models.additive import as_additive
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans
from bagwood.tables.edit import with_cells_from
from bagwood.tables.schema import match_columns
from bagwood.tables.sources import open_table
from bagwood.trees.explain.partial_dependence import as_columns, ice_curves, mean_dependence
from bagwood.trees.format.tree_sum import TreeSum

_CELLS_IN_A_BATCH = 1 << 21

# By swept column, the row that lends its value to each point.
Donors = dict[int, Array]


class Probe:
    """A model and rows of a table. Sums of trees are swept; any other model predicts on copies."""

    def __init__(self, model: Any, X: Any) -> None:
        self.model, self.values, self.additive = model, model._align(X), as_additive(model)
        self.classes = model.classes_ if is_classifier(model) else None
        self._X, self._rows = X, np.arange(len(self.values))

    def of(self, rows: Array) -> "Probe":
        """The same, for only some of the rows. Any row of the table may still be a donor."""
        if np.array_equal(rows, self._rows):
            return self
        probe = copy.copy(self)
        probe._rows = rows
        vars(probe).pop("_columns", None)
        return probe

    @functools.cached_property
    def _columns(self) -> Array:
        return as_columns(self.values[self._rows])

    @functools.cached_property
    def _source(self) -> Any:
        return open_table(self._X)

    def _sweep(self, sweep: Callable[..., Array], tree_sum: TreeSum, donors: Donors) -> Array:
        settings = np.array([self.values[lenders, column] for column, lenders in donors.items()])
        return sweep(tree_sum, self._columns, list(donors), settings, self.model.n_jobs)

    def scores(self, donors: Donors) -> Array:
        """By row, point and output: the sum of the trees if there is one, and else the answers."""
        if self.additive is not None:
            return self._sweep(ice_curves, self.additive.tree_sum, donors)
        n_cells = len(next(iter(donors.values()))) * self._source.shape[1]
        batches = spans(len(self._rows), _CELLS_IN_A_BATCH // n_cells)
        return np.concatenate([self._predict(self._rows[start:stop], donors) for start, stop in batches])

    def mean_scores(self, donors: Donors) -> Array:
        """The mean of `scores` over the rows."""
        if self.additive is not None:
            return self._sweep(mean_dependence, self.additive.tree_sum, donors)
        return (self.scores(donors) / len(self._rows)).sum(axis=0)

    def answers(self, donors: Donors) -> Array:
        """By row, point and output: predictions, class probabilities or outlier scores."""
        return self._as_answers(self.scores(donors))

    def mean_answers(self, donors: Donors) -> Array:
        """The mean of `answers` over the rows, for a probe that `is_linear`."""
        return self._as_answers(self.mean_scores(donors)[None])[0]

    @property
    def is_linear(self) -> bool:
        """Whether a mean answer can be had without each row's own."""
        return self.additive is not None and self.additive.is_linear

    def _as_answers(self, scores: Array) -> Array:
        if self.additive is None:
            return scores
        return self.additive.answers(scores.reshape(-1, scores.shape[2])).reshape(*scores.shape[:2], -1)

    def _predict(self, rows: Array, donors: Donors) -> Array:
        # A member from another library needs the table in the form in which it came.
        model, n_points = self.model, len(next(iter(donors.values())))
        positions = match_columns(model._fitted.schema, self._source, type(model).__name__, donors)
        lenders = [np.tile(lenders, len(rows)) for lenders in donors.values()]
        table = with_cells_from(
            self._source, rows.repeat(n_points), dict(zip(positions, lenders, strict=True))
        )
        method = next(name for name in ("predict_proba", "score_samples", "predict") if hasattr(model, name))
        return getattr(model, method)(table).reshape(len(rows), n_points, -1)


def find_class(classes: Array | None, of_class: Any) -> int | None:
    """The position of the class that a chart was asked to show."""
    if of_class is None:
        return None
    if classes is None:
        raise ValueError(f"of_class is {of_class!r}, but this model has no classes. Leave it out.")
    if of_class not in (labels := list(classes)):
        raise ValueError(
            f"of_class is {of_class!r}, which is not one of the classes {classes.tolist()[:20]}."
        )
    return labels.index(of_class)
