"""Walk rows down trees.

One walk is a chain of loads that each wait for the last. So a crowd of walkers, each a row in a
tree, takes its steps together: all read their nodes, then all read their values and move.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable, overrides
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    aligned_empty,
    convert,
    count,
    load,
    lowest_set_bit,
    prefetch,
    reinterpret,
    repeat,
    store,
    where,
    whole_lanes,
    with_lane,
)
from bagwood.runtime.threads import per_thread
from bagwood.tables.matrix import Matrix
from bagwood.tables.sparse import COLUMN_MASK, ROW_SHIFT, Entries, hint_place, look_up
from bagwood.trees.format.nodes import CATEGORICAL, FLAG_BITS, MISSING_GOES_RIGHT
from bagwood.trees.format.trees import Trees

CROWD = 256
_STEPS_IN_A_ROUND = 6
# There most steps miss the cache, and a small crowd would soon have too few walkers to overlap their waits.
_NODES_OF_A_HUGE_TREE, _CROWD_IN_A_HUGE_TREE = 1 << 19, 2048
_NODES_READ_FOR_A_ROW, _NODES_IN_CACHE, _NODES_IN_A_CACHE_LINE = 24, 1 << 18, 4

# The rows of a crowd's array. These are by walker:
ROW, TREE, LEAF = range(3)
# These are by place among those still walking:
_WALKER, _NODE, _ROW_START, _ORDER_START, _THRESHOLD, _LINK, _INDEX, _VALUE = range(3, 11)
# And these, if a walker reads one group of features from another row:
_GROUP, _DONOR_SHIFT = range(11, 13)
# A node's second word, its link, holds its step in the low half and its test in the high half.
_TEST_SHIFT, _STEP_MASK, _LEAF_BIT = 32, 0xFFFFFFFF, 0x80000000

EVERY_ROW = np.empty((0, 0), np.uint64)


class RowsAndTrees(NamedTuple):
    """Some rows, to be walked down some trees."""

    first_row: int  # a multiple of 64
    stop_row: int
    first_tree: int
    stop_tree: int
    marks: Array  # by tree, a bit for each row that is to be walked; or EVERY_ROW


@per_thread
def own_crowd() -> Array:
    """The calling thread's room for a crowd."""
    return aligned_empty((_DONOR_SHIFT + 1, _CROWD_IN_A_HUGE_TREE + 64 + LANES), np.uint64)


@inlined
def _are_huge(trees: Trees) -> bool:
    return trees.node_starts[1] > _NODES_OF_A_HUGE_TREE


@overridable
def _fetch(numbers: Array, crowd: Array, place: int) -> Lanes:
    """The numbers that eight walkers' indices point at. Plain loads beat a gather instruction."""
    fetched = repeat(0.0)
    for j in range(LANES):
        fetched = with_lane(fetched, j, numbers[crowd[_INDEX, place + j]])
    return fetched


@overrides(_fetch, Entries)
def _fetch_entries(entries: Entries, crowd: Array, place: int) -> Lanes:
    fetched = repeat(0.0)
    for j in range(LANES):
        index = signed(crowd[_INDEX, place + j])
        fetched = with_lane(fetched, j, look_up(entries, index >> ROW_SHIFT, index & COLUMN_MASK))
    return fetched


@inlined
def _read_nodes(words: Array, matrix: Matrix, crowd: Array, n_sets: int) -> bool:
    """Note each walker's node, and where the value that it tests lies. False if all are leaves."""
    flags = repeat(unsigned(_LEAF_BIT))
    for i in range(n_sets):
        thresholds = links = repeat(unsigned(0))
        for j in range(LANES):
            word = crowd[_NODE, i * LANES + j] * unsigned(2)
            thresholds = with_lane(thresholds, j, words[word])
            links = with_lane(links, j, words[word + unsigned(1)])
        store(crowd, (_THRESHOLD, i * LANES), thresholds)
        store(crowd, (_LINK, i * LANES), links)
        features = links >> _TEST_SHIFT + FLAG_BITS
        store(
            crowd, (_INDEX, i * LANES), load(crowd, (_ROW_START, i * LANES)) + features * matrix.column_step
        )
        flags &= links
    return count(flags == 0) > 0


@inlined
def _borrow_values(group_of: Array, crowd: Array, n_sets: int) -> None:
    """Point the walkers that are at a test of their own group to their donor's row."""
    for i in range(n_sets):
        groups = repeat(unsigned(0))
        for j in range(LANES):
            feature = crowd[_LINK, i * LANES + j] >> unsigned(_TEST_SHIFT + FLAG_BITS)
            groups = with_lane(groups, j, group_of[feature])
        shifts = where(groups == load(crowd, (_GROUP, i * LANES)), load(crowd, (_DONOR_SHIFT, i * LANES)), 0)
        store(crowd, (_INDEX, i * LANES), load(crowd, (_INDEX, i * LANES)) + shifts)


