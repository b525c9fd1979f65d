"""Weigh the members of a blend, so that it has the least Brier score or squared error on held-out rows.

The blend's raw score is the prior's, plus each member's departure from the prior times a weight of 0 or
more. The weights need not sum to one, and so they calibrate the blend too. A small table cannot tell the
members apart, so a penalty draws the weights towards equal ones.
"""

import dataclasses
import math
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from bagwood.models.additive import INVERSE_LINKS
from bagwood.models.auto.terms import link_for
from bagwood.models.held_out import effective_count
from bagwood.runtime.arrays import Array

# Penalties, in units of one row's loss: on unequal weights, on a sum other than 1, and on a shift.
_EVENNESS_PENALTY = 8.0
_SUM_PENALTY = 2.0
_SHIFT_PENALTY = 8.0
# A member with less of the weight than this is not worth its time at each prediction.
_LEAST_SHARE = 0.02
# Weights are multiples of this, so the last bits of a processor's exponentials cannot change them.
_STEP = 2.0**-8
_LEAST_PRIOR = 1e-15
# With many classes, the weights are found on only as many rows as give each member this many scores.
_ENOUGH_SCORES = 200_000


class Blend(NamedTuple):
    weights: Array  # by member, of its raw score
    intercepts: Array  # by score
    shares: Array  # by member, its fraction of the weight once each member is calibrated

    def scores(self, by_member: Array) -> Array:
        """From raw scores as (n_members, n_rows, n_scores)."""
        return self.intercepts + sum(
            weight * one for weight, one in zip(self.weights, by_member, strict=True)
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeldOutScores:
    """What each member said of the same rows."""

    scores: Array  # (n_members, n_rows, n_scores)
    target: Array
    row_weights: Array
    groups: Array | None
    n_classes: int
    prior: Array  # each class's share, or the mean

    def of_rows(self, rows: Array | slice) -> Self:
        return dataclasses.replace(
            self,
            scores=self.scores[:, rows],
            target=self.target[rows],
            row_weights=self.row_weights[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def of_member(self, number: int) -> Self:
        return dataclasses.replace(self, scores=self.scores[number : number + 1])

    @property
    def prior_scores(self) -> Array:
        if not self.n_classes:
            return self.prior
        logarithms = np.log(np.maximum(self.prior, _LEAST_PRIOR))
        centred = np.diff(logarithms) if self.n_classes == 2 else logarithms - logarithms.mean()
        return _rounded(centred)

    def predictions(self, blend: Blend) -> Array:
        return INVERSE_LINKS[link_for(self.n_classes)](blend.scores(self.scores))


class _Objective:
    """The penalised loss, as a function of each member's weight and then of a shift."""

    def __init__(self, held: HeldOutScores, slopes: Array) -> None:
        self._held = held
        self._prior_scores = held.prior_scores
        self._link = INVERSE_LINKS[link_for(held.n_classes)]
        self._row_weights = held.row_weights / held.row_weights.sum()
        self._n_units = effective_count(
            held.row_weights if held.groups is None else np.bincount(held.groups, held.row_weights)
        )
        # A shift moves the log odds of two classes, or draws more classes to or from their prior.
        self.shift = self._prior_scores if held.n_classes > 2 else np.full(1, float(held.n_classes == 2))
        departures = (held.scores - self._prior_scores) * slopes[:, None, None]
        self._departures = np.concatenate([departures, np.broadcast_to(self.shift, departures[:1].shape)])
        self.start = np.append(np.full(len(slopes), 1 / len(slopes)), 0.0)
        self._unit = self._loss(self.start)[0] or 1.0

    def _loss(self, coefficients: Array) -> tuple[float, Array]:
        """The mean loss, and its gradient."""
        held = self._held
        predictions = self._link(self._prior_scores + np.einsum("m,mrs->rs", coefficients, self._departures))
        if held.n_classes:
            misses = predictions.copy()
            misses[np.arange(len(misses)), held.target] -= 1
            by_score = predictions * (misses - np.einsum("rk,rk->r", misses, predictions)[:, None])
            by_score = by_score[:, 1:] if held.n_classes == 2 else by_score
        else:
            by_score = misses = (predictions - held.target)[:, None]
        loss = np.einsum("r,rk,rk->", self._row_weights, misses, misses)
        return loss, 2 * np.einsum("rs,mrs->m", by_score * self._row_weights[:, None], self._departures)

    def __call__(self, coefficients: Array) -> tuple[float, Array]:
        loss, gradient = self._loss(coefficients)
        weights, shift = coefficients[:-1], coefficients[-1]
        uneven = weights - weights.mean()
        excess = weights.sum() - 1
        penalty = _EVENNESS_PENALTY * (uneven**2).sum() + _SUM_PENALTY * excess**2 + _SHIFT_PENALTY * shift**2
        pulls = 2 * np.append(_EVENNESS_PENALTY * uneven + _SUM_PENALTY * excess, _SHIFT_PENALTY * shift)
        return loss / self._unit + penalty / self._n_units, gradient / self._unit + pulls / self._n_units

    def least(self, start: Array, is_allowed: Array) -> Array:
        bounds = [(0, None if allowed else 0) for allowed in is_allowed] + [(None, None)]
        return minimize(self, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x


def fit_blend(held: HeldOutScores, slopes: Array | None = None) -> Blend:
    """`slopes` calibrate each member alone. The penalty is on the weights of the members after that."""
    n_members = len(held.scores)
    held = held.of_rows(slice(None, None, math.ceil(held.scores[0].size / _ENOUGH_SCORES)))
    slopes = np.ones(n_members) if slopes is None else slopes
    objective = _Objective(held, slopes)
    coefficients = objective.least(objective.start, np.ones(n_members, bool))
    is_kept = coefficients[:-1] >= _LEAST_SHARE * coefficients[:-1].sum()
    if coefficients[:-1][~is_kept].any():
        coefficients = objective.least(coefficients, is_kept)

    weights = _rounded(coefficients[:-1] * slopes)
    if not weights.any():  # Even a blend of noise has a member, and so can be explained and exported.
        weights[0] = _STEP
    shares = weights / slopes
    intercepts = (1 - weights.sum()) * held.prior_scores + _rounded(coefficients[-1]) * objective.shift
    return Blend(weights, intercepts, shares / shares.sum())


def _rounded(numbers: Array) -> Array:
    return np.round(numbers / _STEP) * _STEP
