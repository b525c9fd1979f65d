"""Proximity (Breiman 2001): count the trees in which two rows share a leaf, and keep each row's nearest.

The counts are made for one row at a time. A small leaf is a list of its rows. A pure leaf can hold half of a
table, and counting through lists like that would take minutes. So a large leaf is also a bitmap of its rows,
which is added 512 rows at a time.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, Lanes, aligned_zeros, load, repeat, store
from bagwood.runtime.threads import per_thread, run_tasks, spans
from bagwood.trees.format.trees import Trees, count_trees, slice_trees
from bagwood.trees.predict.traverse import find_leaves

# A leaf is large if it holds more than one in this many rows, so a tree has fewer such leaves.
_MOST_LARGE_LEAVES = 64
# Once more than one in this many rows has a count, reading all the counts beats picking those out.
_DENSE_RATIO = 16
# A bitmap is in chunks of 64 bytes. Row 512 * chunk + 64 * bit + byte is that bit of that byte of that chunk.
_BLOCK = 64
_CHUNK = 512
_NIBBLE_ONES = 0x1111111111111111
_LOW_NIBBLES = 0x0F0F0F0F0F0F0F0F
_NIBBLE_MAX = 15
_BYTE_MAX = 255
# A neighbour's key is count << _ROW_BITS | _ROW_MASK - row, so the earlier row wins a tie.
_ROW_BITS = 32
_ROW_MASK = (1 << _ROW_BITS) - 1

_WORK_FOR_A_WALK = 40  # nanoseconds to find and list one row's leaf in one tree
_WALKS_IN_A_TASK = 100_000
_WORK_IN_A_TASK = 200_000_000
_MOST_ROWS_IN_A_TASK = 256


class Neighbours(NamedTuple):
    """By row. Where fewer others share a leaf with it than were asked for, the spare counts are 0."""

    rows: Array
    counts: Array
    squares: Array  # the sum of the squared counts of all the rows of its class, itself included


class _LeafRows(NamedTuple):
    """The rows of every leaf."""

    leaf_of: Array  # by row and tree: where its leaf's list starts, or for a large leaf ~(its number)
    lists: Array  # by tree, end to end. The last row of each is stored as ~row
    large_lists: Array  # by large leaf, where its list starts, and its length
    bitmaps: Array  # by large leaf, as bytes
    bitmap_words: Array  # the same memory, eight bytes at a time


class _SharedLeafCounts(NamedTuple):
    """For one row, the number of leaves that each other row shares with it."""

    counts: Array  # by row
    counted: Array  # the rows that were counted from lists, each once
    large_leaves: Array  # those whose bitmaps wait to be added
    byte_counts: Array
    byte_count_words: Array  # the same memory


@kernel
def _list_tree(node_of_row: Array, tree: int, sizes: Array, scratch: Array, leaves: _LeafRows) -> None:
    """`sizes` is by node, and is used up."""
    references = scratch[0]  # by node, its entry in `leaf_of`
    ends = scratch[1]
    largest_small_leaf = max(len(node_of_row) // _MOST_LARGE_LEAVES, _BLOCK)
    large_leaf = tree * _MOST_LARGE_LEAVES
    n_listed = 0
    for node in range(len(sizes)):
        references[node] = ends[node] = n_listed
        if sizes[node] > largest_small_leaf:
            leaves.large_lists[large_leaf, 0] = n_listed
            leaves.large_lists[large_leaf, 1] = sizes[node]
            references[node] = ~large_leaf
            large_leaf += 1
        n_listed += sizes[node]
    for row in range(len(node_of_row)):
        leaf = unsigned(node_of_row[row])
        reference = references[leaf]
        leaves.leaf_of[row, tree] = reference
        if reference < 0:
            byte = row // _CHUNK * _BLOCK + row % _BLOCK
            leaves.bitmaps[~reference, byte] |= 1 << row % _CHUNK // _BLOCK
        sizes[leaf] -= 1
        leaves.lists[tree, unsigned(ends[leaf])] = row if sizes[leaf] else ~row
        ends[leaf] += 1


def _list_leaves(trees: Trees, values: Array, order: Array, n_chunks: int, n_jobs: int | None) -> _LeafRows:
    """The rows are numbered by their place in `order`."""
    n_trees = count_trees(trees)
    n_rows = len(values)
    # Memory is spent only on the bitmaps that are written.
    bitmaps = np.zeros((n_trees * _MOST_LARGE_LEAVES, n_chunks * _BLOCK), np.uint8)
    leaves = _LeafRows(
        leaf_of=np.empty((n_rows, n_trees), np.int32),
        lists=np.empty((n_trees, n_rows), np.int32),
        large_lists=np.empty((len(bitmaps), 2), np.int32),
        bitmaps=bitmaps,
        bitmap_words=bitmaps.view(np.uint64),
    )

    def list_some(span: tuple[int, int]) -> None:
        found = find_leaves(slice_trees(trees, *span), values, 1)
        for tree, node_of_row in enumerate(found.T, span[0]):
            sizes = np.bincount(node_of_row)
            _list_tree(node_of_row[order], tree, sizes, np.empty((2, len(sizes)), np.int32), leaves)

    tasks = spans(n_trees, _WALKS_IN_A_TASK // n_rows)
    run_tasks(list_some, tasks, n_jobs, n_trees * n_rows * _WORK_FOR_A_WALK)
    return leaves


@inlined
def _add_list(lists: Array, place: int, shared: _SharedLeafCounts, n_counted: int) -> int:
    """Count the rows of the list that starts at `place`. Gives the new length of `counted`."""
    while True:
        stored = lists[unsigned(place)]
        row = unsigned(max(stored, ~stored))
        # With no branch: a row that was counted before is overwritten by the next.
        shared.counted[unsigned(n_counted)] = row
        n_counted += shared.counts[row] == 0
        shared.counts[row] += 1
        if stored < 0:
            return n_counted
        place += 1


@inlined
def _add_nibbles(byte_count_words: Array, chunk: int, bit: int, sums: Lanes) -> None:
    """The low half of each byte of `sums` counts for this bit, and the high half for the fourth after it."""
    for half in range(2):
        place = chunk, (bit + 4 * half) * LANES
        counts = sums >> unsigned(4 * half) & unsigned(_LOW_NIBBLES)
        store(byte_count_words, place, load(byte_count_words, place) + counts)


@inlined
def _add_few_bitmaps(bitmap_words: Array, large_leaves: Array, byte_count_words: Array) -> None:
    """Sum up to 15 bitmaps in four bits for each row, so that one addition serves 128 rows."""
    for chunk in range(len(byte_count_words)):
        first = second = third = fourth = repeat(unsigned(0))
        ones = repeat(unsigned(_NIBBLE_ONES))
        for i in range(len(large_leaves)):
            words = load(bitmap_words, (large_leaves[i], chunk * LANES))
            first += words & ones
            second += words >> 1 & ones
            third += words >> 2 & ones
            fourth += words >> 3 & ones
        _add_nibbles(byte_count_words, chunk, 0, first)
        _add_nibbles(byte_count_words, chunk, 1, second)
        _add_nibbles(byte_count_words, chunk, 2, third)
        _add_nibbles(byte_count_words, chunk, 3, fourth)


@inlined
def _add_bitmaps(bitmap_words: Array, large_leaves: Array, shared: _SharedLeafCounts) -> None:
    """Sum up to 255 bitmaps in a byte for each row, and move the sums to the counts."""
    for first in range(0, len(large_leaves), _NIBBLE_MAX):
        _add_few_bitmaps(bitmap_words, large_leaves[first : first + _NIBBLE_MAX], shared.byte_count_words)
    for row in range(len(shared.counts)):
        shared.counts[row] += shared.byte_counts[row]
        shared.byte_counts[row] = 0


@inlined
def _count_shared_leaves(leaves: _LeafRows, references: Array, shared: _SharedLeafCounts) -> int:
    """Count the rows in one row's leaves. Gives the length of `counted`, or `counts` if it used bitmaps."""
    n_in_large_leaves = 0
    for reference in references:
        if reference < 0:
            n_in_large_leaves += leaves.large_lists[~reference, 1]
    use_bitmaps = n_in_large_leaves * _DENSE_RATIO > len(shared.counts)
    n_waiting = 0
    n_counted = 0
    for tree in range(len(references)):
        reference = references[tree]
        if reference < 0 and use_bitmaps:
            shared.large_leaves[n_waiting] = ~reference
            n_waiting += 1
        else:
            start = reference if reference >= 0 else leaves.large_lists[~reference, 0]
            n_counted = _add_list(leaves.lists[tree], start, shared, n_counted)
        is_last_tree = tree == len(references) - 1
        if n_waiting == _BYTE_MAX or (n_waiting and is_last_tree):
            _add_bitmaps(leaves.bitmap_words, shared.large_leaves[:n_waiting], shared)
            n_waiting = 0
    return len(shared.counts) if use_bitmaps else n_counted


