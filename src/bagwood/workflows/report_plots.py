"""A quick look inside a model: how its leading features act, alone and in pairs."""

import dataclasses
from typing import Any

import numpy as np
from scipy.sparse import issparse

from bagwood.analysis.explain.interactions import Interactions, interactions
from bagwood.analysis.explain.partial_dependence import PartialDependence, partial_dependence
from bagwood.analysis.importance.oob import Importance
from bagwood.models.additive import as_additive
from bagwood.runtime.arrays import Array
from bagwood.tables.sources import take

_FEATURES_SHOWN, _FEATURES_PAIRED = 4, 6
# Rows for the curves, points on each, and rows for the pairs. A sum of trees is far quicker to probe.
_SIZES_FOR_TREES, _SIZES_FOR_OTHERS = (300, 40, 100), (60, 15, 25)
# A model with no importances of its own has every column probed to find the ones to pair.
_MOST_COLUMNS_PROBED = 50


@dataclasses.dataclass(frozen=True)
class Highlights:
    n_rows: int
    dependences: list[PartialDependence]
    interactions: Interactions | None  # None if no pair interacts, or they were too many to try
    strongest_pair: PartialDependence | None


def highlight(model: Any, X: Any, importance: Importance, weights: Array | None) -> Highlights:
    """Probe a model on a sample of rows, which keeps it quick on a long table."""
    n_rows, n_points, n_paired_rows = _SIZES_FOR_TREES if as_additive(model) else _SIZES_FOR_OTHERS
    if issparse(X):  # Dependence is drawn on dense copies of rows.
        return Highlights(0, [], None, None)
    n_all = X.shape[0] if hasattr(X, "shape") else len(X)
    rows, weights = _sample_rows(n_all, n_rows, weights)
    sample = take(X, rows, axis=0)
    varies = _varying_columns(model, sample)
    leading = [
        column
        for column in np.argsort(-importance.mean, kind="stable").tolist()
        if importance.mean[column] > 0 and varies[column]
    ]
    dependences = [
        partial_dependence(model, sample, column, grid_resolution=n_points, sample_weight=weights)
        for column in leading[:_FEATURES_SHOWN]
    ]
    pairs, surface = _find_pairs(model, sample, n_paired_rows) if len(leading) > 1 else None, None
    if pairs is not None:
        columns = [model._fitted.schema.display_names.index(name) for name in pairs.pairs[0]]
        if all(varies[column] for column in columns):
            surface = partial_dependence(
                model, sample, columns, grid_resolution=n_points // 3, sample_weight=weights
            )
    return Highlights(len(rows), dependences, pairs, surface)


def _sample_rows(n_all: int, n_rows: int, weights: Array | None) -> tuple[Array, Array | None]:
    """Some rows and their weights. They are drawn by weight, since an even sample may miss heavy ones."""
    rng = np.random.default_rng(0)
    if weights is None:
        return np.sort(rng.permutation(n_all)[:n_rows]), None
    if np.count_nonzero(weights) <= n_rows:
        return np.flatnonzero(weights), weights[weights > 0]
    chances = weights / weights.max()
    return np.unique(rng.choice(n_all, n_rows, p=chances / chances.sum()), return_counts=True)


def _varying_columns(model: Any, sample: Any) -> list[bool]:
    """Whether each has two known values to draw between. A missing category is numbered 0."""
    return [
        len(np.unique(cells[cells > 0 if kind == "category" else np.isfinite(cells)])) > 1
        for kind, cells in zip(model._fitted.schema.kinds, model._align(sample).T, strict=True)
    ]


def _find_pairs(model: Any, sample: Any, n_rows: int) -> Interactions | None:
    if model.n_features_in_ > _MOST_COLUMNS_PROBED and not hasattr(model, "feature_importances_"):
        return None
    found = interactions(model, sample, max_features=_FEATURES_PAIRED, n_rows=n_rows)
    return found if found.strength.any() else None
