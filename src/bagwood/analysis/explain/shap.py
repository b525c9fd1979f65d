"""SHAP values: each feature's contribution to a prediction. `trees/explain/tree_shap.py` has the method."""

import dataclasses
import functools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bagwood.analysis.explain.checks import find_class, require_model
from bagwood.analysis.explain.tree_sum_shap import TreeSumExplainer
from bagwood.models.access import align_rows, fit_of
from bagwood.models.additive import mean_of_trees
from bagwood.models.base import predicted_classes
from bagwood.models.fit import Fit
from bagwood.models.isolation.fit import IsolationFit, find_unseen
from bagwood.models.params.constraints import Allowed, check_argument, is_whole, one_of, whole_from
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.tables.schema import Schema
from bagwood.tables.shown_cells import describe_cell, describe_cells
from bagwood.tables.sparse import refuse_sparse
from bagwood.views import shap_charts
from bagwood.views.charts import ranked_bars
from bagwood.views.shown import Shown

if TYPE_CHECKING:
    from bagwood.analysis.explain.blend_shap import BlendExplainer

_SCALES = {
    "identity": "prediction",
    "probabilities": "probability",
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
    """Each feature's contribution to each row's prediction. With the row's base value, they add up to it.

    Attributes
    ----------
    values : array
        By row and feature, and by class if each class has its own score.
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

    def __getstate__(self) -> dict[str, Any]:
        """A pickle names no class that is not public."""
        return vars(self) | {"schema": self.schema.to_json()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, schema=Schema.from_json(state["schema"]))

    @functools.cached_property
    def features(self) -> Array:
        """The columns' names."""
        return np.array(self.schema.display_names, object)

    def _heading(self) -> str:
        rows = "1 row" if len(self.values) == 1 else f"{len(self.values):,} rows"
        return f"How far each feature moves the {self.scale}, on average over {rows}."

    def _mean_absolute_values(self) -> Array:
        """By feature, the mean absolute value over the rows and the classes."""
        return np.abs(self.values).mean(axis=0).reshape(len(self.features), -1).mean(axis=1)

    def to_dict(self) -> dict[str, list[Any]]:
        sizes = self._mean_absolute_values()
        order = np.argsort(-sizes, kind="stable")
        return {"feature": self.features[order].tolist(), "mean_absolute_value": sizes[order].tolist()}

    def _for_class(self, rows: Array, chosen: Any) -> tuple[Array, Array]:
        """Some rows' values and base values, for one class or a class for each."""
        if self.values.ndim == 3:
            return self.values[rows, :, chosen], self.base_values[rows, chosen]
        # The log odds of the first of two classes are minus those of the second.
        signs = np.where(np.equal(chosen, 0), -1.0, 1.0)
        return self.values[rows] * signs.reshape(-1, 1), self.base_values[rows] * signs

    def _scale_for(self, chosen: int | None) -> str:
        return self.scale if self.classes is None else f"{self.scale} of {self.classes[chosen]}"

    def reasons(self, k: int = 3, of_class: Any = None, only: str | None = None) -> Reasons:
        """Each row's k features of largest absolute value, or all if there are fewer.

        Parameters
        ----------
        k : int
        of_class : class, optional
            The class that a positive value speaks for. By default, the one that is predicted for the row.
        only : "for" or "against", optional
            Keep only the positive values, or the negative ones. Where a row has fewer than k of them, the
            rest of its features are None and the rest of its values NaN.

        Returns
        -------
        features, values : arrays of shape (n_rows, k)
        """
        check_argument("k", k, whole_from(1))
        check_argument("only", only, one_of("for", "against", None))
        chosen = find_class(self.classes, of_class)
        values, _ = self._for_class(np.arange(len(self.values)), self.predicted if chosen is None else chosen)
        strengths = np.abs(values) if only is None else values if only == "for" else -values
        order = np.argsort(-strengths, axis=1, kind="stable")[:, :k]
        features = self.features[order]
        values = np.take_along_axis(values, order, axis=1)
        if only is not None:
            is_lacking = np.take_along_axis(strengths, order, axis=1) <= 0
            features[is_lacking] = None
            values[is_lacking] = np.nan
        return Reasons(features, values)

    def to_shap(self, of_class: Any = None) -> Any:
        """The same values as a `shap.Explanation`, for that package's plots. It needs `pip install shap`.

        Parameters
        ----------
        of_class : class, optional
            Give only this class's values. Most of shap's plots need that where each class has its own.

        Returns
        -------
        shap.Explanation
            Its `data` has a level as its position in `schema_.levels`, and `display_data` has its name.
        """
        try:
            import shap
        except ModuleNotFoundError as error:
            message = "to_shap needs the package shap. To add it, run: pip install shap"
            raise ModuleNotFoundError(message, name="shap") from error
        values, base_values = self.values.copy(), self.base_values.copy()
        chosen = find_class(self.classes, of_class)
        if chosen is not None:
            values, base_values = self._for_class(np.arange(len(values)), chosen)
        data = self.data.astype(np.float64)
        shown = None if self.schema.is_numeric else data.astype(object)
        for column, kind in enumerate(self.schema.kinds):
            if shown is not None and kind != "number":
                shown[:, column] = describe_cells(self.schema, column, data[:, column])
            if kind == "category":
                first = self.schema.level_counts[:column].sum() + 1
                data[:, column] = np.where(data[:, column] > 0, data[:, column] - first, np.nan)
        class_names = None if self.classes is None else list(map(str, self.classes))
        return shap.Explanation(
            values,
            base_values=base_values,
            data=data,
            display_data=shown,
            feature_names=self.features.tolist(),
            output_names=class_names if values.ndim == 3 else None,
        )

    def plot(self, ax: Any = None, max_features: int = 12, of_class: Any = None) -> Any:
        """A dot for each row and leading feature. Over two classes: bars, unless `of_class` names one."""
        check_argument("max_features", max_features, whole_from(1))
        chosen = find_class(self.classes, of_class)
        if chosen is None and self.classes is not None:
            if len(self.classes) > 2:
                names, sizes = (column[:max_features] for column in self.to_dict().values())
                return ranked_bars(ax, names, sizes, None, f"Mean absolute SHAP value ({self.scale})")
            chosen = len(self.classes) - 1
        values, _ = self._for_class(np.arange(len(self.values)), chosen)
        shown = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:max_features]
        has_order = [self.schema.kinds[column] != "category" for column in shown]
        cells = np.where(has_order, self.data[:, shown], np.nan)
        return shap_charts.swarm(ax, self.features[shown], values[:, shown], cells, self._scale_for(chosen))

    def plot_row(self, row: int = 0, ax: Any = None, max_features: int = 10, of_class: Any = None) -> Any:
        """The steps from the base value to one row's prediction, for its predicted class or `of_class`."""
        n_rows = len(self.values)
        is_a_row = Allowed(
            lambda value: is_whole(value) and -n_rows <= value < n_rows, f"a position from 0 to {n_rows - 1}"
        )
        check_argument("row", row, is_a_row)
        check_argument("max_features", max_features, whole_from(1))
        chosen = find_class(self.classes, of_class)
        if chosen is None and self.predicted is not None:
            chosen = self.predicted[row]
        (values,), (base,) = self._for_class(np.array([row]), chosen)
        strongest_first = np.argsort(-np.abs(values), kind="stable")
        shown, rest = np.split(strongest_first, [max_features])
        labels = [
            f"{self.features[column]} = {describe_cell(self.schema, column, self.data[row, column])}"
            for column in shown
        ]
        steps = list(values[shown])
        if len(rest):
            labels.append(f"{len(rest):,} more")
            steps.append(values[rest].sum())
        return shap_charts.waterfall(ax, labels, np.array(steps), base, self._scale_for(chosen))


