"""The rounds of AdaBoost: SAMME (Zhu, Zou, Rosset and Hastie 2009) and AdaBoost.R2 (Drucker 1997).

Each round fits a member to weighted rows, weighs the member by its error, and moves the rows'
weight towards those that it got wrong.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bagwood.models.adaboost.fit import LEAST_WEIGHT
from bagwood.models.adaboost.weak_learners import EstimatorLearner, TreeLearner
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable

# An error this near to that of guessing differs from it only by rounding.
_ROUNDING = 2.0**-40


class Round(NamedTuple):
    member: Any
    weight: float
    error: float


class Samme:
    """For classes. A member is fitted on the weighted rows, and is right or wrong."""

    def error_of_guessing(self, target: Array) -> float:
        return 1 - 1 / int(np.count_nonzero(np.bincount(target)))

    def weights_for_member(self, row_weights: Array, generator: np.random.RandomState) -> Array:
        return row_weights

    def losses(self, predictions: Array, target: Array, taking_part: Array) -> Array:
        return ((predictions != target) & taking_part).astype(np.float64)

    def poor_first_round(self, member: Any, error: float, guessing: float) -> Round:
        raise ValueError(
            f"The first member is no better than chance: its error is {error:.3g}, and that of random "
            f"guessing is {guessing:.3g}. Give a stronger estimator, such as "
            "bagwood.DecisionTreeClassifier(max_depth=3)."
        )


class R2(NamedTuple):
    """For numbers. A member is fitted on rows drawn by their weights, and its losses run from 0 to 1."""

    loss: str

    def error_of_guessing(self, target: Array) -> float:
        return 0.5

    def weights_for_member(self, row_weights: Array, generator: np.random.RandomState) -> Array:
        """How often each row is drawn. Each owns a part of [0, 1), and counts the points that fall there."""
        points = np.sort(generator.random_sample(np.count_nonzero(row_weights)))
        ends = row_weights.cumsum()
        return np.diff(np.searchsorted(points, ends / ends[-1]), prepend=0.0)

    def losses(self, predictions: Array, target: Array, taking_part: Array) -> Array:
        # The difference of two halves cannot overflow.
        misses = np.abs(predictions / 2 - target / 2) * taking_part
        misses /= misses.max() or 1.0
        if self.loss == "exponential":
            return -np.expm1(-misses)
        return misses**2 if self.loss == "square" else misses

    def poor_first_round(self, member: Any, error: float, guessing: float) -> Round:
        return Round(member, 1.0, error)


def boost(
    method: Samme | R2, table: TrainingTable, learner: TreeLearner | EstimatorLearner, rate: float, seed: int
) -> Iterator[Round]:
    """Round after round, until a member is perfect or no better than guessing."""
    # With this generator a seed draws the rows that it does in scikit-learn, so the two can be compared.
    generator = np.random.RandomState(seed if seed < 2**32 else divmod(seed, 2**32))
    given = np.ones(len(table.values)) if table.weights is None else table.weights
    row_weights = given / given.max()
    taking_part = given > 0
    target = table.target.astype(np.float64)
    least_weights = LEAST_WEIGHT * taking_part
    guessing = method.error_of_guessing(table.target[taking_part])
    weight_so_far = 0.0
    while True:
        row_weights = np.maximum(row_weights / row_weights.sum(), least_weights)
        seeds = [int(generator.randint(2**31 - 1)) for _ in range(learner.n_seeds)]
        member, predictions = learner.fit(seeds, method.weights_for_member(row_weights, generator))
        losses = method.losses(predictions, target, taking_part)
        error = min(float((row_weights * losses).sum()), 1.0)
        if error == 0:
            # Its weight would be infinite. Outweighing all the others comes to the same.
            yield Round(member, weight_so_far + max(weight_so_far, 1.0), 0.0)
            return
        if error >= guessing * (1 - _ROUNDING):
            if weight_so_far == 0:
                yield method.poor_first_round(member, error, guessing)
            return
        # The log odds of being right, less those of guessing.
        weight = rate * math.log((1 - error) / error * guessing / (1 - guessing))
        yield Round(member, weight, error)
        weight_so_far += weight
        # Lightening the easy rows, and not burdening the hard ones, cannot overflow.
        row_weights *= np.exp(weight * (losses - losses.max()))
