"""The records of models that average CART trees, and of single trees."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from bagwood.models.additive import Additive, mean_of_trees
from bagwood.models.fit import Fit
from bagwood.models.params.class_weight import weigh_probabilities
from bagwood.models.state import Header, State
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.trees.cart.params import Criterion
from bagwood.trees.format.nodes import feature_of, is_split
from bagwood.trees.format.serialize import (
    pack_trees,
    unpack_class_outputs,
    unpack_numeric_outputs,
    unpack_trees,
)
from bagwood.trees.format.topology import node_depths
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.impurity_decrease import impurity_importances
from bagwood.trees.multiway.traverse import class_probabilities
from bagwood.trees.multiway.tree import MultiwayTree
from bagwood.trees.predict.aggregate import predict_mean
from bagwood.trees.predict.decision_paths import trace_paths
from bagwood.trees.predict.traverse import find_leaves


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class CartFit(Fit):
    """One CART tree, or a forest of them."""

    trees: Trees
    criterion: Criterion
    hard_votes: bool = False
    class_weights: Array | None = None  # multiply the averaged probabilities
    directions: Array | None = None  # a forest's monotone constraints, by column
    stored_importances: Array | None = None  # a model file holds them, so that a loaded model need not wait

    @property
    def is_monotone(self) -> bool:
        return self.directions is not None

    def predict(self, values: Array, n_jobs: int | None) -> Any:
        return self.from_mean(predict_mean(self.trees, values, self.hard_votes, n_jobs))

    def from_mean(self, mean: Array) -> Any:
        """From the trees' mean to the model's predictions."""
        outputs = self.outputs
        if outputs is None:
            return weigh_probabilities(mean, self.class_weights, self.is_monotone)
        if outputs.classes is None:
            return outputs.numbers(mean)
        if self.class_weights is None:
            return outputs.split(mean)
        return list(map(weigh_probabilities, outputs.split(mean), outputs.split(self.class_weights)))

    def additive(self) -> Additive:
        mean = mean_of_trees(self.trees, self.hard_votes, class_weights=self.class_weights)
        return dataclasses.replace(mean, is_monotone=self.is_monotone)

    def decision_paths(self, values: Array, n_jobs: int | None) -> Any:
        """A sparse matrix of shape (n_rows, n_nodes), with a 1 for each node that a row passes."""
        nodes, starts = trace_paths(self.trees, find_leaves(self.trees, values, n_jobs))
        return csr_matrix((np.ones(len(nodes), np.intp), nodes, starts), (len(values), len(self.trees.nodes)))

    def importances(self, n_jobs: int | None) -> Array:
        """Each feature's fraction of the in-bag impurity decrease."""
        if self.stored_importances is not None:
            return self.stored_importances
        return self.cached(
            "importances", lambda: impurity_importances(self.trees, self.n_features, self.criterion, n_jobs)
        )

    def prepare_for_file(self, n_jobs: int | None) -> None:
        self.importances(n_jobs)

    def to_state(self, for_file: bool) -> State:
        header = {"criterion": self.criterion.name.lower(), "hard_votes": self.hard_votes}
        arrays = {
            "class_weights": self.class_weights,
            "directions": self.directions,
            "importances": self.importances(n_jobs=1) if for_file else self.stored_importances,
        }
        return super().to_state(for_file).plus(header, pack_trees(self.trees) | arrays)

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        header, arrays = state
        require(not (header["hard_votes"] and shared.outputs), "it has hard votes for several outputs")
        fields: dict[str, Any] = {
            "trees": unpack_cart(arrays, shared),
            "criterion": stored_criterion(header, shared),
            "hard_votes": bool(header["hard_votes"]),
        }
        if "importances" in arrays:
            shape = (shared.n_features,)
            fields["stored_importances"] = stored_array(arrays, "importances", np.float64, shape, 0, 1)
        if "class_weights" in arrays:
            fields["class_weights"] = _stored_class_weights(arrays, shared)
        if "directions" in arrays:
            fields["directions"] = stored_array(arrays, "directions", np.int8, (shared.n_features,), -1, 1)
        return super()._restore_fields(state, shared) | fields