@inlined
def _move(crowd: Array, place: int, values: Lanes) -> None:
    """The rule of a split. A gap is not above any threshold, so it goes left unless flagged."""
    links, nodes = load(crowd, (_LINK, place)), load(crowd, (_NODE, place))
    goes_right = values > reinterpret(load(crowd, (_THRESHOLD, place)), np.float64)
    goes_right |= (values != values) & (links & MISSING_GOES_RIGHT << _TEST_SHIFT != 0)
    children = nodes + (links & _STEP_MASK) + convert(goes_right, np.uint64)
    store(crowd, (_NODE, place), where(links & _LEAF_BIT == 0, children, nodes))


@inlined
def goes_right(trees: Trees, tree: int, index: int, value: float) -> bool:
    """The rule of `_move` and `_step_with_levels`, for one value at one split."""
    node = trees.nodes[index]
    if node.feature_and_flags & CATEGORICAL:
        position = trees.positions[tree, unsigned(value)]
        value = np.float64(position) if position else np.nan
    return (value > node.value) | (np.isnan(value) & (node.feature_and_flags & MISSING_GOES_RIGHT != 0))


@inlined
def _step_with_levels(trees: Trees, matrix: Matrix, crowd: Array, n_sets: int) -> None:
    """A level is replaced by its position in the tree's order, or by a gap if it has none."""
    for i in range(n_sets):
        values = _fetch(matrix.cells, crowd, i * LANES)
        store(crowd, (_VALUE, i * LANES), reinterpret(values, np.uint64))
        is_level = load(crowd, (_LINK, i * LANES)) & CATEGORICAL << _TEST_SHIFT != 0
        levels = convert(where(is_level, values, 0.0), np.uint64)
        store(crowd, (_INDEX, i * LANES), load(crowd, (_ORDER_START, i * LANES)) + levels)
    all_positions = trees.positions.reshape(trees.positions.size)
    for i in range(n_sets):
        positions = _fetch(all_positions, crowd, i * LANES)
        is_level = load(crowd, (_LINK, i * LANES)) & CATEGORICAL << _TEST_SHIFT != 0
        values = reinterpret(load(crowd, (_VALUE, i * LANES)), np.float64)
        _move(crowd, i * LANES, where(is_level, where(positions == 0.0, np.nan, positions), values))


@inlined
def _drop_finished(trees: Trees, crowd: Array, n_walking: int, group_of: Array | None) -> int:
    """A walker at its leaf is overwritten by the next, so there is no branch to guess."""
    n_kept = 0
    for place in range(n_walking):
        walker, node, kept = crowd[_WALKER, place], crowd[_NODE, place], unsigned(n_kept)
        crowd[LEAF, walker] = node
        crowd[_WALKER, kept], crowd[_NODE, kept] = walker, node
        crowd[_ROW_START, kept], crowd[_ORDER_START, kept] = (
            crowd[_ROW_START, place],
            crowd[_ORDER_START, place],
        )
        if group_of is not None:
            crowd[_GROUP, kept], crowd[_DONOR_SHIFT, kept] = crowd[_GROUP, place], crowd[_DONOR_SHIFT, place]
        n_kept += trees.nodes[node].left_offset > 0
    return n_kept


@inlined
def enlist(trees: Trees, matrix: Matrix, crowd: Array, walker: int, tree: int, row: int, node: int) -> None:
    """Put a walker at a node."""
    place = unsigned(walker)
    crowd[ROW, place] = row
    crowd[TREE, place] = tree
    crowd[_WALKER, place] = walker
    crowd[_NODE, place] = node
    crowd[_ROW_START, place] = row * matrix.row_step
    crowd[_ORDER_START, place] = tree * trees.positions.shape[1]


@inlined
def give_donor(matrix: Matrix, crowd: Array, walker: int, group: int, donor: int) -> None:
    """Let an enlisted walker read the features of one group from the donor's row."""
    place = unsigned(walker)
    crowd[_GROUP, place] = group
    crowd[_DONOR_SHIFT, place] = unsigned(donor * matrix.row_step) - crowd[_ROW_START, place]


@inlined
def descend(trees: Trees, matrix: Matrix, crowd: Array, n_walking: int, group_of: Array | None) -> None:
    """Take the enlisted walkers to their leaves. Without donors `group_of` is None, and costs nothing."""
    words = trees.nodes.view(np.uint64)
    is_huge = _are_huge(trees)
    while n_walking:
        # Spare lanes shadow the first walker.
        for field in _NODE, _ROW_START, _ORDER_START, _GROUP, _DONOR_SHIFT:
            store(crowd, (field, n_walking), crowd[field, 0])
        n_sets = whole_lanes(n_walking)
        for _ in range(_STEPS_IN_A_ROUND):
            if not _read_nodes(words, matrix, crowd, n_sets):
                break
            if group_of is not None:
                _borrow_values(group_of, crowd, n_sets)
            if trees.positions.shape[1]:
                _step_with_levels(trees, matrix, crowd, n_sets)
            else:
                for i in range(n_sets):
                    _move(crowd, i * LANES, _fetch(matrix.cells, crowd, i * LANES))
                    for j in range(LANES if is_huge else 0):
                        prefetch(words, crowd[_NODE, i * LANES + j] * unsigned(2))
        n_walking = _drop_finished(trees, crowd, n_walking, group_of)


