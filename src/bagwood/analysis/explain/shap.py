"""Why this prediction? Each feature's share of it, as a Shapley value."""

import dataclasses
import functools
import math
import weakref
from typing import Any, NamedTuple

import numpy as np

from bagwood.analysis.explain.grid_predictions import find_class
from bagwood.models.additive import Additive, as_additive, require_model
from bagwood.models.bagging.estimators import Bagging
from bagwood.models.params.constraints import Allowed, check_argument, is_whole, whole_from
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.tables.schema import Schema
from bagwood.tables.sparse import refuse_sparse
from bagwood.tables.values import describe
from bagwood.trees.explain.shap_runner import ShapRunner
from bagwood.views import shap_charts
from bagwood.views.charts import ranked_bars
from bagwood.views.shown import Shown
from bagwood.views.tabular import format_number

_SCALES = {
    "identity": "prediction",
    "shares": "probability",
    "log": "log of the prediction",
    "logit": "log odds",
    "softmax": "raw score",
}


class Reasons(NamedTuple):
    """By row, its main reasons, the strongest first."""

    features: Array
    values: Array


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class ShapValues(Shown):
    """Each feature's share of each row's answer. A row's values and its base value add up to that answer.

    Attributes
    ----------
    values : array
        By row and feature, and by class if each class has an answer.
    base_values : array
        By row, and by class likewise.
    classes, predicted : array or None
        The classes, and by row the position of the one that is predicted.
    scale : str
        What the values add up to, such as "probability" or "log odds".
    data, schema
        The rows as numbers, and the schema that made them so.
    """

    values: Array
    base_values: Array
    classes: Array | None
    predicted: Array | None
    scale: str
    data: Array
    schema: Schema

    @functools.cached_property
    def features(self) -> Array:
        """The columns' names."""
        return np.array(self.schema.display_names, object)

    def _heading(self) -> str:
        rows = "1 row" if len(self.values) == 1 else f"{len(self.values):,} rows"
        return f"How far each feature moves the {self.scale}, on average over {rows}."

    def _sizes(self) -> Array:
        """By feature, the mean absolute value over the rows and the classes."""
        return np.abs(self.values).mean(axis=0).reshape(len(self.features), -1).mean(axis=1)

    def to_dict(self) -> dict[str, list[Any]]:
        sizes = self._sizes()
        order = np.argsort(-sizes, kind="stable")
        return {"feature": self.features[order].tolist(), "mean_absolute_value": sizes[order].tolist()}

    def _towards(self, rows: Array, chosen: Any) -> tuple[Array, Array]:
        """Some rows' values and base values, for one class or a class for each."""
        if self.values.ndim == 3:
            return self.values[rows, :, chosen], self.base_values[rows, chosen]
        # The log odds of the first of two classes are minus those of the second.
        signs = np.where(np.equal(chosen, 0), -1.0, 1.0)
        return self.values[rows] * signs.reshape(-1, 1), self.base_values[rows] * signs

    def _scale_for(self, chosen: int | None) -> str:
        return self.scale if self.classes is None else f"{self.scale} of {self.classes[chosen]}"

    def reasons(self, k: int = 3) -> Reasons:
        """Each row's k features of largest absolute value, or all if there are fewer.

        With classes, a positive value speaks for the class that the model predicts for the row.
        """
        check_argument("k", k, whole_from(1))
        values, _ = self._towards(np.arange(len(self.values)), self.predicted)
        order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :k]
        return Reasons(self.features[order], np.take_along_axis(values, order, axis=1))

    def plot(self, ax: Any = None, max_features: int = 12, of_class: Any = None) -> Any:
        """A dot for each row and leading feature. Over two classes: bars, unless `of_class` names one."""
        check_argument("max_features", max_features, whole_from(1))
        chosen = find_class(self.classes, of_class)
        if chosen is None and self.classes is not None:
            if len(self.classes) > 2:
                names, sizes = (column[:max_features] for column in self.to_dict().values())
                return ranked_bars(ax, names, sizes, None, f"Mean absolute SHAP value ({self.scale})")
            chosen = len(self.classes) - 1
        values, _ = self._towards(np.arange(len(self.values)), chosen)
        shown = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:max_features]
        has_order = [self.schema.kinds[column] != "category" for column in shown]
        cells = np.where(has_order, self.data[:, shown], np.nan)
        return shap_charts.swarm(ax, self.features[shown], values[:, shown], cells, self._scale_for(chosen))

    def plot_row(self, row: int = 0, ax: Any = None, max_features: int = 10, of_class: Any = None) -> Any:
        """The steps from the base value to one row's answer, for its predicted class or `of_class`."""
        n_rows = len(self.values)
        is_a_row = Allowed(
            lambda value: is_whole(value) and -n_rows <= value < n_rows, f"a position from 0 to {n_rows - 1}"
        )
        check_argument("row", row, is_a_row)
        check_argument("max_features", max_features, whole_from(1))
        chosen = find_class(self.classes, of_class)
        if chosen is None and self.predicted is not None:
            chosen = self.predicted[row]
        (values,), (base,) = self._towards(np.array([row]), chosen)
        shown, rest = np.split(np.argsort(-np.abs(values), kind="stable"), [max_features])
        labels = [f"{self.features[column]} = {self._cell(row, column)}" for column in shown]
        steps = list(values[shown])
        if len(rest):
            labels.append(f"{len(rest):,} more")
            steps.append(values[rest].sum())
        return shap_charts.waterfall(ax, labels, np.array(steps), base, self._scale_for(chosen))

    def _cell(self, row: int, column: int) -> str:
        number, kind = float(self.data[row, column]), self.schema.kinds[column]
        if kind == "category":
            return str(self.schema.level_of(column, number)) if number else "missing or new"
        if np.isnan(number):
            return "missing"
        # A whole number may be a year or a code, which has no commas and is never rounded.
        return describe(number, kind) if kind != "number" or number.is_integer() else format_number(number)


