"""The two ways in which AdaBoost gets its next member: from the CART grower, or from any estimator.

A learner's `fit` takes `n_seeds` seeds and a weight for each row. It gives a member, and the member's
prediction for each training row: a number, or the position of a class.
"""

import dataclasses
from typing import Any

import numpy as np

from bagwood.models.adaboost.fit import AdaBoostFit, CartAdaBoostFit, EstimatorAdaBoostFit
from bagwood.models.fit import fields_of
from bagwood.models.foreign.adapter import Copier, hard_predictions_of
from bagwood.models.tree.decision_tree import (
    DecisionTree,
    cart_settings,
    has_class_weights,
    with_class_weights,
)
from bagwood.runtime.arrays import Array, unsigned
from bagwood.sampling import plan_bags
from bagwood.tables.edit import take
from bagwood.tables.rereading import Rereading
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.cart.forest import ReusableGrower
from bagwood.trees.cart.monotone.bounds import clip_leaves
from bagwood.trees.format.trees import Trees, join_trees
from bagwood.trees.predict.weighted import hard_predictions, with_hard_predictions


class TreeLearner:
    """Grows the trees that `template` would, on a table that is ranked once for all of them."""

    n_seeds = 1

    def __init__(self, template: DecisionTree, table: TrainingTable, n_jobs: int | None) -> None:
        self._template = template
        self._table = table
        self._n_jobs = n_jobs
        self._every_row = plan_bags(0, len(table.values), fraction=None, weights=None, groups=None)
        settings = cart_settings(template)
        self._settings = settings
        settings.check_target(table)
        params = settings.params(table)
        self._directions = params.directions
        ranks = settings.rank(table, n_jobs)
        self._grower = ReusableGrower(
            table.values, ranks, settings.targets(table), self._every_row, params, n_jobs
        )

    def fit(self, seeds: list[int], weights: Array) -> tuple[Trees, Array]:
        if has_class_weights(self._template):
            table = with_class_weights(self._template, dataclasses.replace(self._table, weights=weights))
            weighted_rows = plan_bags(0, len(weights), fraction=None, weights=table.weights, groups=None)
            weights = weighted_rows.weight_per_draw
        # The grower's memory is laid out for `_every_row`, so nothing else of the bags may change.
        bags = self._every_row._replace(seed=unsigned(seeds[0]), weight_per_draw=weights)
        tree = self._settings.prune(self._grower.grow(bags), None, self._n_jobs)
        clip_leaves(tree, self._directions, self._n_jobs)
        return tree, hard_predictions(with_hard_predictions(tree), self._table.values, self._n_jobs)

    def with_members(self, fit: AdaBoostFit, members: list[Trees]) -> AdaBoostFit:
        return CartAdaBoostFit(
            **fields_of(fit), trees=join_trees(members), criterion=self._settings.criterion
        )


class EstimatorLearner:
    """Fits clones of `template` on `X`, the table as it came."""

    def __init__(self, template: Any, table: TrainingTable, X: Any) -> None:
        self._copier = Copier(template)
        self._X = X
        self._y = table.target if table.classes is None else table.classes[table.target]
        self._classes = table.classes
        self._schema = table.schema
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
            return member, hard_predictions_of(member, self._X, self._classes)

    def with_members(self, fit: AdaBoostFit, members: list[Any]) -> AdaBoostFit:
        return EstimatorAdaBoostFit(**fields_of(fit), members=members)