@inlined
def _prefetch_next_tree(trees: Trees, block: RowsAndTrees, tree: int, row: int) -> None:
    """Fetch a share of the next tree for each 64 rows, if the block is going to read most of it."""
    if tree + 1 < block.stop_tree:
        start = trees.node_starts[tree + 1]
        stop = trees.node_starts[tree + 2]
        n_rows = block.stop_row - block.first_row
        if stop - start < min(_NODES_READ_FOR_A_ROW * n_rows, _NODES_IN_CACHE):
            share = (stop - start) * 64 // n_rows + 1
            first = start + share * ((row - block.first_row) >> 6)
            for node in range(first, min(first + share, stop), _NODES_IN_A_CACHE_LINE):
                prefetch(trees.nodes, node)


@overridable
def _go_ahead(trees: Trees, matrix: Matrix, crowd: Array, first: int, stop: int) -> None:
    """Move on the walkers of one tree and one word of 64 rows. Dense rows have no way in common."""


@overrides(_go_ahead, Entries)
def _follow_zeros(trees: Trees, matrix: Matrix, crowd: Array, first: int, stop: int) -> None:
    """Sparse rows share a long way: that of a row of zeros. One word of hints fetches for them all."""
    together = unsigned(0)
    for walker in range(first, stop):
        bit = signed(crowd[ROW, walker]) & 63
        together |= unsigned(1) << unsigned(bit)
        crowd[_VALUE, bit] = walker
    if not together:
        return
    tree = signed(crowd[TREE, first])
    index = signed(crowd[_NODE, first])
    row = signed(crowd[ROW, first]) & -64
    while together and trees.nodes[index].left_offset > 0:
        column, left = (
            signed(trees.nodes[index].feature_and_flags >> FLAG_BITS),
            index + trees.nodes[index].left_offset,
        )
        zeros_side = goes_right(trees, tree, index, 0.0)
        hinted = matrix.cells.hints[hint_place(matrix.cells, row, column)] & together
        while hinted:
            bit = lowest_set_bit(hinted)
            hinted &= hinted - unsigned(1)
            side = goes_right(trees, tree, index, look_up(matrix.cells, row + bit, column))
            if side != zeros_side:
                crowd[_NODE, crowd[_VALUE, bit]] = left + side
                together ^= unsigned(1) << unsigned(bit)
        index = left + zeros_side
    while together:
        crowd[_NODE, crowd[_VALUE, lowest_set_bit(together)]] = index
        together &= together - unsigned(1)


@inlined
def gather_crowd(
    trees: Trees, matrix: Matrix, block: RowsAndTrees, crowd: Array, tree: int, row: int, stop_tree: int
) -> tuple[int, int, int]:
    """Enlist the block's next rows, from this tree and row on, and no further than `stop_tree`.

    Gives the number of walkers, and the tree and row to go on from. A tree is finished before
    the next is begun, so that it stays in cache and every row meets the trees in their order.
    """
    n_walkers, size = 0, _CROWD_IN_A_HUGE_TREE if _are_huge(trees) else CROWD
    while n_walkers < size and tree < stop_tree:
        bits = ~unsigned(0) >> unsigned(64 - min(64, block.stop_row - row))
        if len(block.marks):
            bits &= block.marks[tree, row >> 6]
        root, first = trees.node_starts[tree], n_walkers
        _prefetch_next_tree(trees, block, tree, row)
        while bits:
            enlist(trees, matrix, crowd, n_walkers, tree, row + lowest_set_bit(bits), root)
            bits &= bits - unsigned(1)
            n_walkers += 1
        _go_ahead(trees, matrix, crowd, first, n_walkers)
        tree, row = (tree, row + 64) if row + 64 < block.stop_row else (tree + 1, block.first_row)
    return n_walkers, tree, row


@inlined
def walk_crowd(
    trees: Trees, matrix: Matrix, block: RowsAndTrees, crowd: Array, tree: int, row: int
) -> tuple[int, int, int]:
    """As `gather_crowd`, and leave the walkers' leaves in `crowd`."""
    n_walkers, tree, row = gather_crowd(trees, matrix, block, crowd, tree, row, block.stop_tree)
    descend(trees, matrix, crowd, n_walkers, None)
    return n_walkers, tree, row
