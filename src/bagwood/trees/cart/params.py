"""How CART trees grow."""

import enum
from typing import NamedTuple

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import also_in_python


class Criterion(enum.IntEnum):
    """What a split improves. `criteria.py` has the formulas."""

    GINI = 0
    SQUARED_ERROR = 1
    ENTROPY = 2
    GAIN_RATIO = 3
    POISSON = 4
    LOG_RANK = 5  # see survival/log_rank.py


@also_in_python
def uses_logarithms(criterion: int) -> bool:
    """False for Gini and squared error. Gini is the squared error of the classes' indicators."""
    return (criterion >= Criterion.ENTROPY) & (criterion != Criterion.LOG_RANK)


# Which cuts of a feature a node tries.
SPACED_CUTS = 0  # forests: every cut of up to 32 rows or 256 ranks, and else at most 256 evenly spaced ones
EVERY_CUT = 1  # single trees
RANDOM_CUT = 2  # one, drawn at random: extra trees


class CartParams(NamedTuple):
    """How trees grow. A new field turns every shortcut off until `fast/applicability.py` knows of it."""

    criterion: int  # a `Criterion`, as a plain number: Numba is slow to pass an enum
    cut_strategy: int  # SPACED_CUTS, EVERY_CUT or RANDOM_CUT
    features: Array  # those that the trees may use
    features_per_tree: int
    features_per_node: int
    max_depth: int
    min_split: int  # the fewest distinct rows in a node that is split
    min_leaf: int  # the fewest distinct rows in a leaf
    min_leaf_fraction: float  # the least weight of a leaf, as a fraction of the tree's
    mix_level_orders: bool  # a forest varies the order of levels from tree to tree; a single tree does not
    ordering_channels: Array  # by feature, the channel whose mean orders its levels; empty: any
    # The trees will be pruned to these, so they need not grow much beyond them. 0: no limit.
    max_splits: int = 0
    min_decrease: float = 0.0
    directions: Array | None = None  # of the monotone constraints, by feature; see monotone/
