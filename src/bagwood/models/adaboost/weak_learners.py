"""The two ways in which AdaBoost gets its next member: from the CART grower, or from any estimator.

A learner's `fit` takes `n_seeds` seeds and a weight for each row. It gives a member, and the
member's verdict on each training row: a number, or the position of a class.
"""

import dataclasses
from typing import Any

import numpy as np

from bagwood.models.foreign.adapter import Copier, estimator_verdicts
from bagwood.models.tree.cart import rank_table
from bagwood.models.tree.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from bagwood.runtime.arrays import Array, unsigned
from bagwood.sampling import plan_bags
from bagwood.tables.rereading import Rereading
from bagwood.tables.sources import take
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.cart.params import RANDOM_CUT
from bagwood.trees.cart.reusable_grower import ReusableGrower
from bagwood.trees.format.trees import Trees
from bagwood.trees.predict.weighted import hard_predictions, with_hard_predictions


def is_cart(estimator: Any) -> bool:
    """A subclass may fit in a way of its own, so it does not count."""
    return type(estimator) in (DecisionTreeClassifier, DecisionTreeRegressor)


class TreeLearner:
    """Grows the trees that `template` would, on a table that is ranked once for all of them."""

    n_seeds = 1

    def __init__(self, template: Any, table: TrainingTable, n_jobs: int | None) -> None:
        self._template, self._table, self._n_jobs = template, table, n_jobs
        self._every_row = plan_bags(0, len(table.values), None, None, None)
        self.params = template._own_rules(table)
        ranks = rank_table(table, self.params.cuts == RANDOM_CUT, n_jobs)
        template._check_target(table)
        targets = template._targets(table)
        self._plot = ReusableGrower(table.values, ranks, targets, self._every_row, self.params, n_jobs)

    def fit(self, seeds: list[int], weights: Array) -> tuple[Trees, Array]:
        if getattr(self._template, "class_weight", None) is not None:
            table = self._template._with_class_weights(dataclasses.replace(self._table, weights=weights))
            weights = plan_bags(0, len(weights), None, table.weights, None).weight_per_draw
        # The plot's memory is laid out for `_every_row`, so nothing else of the bags may change.
        bags = self._every_row._replace(seed=unsigned(seeds[0]), weight_per_draw=weights)
        tree = self._template._prune(self._plot.grow(bags), None)
        return tree, hard_predictions(with_hard_predictions(tree), self._table.values, self._n_jobs)


class EstimatorLearner:
    """Fits clones of `template` on `X`, the table as it came."""

    def __init__(self, template: Any, table: TrainingTable, X: Any) -> None:
        self._copier, self._X, self._classes = Copier(template), X, table.classes
        self._schema = table.schema
        self._y = table.target if table.classes is None else table.classes[table.target]
        self.n_seeds = self._copier.n_seeds

    def fit(self, seeds: list[int], weights: Array) -> tuple[Any, Array]:
        """A regressor's weights are counts of draws, so it is given the rows themselves."""
        member = self._copier.copy(seeds)
        with Rereading(self._schema):
            if self._classes is None:
                rows = np.repeat(np.arange(len(weights)), weights.astype(np.intp))
                member.fit(take(self._X, rows, axis=0), self._y[rows])
            else:
                member.fit(self._X, self._y, sample_weight=weights.copy())
            return member, estimator_verdicts(member, self._X, self._classes)
