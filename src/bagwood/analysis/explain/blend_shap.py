"""The SHAP values of a blend: the weighted sum of those of its terms, in the user's own columns.

A booster's and a linear model's are exact for its raw score. A forest's are exact for its probabilities,
and are stretched in proportion so that they add up to its raw score.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from bagwood.analysis.explain.tree_sum_shap import TreeSumExplainer
from bagwood.models.auto.fit import BlendFit
from bagwood.models.auto.terms import ForestTerm, LinearTerm, Term, TreesTerm
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans

_CELLS_IN_A_BLOCK = 1 << 21
# Over a smaller change of probability, the logarithm's secant would be mostly rounding.
_LEAST_CHANGE = 1e-11

# From rows and a number of threads, to values by row, column and score.
_Explain = Callable[[Array, int | None], Array]


class BlendExplainer:
    """`expected` is by score: what the values count from."""

    def __init__(self, fit: BlendFit) -> None:
        self.link = fit.link
        self._scale = fit.scale
        self._parts = []
        expected = fit.intercepts
        for weight, term in fit.terms:
            its_expected, explain = _prepare(term)
            expected = expected + weight * its_expected
            self._parts.append((weight, explain))
        self.expected = expected * fit.scale

    def fill(self, data: Array, values: Array, n_jobs: int | None) -> None:
        """`values` is of zeros, by row, column and score."""
        for start, stop in spans(len(data), _CELLS_IN_A_BLOCK // values[0].size):
            for weight, explain in self._parts:
                values[start:stop] += weight * explain(data[start:stop], n_jobs)
        values *= self._scale


def _prepare(term: Term) -> tuple[Array, _Explain]:
    if isinstance(term, LinearTerm):
        expected = term.model.intercepts + term.means.sum(axis=0)
        return expected, lambda data, _: term.model.contributions(data) - term.means
    assert isinstance(term, TreesTerm)
    explainer = TreeSumExplainer(term.fit.additive(), term.fit.n_features)
    explain = partial(_explain_trees, term, explainer)
    if isinstance(term, ForestTerm) and term.fit.n_classes:
        expected = term.contrast(term.logarithms(explainer.expected))
        return expected, lambda data, n_jobs: _as_raw_scores(term, explainer.expected, explain(data, n_jobs))
    return explainer.expected, explain


def _explain_trees(term: TreesTerm, explainer: TreeSumExplainer, data: Array, n_jobs: int | None) -> Array:
    extended = term.derived.extend(data)
    values = np.zeros((*extended.shape, len(explainer.expected)))
    explainer.fill(extended, values, n_jobs)
    return term.derived.credit_sources(values.swapaxes(0, 1)).swapaxes(0, 1)


def _as_raw_scores(term: ForestTerm, expected: Array, values: Array) -> Array:
    changes = values.sum(axis=1)
    is_small = np.abs(changes) < _LEAST_CHANGE
    rises = term.logarithms(expected + changes) - term.logarithms(expected)
    slopes = np.where(is_small, 1 / (expected + term.floors), rises / np.where(is_small, 1.0, changes))
    return term.contrast(values * slopes[:, None, :])