@inlined
def _replace_least(heap: Array, key: int) -> None:
    parent = 0
    while 2 * parent + 1 < len(heap):
        child = 2 * parent + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= key:
            break
        heap[parent] = heap[child]
        parent = child
    heap[parent] = key


@inlined
def _sum_squares(counts: Array, start: int, stop: int) -> int:
    total = 0
    if stop - start == _BLOCK:  # A fixed length is unrolled.
        for i in range(_BLOCK):
            total += signed(counts[i]) ** 2
    else:
        for i in range(start, stop):
            total += signed(counts[i]) ** 2
    return total


@inlined
def _keep_nearest(counts: Array, first_row: int, heap: Array) -> None:
    """Offer a block's rows to the heap of keys."""
    least_count = np.uint32(heap[0] >> _ROW_BITS)
    any_nearer = False
    for i in range(_BLOCK):  # With no branch and a fixed length, this is a few vector instructions.
        any_nearer |= counts[i] > least_count
    if any_nearer:
        for i in range(len(counts)):
            if counts[i] > heap[0] >> _ROW_BITS:
                _replace_least(heap, signed(counts[i]) << _ROW_BITS | _ROW_MASK - first_row - i)


@inlined
def _read_all(counts: Array, own_class: Array, heap: Array) -> int:
    """Keep the nearest, clear the counts, and give the sum of their squares within the range `own_class`."""
    total = 0
    for low in range(0, len(counts), _BLOCK):
        block = counts[low : low + _BLOCK]
        total += _sum_squares(block, max(own_class[0] - low, 0), min(own_class[1] - low, _BLOCK))
        _keep_nearest(block, low, heap)
        for i in range(_BLOCK):
            block[i] = 0
    return total


