"""Store grown trees in the format of `trees/format/`, and join them when the fit ends."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, starts_of
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.scaling import LARGEST
from bagwood.trees.boosting.bins.binning import Bins
from bagwood.trees.boosting.bins.feature_bundling import FeatureLayout
from bagwood.trees.boosting.records import (
    NO_CHILD,
    RIGHT,
    BinnedFeature,
    BoostingCut,
    BoostingNode,
    RoundState,
)
from bagwood.trees.boosting.workspace import BoostedTree
from bagwood.trees.format.nodes import (
    NODE,
    feature_of,
    is_categorical,
    is_leaf,
    set_features,
    split_flags,
    write_leaf,
    write_split,
)
from bagwood.trees.format.trees import Trees, trees_of_numbers


class BoostedTreeBuffer(NamedTuple):
    """The trees of some rounds, or of part of one. Thresholds still lie between positions, not values."""

    nodes: Array  # (n_trees, most_nodes)
    gains: Array  # (n_trees, most_nodes)
    sizes: Array  # (n_trees,): the nodes in use
    positions: Array  # (n_trees, n_levels)
    losses: Array  # (n_rounds,): sums over the held-out rows; empty for part of a round


def new_buffer(n_rounds: int, n_outputs: int, max_leaves: int, n_levels: int) -> BoostedTreeBuffer:
    n_trees = n_rounds * n_outputs
    most_nodes = 2 * max_leaves - 1
    return BoostedTreeBuffer(
        nodes=np.empty((n_trees, most_nodes), NODE),
        gains=np.zeros((n_trees, most_nodes)),
        sizes=np.empty(n_trees, np.int64),
        positions=np.empty((n_trees, n_levels), np.uint16),
        losses=np.empty(n_rounds),
    )


def part_of_round(buffer: BoostedTreeBuffer, start: int, stop: int) -> BoostedTreeBuffer:
    """A view of some of the trees in a buffer for one round."""
    return BoostedTreeBuffer(
        nodes=buffer.nodes[start:stop],
        gains=buffer.gains[start:stop],
        sizes=buffer.sizes[start:stop],
        positions=buffer.positions[start:stop],
        losses=np.empty(0),
    )


@inlined
def store_tree(
    tree: BoostedTree, layout: FeatureLayout, state: RoundState, buffer: BoostedTreeBuffer
) -> None:
    nodes = buffer.nodes[state.n_trees]
    for index in range(state.n_nodes):
        node: BoostingNode = tree.nodes[index]
        if node.left_child == NO_CHILD:
            write_leaf(nodes[index], node.value, node.weight)
            continue
        cut: BoostingCut = tree.cuts[index]
        feature: BinnedFeature = layout.features[cut.feature]
        flags = split_flags(feature.is_categorical, cut.missing_side == RIGHT)
        only_missing_go_right = cut.position == feature.n_bins - 1
        threshold = np.inf if only_missing_go_right else cut.position + 0.5
        write_split(nodes[index], node.left_child - index, cut.feature, flags, threshold)
        # Undo the quantization. A gain is gradient**2 / hessian.
        gain = cut.gain / state.gradient_scale * state.hessian_scale / state.gradient_scale
        buffer.gains[state.n_trees, index] = gain
    positions = buffer.positions[state.n_trees]
    for level in range(len(positions)):
        positions[level] = tree.positions[signed(layout.level_places[level])]
    buffer.sizes[state.n_trees] = state.n_nodes
    state.n_trees += 1


def compacted(buffer: BoostedTreeBuffer) -> BoostedTreeBuffer:
    """A full buffer without its unused nodes. `nodes` and `gains` become flat, tree after tree."""
    is_used = np.arange(buffer.nodes.shape[1]) < buffer.sizes[:, None]
    return buffer._replace(nodes=buffer.nodes[is_used], gains=buffer.gains[is_used])


def join_buffers(buffers: list[BoostedTreeBuffer], n_trees: int) -> BoostedTreeBuffer:
    """The first trees of some compacted buffers."""
    sizes = np.concatenate([buffer.sizes for buffer in buffers])[:n_trees]
    n_nodes = sizes.sum()
    return BoostedTreeBuffer(
        nodes=np.concatenate([buffer.nodes for buffer in buffers], dtype=NODE)[:n_nodes],
        gains=np.concatenate([buffer.gains for buffer in buffers])[:n_nodes],
        sizes=sizes,
        positions=np.concatenate([buffer.positions for buffer in buffers])[:n_trees],
        losses=np.empty(0),
    )


def as_trees(buffer: BoostedTreeBuffer, bins: Bins, scale: float) -> Trees:
    """Turn a joined buffer's features into columns, its cuts into thresholds, and its values into units."""
    nodes = buffer.nodes
    values = nodes["value"]
    features = feature_of(nodes)
    leaves = is_leaf(nodes)
    with np.errstate(over="ignore"):
        values[leaves] = np.clip(values[leaves] * scale, -LARGEST, LARGEST)
    is_between_bins = ~leaves & ~is_categorical(nodes) & (values < np.inf)
    places = bins.threshold_starts[features[is_between_bins]] + values[is_between_bins].astype(int)
    values[is_between_bins] = bins.thresholds[places]
    set_features(nodes, np.where(leaves, 0, bins.columns[features]))
    return trees_of_numbers(nodes, starts_of(buffer.sizes), buffer.positions, scale)
