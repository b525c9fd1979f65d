"""A model as a sum of trees, and the steps that turn that sum into its answers."""

import dataclasses
from typing import Any

import numpy as np

from bagwood.models.adaboost.weak_learners import is_cart
from bagwood.models.bagging.estimators import Bagging
from bagwood.models.base import Model
from bagwood.models.boosting.fit import INVERSE_LINKS, BoostingFit
from bagwood.models.calibration import calibrate
from bagwood.models.tree.cart import CartModel, weigh_shares
from bagwood.runtime.arrays import Array
from bagwood.trees.format.tree_sum import TreeSum
from bagwood.trees.format.trees import Trees, count_trees, join_trees
from bagwood.trees.predict.weighted import with_hard_predictions


@dataclasses.dataclass(frozen=True)
class Additive:
    """The steps after the sum are taken in the order of these fields."""

    tree_sum: TreeSum  # for hard votes, its leaves hold verdicts
    link: str = "identity"  # a key of INVERSE_LINKS; or "shares" if the sum is of class shares
    class_weights: Array | None = None
    calibration: Array | None = None
    is_mean: bool = False  # the weights sum to one, and the constants are 0

    @property
    def is_linear(self) -> bool:
        """Whether the steps after the sum take its mean to the mean of the answers."""
        keeps_shares = self.class_weights is None and self.calibration is None
        return self.link == "identity" or (self.link == "shares" and keeps_shares)

    def whole_votes(self) -> tuple[Array, float]:
        """The trees' weights with the largest at 1, and what to divide their sum by. Ties then stay exact."""
        weights = self.tree_sum.weights
        if not self.is_mean:
            return weights, 1.0
        return (votes := weights / weights.max()), float(votes.sum())

    def answers(self, sums: Array) -> Array:
        """From sums by row and output to what `predict_proba` or a regressor's `predict` gives."""
        if self.link == "shares":
            answers = weigh_shares(self.by_class(sums, 1.0), self.class_weights)
        else:
            answers = INVERSE_LINKS[self.link](sums)
        return answers if self.calibration is None else calibrate(answers, self.calibration)

    def by_class(self, sums: Array, total: float) -> Array:
        """Trees of two classes sum only the second's share. The first has the rest of `total`."""
        n_classes = self.tree_sum.trees.n_classes
        return np.concatenate((total - sums, sums), axis=-1)[..., :n_classes] if n_classes in (1, 2) else sums


def require_model(model: Any, function: str) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"{function} takes one of bagwood's estimators, not a {type(model).__name__}.")
    if not hasattr(model, "predict"):
        hint = " Pass its estimator_." if hasattr(type(model), "estimator_") else ""
        raise ValueError(f"{type(model).__name__} predicts nothing for {function} to explain.{hint}")
    model._require_one_output(function)


def _average(trees: Trees, hard_votes: bool, weights: Array | None = None, **steps: Any) -> Additive:
    weights = np.ones(count_trees(trees)) if weights is None else weights
    tree_sum = TreeSum(
        with_hard_predictions(trees) if hard_votes else trees,
        weights / weights.sum(),
        np.zeros(len(weights), np.uint32),
        np.zeros(trees.n_classes if trees.n_classes > 2 else 1),
    )
    return Additive(tree_sum, "shares" if trees.n_classes else "identity", is_mean=True, **steps)


def as_additive(model: Model) -> Additive | None:
    """A CART tree, a forest, a tuned forest, bagged CART or gradient boosting. None for any other model."""
    fitted = model._fitted
    if isinstance(model, CartModel):
        return _average(fitted.trees, fitted.hard_votes, class_weights=fitted.class_weights)
    if hasattr(model, "forest_"):
        return _average(model.forest_._fitted.trees, False, calibration=fitted.calibration)
    if isinstance(model, Bagging) and all(map(is_cart, fitted.templates)):
        trees = fitted.trees or join_trees([member._fitted.trees for member in fitted.members])
        return _average(trees, fitted.hard_votes, fitted.member_weights)
    if isinstance(fitted, BoostingFit):
        weights = np.ones(count_trees(fitted.trees))
        return Additive(TreeSum(fitted.trees, weights, fitted.outputs, fitted.initial_scores), fitted.link)
    return None
