"""Partial dependence of the predictions on a feature or two, and each row's own curve (ICE)."""

import dataclasses
import math
from typing import Any

import numpy as np
from sklearn.base import is_outlier_detector

from bagwood.analysis.explain.checks import find_class, require_model
from bagwood.analysis.explain.grid_predictions import Donors, GridPredictor
from bagwood.models.access import fit_of
from bagwood.models.params.constraints import NONE, check_argument, whole_from
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans
from bagwood.tables.columns import find_columns
from bagwood.tables.schema import Schema
from bagwood.tables.sparse import refuse_sparse
from bagwood.tables.training.columns import read_weights
from bagwood.views import dependence_charts
from bagwood.views.calendar_order import calendar_order
from bagwood.views.shown import Shown

_POINTS_FOR_ONE = 50
_POINTS_FOR_TWO = 20
_PREDICTIONS_IN_A_BATCH = 1 << 22
_PREDICTIONS_KEPT = 1 << 25
# The grid stops short of the outliers, which would squeeze the rest of a chart.
_TAIL = 0.01


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class PartialDependence(Shown):
    """A model's predictions on a grid of one or two features' values.

    Attributes
    ----------
    features : array
        Their names.
    grid : array, or a pair of arrays for two features
        The values, as numbers, dates, durations or levels. Months and weekdays are in their own order.
    average : array
        The mean prediction: an axis for each feature, and then one for the classes if there are any.
    individual : array
        Each row's own predictions: by row, and then as `average`.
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
        average = self.average
        individual = self.individual
        label = self.scale
        if self.classes is not None:
            n_classes = len(self.classes)
            changes = np.ptp(average.reshape(-1, n_classes), axis=0)
            by_change = np.argsort(-changes, kind="stable")
            if chosen is None and n_classes > 2 and len(self.features) == 1:
                return dependence_charts.class_curves(
                    ax, self.features[0], self.grid, average[:, by_change], self.classes[by_change]
                )
            if chosen is None:
                chosen = 1 if n_classes == 2 else by_change[0]
            average = average[..., chosen]
            individual = individual[..., chosen]
            label = f"{label} of {self.classes[chosen]}"
        if len(self.features) == 2:
            return dependence_charts.surface(ax, self.features, self._grids, average, label)
        return dependence_charts.curves(ax, self.features[0], self.grid, average, individual, label)


def partial_dependence(
    model: Any, X: Any, features: Any, *, grid_resolution: int | None = None, sample_weight: Any = None
) -> PartialDependence:
    """Set one or two features to each value of a grid in every row of `X`, and average the predictions.

    Parameters
    ----------
    model : estimator
        Any fitted one of bagwood's. A classifier gives its probabilities, and an isolation forest its
        scores.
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
    schema: Schema = fit_of(model).schema
    columns = _find_features(schema, features)
    refuse_sparse(X, "partial_dependence")
    predictor = GridPredictor.of(model, X)
    values = predictor.values
    weights = read_weights(sample_weight, len(values))
    weights = np.ones(len(values)) if weights is None else weights / weights.max()

    n_points = grid_resolution or (_POINTS_FOR_ONE if len(columns) == 1 else _POINTS_FOR_TWO)
    axes = {
        column: _choose_donors(schema, column, values[:, column], weights, n_points) for column in columns
    }
    grids = [_as_given(schema, column, values[rows, column]) for column, rows in axes.items()]
    mesh = np.meshgrid(*axes.values(), indexing="ij")
    donors = {column: rows.ravel() for column, rows in zip(columns, mesh, strict=True)}

    curve_shape = tuple(map(len, grids))
    if predictor.classes is not None:
        curve_shape += predictor.classes.shape
    average, individual, rows = _average_curves(predictor, donors, curve_shape, weights)
    return PartialDependence(
        features=np.array(schema.display_names, object)[columns],
        grid=tuple(grids) if len(grids) == 2 else grids[0],
        average=average,
        individual=individual,
        rows=rows,
        classes=predictor.classes,
        scale=_name_of_scale(predictor),
    )


def _name_of_scale(predictor: GridPredictor) -> str:
    if predictor.classes is not None:
        return "probability"
    if fit_of(predictor.model).is_survival:
        return "risk"
    return "score" if is_outlier_detector(predictor.model) else "prediction"


