"""What a report plots of a model: how its leading features act, alone and in pairs."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from bagwood.analysis.explain.interactions import Interactions, interactions
from bagwood.analysis.explain.partial_dependence import PartialDependence, partial_dependence
from bagwood.analysis.importance.result import Importance
from bagwood.models.access import align_rows, fit_of
from bagwood.models.base import Model
from bagwood.runtime.arrays import Array
from bagwood.tables.edit import take

_FEATURES_SHOWN = 4
_FEATURES_PAIRED = 6
# A model with no importances of its own has every column probed to find the ones to pair.
_MOST_COLUMNS_PROBED = 50


class _ProbeSizes(NamedTuple):
    curve_rows: int
    curve_points: int
    pair_rows: int


# A sum of trees is far quicker to probe.
_SIZES_FOR_TREES = _ProbeSizes(curve_rows=300, curve_points=40, pair_rows=100)
_SIZES_FOR_OTHERS = _ProbeSizes(curve_rows=60, curve_points=15, pair_rows=25)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Highlights:
    n_rows: int
    dependences: list[PartialDependence]
    interactions: Interactions | None = None  # None with one leading feature, or too many to try
    strongest_pair: PartialDependence | None = None


def highlight(model: Model[Any], X: Any, importance: Importance, weights: Array | None) -> Highlights:
    """Probe a model on a sample of rows, which keeps it quick on a long table."""
    if issparse(X):  # Dependence is drawn on dense copies of rows.
        return Highlights(n_rows=0, dependences=[])
    fit = fit_of(model)
    sizes = _SIZES_FOR_TREES if fit.additive() else _SIZES_FOR_OTHERS
    n_all = X.shape[0] if hasattr(X, "shape") else len(X)
    rows, weights = _sample_rows(n_all, sizes.curve_rows, weights)
    sample = take(X, rows, axis=0)
    varies = _varying_columns(model, sample)
    by_importance = np.argsort(-importance.mean, kind="stable").tolist()
    leading = [column for column in by_importance if importance.mean[column] > 0 and varies[column]]
    dependences = [
        partial_dependence(model, sample, column, grid_resolution=sizes.curve_points, sample_weight=weights)
        for column in leading[:_FEATURES_SHOWN]
    ]
    pairs = _find_pairs(model, sample, sizes.pair_rows) if len(leading) > 1 else None
    surface = None
    if pairs is not None and not pairs.is_negligible[0]:
        columns = [fit.schema.display_names.index(name) for name in pairs.pairs[0]]
        if all(varies[column] for column in columns):
            surface = partial_dependence(
                model, sample, columns, grid_resolution=sizes.curve_points // 3, sample_weight=weights
            )
    return Highlights(n_rows=len(rows), dependences=dependences, interactions=pairs, strongest_pair=surface)


def _sample_rows(n_all: int, n_rows: int, weights: Array | None) -> tuple[Array, Array | None]:
    """Some rows and their weights. They are drawn by weight, since an even sample may miss heavy ones."""
    rng = np.random.default_rng(0)
    if weights is None:
        return np.sort(rng.permutation(n_all)[:n_rows]), None
    if np.count_nonzero(weights) <= n_rows:
        return np.flatnonzero(weights), weights[weights > 0]
    relative_weights = weights / weights.max()  # Their sum cannot overflow.
    drawn = rng.choice(n_all, n_rows, p=relative_weights / relative_weights.sum())
    return np.unique(drawn, return_counts=True)


def _varying_columns(model: Model[Any], sample: Any) -> list[bool]:
    """Whether each has two known values to draw between."""
    varies = []
    for kind, cells in zip(fit_of(model).schema.kinds, align_rows(model, sample).T, strict=True):
        is_known = cells > 0 if kind == "category" else np.isfinite(cells)  # A missing level is numbered 0.
        varies.append(len(np.unique(cells[is_known])) > 1)
    return varies


def _find_pairs(model: Model[Any], sample: Any, n_rows: int) -> Interactions | None:
    # AdaBoost has importances only if its members do, and those may be another library's.
    if model.n_features_in_ > _MOST_COLUMNS_PROBED and not hasattr(model, "feature_importances_"):
        return None
    return interactions(model, sample, max_features=_FEATURES_PAIRED, n_rows=n_rows)
