"""The SHAP values of a model that is a weighted sum of trees."""

from bagwood.models.additive import Additive
from bagwood.runtime.arrays import Array
from bagwood.trees.explain.shap_runner import ShapRunner


class TreeSumExplainer:
    """`expected` is by output: what the values count from."""

    def __init__(self, additive: Additive, n_features: int) -> None:
        self.link = additive.link
        self._additive = additive
        self._runner = ShapRunner(additive.tree_sum, n_features)
        self.expected = additive.by_class(self._runner.means, total=1.0)

    def fill(self, data: Array, values: Array, n_jobs: int | None) -> None:
        """`values` is of zeros, by row, column and output."""
        for rows, contributions in self._runner.explain(data, n_jobs):
            values[rows, self._runner.features] = self._additive.by_class(contributions, total=0.0)
