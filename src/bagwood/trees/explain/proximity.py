"""Count the trees in which rows meet in a leaf, one row at a time, and keep each row's nearest.

A small leaf is a list of its rows. A pure leaf can hold half of a table, and counting through
lists like that would take minutes. So a crowded leaf is also a bit for each row, added 512 at a time.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, Lanes, aligned_empty, load, repeat, store
from bagwood.runtime.threads import per_thread, run_tasks, spans
from bagwood.trees.format.trees import Trees, count_trees, slice_trees
from bagwood.trees.predict.aggregate import find_leaves

# A leaf is crowded if it holds more than one in this many rows, so a tree has fewer such leaves.
_MOST_CROWDS = 64
# Once a row has met one in this many rows, reading all the counts beats picking out those met.
_FEW_MET = 16
# Row 512 * chunk + 64 * bit + byte is that bit of that byte, in a crowd's chunk of 64 bytes.
_BLOCK, _CHUNK = 64, 512
_NIBBLE_ONES, _LOW_NIBBLES = 0x1111111111111111, 0x0F0F0F0F0F0F0F0F
_NIBBLE_MAX, _BYTE_MAX = 15, 255
_ROW_BITS = 32
_ROW_MASK = (1 << _ROW_BITS) - 1
_WALKS_IN_A_TASK, _STEPS_IN_A_TASK = 100_000, 200_000_000
_WORK_FOR_A_WALK = 40


class Neighbours(NamedTuple):
    """By row. Where a row met fewer others than were asked for, the spare counts are 0."""

    rows: Array
    counts: Array
    squares: Array  # the sum of the squared counts of all the rows of its kind, itself included


class _Leaves(NamedTuple):
    place: Array  # by row and tree: where its leaf's list starts in `members`, or ~(its crowd's number)
    members: Array  # by tree, the lists end to end. The last row of each is stored as ~row
    crowd_lists: Array  # by crowd, where its list starts, and its length
    crowds: Array  # by crowd, its bytes
    crowd_words: Array  # the same memory, eight bytes at a time


class _Tally(NamedTuple):
    """One row's meetings."""

    counts: Array  # by row
    met: Array  # the rows that were counted from lists, each once
    its_crowds: Array
    byte_counts: Array
    byte_count_words: Array  # the same memory