# By the identity of a fit's record, for as long as that lives. The model itself is left as it was.
_PREPARED: dict[int, tuple[Additive, ShapRunner]] = {}


def _prepare(model: Any) -> tuple[Additive, ShapRunner]:
    """Reading the trees takes about as long as explaining a row, so it is done once for a fit."""
    key = id(model._fitted)
    if key not in _PREPARED:
        additive = as_additive(model)
        if additive is None:
            raise ValueError(
                f"shap_values cannot explain this {type(model).__name__}. It takes CART trees, forests, "
                "tuned forests, bags of CART trees and gradient boosting. partial_dependence takes any model."
            )
        _PREPARED[key] = additive, ShapRunner(additive.tree_sum, model.n_features_in_)
        weakref.finalize(model._fitted, _PREPARED.pop, key, None)
    return _PREPARED[key]


def _room_for_values(shape: tuple[int, ...]) -> Array:
    try:
        return np.zeros(shape)
    except MemoryError:
        raise MemoryError(
            f"The SHAP values of {shape[0]:,} rows would take {8e-9 * math.prod(shape):,.0f} GB. Explain a "
            "sample of the rows, or a block at a time."
        ) from None


def shap_values(model: Any, X: Any) -> ShapValues:
    """Share each row's answer out among its features, by exact path-dependent TreeSHAP.

    The values add up to the prediction or the class probabilities. For gradient boosting they add
    up to the raw score. Under `class_weight` or a tuned forest's recalibration, they add up to the
    forest's answer before that step.

    Parameters
    ----------
    model : estimator
        A fitted CART tree, forest, tuned forest, bag of CART trees or gradient boosting.
    X : table
        The rows to explain.

    Returns
    -------
    ShapValues
    """
    model = snapshot(model)
    require_model(model, "shap_values")
    additive, explainer = _prepare(model)
    refuse_sparse(X, "shap_values")
    data, classes = model._align(X), model._fitted.classes
    base = additive.by_class(explainer.means, 1.0)
    values, base = _room_for_values((*data.shape, len(base))), base[None].repeat(len(data), axis=0)
    for rows, found in explainer.explain(data, model.n_jobs):
        values[rows, explainer.features] = additive.by_class(found, 0.0)
    predicted = None
    if classes is not None:
        classes = classes.copy()
        # The values' own sums could break a tie the other way.
        predicted = (model.predict_proba(X) if isinstance(model, Bagging) else model._answers(data)).argmax(1)
    if additive.link not in ("shares", "softmax"):
        values, base = values[:, :, 0], base[:, 0]
    return ShapValues(values, base, classes, predicted, _SCALES[additive.link], data, model.schema_)
