"""ID3 (Quinlan 1986) and C4.5 (Quinlan 1993): trees with a branch for each level of a category."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from bagwood.models.base import Classifier
from bagwood.models.fit import FitContext
from bagwood.models.params.constraints import BOOLEAN, Allowed, fraction, whole_from
from bagwood.models.params.resolve import count_features, draw_seed
from bagwood.models.tree.base import SingleTree
from bagwood.models.tree.cart import rank_table
from bagwood.models.tree.export_text import describe_multiway_tree
from bagwood.models.tree.fit import MultiwayFit
from bagwood.runtime.messages import ArgumentError, ArgumentWarning, argument
from bagwood.tables.training.table import TrainingTable, count_weighted_rows
from bagwood.trees.multiway.fit import grow_multiway_tree
from bagwood.trees.multiway.tree import MAX_WEIGHT
from bagwood.trees.multiway.workspace import MultiwayParams
from bagwood.views.tree_text import Line


class MultiwayClassifier(Classifier[MultiwayFit], SingleTree[MultiwayFit]):
    """What ID3 and C4.5 share. They differ only in their `MultiwayParams`."""

    _FIT = MultiwayFit

    def _params(self, features_per_node: int) -> MultiwayParams:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A weight counts cases: a row of weight 2 is two rows, and one of 0 is none."""
        self._fit_result = self._fit_table(self._read(X, y, sample_weight), FitContext())
        return self

    def _fit_table(self, table: TrainingTable, context: FitContext[MultiwayFit]) -> MultiwayFit:
        n_features = len(table.features)
        params = self._params(count_features(self.max_features, n_features))
        _check_case_counts(table, params)
        ranks = context.ranks
        if ranks is None or not ranks.distinct.size:
            ranks = rank_table(table, keeps_values=True, n_jobs=self.n_jobs)
        draws_features = params.features_per_node < n_features
        seed = draw_seed(self.random_state) if draws_features else 0
        tree = grow_multiway_tree(
            ranks, table.features, table.target, table.n_classes, table.weights, params, seed
        )
        return MultiwayFit(schema=table.schema, classes=table.classes, tree=tree)

    def _describe(self, max_depth: int | None) -> Iterator[Line]:
        return describe_multiway_tree(self._fitted, max_depth)


def _check_case_counts(table: TrainingTable, params: MultiwayParams) -> None:
    if table.weights is None:
        return
    with np.errstate(over="ignore"):
        total = table.weights.sum()
    if total > MAX_WEIGHT:
        raise ArgumentError(
            argument("sample_weight"),
            f" counts cases, and sums to {total:.3g}. The limit is {MAX_WEIGHT}: scale it down.",
        )
    if total < 2 * params.min_cases <= count_weighted_rows(table):
        warning = ArgumentWarning(
            argument("sample_weight"),
            f" counts cases, and sums to only {total:.3g}, so the tree is one leaf. Scale the weights to a "
            "mean of 1.",
        )
        warnings.warn(warning, stacklevel=2)


class ID3Classifier(MultiwayClassifier):
    """A tree that tests the feature of highest information gain, until each leaf is pure or cannot be split.

    A missing value has a branch of its own. A numeric feature is cut in two, and may be cut again.

    Parameters
    ----------
    max_features : int, float, str or None
        How many features each node draws, as in a forest. None is all of them.
    categorical_features : names, positions or a mask
        Further columns to take as categories. Text, categorical and enum columns always are.
    n_jobs : int or None
        The threads that sort the table and predict. None is every usable core.
    random_state : int or None
        Seeds the draws of `max_features`.
    """

    def __init__(
        self,
        *,
        max_features: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._take_arguments(locals())

    def _params(self, features_per_node: int) -> MultiwayParams:
        return MultiwayParams(is_c45=False, features_per_node=features_per_node)


class C45Classifier(MultiwayClassifier):
    """A tree grown by gain ratio and then pruned. A row with a missing value goes down every branch.

    Its other arguments are those of `ID3Classifier`.

    Parameters
    ----------
    confidence : float
        Of the upper bound on each leaf's errors, up to 0.5. A lower one prunes more.
    min_cases : int
        A test needs two branches of at least this weight.
    prune : bool
        Whether a subtree may give way to a leaf, or to its heaviest branch, by that bound.
    """

    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "confidence": fraction(0.5),
        "min_cases": whole_from(1),
        "prune": BOOLEAN,
    }
    confidence: float
    min_cases: int
    prune: bool

    def __init__(
        self,
        confidence: float = 0.25,
        min_cases: int = 2,
        prune: bool = True,
        *,
        max_features: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._take_arguments(locals())

    def _params(self, features_per_node: int) -> MultiwayParams:
        return MultiwayParams(
            is_c45=True,
            features_per_node=features_per_node,
            min_cases=float(self.min_cases),
            confidence=float(self.confidence) if self.prune else 0.0,
        )
