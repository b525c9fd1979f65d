"""The records that the boosting kernels keep in arrays.

Kernels allocate nothing, so a record that changes is an item of a structured array. Each class here
is never instantiated: it declares the fields, both for the type checker and for the dtype.
"""

from typing import get_type_hints

import numpy as np

# Where a cut sends missing values. It is UNDECIDED if the node has none to learn from.
UNDECIDED = -1
LEFT = 0
RIGHT = 1
# The root is no node's child.
NO_CHILD = 0
NOT_BUNDLED = -1


class BoostingNode:
    """A node of the tree being grown."""

    gradient: int  # the sum over its rows, quantized as `histograms.py` describes
    packed: int  # the sum of its rows' hessians and their number, in one integer
    depth: int
    slot: int  # which of the tree's histograms is its own
    left_child: int  # the right child is the next node; NO_CHILD in a leaf
    value: float  # of a leaf, once the tree is grown
    weight: float  # likewise
    lowest: float  # the bounds on its step, under monotone constraints
    highest: float


class BoostingCut:
    """The best cut of a node, on one feature or on any."""

    feature: int
    position: int  # rows at higher positions go right
    missing_side: int  # LEFT, RIGHT or UNDECIDED
    left_gradient: int
    left_packed: int
    gain: float  # 0 if there is no cut


class BinnedFeature:
    """How to read one feature from its column. See `bins/feature_bundling.py`."""

    n_bins: int  # with bin 0, which holds the missing values
    is_categorical: bool
    n_levels: int
    start: int  # of its codes in `FeatureLayout.bin_of_code`
    usual_bin: int  # the bin that most of its bundle's codes stand for, or NOT_BUNDLED
    unusual_start: int  # its range of `FeatureLayout.unusual_codes`
    unusual_stop: int
    direction: int  # 1 or -1 under a monotone constraint, and else 0


class RoundState:
    """Where the work stands. Every thread reads it, and the one that ends a step writes it."""

    # Fixed for the whole fit.
    n_training: int
    count_bits: int  # the low bits of a packed sum, which count its rows
    by_shard_above: int  # the rows that a leaf must exceed for `by_shard`

    # The schedule.
    round: int
    output: int  # whose tree is being grown
    n_trees: int  # finished, and in the buffer
    step: int  # see `scheduler.py`
    n_tasks: int  # in the step

    # The tree being grown.
    origin: int  # of its random cuts
    loss_parameter: float  # as in `Objective`, but Huber's threshold is this round's
    gradient_scale: float  # a quantized gradient is the gradient times this
    hessian_scale: float  # likewise
    l2: float  # times `hessian_scale`
    min_hessian: float  # times `hessian_scale`
    n_nodes: int
    n_queued: int  # leaves that have a cut, and wait to be split
    n_slots_taken: int  # besides the spare ones

    # The new leaves: the root, or the children of the last split.
    is_root: bool
    n_new_leaves: int  # 1 or 2
    parent: int  # unless `is_root`
    smaller: int  # the child of fewer rows, or the root
    larger: int  # the other child, unless `is_root`
    needs_search: bool  # whether either may be split in its turn
    subtracts: bool  # whether the larger's histogram is found as parent - smaller
    n_summed: int  # the histograms that are summed from rows: 1 for the smaller's, or 2 for both
    by_shard: bool  # whether threads divide that summing by rows, or else by columns


def _dtype_of(record: type) -> np.dtype:
    """The structured dtype with a class's fields. An `int` or a `float` has 64 bits."""
    return np.dtype(list(get_type_hints(record).items()), align=True)


BOOSTING_NODE = _dtype_of(BoostingNode)
BOOSTING_CUT = _dtype_of(BoostingCut)
BINNED_FEATURE = _dtype_of(BinnedFeature)
ROUND_STATE = _dtype_of(RoundState)