def unpack_cart(arrays: Mapping[str, Array], fit: Fit) -> Trees:
    level_counts = fit.schema.level_counts
    outputs = fit.outputs
    if outputs is None:
        return unpack_trees(arrays, level_counts, fit.n_classes)
    if outputs.classes is None:
        return unpack_numeric_outputs(arrays, level_counts, outputs.count)
    return unpack_class_outputs(arrays, level_counts, outputs.sizes)


def stored_criterion(header: Header, fit: Fit) -> Criterion:
    """Format version 1 says only whether the criterion takes logarithms, which is all that a fit needs."""
    if "criterion" in header:
        require(header["criterion"].upper() in Criterion.__members__, "its criterion is unknown")
        return Criterion[header["criterion"].upper()]
    has_classes = (fit.outputs or fit).classes is not None
    if header["by_entropy"]:
        return Criterion.ENTROPY if has_classes else Criterion.POISSON
    return Criterion.GINI if has_classes else Criterion.SQUARED_ERROR


def _stored_class_weights(arrays: Mapping[str, Array], fit: Fit) -> Array:
    n_weights = fit.outputs.width if fit.outputs else fit.n_classes
    weights = stored_array(arrays, "class_weights", np.float64, (n_weights,), 0, 1)
    by_output = fit.outputs.split(weights) if fit.outputs else [weights]
    require(all(map(np.any, by_output)), "no class has any weight")
    return weights


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class SingleTreeFit(Fit):
    """One tree of any kind."""

    def importances(self, n_jobs: int | None) -> Array:
        raise NotImplementedError

    def tested_columns(self) -> Array:
        raise NotImplementedError

    def count_leaves(self) -> int:
        raise NotImplementedError

    def depth(self) -> int:
        raise NotImplementedError

    def pack_tree(self) -> dict[str, Array]:
        """The tree alone, as a bag stores it."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class CartTreeFit(CartFit, SingleTreeFit):
    """One CART tree. Its leaves' weights are divided by `weight_scale`, which an ensemble's member lacks."""

    weight_scale: float = 1.0  # the heaviest row's weight
    counts_rows: bool = False  # whether a leaf's weight is its number of rows

    def tested_columns(self) -> Array:
        nodes = self.trees.nodes
        return np.unique(feature_of(nodes)[is_split(nodes)])

    def count_leaves(self) -> int:
        return (len(self.trees.nodes) + 1) // 2

    def depth(self) -> int:
        return int(np.max(node_depths(self.trees.nodes)))

    def pack_tree(self) -> dict[str, Array]:
        return pack_trees(self.trees)

    def to_state(self, for_file: bool) -> State:
        header = {"weight_scale": self.weight_scale, "counts_rows": self.counts_rows}
        return super().to_state(for_file).plus(header, {})

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        weight_scale = float(state.header.get("weight_scale", 1.0))
        require(0 < weight_scale < math.inf, "the scale of its weights is wrong")
        fields = super()._restore_fields(state, shared)
        require(count_trees(fields["trees"]) == 1, "it is not one tree")
        return fields | {"weight_scale": weight_scale, "counts_rows": bool(state.header.get("counts_rows"))}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class MultiwayFit(SingleTreeFit):
    """An ID3 or C4.5 tree."""

    tree: MultiwayTree

    def predict(self, values: Array, n_jobs: int | None) -> Array:
        return class_probabilities(self.tree, values, n_jobs)

    def importances(self, n_jobs: int | None) -> Array:
        return self.tree.importances(self.n_features)

    def tested_columns(self) -> Array:
        nodes = self.tree.nodes
        return np.unique(nodes["feature"][nodes["n_children"] > 0])

    def count_leaves(self) -> int:
        return self.tree.count_leaves(self.schema.level_counts)

    def depth(self) -> int:
        return self.tree.depth()

    def pack_tree(self) -> dict[str, Array]:
        return self.tree.pack()

    def to_state(self, for_file: bool) -> State:
        return super().to_state(for_file).plus({}, self.pack_tree())

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        return {"tree": MultiwayTree.unpack(state.arrays, shared.schema.level_counts, shared.n_classes)}