@inlined
def _read_counted(counts: Array, counted: Array, own_class: Array, heap: Array) -> int:
    """The same, where only the rows in `counted` have a count."""
    total = 0
    for row in counted:
        count = signed(counts[row])
        counts[row] = 0
        is_own_class = (own_class[0] <= row) & (row < own_class[1])
        total += count * count * is_own_class  # with no branch
        key = count << _ROW_BITS | _ROW_MASK - signed(row)
        if key > heap[0] and count:
            _replace_least(heap, key)
    return total


@kernel
def _find_nearest(
    leaves: _LeafRows,
    first: int,
    stop: int,
    class_ranges: Array,
    shared: _SharedLeafCounts,
    nearest: Array,
    squares: Array,
) -> None:
    """`class_ranges` gives each row the range of the rows of its class. `nearest` gets each row's keys."""
    n_trees = leaves.leaf_of.shape[1]
    for row in range(first, stop):
        n_counted = _count_shared_leaves(leaves, leaves.leaf_of[row], shared)
        # A row is not its own neighbour, but it does count in the sum.
        shared.counts[row] = 0
        squares[row] = n_trees**2
        if n_counted * _DENSE_RATIO > len(shared.counts):
            squares[row] += _read_all(shared.counts, class_ranges[row], nearest[row])
        else:
            counted = shared.counted[:n_counted]
            squares[row] += _read_counted(shared.counts, counted, class_ranges[row], nearest[row])


def _new_counts(n_chunks: int) -> _SharedLeafCounts:
    n_rows = n_chunks * _CHUNK
    words = aligned_zeros((n_chunks, _CHUNK // 8), np.uint64)
    return _SharedLeafCounts(
        counts=np.zeros(n_rows, np.uint32),
        counted=np.empty(n_rows + 1, np.uint32),
        large_leaves=np.empty(_BYTE_MAX, np.uint32),
        byte_counts=words.view(np.uint8).reshape(-1),
        byte_count_words=words,
    )


def find_neighbours(
    trees: Trees, values: Array, classes: Array, n_neighbours: int, n_jobs: int | None
) -> Neighbours:
    """For each row, the others that share the most leaves with it. `classes` holds each row's class index."""
    n_rows = len(values)
    # An odd number of chunks keeps the bitmaps from competing for the same places in the cache.
    n_chunks = -(-n_rows // _CHUNK) | 1
    # Rows are renumbered so that each class is a range.
    order = np.argsort(classes.astype(np.min_scalar_type(classes.max())), kind="stable")
    starts = starts_of(np.bincount(classes))
    class_ranges = np.column_stack([starts[:-1], starts[1:]]).repeat(np.diff(starts), axis=0)
    leaves = _list_leaves(trees, values, order, n_chunks, n_jobs)

    keys = np.zeros((n_rows, n_neighbours), np.int64)
    squares = np.empty(n_rows, np.int64)
    counts = per_thread(lambda: _new_counts(n_chunks))

    def find_some(span: tuple[int, int]) -> None:
        _find_nearest(leaves, *span, class_ranges, counts(), keys, squares)

    # At worst, a row reads the longest list of a small leaf in every tree, and then all the counts.
    work_for_a_row = count_trees(trees) * (n_rows // _MOST_LARGE_LEAVES + _BLOCK) + n_rows
    tasks = spans(n_rows, min(_WORK_IN_A_TASK // work_for_a_row, _MOST_ROWS_IN_A_TASK))
    run_tasks(find_some, tasks, n_jobs, n_rows * work_for_a_row)

    new_numbers = np.empty_like(order)
    new_numbers[order] = np.arange(n_rows)
    keys = keys[new_numbers]
    rows = order[np.where(keys > 0, _ROW_MASK - (keys & _ROW_MASK), 0)]
    return Neighbours(rows, keys >> _ROW_BITS, squares[new_numbers])