@kernel
def _list_tree(leaf_of: Array, tree: int, sizes: Array, room: Array, leaves: _Leaves) -> None:
    places, ends, n_listed, crowd = room[0], room[1], 0, tree * _MOST_CROWDS
    for node in range(len(sizes)):
        places[node] = ends[node] = n_listed
        if sizes[node] > max(len(leaf_of) // _MOST_CROWDS, _BLOCK):
            leaves.crowd_lists[crowd, 0], leaves.crowd_lists[crowd, 1] = n_listed, sizes[node]
            places[node], crowd = ~crowd, crowd + 1
        n_listed += sizes[node]
    for row in range(len(leaf_of)):
        node = unsigned(leaf_of[row])
        place = leaves.place[row, tree] = places[node]
        if place < 0:
            leaves.crowds[~place, row // _CHUNK * _BLOCK + row % _BLOCK] |= 1 << row % _CHUNK // _BLOCK
        sizes[node] -= 1
        leaves.members[tree, unsigned(ends[node])] = row if sizes[node] else ~row
        ends[node] += 1


def _list_leaves(trees: Trees, values: Array, order: Array, n_chunks: int, n_jobs: int | None) -> _Leaves:
    n_trees, n_rows = count_trees(trees), len(values)
    # Memory is spent only on the crowds that are written.
    crowds = np.zeros((n_trees * _MOST_CROWDS, n_chunks * _BLOCK), np.uint8)
    place, members = np.empty((n_rows, n_trees), np.int32), np.empty((n_trees, n_rows), np.int32)
    leaves = _Leaves(place, members, np.empty((len(crowds), 2), np.int32), crowds, crowds.view(np.uint64))

    def list_some(span: tuple[int, int]) -> None:
        found = find_leaves(slice_trees(trees, *span), values, 1)
        for tree, column in enumerate(found.T, span[0]):
            sizes = np.bincount(column)
            _list_tree(column[order], tree, sizes, np.empty((2, len(sizes)), np.int32), leaves)

    tasks = spans(n_trees, _WALKS_IN_A_TASK // n_rows)
    run_tasks(list_some, tasks, n_jobs, n_trees * n_rows * _WORK_FOR_A_WALK)
    return leaves


@inlined
def _add_list(members: Array, place: int, tally: _Tally, n_met: int) -> int:
    while True:
        member = members[unsigned(place)]
        row = unsigned(max(member, ~member))
        tally.met[unsigned(n_met)] = row
        n_met += tally.counts[row] == 0
        tally.counts[row] += 1
        if member < 0:
            return n_met
        place += 1


@inlined
def _add_nibbles(byte_count_words: Array, chunk: int, bit: int, sums: Lanes) -> None:
    """The low half of each byte of `sums` counts for this bit, and the high half for the fourth after it."""
    for half in range(2):
        place = chunk, (bit + 4 * half) * LANES
        counts = sums >> unsigned(4 * half) & unsigned(_LOW_NIBBLES)
        store(byte_count_words, place, load(byte_count_words, place) + counts)


@inlined
def _add_few_crowds(crowd_words: Array, crowds: Array, byte_count_words: Array) -> None:
    """Sum up to 15 crowds in four bits for each row, so that one addition serves 128 rows."""
    for chunk in range(len(byte_count_words)):
        first = second = third = fourth = repeat(unsigned(0))
        ones = repeat(unsigned(_NIBBLE_ONES))
        for i in range(len(crowds)):
            words = load(crowd_words, (crowds[i], chunk * LANES))
            first, second = first + (words & ones), second + (words >> 1 & ones)
            third, fourth = third + (words >> 2 & ones), fourth + (words >> 3 & ones)
        _add_nibbles(byte_count_words, chunk, 0, first)
        _add_nibbles(byte_count_words, chunk, 1, second)
        _add_nibbles(byte_count_words, chunk, 2, third)
        _add_nibbles(byte_count_words, chunk, 3, fourth)


@inlined
def _add_crowds(crowd_words: Array, crowds: Array, tally: _Tally) -> None:
    """Sum up to 255 crowds in a byte for each row, and move the sums to the counts."""
    for first in range(0, len(crowds), _NIBBLE_MAX):
        _add_few_crowds(crowd_words, crowds[first : first + _NIBBLE_MAX], tally.byte_count_words)
    for row in range(len(tally.counts)):
        tally.counts[row] += tally.byte_counts[row]
        tally.byte_counts[row] = 0


@inlined
def _count_meetings(leaves: _Leaves, places: Array, tally: _Tally) -> int:
    """Gives the number of rows met, if they are few. Only then does `met` hold them all."""
    n_in_crowds = n_crowds = n_met = 0
    for place in places:
        n_in_crowds += leaves.crowd_lists[~place, 1] if place < 0 else 0
    by_bits = n_in_crowds * _FEW_MET > len(tally.counts)
    for tree in range(len(places)):
        place = places[tree]
        if place < 0 and by_bits:
            tally.its_crowds[n_crowds] = ~place
            n_crowds += 1
        else:
            start = place if place >= 0 else leaves.crowd_lists[~place, 0]
            n_met = _add_list(leaves.members[tree], start, tally, n_met)
        if n_crowds == _BYTE_MAX or (n_crowds and tree == len(places) - 1):
            _add_crowds(leaves.crowd_words, tally.its_crowds[:n_crowds], tally)
            n_crowds = 0
    return len(tally.counts) if by_bits else n_met


@inlined
def _replace_least(heap: Array, key: int) -> None:
    parent = 0
    while 2 * parent + 1 < len(heap):
        child = 2 * parent + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= key:
            break
        heap[parent], parent = heap[child], child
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
    """Offer a block's rows to the heap. Its keys are counts, then rows, the earlier winning a tie."""
    least, any_nearer = np.uint32(heap[0] >> _ROW_BITS), False
    for i in range(_BLOCK):  # With no branch and a fixed length, this is a few vector instructions.
        any_nearer |= counts[i] > least
    if any_nearer:
        for i in range(len(counts)):
            if counts[i] > heap[0] >> _ROW_BITS:
                _replace_least(heap, signed(counts[i]) << _ROW_BITS | _ROW_MASK - first_row - i)


@inlined
def _read_all(counts: Array, kin: Array, heap: Array) -> int:
    """Keep the nearest, clear the counts, and give the sum of their squares within the range `kin`."""
    total = 0
    for low in range(0, len(counts), _BLOCK):
        block = counts[low : low + _BLOCK]
        total += _sum_squares(block, max(kin[0] - low, 0), min(kin[1] - low, _BLOCK))
        _keep_nearest(block, low, heap)
        for i in range(_BLOCK):
            block[i] = 0
    return total


@inlined
def _read_met(counts: Array, met: Array, kin: Array, heap: Array) -> int:
    """The same, for a few rows."""
    total = 0
    for row in met:
        count, counts[row] = signed(counts[row]), 0
        total += count * count * ((kin[0] <= row) & (row < kin[1]))
        key = count << _ROW_BITS | _ROW_MASK - signed(row)
        if key > heap[0] and count:
            _replace_least(heap, key)
    return total


@kernel
def _meet_rows(
    leaves: _Leaves, first: int, stop: int, kin: Array, tally: _Tally, nearest: Array, squares: Array
) -> None:
    """`kin` gives each row the range of the rows of its kind."""
    for row in range(first, stop):
        n_met = _count_meetings(leaves, leaves.place[row], tally)
        squares[row], tally.counts[row] = leaves.place.shape[1] ** 2, 0
        if n_met * _FEW_MET > len(tally.counts):
            squares[row] += _read_all(tally.counts, kin[row], nearest[row])
        else:
            squares[row] += _read_met(tally.counts, tally.met[:n_met], kin[row], nearest[row])


def _new_tally(n_chunks: int) -> _Tally:
    words, n_rows = aligned_empty((n_chunks, _CHUNK // 8), np.uint64), n_chunks * _CHUNK
    words.fill(0)
    return _Tally(
        np.zeros(n_rows, np.uint32),
        np.empty(n_rows + 1, np.uint32),
        np.empty(_BYTE_MAX, np.uint32),
        words.view(np.uint8).reshape(-1),
        words,
    )


def find_neighbours(
    trees: Trees, values: Array, kinds: Array, n_neighbours: int, n_jobs: int | None
) -> Neighbours:
    """For each row, the others that it meets most often. `kinds` numbers the rows' classes."""
    n_rows, n_trees = len(values), count_trees(trees)
    # An odd number of chunks keeps the crowds from competing for the same places in the cache.
    n_chunks = -(-n_rows // _CHUNK) | 1
    # Rows are renumbered so that each kind is a range.
    order = np.argsort(kinds.astype(np.min_scalar_type(kinds.max())), kind="stable")
    starts = starts_of(np.bincount(kinds))
    kin = np.column_stack([starts[:-1], starts[1:]]).repeat(np.diff(starts), axis=0)
    nearest, squares = np.zeros((n_rows, n_neighbours), np.int64), np.empty(n_rows, np.int64)
    leaves = _list_leaves(trees, values, order, n_chunks, n_jobs)
    own_tally = per_thread(lambda: _new_tally(n_chunks))
    most_steps = n_trees * (n_rows // _MOST_CROWDS + _BLOCK) + n_rows
    run_tasks(
        lambda span: _meet_rows(leaves, *span, kin, own_tally(), nearest, squares),
        spans(n_rows, min(_STEPS_IN_A_TASK // most_steps, 256)),
        n_jobs,
        n_rows * most_steps,
    )
    back = np.empty_like(order)
    back[order] = np.arange(n_rows)
    nearest = nearest[back]
    rows = order[np.where(nearest > 0, _ROW_MASK - (nearest & _ROW_MASK), 0)]
    return Neighbours(rows, nearest >> _ROW_BITS, squares[back])
