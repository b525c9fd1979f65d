"""The side table of a survival forest: each leaf's hazards, at only the times of its own events.

A hazard is the weight of the events at a time, over the weight still at risk. A leaf's Nelson-Aalen curve is
the sum of its hazards so far, and its Kaplan-Meier curve the product of their complements.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.threads import run_tasks, spans
from bagwood.sampling import Bags, draw_bag, new_counts, times_drawn
from bagwood.tables.matrix import Matrix, as_matrix
from bagwood.trees.format.nodes import is_leaf
from bagwood.trees.format.trees import Trees, count_trees, slice_trees
from bagwood.trees.predict.cursors import thread_batch
from bagwood.trees.predict.traverse import RowsAndTrees, store_by_row, walk_block
from bagwood.trees.survival.times import Outcomes, count_event_times, has_event, risk_of_hazard

_WORK_FOR_A_ROW = 25  # nanoseconds, in one tree
_ROWS_IN_A_TASK = 50_000


class LeafHazards(NamedTuple):
    """A leaf's hazards are in the order of their times."""

    ranks: Array  # of each hazard's time among the forest's event times
    hazards: Array
    starts: Array  # by node of the forest, where its hazards start; and where the last one's end


class _TrainingRows(NamedTuple):
    matrix: Matrix
    bags: Bags
    order: Array  # the rows, by time
    keys: Array  # in that order
    n_event_times: int


class _HazardWorkspace(NamedTuple):
    """For one tree."""

    generator: Array
    counts: Array
    in_bag: Array  # a mask of the rows
    leaves: Array  # by row
    # The in-bag rows, first by time and then leaf by leaf.
    by_time: Array
    by_leaf: Array
    ends: Array  # by node, where its rows end in `by_leaf`


_ROW = np.dtype([("leaf", "u4"), ("key", "u4"), ("weight", "f8")], align=True)


