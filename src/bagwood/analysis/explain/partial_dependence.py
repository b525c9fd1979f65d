"""How does the answer change with a feature? Partial dependence, and the rows' own curves."""

import dataclasses
import math
from typing import Any

import numpy as np

from bagwood.analysis.explain.grid_predictions import Donors, Probe, find_class
from bagwood.models.additive import require_model
from bagwood.models.params.constraints import NONE, check_argument, whole_from
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans
from bagwood.tables.columns import find_columns
from bagwood.tables.schema import Schema
from bagwood.tables.sparse import refuse_sparse
from bagwood.tables.training.table import read_weights
from bagwood.views import dependence_charts
from bagwood.views.shown import Shown

_POINTS_FOR_ONE, _POINTS_FOR_TWO = 50, 20
_ANSWERS_IN_A_BATCH, _ANSWERS_KEPT = 1 << 22, 1 << 25
# The grid stops short of the outliers, which would squeeze the rest of a chart.
_TAIL = 0.01


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class PartialDependence(Shown):
    """A model's answers on a grid of one or two features' values.

    Attributes
    ----------
    features : array
        Their names.
    grid : array, or a pair of arrays for two features
        The values, as numbers, dates, durations or levels.
    average : array
        The mean answer: an axis for each feature, and then one for the classes if there are any.
    individual : array
        Each row's own answers: by row, and then as `average`.
    rows : array
        The positions in `X` of those rows: all, unless their curves would pass 256 MB.
    classes : array or None
    scale : str
        "prediction", "probability" or "score".
    """

    features: Array
    grid: Any
    average: Array
    individual: Array
    rows: Array
    classes: Array | None
    scale: str

    @property
    def _grids(self) -> list[Array]:
        return list(self.grid) if len(self.features) == 2 else [self.grid]

    def _heading(self) -> str:
        return f"The average {self.scale} with every row's {' and '.join(self.features)} set to each value."

    def to_dict(self) -> dict[str, list[Any]]:
        points = np.meshgrid(*self._grids, indexing="ij")
        table = {name: cells.ravel().tolist() for name, cells in zip(self.features, points, strict=True)}
        titles = ["average"] if self.classes is None else [f"P({label})" for label in self.classes]
        for title, averages in zip(titles, self.average.reshape(-1, len(titles)).T, strict=True):
            table[title if title not in table else f"{title} {self.scale}"] = averages.tolist()
        return table

    def plot(self, ax: Any = None, of_class: Any = None) -> Any:
        """The average over some rows' own curves, or a map for two features.

        Of two classes it shows the second. Of more, `of_class` chooses one; by default, a curve is
        drawn for each of those that change most, and a map for the first of these.
        """
        chosen = find_class(self.classes, of_class)
        average, individual, label = self.average, self.individual, self.scale
        if self.classes is not None:
            by_change = np.argsort(-np.ptp(average.reshape(-1, len(self.classes)), axis=0), kind="stable")
            if chosen is None and len(self.classes) > 2 and len(self.features) == 1:
                return dependence_charts.class_curves(
                    ax, self.features[0], self.grid, average[:, by_change], self.classes[by_change]
                )
            if chosen is None:
                chosen = 1 if len(self.classes) == 2 else by_change[0]
            average, individual = average[..., chosen], individual[..., chosen]
            label = f"{label} of {self.classes[chosen]}"
        if len(self.features) == 2:
            return dependence_charts.surface(ax, self.features, self._grids, average, label)
        return dependence_charts.curves(ax, self.features[0], self.grid, average, individual, label)


def partial_dependence(
    model: Any, X: Any, features: Any, *, grid_resolution: int | None = None, sample_weight: Any = None
) -> PartialDependence:
    """Set one or two features to each value of a grid in every row of `X`, and average the model's answers.

    Parameters
    ----------
    model : estimator
        Any fitted one of bagwood's. A classifier's answers are its probabilities, and an isolation
        forest's are its scores.
    X : table
        The rows to alter. The grid is made of values that occur in them.
    features : str, int or list
        A column's name or position, or a list of one or two.
    grid_resolution : int, optional
        The most values of each feature: by default 50 for one feature and 20 for two.
    sample_weight : array or series, optional
        How much each row counts in the average and the grid. For a weighted fit, pass its weights.

    Returns
    -------
    PartialDependence
    """
    model = snapshot(model)
    require_model(model, "partial_dependence")
    check_argument("grid_resolution", grid_resolution, NONE | whole_from(2))
    schema: Schema = model._fitted.schema
    columns = _find_features(schema, features)
    refuse_sparse(X, "partial_dependence")
    probe, n_points = Probe(model, X), grid_resolution or (_POINTS_FOR_ONE, _POINTS_FOR_TWO)[len(columns) - 1]
    weights = read_weights(sample_weight, len(probe.values))
    weights = np.ones(len(probe.values)) if weights is None else weights / weights.max()
    lenders = [_choose_grid(schema, column, probe.values[:, column], weights, n_points) for column in columns]
    grids = [
        _as_given(schema, column, probe.values[rows, column])
        for column, rows in zip(columns, lenders, strict=True)
    ]
    donors = {
        column: rows.ravel()
        for column, rows in zip(columns, np.meshgrid(*lenders, indexing="ij"), strict=True)
    }
    shape = (*map(len, grids), *(() if probe.classes is None else probe.classes.shape))
    average, individual, rows = _average_curves(probe, donors, shape, weights)
    scale = "score" if hasattr(model, "score_samples") else "prediction"
    return PartialDependence(
        np.array(schema.display_names, object)[columns],
        tuple(grids) if len(grids) == 2 else grids[0],
        average,
        individual,
        rows,
        probe.classes,
        scale if probe.classes is None else "probability",
    )


