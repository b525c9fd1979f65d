"""Move a batch of cursors down to their leaves, eight at a time. A cursor is one row in one tree.

One cursor's path is a chain of loads that each wait for the last. So a batch takes its steps together: all
read their nodes, and then all read their values and move.
"""

import numpy as np

from bagwood.runtime.arrays import Array, low_half, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable, overrides
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    aligned_empty,
    convert,
    count,
    counting_from,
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
from bagwood.trees.format.nodes import feature_of, goes_right, is_split, left_child
from bagwood.trees.format.packed_nodes import (
    WORD,
    are_categorical,
    leaf_bits,
    load_nodes,
    step_down,
    tested_features,
)
from bagwood.trees.format.trees import Trees

BATCH_SIZE = 256
# In a huge tree most steps miss the cache, and a small batch soon has too few cursors to overlap their waits.
_NODES_OF_A_HUGE_TREE = 1 << 19
BATCH_SIZE_IN_A_HUGE_TREE = 2048
# The cursors that have reached a leaf are dropped after each round.
_STEPS_IN_A_ROUND = 6
_STEPS_NEAR_THE_LEAVES = 3
# The most rows that are partitioned at once.
MOST_ROWS = 3 << 13

# A batch is an array with a row for each of these fields. The first three are by cursor:
ROW, TREE, LEAF = range(3)
# These are by place among the cursors that are still moving. _INDEX is that of the next number to fetch.
_CURSOR, _NODE, _ROW_START, _ORDER_START, _THRESHOLD, _LINK, _INDEX, _VALUE = range(3, 11)
# So are these, for a cursor that reads one group of features from another row, its donor:
_GROUP, _DONOR_SHIFT = range(11, 13)
# These are for `partition.py`. The rows are 32-bit numbers, two to an item.
RUN_ROWS, RUN_STARTS, RUN_NODES, LEFT_ROWS, SIDES = range(13, 18)


@per_thread
def thread_batch() -> Array:
    """The calling thread's memory for a batch. Memory is spent only where it is written."""
    # The margin keeps the fields from competing for the same few cache lines.
    return aligned_empty((SIDES + 1, MOST_ROWS + 9 * LANES), np.uint64)


@inlined
def are_huge(node_starts: Array) -> bool:
    """Whether the trees are huge, going by the first."""
    return node_starts[1] > _NODES_OF_A_HUGE_TREE


@inlined
def set_cursor(
    trees: Trees, matrix: Matrix, batch: Array, cursor: int, tree: int, row: int, node: int
) -> None:
    """Put a cursor at a node."""
    place = unsigned(cursor)
    batch[ROW, place] = row
    batch[TREE, place] = tree
    batch[_CURSOR, place] = cursor
    batch[_NODE, place] = node
    batch[_ROW_START, place] = row * matrix.row_step
    batch[_ORDER_START, place] = tree * trees.positions.shape[1]


@inlined
def set_cursors(
    trees: Trees,
    matrix: Matrix,
    batch: Array,
    n_cursors: int,
    n_moving: int,
    tree: int,
    node: int,
    start: int,
    stop: int,
) -> None:
    """Add a cursor at this node for each row of a run, and list it among those that move."""
    for i in range(whole_lanes(stop - start)):
        rows = convert(load(batch[RUN_ROWS].view(np.uint32), start + i * LANES), np.uint64)
        cursor = n_cursors + i * LANES
        place = n_moving + i * LANES
        store(batch, (ROW, cursor), rows)
        store(batch, (TREE, cursor), tree)
        store(batch, (LEAF, cursor), node)
        store(batch, (_CURSOR, place), convert(counting_from(cursor), np.uint64))
        store(batch, (_NODE, place), node)
        store(batch, (_ROW_START, place), rows * matrix.row_step)
        store(batch, (_ORDER_START, place), tree * trees.positions.shape[1])