def gather_hazards(
    trees: Trees, bags: Bags, values: Array, outcomes: Outcomes, n_jobs: int | None
) -> LeafHazards:
    """Send each bag down its tree again. Each leaf's value becomes the risk of its hazards.

    The grower gave it that already, unless the leaf is a pruned split.
    """
    n_rows = len(values)
    order = outcomes.order
    rows = _TrainingRows(as_matrix(values), bags, order, outcomes.keys[order], len(outcomes.event_times))
    n_events = np.count_nonzero(has_event(outcomes.keys))

    def gather_some(span: tuple[int, int]) -> LeafHazards:
        some = slice_trees(trees, *span)
        room = count_trees(some) * n_events + 1
        found = LeafHazards(
            np.empty(room, np.uint32), np.empty(room), np.empty(len(some.nodes) + 1, np.int64)
        )
        _gather(some, span[0], rows, _new_workspace(some, bags), thread_batch(), found)
        found.ranks.resize(found.starts[-1], refcheck=False)
        found.hazards.resize(found.starts[-1], refcheck=False)
        return found

    n_trees = count_trees(trees)
    tasks = spans(n_trees, _ROWS_IN_A_TASK // n_rows)
    parts = run_tasks(gather_some, tasks, n_jobs, n_trees * n_rows * _WORK_FOR_A_ROW)
    return LeafHazards(
        ranks=np.concatenate([part.ranks for part in parts]),
        hazards=np.concatenate([part.hazards for part in parts]),
        starts=starts_of(np.concatenate([np.diff(part.starts) for part in parts])),
    )


def _new_workspace(trees: Trees, bags: Bags) -> _HazardWorkspace:
    return _HazardWorkspace(
        generator=np.empty(1, np.uint64),
        counts=new_counts(bags),
        in_bag=np.empty((count_trees(trees), -(-bags.n_rows // 64)), np.uint64),
        leaves=np.zeros(bags.n_rows, np.uint32),
        by_time=np.empty(bags.n_rows + 1, _ROW),
        by_leaf=np.empty(bags.n_rows, _ROW),
        ends=np.empty(np.diff(trees.node_starts).max(), np.int64),
    )


@kernel
def _gather(
    trees: Trees,
    first_member: int,
    rows: _TrainingRows,
    work: _HazardWorkspace,
    batch: Array,
    found: LeafHazards,
) -> None:
    n_found = 0
    for tree in range(len(trees.node_starts) - 1):
        root = trees.node_starts[tree]
        nodes = trees.nodes[root : trees.node_starts[tree + 1]]
        draw_bag(rows.bags, first_member + tree, work.generator, work.counts)
        _mark_bag(rows.bags, work.counts, work.in_bag[tree])
        block = RowsAndTrees(0, rows.bags.n_rows, tree, tree + 1, work.in_bag)
        walk_block(trees, rows.matrix, block, batch, store_by_row, (root, work.leaves))
        n_in_bag = _list_by_time(rows, work)
        _sort_by_leaf(work.by_time[:n_in_bag], work.ends[: len(nodes)], work.by_leaf)
        start = 0
        for index in range(len(nodes)):
            found.starts[root + index] = n_found
            if is_leaf(nodes[index]):
                its_rows = work.by_leaf[start : work.ends[index]]
                n_found, nodes[index].value = _add_leaf(its_rows, rows.n_event_times, found, n_found)
                start = work.ends[index]
    found.starts[-1] = n_found


@inlined
def _mark_bag(bags: Bags, counts: Array, mask: Array) -> None:
    for word in range(len(mask)):
        mask[word] = 0
    for row in range(bags.n_rows):
        mask[row >> 6] |= unsigned(times_drawn(bags, counts, row) > 0) << unsigned(row & 63)


@inlined
def _list_by_time(rows: _TrainingRows, work: _HazardWorkspace) -> int:
    """Fill `work.by_time` with the in-bag rows that have weight, and count them."""
    bags = rows.bags
    n_listed = 0
    for place in range(bags.n_rows):
        row = unsigned(rows.order[place])
        weight = np.float64(times_drawn(bags, work.counts, row))
        if len(bags.weight_per_draw):
            weight *= bags.weight_per_draw[row]
        # Branch-free: an out-of-bag row is overwritten by the next row.
        listed = work.by_time[unsigned(n_listed)]
        listed.leaf, listed.key, listed.weight = work.leaves[row], rows.keys[place], weight
        n_listed += int(weight > 0)
    return n_listed


@inlined
def _sort_by_leaf(by_time: Array, ends: Array, by_leaf: Array) -> None:
    """A counting sort, which keeps each leaf's rows in the order of their times."""
    for index in range(len(ends)):
        ends[index] = 0
    for i in range(len(by_time)):
        ends[by_time[i].leaf] += 1
    n_before = 0
    for index in range(len(ends)):
        ends[index], n_before = n_before, n_before + ends[index]
    for i in range(len(by_time)):
        row = by_time[i]
        placed = by_leaf[unsigned(ends[row.leaf])]
        placed.key, placed.weight = row.key, row.weight
        ends[row.leaf] += 1


@inlined
def _add_leaf(rows: Array, n_event_times: int, found: LeafHazards, n_found: int) -> tuple[int, float]:
    """Add a leaf's hazards. Gives the new `n_found`, and the leaf's risk."""
    first = n_found
    at_risk = events = risk = 0.0
    for i in range(len(rows) - 1, -1, -1):  # Going back in time, the rows at risk only add up.
        key = rows[i].key
        at_risk += rows[i].weight
        events += rows[i].weight * has_event(key)
        if events > 0 and (i == 0 or rows[i - 1].key != key):
            found.ranks[n_found] = count_event_times(key) - 1
            found.hazards[n_found] = events / at_risk
            risk += risk_of_hazard(events / at_risk, count_event_times(key), n_event_times)
            n_found += 1
            events = 0.0
    for step in range((n_found - first) // 2):
        early, late = first + step, n_found - 1 - step
        found.ranks[early], found.ranks[late] = found.ranks[late], found.ranks[early]
        found.hazards[early], found.hazards[late] = found.hazards[late], found.hazards[early]
    return n_found, risk