def _find_features(schema: Schema, features: Any) -> list[int]:
    listed = [features] if np.isscalar(features) else features
    columns = find_columns(listed, schema.display_names, len(schema.kinds), "features")
    if len(columns) not in (1, 2) or len(set(columns)) < len(columns):
        raise ValueError(f"features must be one column or two different ones, but is {features!r}.")
    return columns


def _choose_donors(schema: Schema, column: int, cells: Array, weights: Array, n_points: int) -> Array:
    """Rows that hold the grid's values, in order: the commonest levels, or quantiles of the numbers."""
    is_category = schema.kinds[column] == "category"
    is_known = cells != 0 if is_category else np.isfinite(cells)
    rows = np.flatnonzero(is_known & (weights > 0))
    if not len(rows):
        raise ValueError(
            f"{schema.title(column)} holds no known, finite value in X to make a grid of. Pass rows that do."
        )
    _, firsts, ranks = np.unique(cells[rows], return_index=True, return_inverse=True)
    donors = rows[firsts]  # of each distinct value, from the lowest up
    counts = np.bincount(ranks, weights[rows])
    if is_category or len(counts) <= n_points:
        commonest = np.argsort(-counts, kind="stable")[:n_points]
        donors = donors[np.sort(commonest)]
        return (
            donors[calendar_order(_as_given(schema, column, cells[donors]).tolist())]
            if is_category
            else donors
        )
    fractions = np.linspace(_TAIL, 1 - _TAIL, n_points)
    quantiles = np.unique(np.searchsorted(counts.cumsum(), fractions * counts.sum()))
    # Where one value fills most of a column, the points left over are spread among the other values.
    n_spare = n_points - len(quantiles)
    spare = np.linspace(_TAIL, 1 - _TAIL, n_spare + 2)[1:-1] * len(counts)
    return donors[np.union1d(quantiles, spare.astype(np.intp))]


def _as_given(schema: Schema, column: int, cells: Array) -> Array:
    """Numbers from an aligned table as the levels, dates or durations that they stand for."""
    kind = schema.kinds[column]
    if kind == "category":
        return np.array([schema.level_of(column, number) for number in cells], object)
    if kind == "number":
        return cells.astype(np.float64)
    return np.round(cells * 1e6).astype(np.int64).view("M8[us]" if kind == "date" else "m8[us]")


def _average_curves(
    predictor: GridPredictor, donors: Donors, curve_shape: tuple[int, ...], weights: Array
) -> tuple[Array, Array, Array]:
    """The average over all the rows, the curves that are kept, and their rows."""
    n_rows, n_columns = predictor.values.shape
    curve_size = math.prod(curve_shape)
    rows_in_a_batch = _PREDICTIONS_IN_A_BATCH // max(curve_size, n_columns)

    kept = _rows_to_keep(n_rows, curve_size)
    individual = np.empty((len(kept), *curve_shape))
    for start, stop in spans(len(kept), rows_in_a_batch):
        curves = predictor.for_rows(kept[start:stop]).predictions(donors)
        individual[start:stop] = curves.reshape(-1, *curve_shape)
    # The curves are weighted before they are summed, so that no sum overflows.
    fractions = weights / weights.sum()
    average = _weighted_sum(fractions[kept], individual)

    others = np.delete(np.arange(n_rows), kept)
    needs_no_curves = predictor.is_linear and weights.min() == 1
    if needs_no_curves:
        rows_in_a_batch = _PREDICTIONS_IN_A_BATCH // n_columns
    for start, stop in spans(len(others), rows_in_a_batch):
        batch = predictor.for_rows(others[start:stop])
        if needs_no_curves:
            total = batch.mean_predictions(donors) * fractions[batch.rows].sum()
        else:
            total = _weighted_sum(fractions[batch.rows], batch.predictions(donors))
        average += total.reshape(curve_shape)
    return average, individual, kept


def _rows_to_keep(n_rows: int, curve_size: int) -> Array:
    if n_rows * curve_size <= _PREDICTIONS_KEPT:
        return np.arange(n_rows)
    n_kept = max(1, _PREDICTIONS_KEPT // curve_size)
    return np.sort(np.random.default_rng(0).choice(n_rows, n_kept, replace=False))


def _weighted_sum(weights: Array, curves: Array) -> Array:
    return np.einsum("i,i...->...", weights, curves)
