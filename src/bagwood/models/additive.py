"""A model as a weighted sum of trees, and the steps that turn that sum into its predictions.

SHAP values, partial dependence and both exports read this form, whichever model gave it.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy.special import expit, softmax

from bagwood.models.calibration import calibrate
from bagwood.models.params.class_weight import weigh_probabilities
from bagwood.runtime.arrays import Array
from bagwood.trees.format.leaves import NUMBER, PROBABILITY, VECTOR
from bagwood.trees.format.tree_sum import TreeSum
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.weighted import with_hard_predictions

# By link, what turns raw scores of shape (n_rows, n_outputs) into predictions or probabilities.
INVERSE_LINKS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda scores: scores[:, 0],
    "log": lambda scores: np.exp(scores[:, 0]),
    "logit": lambda scores: expit(scores * [-1, 1]),
    "softmax": lambda scores: softmax(scores, axis=1),
}


@dataclasses.dataclass(frozen=True)
class Additive:
    """The steps after the sum are taken in the order of these fields."""

    tree_sum: TreeSum  # for hard votes, its leaves hold hard predictions
    link: str = "identity"  # a key of INVERSE_LINKS; or "probabilities" if the sum is of probabilities
    class_weights: Array | None = None
    calibration: Array | None = None
    is_mean: bool = False  # the weights sum to one, and the constants are 0
    is_monotone: bool = False  # the class weights and the calibration must keep the sums' order exactly

    @property
    def is_linear(self) -> bool:
        """Whether the steps after the sum take its mean to the mean of the predictions."""
        keeps_probabilities = self.class_weights is None and self.calibration is None
        return self.link == "identity" or (self.link == "probabilities" and keeps_probabilities)

    def whole_votes(self) -> tuple[Array, float]:
        """The trees' weights with the largest at 1, and what to divide their sum by. Ties then stay exact."""
        weights = self.tree_sum.weights
        if not self.is_mean:
            return weights, 1.0
        votes = weights / weights.max()
        return votes, float(votes.sum())

    def predictions(self, sums: Array) -> Array:
        """From sums of shape (n_rows, n_outputs) to what `predict_proba` or a regressor's `predict` gives."""
        if self.link == "probabilities":
            predictions = weigh_probabilities(self.by_class(sums, 1.0), self.class_weights, self.is_monotone)
        else:
            predictions = INVERSE_LINKS[self.link](sums)
        if self.calibration is None:
            return predictions
        return calibrate(predictions, self.calibration, self.is_monotone)

    def by_class(self, sums: Array, total: float) -> Array:
        """Trees of two classes sum only the second's probability. The first has the rest of `total`."""
        trees = self.tree_sum.trees
        if trees.leaf_kind != PROBABILITY:
            return sums
        return np.concatenate((total - sums, sums), axis=-1)[..., : trees.n_values]


def mean_of_trees(
    trees: Trees, hard_votes: bool, weights: Array | None = None, class_weights: Array | None = None
) -> Additive:
    weights = np.ones(count_trees(trees)) if weights is None else weights
    tree_sum = TreeSum(
        trees=with_hard_predictions(trees) if hard_votes else trees,
        weights=weights / weights.sum(),
        outputs=np.zeros(len(weights), np.uint32),
        constants=np.zeros(trees.n_values if trees.leaf_kind == VECTOR else 1),
    )
    link = "identity" if trees.leaf_kind == NUMBER else "probabilities"
    return Additive(tree_sum, link, class_weights=class_weights, is_mean=True)