@inlined
def set_donor(matrix: Matrix, batch: Array, cursor: int, group: int, donor: int) -> None:
    """Let a cursor that is already set read the features of one group from the donor's row."""
    place = unsigned(cursor)
    batch[_GROUP, place] = group
    batch[_DONOR_SHIFT, place] = unsigned(donor * matrix.row_step) - batch[_ROW_START, place]


@inlined
def descend(
    trees: Trees, matrix: Matrix, batch: Array, n_moving: int, group_of: Array | None, are_deep: bool
) -> None:
    """Take the first `n_moving` cursors to their leaves, which are then in `batch[LEAF]`.

    `group_of` gives each feature's group. Without donors it is None, and their code is not compiled.
    `are_deep` says that the cursors start far down their trees.
    """
    words = trees.nodes.view(WORD)
    has_levels = trees.positions.shape[1] > 0
    is_huge = are_huge(trees.node_starts)
    while n_moving:
        # Spare lanes repeat the first cursor, so that all their loads are in bounds.
        for field in _NODE, _ROW_START, _ORDER_START, _GROUP, _DONOR_SHIFT:
            store(batch, (field, n_moving), batch[field, 0])
        n_sets = whole_lanes(n_moving)
        for _ in range(_STEPS_NEAR_THE_LEAVES if are_deep else _STEPS_IN_A_ROUND):
            if not _read_nodes(words, matrix, batch, n_sets):
                break
            if group_of is not None:
                _redirect_to_donors(group_of, batch, n_sets)
            if has_levels:
                _step_with_levels(trees.positions, matrix, batch, n_sets)
                continue
            for i in range(n_sets):
                _move(batch, i * LANES, _fetch(matrix.cells, batch, i * LANES))
                if is_huge:
                    for j in range(LANES):
                        prefetch(trees.nodes, batch[_NODE, i * LANES + j])
        n_moving = _drop_finished(trees.nodes, batch, n_moving, group_of)


@inlined
def _read_nodes(words: Array, matrix: Matrix, batch: Array, n_sets: int) -> bool:
    """Store each cursor's node, and the index of the cell that it tests. False if all are leaves."""
    only_leaves = repeat(~unsigned(0))
    for i in range(n_sets):
        place = i * LANES
        thresholds, links = load_nodes(words, batch, _NODE, place)
        store(batch, (_THRESHOLD, place), thresholds)
        store(batch, (_LINK, place), links)
        cells = load(batch, (_ROW_START, place)) + tested_features(links) * low_half(matrix.column_step)
        store(batch, (_INDEX, place), cells)
        only_leaves &= leaf_bits(links)
    return count(only_leaves == 0) > 0


@inlined
def _redirect_to_donors(group_of: Array, batch: Array, n_sets: int) -> None:
    """Point the cursors that are at a test of their own group to their donor's row."""
    for i in range(n_sets):
        place = i * LANES
        groups = repeat(unsigned(0))
        for j in range(LANES):
            groups = with_lane(groups, j, group_of[tested_features(batch[_LINK, place + j])])
        shifts = where(groups == load(batch, (_GROUP, place)), load(batch, (_DONOR_SHIFT, place)), 0)
        store(batch, (_INDEX, place), load(batch, (_INDEX, place)) + shifts)


@overridable
def _fetch(numbers: Array, batch: Array, place: int) -> Lanes:
    """The numbers that eight cursors' indices point at. Plain loads beat a gather instruction."""
    fetched = repeat(0.0)
    for j in range(LANES):
        fetched = with_lane(fetched, j, numbers[batch[_INDEX, place + j]])
    return fetched


@overrides(_fetch, Entries)
def _fetch_sparse(entries: Entries, batch: Array, place: int) -> Lanes:
    fetched = repeat(0.0)
    for j in range(LANES):
        index = signed(batch[_INDEX, place + j])
        fetched = with_lane(fetched, j, look_up(entries, index >> ROW_SHIFT, index & COLUMN_MASK))
    return fetched