def _find_features(schema: Schema, features: Any) -> list[int]:
    listed = [features] if np.isscalar(features) else features
    columns = find_columns(listed, schema.display_names, len(schema.kinds), "features")
    if len(columns) not in (1, 2) or len(set(columns)) < len(columns):
        raise ValueError(f"features must be one column or two different ones, but is {features!r}.")
    return columns


def _choose_grid(schema: Schema, column: int, cells: Array, weights: Array, n_points: int) -> Array:
    """Rows that hold the grid's values, in order: the commonest levels, or quantiles of the numbers."""
    is_category = schema.kinds[column] == "category"
    is_known = cells != 0 if is_category else np.isfinite(cells)
    rows = np.flatnonzero(is_known & (weights > 0))
    if not len(rows):
        raise ValueError(
            f"{schema.title(column)} holds no known, finite value in X to make a grid of. Pass rows that do."
        )
    _, firsts, places = np.unique(cells[rows], return_index=True, return_inverse=True)
    counts = np.bincount(places, weights[rows])
    if is_category or len(counts) <= n_points:
        return rows[firsts[np.sort(np.argsort(-counts, kind="stable")[:n_points])]]
    chosen = np.unique(
        np.searchsorted(counts.cumsum(), np.linspace(_TAIL, 1 - _TAIL, n_points) * counts.sum())
    )
    # Where one value fills most of a column, the points left over are spread among the other values.
    spare = np.linspace(_TAIL, 1 - _TAIL, n_points - len(chosen) + 2)[1:-1] * len(counts)
    return rows[firsts[np.union1d(chosen, spare.astype(np.intp))]]


def _as_given(schema: Schema, column: int, cells: Array) -> Array:
    """Numbers from an aligned table as the levels, dates or durations that they stand for."""
    kind = schema.kinds[column]
    if kind == "category":
        return np.array([schema.level_of(column, number) for number in cells], object)
    if kind == "number":
        return cells.astype(np.float64)
    return np.round(cells * 1e6).astype(np.int64).view("M8[us]" if kind == "date" else "m8[us]")


def _average_curves(
    probe: Probe, donors: Donors, shape: tuple[int, ...], weights: Array
) -> tuple[Array, Array, Array]:
    """The average over all the rows, the curves that are kept, and their rows."""
    (n_rows, n_columns), size = probe.values.shape, math.prod(shape)
    kept = np.arange(n_rows)
    if n_rows * size > _ANSWERS_KEPT:
        kept = np.sort(np.random.default_rng(0).choice(n_rows, max(1, _ANSWERS_KEPT // size), replace=False))
    individual = np.empty((len(kept), *shape))
    for start, stop in spans(len(kept), _ANSWERS_IN_A_BATCH // max(size, n_columns)):
        individual[start:stop] = probe.of(kept[start:stop]).answers(donors).reshape(-1, *shape)
    # Weighed before they are summed, so that no sum overflows.
    shares = weights / weights.sum()
    average = np.einsum("i,i...->...", shares[kept], individual)
    others = np.delete(np.arange(n_rows), kept)
    is_summed_at_once = probe.is_linear and weights.min() == 1
    for start, stop in spans(
        len(others), _ANSWERS_IN_A_BATCH // max(size * (not is_summed_at_once), n_columns)
    ):
        rows = others[start:stop]
        if is_summed_at_once:
            average += probe.of(rows).mean_answers(donors).reshape(shape) * shares[rows].sum()
        else:
            average += np.einsum("i,i...->...", shares[rows], probe.of(rows).answers(donors)).reshape(shape)
    return average, individual, kept
