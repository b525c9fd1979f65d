"""The rounds of AdaBoost: SAMME (Zhu, Zou, Rosset and Hastie 2009) and AdaBoost.R2 (Drucker 1997).

Each round fits a member to weighted rows, weighs the member by its error, and moves the rows'
weight towards those that it got wrong.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bagwood.models.adaboost.weak_learners import EstimatorLearner, TreeLearner
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable

# No row's share of the weight falls below this, so one that was long right can still come back.
LEAST_SHARE = 2.0**-52
# An error this near to that of guessing differs from it only by rounding.
_ROUNDING = 2.0**-40


class Round(NamedTuple):
    member: Any
    weight: float
    error: float


class Samme:
    """For classes. A member is fitted on the rows' shares, and is right or wrong."""

    def error_of_guessing(self, target: Array) -> float:
        return 1 - 1 / int(np.count_nonzero(np.bincount(target)))

    def weights_for_member(self, shares: Array, generator: np.random.RandomState) -> Array:
        return shares

    def losses(self, verdicts: Array, target: Array, taking_part: Array) -> Array:
        return ((verdicts != target) & taking_part).astype(np.float64)

    def poor_first_round(self, member: Any, error: float, guessing: float) -> Round:
        raise ValueError(
            f"The first member is no better than chance: its error is {error:.3g}, and that of random "
            f"guessing is {guessing:.3g}. Give a stronger estimator, such as "
            "bagwood.DecisionTreeClassifier(max_depth=3)."
        )


class R2(NamedTuple):
    """For numbers. A member is fitted on rows drawn by their shares, and its losses run from 0 to 1."""

    loss: str

    def error_of_guessing(self, target: Array) -> float:
        return 0.5

    def weights_for_member(self, shares: Array, generator: np.random.RandomState) -> Array:
        """How often each row is drawn. The rows share [0, 1) out, and count the points that fall to them."""
        points, ends = np.sort(generator.random_sample(np.count_nonzero(shares))), shares.cumsum()
        return np.diff(np.searchsorted(points, ends / ends[-1]), prepend=0.0)

    def losses(self, verdicts: Array, target: Array, taking_part: Array) -> Array:
        # The difference of two halves cannot overflow.
        misses = np.abs(verdicts / 2 - target / 2) * taking_part
        misses /= misses.max() or 1.0
        return misses if self.loss == "linear" else misses**2 if self.loss == "square" else -np.expm1(-misses)

    def poor_first_round(self, member: Any, error: float, guessing: float) -> Round:
        return Round(member, 1.0, error)


def boost(
    method: Samme | R2, table: TrainingTable, learner: TreeLearner | EstimatorLearner, rate: float, seed: int
) -> Iterator[Round]:
    """Round after round, until a member is perfect or no better than guessing."""
    # With this generator a seed draws the rows that it does in scikit-learn, so the two can be compared.
    generator = np.random.RandomState(seed if seed < 2**32 else divmod(seed, 2**32))
    given = np.ones(len(table.values)) if table.weights is None else table.weights
    shares, taking_part, target = given / given.max(), given > 0, table.target.astype(np.float64)
    least_shares, guessing = LEAST_SHARE * taking_part, method.error_of_guessing(table.target[taking_part])
    weight_so_far = 0.0
    while True:
        shares = np.maximum(shares / shares.sum(), least_shares)
        seeds = [int(generator.randint(2**31 - 1)) for _ in range(learner.n_seeds)]
        member, verdicts = learner.fit(seeds, method.weights_for_member(shares, generator))
        losses = method.losses(verdicts, target, taking_part)
        error = min(float((shares * losses).sum()), 1.0)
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
        shares *= np.exp(weight * (losses - losses.max()))