def can_explain(fit: Fit) -> bool:
    return fit.is_blend or isinstance(fit, IsolationFit) or fit.additive() is not None


def _prepare_explainer(fit: Any, model_name: str) -> "TreeSumExplainer | BlendExplainer":
    if not can_explain(fit):
        raise ValueError(
            f"shap_values cannot explain this {model_name}. It takes CART trees, forests, tuned forests, "
            "bags of CART trees, gradient boosting, blends and isolation forests. partial_dependence takes "
            "any model."
        )
    if isinstance(fit, IsolationFit):
        return TreeSumExplainer(mean_of_trees(fit.trees, hard_votes=False), fit.n_features)
    if not fit.is_blend:
        return TreeSumExplainer(fit.additive(), fit.n_features)
    from bagwood.analysis.explain.blend_shap import BlendExplainer  # A forest need not wait for this.

    return BlendExplainer(fit)


def _allocate_values(shape: tuple[int, ...]) -> Array:
    try:
        return np.zeros(shape)
    except MemoryError:
        raise MemoryError(
            f"The SHAP values of {shape[0]:,} rows would take {8e-9 * math.prod(shape):,.0f} GB. Explain a "
            "sample of the rows, or a block at a time."
        ) from None


def _credit_unseen_levels(fit: IsolationFit, X: Any, data: Array, values: Array, n_jobs: int | None) -> None:
    """The trees explain such a cell as a missing one. The cells share what their being new takes off."""
    rows, is_unseen = find_unseen(fit, X, data)
    if len(rows):
        as_missing = fit.predict(data[rows], n_jobs)
        changes = np.log2(as_missing / fit.scores_with_unseen(data[rows], is_unseen, n_jobs))
        values[rows] += is_unseen * (changes / is_unseen.sum(axis=1))[:, None]


