"""How CART trees grow."""

import enum
from typing import NamedTuple

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import also_in_python


class Criterion(enum.IntEnum):
    """What a split improves."""

    GINI = 0
    SQUARED_ERROR = 1
    ENTROPY = 2
    GAIN_RATIO = 3
    POISSON = 4


@also_in_python
def uses_logarithms(criterion: int) -> bool:
    """False for Gini and squared error. Gini is the squared error of the classes' indicators."""
    return criterion >= Criterion.ENTROPY


# The cuts of a feature that are tried.
SPACED_CUTS, EVERY_CUT, RANDOM_CUT = range(3)


class CartParams(NamedTuple):
    """How trees grow."""

    criterion: int  # a `Criterion`, as a plain number: Numba is slow to pass an enum
    cuts: int
    features: Array  # those that the trees may use
    features_per_tree: int
    features_per_node: int
    max_depth: int
    min_split: int
    min_leaf: int
    min_leaf_fraction: float  # of the tree's weight
    mix_level_orders: bool  # a forest varies the order of thin levels; a single tree does not
    ordering_channels: Array  # by feature, the class whose share orders its levels; empty: any
    # The trees will be pruned to these, so they need not grow much beyond them. 0: no limit.
    max_splits: int = 0
    min_decrease: float = 0.0
