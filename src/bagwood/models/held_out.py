"""Each row's prediction from members that did not learn it, whether out of bag or out of fold.

Errors, calibration, intervals and sets all come from these, by code that does not ask which model gave them.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Self

import numpy as np
from scipy.special import stdtrit

from bagwood.models.probabilities import Threshold, choose_classes
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.training.duplicates import number_large_sets
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.survival.concordance import discordance_by_row
from bagwood.trees.survival.times import martingale_residuals, rank_outcomes


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeldOut:
    predictions: Array  # numbers, or probabilities as (n_rows, n_classes); NaN in a row that has none
    target: Array  # numbers, or each row's position in `classes`, or a survival target of two columns
    classes: Array | None
    weights: Array | None
    groups: Array | None  # rows of one group are not independent; numbered from 0
    threshold: Threshold | None = None  # None if the likeliest class is predicted
    # For survival, the large sets of equal rows. Their held-out risks differ only by each row's own absence,
    # which orders them against their outcomes. So they count as ties, as they are for the whole model.
    tied_sets: Array | None = None

    @classmethod
    def of(cls, table: TrainingTable, predictions: Array) -> Self:
        return cls(
            predictions=predictions,
            target=table.target,
            classes=table.classes,
            weights=table.weights,
            groups=table.groups,
            tied_sets=number_large_sets(table) if table.is_survival else None,
        )

    @property
    def is_survival(self) -> bool:
        return self.target.ndim == 2

    @property
    def task(self) -> str:
        return task_of_target(self.target, self.classes)

    def cut_at(self, threshold: Threshold | None) -> Self:
        return self if threshold == self.threshold else dataclasses.replace(self, threshold=threshold)

    @property
    def answers(self) -> Array:
        """By row, the predicted number, or the position of the predicted class."""
        return self.predictions if self.classes is None else choose_classes(self.predictions, self.threshold)

    def of_scored_rows(self) -> Self:
        rows = self.is_scored
        return dataclasses.replace(
            self,
            predictions=self.predictions[rows],
            target=self.target[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1],
            tied_sets=None if self.tied_sets is None else self.tied_sets[rows],
        )

    def to_arrays(self) -> dict[str, Array | None]:
        return {
            "held_out_predictions": self.predictions,
            "held_out_target": self.target,
            "held_out_weights": self.weights,
            "held_out_groups": self.groups,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], classes: Array | None) -> Self | None:
        """What `to_arrays` gave for rows that all had a prediction. None if it is not among these."""
        if "held_out_target" not in arrays:
            return None
        if classes is None:
            target = stored_array(arrays, "held_out_target", np.float64, (None,), -LARGEST, LARGEST)
            predictions = stored_array(arrays, "held_out_predictions", np.float64, target.shape, -np.inf)
        else:
            target = stored_array(arrays, "held_out_target", np.int32, (None,), 0, len(classes) - 1)
            shape = len(target), len(classes)
            predictions = stored_array(arrays, "held_out_predictions", np.float64, shape, 0, 1)
        require(len(target), "it has no held-out row")
        weights = groups = None
        if "held_out_weights" in arrays:
            weights = stored_array(arrays, "held_out_weights", np.float64, target.shape, math.ulp(0), LARGEST)
        if "held_out_groups" in arrays:
            groups = stored_array(arrays, "held_out_groups", np.intp, target.shape, 0, len(target))
        return cls(predictions=predictions, target=target, classes=classes, weights=weights, groups=groups)

    @functools.cached_property
    def relative_weights(self) -> Array:
        """A weight for every row, the largest being 1."""
        return np.ones(len(self.predictions)) if self.weights is None else self.weights / self.weights.max()

    @functools.cached_property
    def is_scored(self) -> Array:
        """By row, whether it has both a prediction and a weight."""
        first_predictions = self.predictions if self.classes is None else self.predictions[:, 0]
        return (self.relative_weights > 0) & ~np.isnan(first_predictions)

    @functools.cached_property
    def errors(self) -> Array:
        if not self.is_survival:
            return row_errors(self.predictions, self.target, self.threshold)
        scored = self.of_scored_rows()
        weights = self.relative_weights[self.is_scored]
        errors = np.full(len(self.target), np.nan)
        errors[self.is_scored] = discordance_by_row(
            rank_outcomes(scored.target, weights), scored.predictions, weights, scored.tied_sets
        )
        return errors

    @property
    def losses(self) -> Array:
        return self.errors if self.is_survival else squared_losses(self.predictions, self.target)

    @functools.cached_property
    def error(self) -> float:
        """The fraction misclassified, the mean squared error, or 1 less Harrell's C."""
        return self.mean(self.errors)

    def mean(self, by_row: Array) -> float:
        return weighted_mean(by_row, self.relative_weights)

    def standard_error(self, by_row: Array) -> float:
        return standard_error(by_row, self.relative_weights, self.groups)[0]

    def is_worse_than(self, other: "HeldOut") -> bool:
        """A paired t-test at 95%. Both find the same rows hard, so it is sharper than their intervals."""
        with np.errstate(invalid="ignore"):
            differences = self.errors - other.errors
        spread, n_units = standard_error(differences, self.relative_weights, self.groups)
        if n_units <= 1.5:
            return False
        critical_t = stdtrit(n_units - 1, 0.975)
        return bool(self.mean(differences) > critical_t * spread)