def shap_values(model: Any, X: Any) -> ShapValues:
    """Divide each row's prediction among its features, by exact path-dependent TreeSHAP.

    The values add up to the prediction or the class probabilities. For gradient boosting and blends
    they add up to the raw score. Under `class_weight` or a tuned forest's recalibration, they add up to the
    forest's prediction before that step. For an isolation forest they add up to the row's path length over
    an average row's, which is `-log2(-score)`. So a negative value makes a row strange.

    Parameters
    ----------
    model : estimator
        A fitted CART tree, forest, tuned forest, bag of CART trees, gradient boosting model, blend or
        isolation forest.
    X : table
        The rows to explain.

    Returns
    -------
    ShapValues
    """
    model = snapshot(model)
    require_model(model, "shap_values")
    fit = fit_of(model)
    # Reading the trees takes about as long as explaining a row.
    explainer = fit.cached("shap", lambda: _prepare_explainer(fit, type(model).__name__))
    refuse_sparse(X, "shap_values")
    data = align_rows(model, X)

    expected = explainer.expected
    values = _allocate_values((*data.shape, len(expected)))  # (n_rows, n_features, n_outputs)
    base_values = expected[None].repeat(len(data), axis=0)
    explainer.fill(data, values, model.n_jobs)
    has_an_output_by_class = explainer.link in ("probabilities", "softmax")
    if not has_an_output_by_class:
        values = values[:, :, 0]
        base_values = base_values[:, 0]
    scale = "risk" if fit.is_survival else _SCALES[explainer.link]
    if isinstance(fit, IsolationFit):
        scale = "relative path length"
        _credit_unseen_levels(fit, X, data, values, model.n_jobs)

    return ShapValues(
        values=values,
        base_values=base_values,
        classes=None if fit.classes is None else fit.classes.copy(),
        # The values' own sums could break a tie the other way.
        predicted=None if fit.classes is None else predicted_classes(fit, data, model.n_jobs),
        scale=scale,
        data=data,
        schema=model.schema_,
    )
