"""ID3 (Quinlan 1986) and C4.5 (Quinlan 1993): trees with a branch for each level of a category."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from bagwood.models.base import Classifier
from bagwood.models.params.constraints import BOOLEAN, Allowed, fraction, whole_from
from bagwood.models.params.resolve import count_features, draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.cart import count_taking_part, rank_table
from bagwood.models.tree.export_text import Described, describe_multiway_tree
from bagwood.models.tree.fit import State, classes_from_json, classes_to_json
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.multiway.fit import grow_multiway_tree
from bagwood.trees.multiway.traverse import class_probabilities
from bagwood.trees.multiway.tree import MAX_WEIGHT, MultiwayTree
from bagwood.trees.multiway.workspace import MultiwayParams
from bagwood.trees.ranks.table import Ranks
from bagwood.views.tree_text import Line


@dataclasses.dataclass(frozen=True)
class MultiwayFit:
    """The fit of an ID3 or C4.5 tree."""

    schema: Schema
    classes: Any
    tree: MultiwayTree

    def to_state(self) -> State:
        return {"schema": self.schema.to_json(), "classes": classes_to_json(self.classes)}, self.tree.pack()

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Mapping[str, Array]) -> "MultiwayFit":
        require(header["classes"] is not None, "it has no classes")
        schema = Schema.from_json(header["schema"])
        classes: Any = classes_from_json(header["classes"])
        return cls(schema, classes, MultiwayTree.unpack(arrays, schema.level_counts, len(classes)))


class MultiwayClassifier(Described, Classifier):
    """What ID3 and C4.5 share. They differ only in their rules."""

    _FITTED = MultiwayFit
    max_features: Any
    n_jobs: int | None
    random_state: Any

    def _rules(self, features_per_node: int) -> MultiwayParams:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A weight counts cases: a row of weight 2 is two rows, and one of 0 is none."""
        return self._fit_table(self._read(X, y, sample_weight))

    def _fit_table(self, table: TrainingTable, ranks: Ranks | None = None) -> Self:
        """`ranks` that kept their distinct values spare a caller from sorting one table many times."""
        n_features = len(table.features)
        params = self._rules(count_features(self.max_features, n_features))
        _check_case_counts(table, params)
        if ranks is None or not ranks.distinct.size:
            ranks = rank_table(table, True, self.n_jobs)
        seed = draw_seed(self.random_state) if params.features_per_node < n_features else 0
        tree = grow_multiway_tree(
            ranks, table.features, table.target, table.n_classes, table.weights, params, seed
        )
        self._fit_result = MultiwayFit(table.schema, table.classes, tree)
        return self

    def _answers(self, values: Array) -> Array:
        return class_probabilities(self._fitted.tree, values, self.n_jobs)

    def _describe(self, max_depth: int | None) -> Iterator[Line]:
        return describe_multiway_tree(self._fitted.tree, self._fitted.schema, self.classes_, max_depth)

    def _tested_columns(self) -> Array:
        nodes = self._fitted.tree.nodes
        return np.unique(nodes["feature"][nodes["n_children"] > 0])

    @reads_one_fit
    def get_n_leaves(self) -> int:
        """In C4.5, a level that no case brought to a test has an empty leaf, which counts."""
        return self._fitted.tree.count_leaves(self._fitted.schema.level_counts)

    @reads_one_fit
    def get_depth(self) -> int:
        """The most tests between the root and a leaf."""
        return self._fitted.tree.depth()

    @property
    @reads_one_fit
    def feature_importances_(self) -> Array:
        """Each feature's share of the information gained in training. It favours many-valued features."""
        return self._fitted.tree.importances(self.n_features_in_)


def _check_case_counts(table: TrainingTable, params: MultiwayParams) -> None:
    if table.weights is None:
        return
    with np.errstate(over="ignore"):
        total = table.weights.sum()
    if total > MAX_WEIGHT:
        raise ValueError(
            f"sample_weight counts cases, and sums to {total:.3g}. The limit is {MAX_WEIGHT}: scale it down."
        )
    if total < 2 * params.min_cases <= count_taking_part(table):
        warnings.warn(
            f"sample_weight counts cases, and sums to only {total:.3g}, so the tree is one leaf. "
            "Scale the weights to a mean of 1.",
            stacklevel=2,
        )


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

    def _rules(self, features_per_node: int) -> MultiwayParams:
        return MultiwayParams(False, features_per_node)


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

    def _rules(self, features_per_node: int) -> MultiwayParams:
        return MultiwayParams(
            True, features_per_node, float(self.min_cases), float(self.confidence) if self.prune else 0.0
        )
