"""A linear or logistic model with an elastic-net penalty, fitted by coordinate descent.

Each cell of a row gives one term: a coefficient times the standardised number, or the coefficient of its
level, or that of its being missing.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bagwood.models.auto.standardising import Standardising, standardise_columns
from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, load, store
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.boosting.losses import exponential

_MOST_SWEEPS = 30
# Descent stops once a sweep gains less than this fraction of the first loss.
_TOLERANCE = 2e-5
# Without a floor, a Newton step overshoots where the model is sure of a wrong class.
_LEAST_HESSIAN = 0.02
_LARGEST_SCORE = 40.0


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Design:
    """With p columns, the coefficients are of p numbers, then of p missing cells, then of the levels."""

    standardising: Standardising
    level_counts: Array

    @property
    def n_coefficients(self) -> int:
        return 2 * len(self.level_counts) + int(self.level_counts.sum())

    def cells(self, values: Array) -> tuple[Array, Array]:
        """By row and column, the place of its coefficient and what that is multiplied by."""
        n_columns = len(self.level_counts)
        is_category = self.level_counts > 0
        levels = np.where(is_category, values, 0).astype(np.int32)
        is_missing = np.where(is_category, levels == 0, np.isnan(values))
        own_places = np.arange(n_columns, dtype=np.int32) + np.int32(n_columns) * is_missing
        places = np.where(levels > 0, levels + (2 * n_columns - 1), own_places)
        return places, np.where(is_category | is_missing, 1.0, self.standardising.apply(values))

    def matrix(self, values: Array) -> csr_array:
        places, factors = self.cells(values)
        starts = np.arange(0, places.size + 1, places.shape[1])
        return csr_array((factors.ravel(), places.ravel(), starts), (len(values), self.n_coefficients))


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class LinearModel:
    design: Design
    coefficients: Array  # (n_coefficients, n_scores)
    intercepts: Array

    def scores(self, values: Array) -> Array:
        return self.design.matrix(values) @ self.coefficients + self.intercepts

    def contributions(self, values: Array) -> Array:
        """By row, column and score."""
        places, factors = self.design.cells(values)
        return self.coefficients[places] * factors[:, :, None]

    def to_arrays(self) -> dict[str, Array]:
        return {
            "standardising": np.array(self.design.standardising),
            "coefficients": self.coefficients,
            "intercepts": self.intercepts,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], level_counts: Array, n_scores: int) -> "LinearModel":
        def finite(name: str, *shape: int) -> Array:
            return stored_array(arrays, name, np.float64, shape, -LARGEST, LARGEST)

        standardising = Standardising(*finite("standardising", 3, len(level_counts)))
        require(standardising.scales.all() and standardising.spreads.all(), "a column has no spread")
        design = Design(standardising=standardising, level_counts=level_counts)
        return cls(
            design=design,
            coefficients=finite("coefficients", design.n_coefficients, n_scores),
            intercepts=finite("intercepts", n_scores),
        )


class _Problem(NamedTuple):
    """The design by columns, with one of ones at the end for the intercept."""

    starts: Array
    rows: Array
    entries: Array
    directions: Array  # by coefficient, the sign that it must have, or 0
    targets: Array  # (n_scores, n_rows)
    weights: Array  # They sum to 1.
    has_classes: bool


class Descent:
    """A fit in progress. Each penalty starts from the coefficients of the last."""

    def __init__(self, table: TrainingTable, directions: Array) -> None:
        self.design = Design(
            standardising=standardise_columns(table.values), level_counts=table.schema.level_counts
        )
        matrix = self.design.matrix(table.values).tocsc()
        n_rows, n_coefficients = matrix.shape
        weights = table.relative_weights / table.relative_weights.sum()
        self._centre, self._spread = 0.0, 1.0
        if table.n_classes:
            labels = np.arange(table.n_classes)[1:] if table.n_classes == 2 else np.arange(table.n_classes)
            targets = (table.target == labels[:, None]).astype(np.float64)
        else:
            self._centre = float((weights * table.target).sum())
            self._spread = math.sqrt((weights * (table.target - self._centre) ** 2).sum()) or 1.0
            targets = (table.target[None] - self._centre) / self._spread
        self._problem = _Problem(
            starts=np.append(matrix.indptr, matrix.nnz + n_rows).astype(np.int64),
            rows=np.append(matrix.indices, np.arange(n_rows)).astype(np.uint32),
            entries=np.append(matrix.data, np.ones(n_rows)),
            directions=np.pad(directions, (0, n_coefficients + 1 - len(directions))).astype(np.float64),
            targets=targets,
            weights=weights,
            has_classes=table.n_classes > 0,
        )
        self._coefficients = np.zeros((len(targets), n_coefficients + 1))
        self._scores = np.zeros((len(targets), n_rows + LANES))
        self._odds = np.ones(self._scores.shape)

    def run(self, l1: float, l2: float) -> LinearModel:
        scratch = np.empty((2, len(self._problem.weights)))
        for _ in range(_MOST_SWEEPS):
            if (
                _sweep(self._problem, l1, l2, self._coefficients, self._scores, self._odds, scratch)
                < _TOLERANCE
            ):
                break
        coefficients = self._coefficients.T * self._spread
        return LinearModel(
            design=self.design,
            coefficients=np.ascontiguousarray(coefficients[:-1]),
            intercepts=coefficients[-1] + self._centre,
        )


@inlined
def _find_residuals(
    problem: _Problem, output: int, scores: Array, odds: Array, residuals: Array, hessians: Array
) -> None:
    for row, weight in enumerate(problem.weights):
        expected = scores[output, row]
        hessian = 1.0
        if problem.has_classes:
            total = 1.0 if len(odds) == 1 else 0.0  # The first of two classes has no score.
            for other in range(len(odds)):
                total += odds[other, row]
            expected = odds[output, row] / total
            hessian = max(expected * (1 - expected), _LEAST_HESSIAN)
        residuals[row] = weight * (problem.targets[output, row] - expected)
        hessians[row] = weight * hessian


@inlined
def _best_coefficient(
    old: float, slope: float, curvature: float, l1: float, l2: float, direction: float
) -> float:
    """The minimum of a parabola plus the penalty, on the side that the direction allows."""
    pull = old * curvature + slope
    if abs(pull) <= l1 or pull * direction < 0:
        return 0.0
    return (pull - math.copysign(l1, pull)) / (curvature + l2)


@kernel
def _sweep(
    problem: _Problem, l1: float, l2: float, coefficients: Array, scores: Array, odds: Array, scratch: Array
) -> float:
    """One Newton step on each coefficient in turn. Gives about twice the fall in the penalised loss."""
    residuals = scratch[0]
    hessians = scratch[1]
    intercept = coefficients.shape[1] - 1
    gain = 0.0
    for output in range(len(coefficients)):
        _find_residuals(problem, output, scores, odds, residuals, hessians)
        for place in range(intercept, -1, -1):
            rows = problem.rows[problem.starts[place] : problem.starts[place + 1]]
            entries = problem.entries[problem.starts[place] : problem.starts[place + 1]]
            slope = curvature = 0.0
            for i, row in enumerate(rows):
                slope += entries[i] * residuals[row]
                curvature += entries[i] * entries[i] * hessians[row]
            old = coefficients[output, place]
            is_penalised = place != intercept
            new = _best_coefficient(
                old, slope, curvature, l1 * is_penalised, l2 * is_penalised, problem.directions[place]
            )
            if new == old:
                continue
            coefficients[output, place] = new
            gain += (curvature + l2) * (new - old) ** 2
            for i, row in enumerate(rows):
                change = (new - old) * entries[i]
                scores[output, row] += change
                residuals[row] -= change * hessians[row]
        if problem.has_classes:
            for row in range(0, len(residuals), LANES):
                bounded = min(max(load(scores, (output, row)), -_LARGEST_SCORE), _LARGEST_SCORE)
                store(odds, (output, row), exponential(bounded))
    return gain
