"""`tree_`: a CART tree as read-only arrays, under scikit-learn's names."""

import dataclasses

import numpy as np
from scipy.special import xlogy

from bagwood.models.tree.fit import CartTreeFit
from bagwood.runtime.arrays import Array
from bagwood.trees.cart.params import Criterion
from bagwood.trees.format import nodes as node_format
from bagwood.trees.format.leaves import NUMBER, PROBABILITY, leaf_vector
from bagwood.trees.format.topology import node_depths

# What scikit-learn's arrays hold for a leaf.
_NO_CHILD = -1
_UNDEFINED = -2


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TreeArrays:
    """A fitted CART tree. Each array has an item for each node, and node 0 is the root.

    The nodes have the numbers that `apply` and `decision_path` give. A row goes left if its value is at most
    the threshold.

    Attributes
    ----------
    node_count, n_leaves, max_depth, n_features, n_outputs : int
        The tree's sizes.
    n_classes : array
        By output, the number of classes, or 1 for numbers.
    children_left, children_right : array
        -1 for a leaf.
    feature, threshold : array
        -2 for a leaf. A date's threshold is in seconds since 1970.
    is_categorical : array of bool
        Such a split cuts the levels in an order of the tree's own, and its threshold is a place in that
        order. `export_text` lists the levels.
    missing_go_to_left : array of bool
        The side that a missing value takes.
    value : array of shape (node_count, n_outputs, max(n_classes))
        The class probabilities, or the mean.
    weighted_n_node_samples : array
        The weight of the node's rows, to 7 digits. In an ensemble's member it is only relative.
    """

    node_count: int
    n_leaves: int
    max_depth: int
    n_features: int
    n_outputs: int
    n_classes: Array
    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array
    is_categorical: Array
    missing_go_to_left: Array
    value: Array
    weighted_n_node_samples: Array
    _impurity: Array | None
    _n_node_samples: Array | None

    def __post_init__(self) -> None:
        for item in vars(self).values():
            if isinstance(item, np.ndarray):
                item.flags.writeable = False

    def __repr__(self) -> str:
        return f"<tree of {self.node_count:,} nodes and depth {self.max_depth}>"

    @property
    def impurity(self) -> Array:
        """Each node's Gini impurity, or its entropy in bits. A regression tree does not keep it."""
        if self._impurity is None:
            raise AttributeError("A regression tree has no impurity, since its leaves keep only their means.")
        return self._impurity

    @property
    def n_node_samples(self) -> Array:
        """Each node's number of rows. Only a single tree that was fitted without weights keeps it."""
        if self._n_node_samples is None:
            raise AttributeError(
                "This tree has no n_node_samples, since its leaves keep only their rows' weight. Use "
                "weighted_n_node_samples, or count the rows of decision_path."
            )
        return self._n_node_samples


def tree_arrays(fit: CartTreeFit) -> TreeArrays:
    nodes = fit.trees.nodes
    is_split = node_format.is_split(nodes)
    left = node_format.left_child(nodes, np.arange(len(nodes)))
    n_classes = fit.outputs.sizes if fit.outputs else np.array([max(fit.n_classes, 1)])
    weights = np.zeros(len(nodes))
    weights[~is_split] = node_format.leaf_weights(nodes)
    values = np.zeros((len(nodes), len(n_classes), n_classes.max()))
    values[~is_split] = _leaf_values(fit, nodes["value"][~is_split], n_classes)
    _fill_splits(np.flatnonzero(is_split), left, node_depths(nodes), weights, values)
    return TreeArrays(
        node_count=len(nodes),
        n_leaves=fit.count_leaves(),
        max_depth=fit.depth(),
        n_features=fit.n_features,
        n_outputs=len(n_classes),
        n_classes=n_classes,
        children_left=np.where(is_split, left, _NO_CHILD),
        children_right=np.where(is_split, left + 1, _NO_CHILD),
        feature=np.where(is_split, node_format.feature_of(nodes).astype(np.intp), _UNDEFINED),
        threshold=np.where(is_split, nodes["value"], _UNDEFINED),
        is_categorical=node_format.is_categorical(nodes),
        missing_go_to_left=is_split & ~node_format.missing_goes_right(nodes),
        value=values,
        weighted_n_node_samples=weights * fit.weight_scale,
        _impurity=_impurity(values, fit.criterion),
        _n_node_samples=weights.astype(np.intp) if fit.counts_rows else None,
    )


def _leaf_values(fit: CartTreeFit, stored: Array, n_classes: Array) -> Array:
    """Of shape (n_leaves, n_outputs, max(n_classes))."""
    if fit.trees.leaf_kind == NUMBER:
        return stored[:, None, None]
    if fit.trees.leaf_kind == PROBABILITY:
        return np.stack([1 - stored, stored], axis=1)[:, None, : fit.n_classes]
    distinct, places = np.unique(stored, return_inverse=True)
    vectors = np.array([leaf_vector(fit.trees, value) for value in distinct])[places]
    if fit.outputs is None:
        return vectors[:, None]
    if fit.outputs.classes is None:
        return fit.outputs.numbers(vectors)[:, :, None]
    padded = np.zeros((len(vectors), len(n_classes), n_classes.max()))
    for output, probabilities in enumerate(fit.outputs.split(vectors)):
        padded[:, output, : n_classes[output]] = probabilities
    return padded


def _fill_splits(splits: Array, left: Array, depths: Array, weights: Array, values: Array) -> None:
    """A split has the sum of its children's weights and the mean of their values, so the deepest go first."""
    splits = splits[np.argsort(-depths[splits], kind="stable")]
    for at_depth in np.split(splits, 1 + np.flatnonzero(np.diff(depths[splits]))):
        children = left[at_depth, None] + [0, 1]
        weights[at_depth] = weights[children].sum(axis=1)
        fractions = weights[children] / weights[at_depth, None]
        values[at_depth] = (values[children] * fractions[:, :, None, None]).sum(axis=1)


def _impurity(probabilities: Array, criterion: Criterion) -> Array | None:
    """The mean over the outputs."""
    if criterion == Criterion.GINI:
        return (1 - (probabilities**2).sum(axis=2)).mean(axis=1)
    if criterion in (Criterion.ENTROPY, Criterion.GAIN_RATIO):
        bits = -xlogy(probabilities, probabilities).sum(axis=2).mean(axis=1) / np.log(2)
        return bits + 0.0  # A pure node gets 0.0, not -0.0.
    return None