@inlined
def _move(batch: Array, place: int, values: Lanes) -> None:
    nodes = load(batch, (_NODE, place))
    thresholds = load(batch, (_THRESHOLD, place))
    links = load(batch, (_LINK, place))
    store(batch, (_NODE, place), step_down(nodes, thresholds, links, values))


@inlined
def _step_with_levels(positions: Array, matrix: Matrix, batch: Array, n_sets: int) -> None:
    """A level is replaced by its position in the tree's order, or counts as missing if it has none."""
    for i in range(n_sets):
        place = i * LANES
        values = _fetch(matrix.cells, batch, place)
        store(batch, (_VALUE, place), reinterpret(values, np.uint64))
        is_level = are_categorical(load(batch, (_LINK, place)))
        levels = convert(where(is_level, values, 0.0), np.uint64)
        store(batch, (_INDEX, place), load(batch, (_ORDER_START, place)) + levels)
    flat_positions = positions.reshape(positions.size)
    for i in range(n_sets):
        place = i * LANES
        found = _fetch(flat_positions, batch, place)
        is_level = are_categorical(load(batch, (_LINK, place)))
        values = reinterpret(load(batch, (_VALUE, place)), np.float64)
        _move(batch, place, where(is_level, where(found == 0.0, np.nan, found), values))


@inlined
def _drop_finished(nodes: Array, batch: Array, n_moving: int, group_of: Array | None) -> int:
    """Gives how many cursors go on. One at its leaf is overwritten by the next, so there is no branch."""
    n_kept = 0
    for place in range(n_moving):
        cursor = batch[_CURSOR, place]
        node = batch[_NODE, place]
        kept = unsigned(n_kept)
        batch[LEAF, cursor] = node
        batch[_CURSOR, kept] = cursor
        batch[_NODE, kept] = node
        batch[_ROW_START, kept] = batch[_ROW_START, place]
        batch[_ORDER_START, kept] = batch[_ORDER_START, place]
        if group_of is not None:
            batch[_GROUP, kept] = batch[_GROUP, place]
            batch[_DONOR_SHIFT, kept] = batch[_DONOR_SHIFT, place]
        n_kept += is_split(nodes[node])
    return n_kept


@overridable
def skip_shared_path(trees: Trees, matrix: Matrix, batch: Array, first: int, stop: int) -> None:
    """Advance the cursors of one tree and one word of 64 rows, from the root. Dense rows share no path."""
    return


@overrides(skip_shared_path, Entries)
def _follow_zeros(trees: Trees, matrix: Matrix, batch: Array, first: int, stop: int) -> None:
    """Sparse rows share the long path of a row of zeros. One word of hints tells which may leave it."""
    on_path = unsigned(0)  # a bit for each row of the word
    place_of_bit = batch[_VALUE]  # free until `descend`
    for place in range(first, stop):
        bit = signed(batch[ROW, batch[_CURSOR, place]]) & 63
        on_path |= unsigned(1) << unsigned(bit)
        place_of_bit[bit] = place
    if not on_path:
        return
    positions = trees.positions[batch[TREE, batch[_CURSOR, first]]]
    index = signed(batch[_NODE, first])
    first_row = signed(batch[ROW, batch[_CURSOR, first]]) & -64
    while on_path and is_split(trees.nodes[index]):
        node = trees.nodes[index]
        column = signed(feature_of(node))
        left = left_child(node, index)
        side_of_zeros = goes_right(node, positions, 0.0)
        hinted = matrix.cells.hints[hint_place(matrix.cells, first_row, column)] & on_path
        while hinted:
            bit = lowest_set_bit(hinted)
            hinted &= hinted - unsigned(1)
            side = goes_right(node, positions, look_up(matrix.cells, first_row + bit, column))
            if side != side_of_zeros:
                batch[_NODE, place_of_bit[bit]] = left + side
                on_path ^= unsigned(1) << unsigned(bit)
        index = left + side_of_zeros
    while on_path:
        batch[_NODE, place_of_bit[lowest_set_bit(on_path)]] = index
        on_path &= on_path - unsigned(1)