def task_of_target(target: Array, classes: Array | None) -> str:
    if classes is not None:
        return "classification"
    return "survival" if target.ndim == 2 else "regression"


def with_plain_target(table: TrainingTable) -> TrainingTable:
    """For a method that needs one number for each row. A survival target becomes its martingale residuals."""
    if not table.is_survival:
        return table
    weights = table.relative_weights
    residuals = martingale_residuals(rank_outcomes(table.target, weights), weights)
    return dataclasses.replace(table, target=residuals, is_survival=False)


def no_predictions(table: TrainingTable) -> Array:
    """An array of NaN, with room for every row's prediction."""
    n_rows = len(table.target)
    return np.full((n_rows, table.n_classes) if table.n_classes else n_rows, np.nan)


def weighted_sums(by_row: Array, weights: Array) -> tuple[float, float]:
    counted = (weights > 0) & ~np.isnan(by_row)
    return float((by_row[counted] * weights[counted]).sum()), float(weights[counted].sum())


def weighted_mean(by_row: Array, weights: Array) -> float:
    """The mean over the rows that have a weight and a value. NaN if there are none."""
    weighted, total = weighted_sums(by_row, weights)
    return weighted / total if total else np.nan


def effective_count(weights: Array) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if len(weights) else 0.0


def row_errors(predictions: Array, target: Array, threshold: Threshold | None = None) -> Array:
    """1 for a wrong class and 0 for a right one, or the squared error. NaN with no prediction."""
    if predictions.ndim == 2:
        return np.where(np.isnan(predictions[:, 0]), np.nan, choose_classes(predictions, threshold) != target)
    with np.errstate(over="ignore"):  # A row of weight 0 may hold any target.
        return (target - predictions) ** 2


def squared_losses(predictions: Array, target: Array) -> Array:
    """By row, the Brier score summed over classes, or the squared error."""
    if predictions.ndim == 1:
        return row_errors(predictions, target)
    own_probabilities = predictions[np.arange(len(target)), target]
    return np.maximum(np.einsum("ij,ij->i", predictions, predictions) - 2 * own_probabilities + 1, 0)


def errors_less_chance(predictions: Array, target: Array, weights: Array) -> Array:
    """By row, the error less the chance error: that of the same predictions against unrelated targets.

    For numbers, the mean of this is -2 cov(prediction, target). Probabilities count as a draw of one class.
    """
    if predictions.ndim == 1:
        mean = weighted_mean(target, weights)
        return -2 * (predictions - mean) * (target - mean)
    frequencies = np.bincount(target, weights, predictions.shape[1]) / weights.sum()
    right_by_chance = np.einsum("ij,j->i", predictions, frequencies)
    return right_by_chance - predictions[np.arange(len(target)), target]


def baseline_error(target: Array, weights: Array, n_classes: int) -> float:
    """The error of always guessing the commonest class or the mean, or of a random order of risks."""
    if target.ndim == 2:
        return 0.5
    if n_classes:
        return float(1 - np.bincount(target, weights).max() / weights.sum())
    means = np.broadcast_to(weighted_mean(target, weights), target.shape)
    return weighted_mean(row_errors(means, target), weights)


def standard_error(errors: Array, weights: Array, groups: Array | None) -> tuple[float, float]:
    """The standard error of the rows' mean error, clustered by group, and the effective sample size."""
    scored = (weights > 0) & ~np.isnan(errors)
    if not scored.any():
        return 0.0, 0.0
    errors = errors[scored]
    weights = weights[scored] / weights[scored].sum()
    mean = (weights * errors).sum()
    # As fractions of the mean, so that no square overflows.
    deviations = weights * (errors / mean - 1 if mean else errors)
    if groups is not None:
        deviations = np.bincount(groups[scored], deviations)
        weights = np.bincount(groups[scored], weights)
    n_units = np.count_nonzero(weights)
    variance = (deviations**2).sum() * n_units / (n_units - 1) if n_units > 1 else math.inf
    spread = math.sqrt(variance) * abs(mean or 1.0) if errors.any() else 0.0
    return float(spread), float(1 / (weights**2).sum())
