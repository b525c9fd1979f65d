"""Permutation importance, tree by tree (Breiman 2001).

Each left-out row borrows one group's values from another left-out row, its donor. That can change
its answer only if its path tests the group, and only from the first such test on. So a row is
walked again from there, once for each group on its path, and not once for each in the table.

Permuting one of several related features sends rows to corners where a tree's answers are wilder, which
raises its error even if the feature says nothing of the target. So the corrected form takes off the chance
error: that of the same answers against unrelated targets. `errors_less_chance` is its twin for any model.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel, overridable, overrides
from bagwood.runtime.random import draw_below, start_generator
from bagwood.runtime.threads import new_stop_flag, per_thread
from bagwood.tables.matrix import cell
from bagwood.tables.sparse import Entries
from bagwood.trees.format.leaves import hard_prediction, probability_beyond_chance
from bagwood.trees.format.nodes import FLAG_BITS
from bagwood.trees.oob.conditional_permutation import Cells, choose_donors_in_cells, new_cells
from bagwood.trees.oob.rows import OOBData, average_over_trees, walk_left_out
from bagwood.trees.predict.traverse import CROWD, LEAF, ROW, descend, enlist, give_donor, own_crowd

_NONE = -1
# A stretch of a tree has 2 ** this many nodes, which stay in cache while its rows are walked again.
_STRETCH_BITS = 12


class _Scratch(NamedTuple):
    generator: Array
    rows: Array
    leaves: Array
    shuffled: Array  # the places of `rows`, in random order
    by_stretch: Array  # the same places, in the order of their leaves' stretches
    stretch_starts: Array
    errors: Array  # by row of the table, before any permuting
    first_above: Array  # by node, the nearest split above it that is its path's first of its group
    slot_of: Array  # by group, its number among those that the tree tests
    tested: Array  # by slot, the group
    turns: Array  # by slot, how far round `shuffled` its donors are
    rises: Array  # by slot, the rise in the weighted error
    walker_slots: Array
    group_sizes: Array


@inlined
def _find_chance(study: OOBData, rows: Array, weight: float, chance: Array) -> None:
    """Fill in the rows' mean target, which of two classes is the second's share; or each class's share."""
    for label in range(len(chance)):
        chance[label] = 0.0
    for row in rows:
        if study.trees.n_classes > 2:
            chance[unsigned(study.target[row])] += study.weights[row]
        else:
            chance[0] += study.weights[row] * study.target[row]
    for label in range(len(chance)):
        chance[label] /= weight


@inlined
def _error(study: OOBData, tree: int, leaf: int, row: int, chance: Array | None) -> float:
    """A leaf's error on a row. Where `chance` is given, less its chance error."""
    trees, target = study.trees, study.target[row]
    answer, start = trees.nodes[leaf].value, trees.leaf_vector_starts[tree]
    if chance is None:
        if trees.n_classes:
            return np.float64(hard_prediction(trees.n_classes, answer, trees.leaf_vectors, start) != target)
        return (answer / trees.scale - target) ** 2
    elif trees.n_classes > 2:
        return -probability_beyond_chance(answer, trees.leaf_vectors, start, target, chance)
    else:
        return -2 * (answer / trees.scale - chance[0]) * (target - chance[0])


@inlined
def _link_first_tests(study: OOBData, nodes: Array, work: _Scratch) -> int:
    """Fill `first_above`, and give a slot to each group that the tree tests. Gives their number."""
    n_tested, work.first_above[0] = 0, _NONE
    for index in range(len(nodes)):
        if nodes[index].left_offset > 0:
            group, above = (
                study.group_of[nodes[index].feature_and_flags >> FLAG_BITS],
                work.first_above[index],
            )
            while above != _NONE and study.group_of[nodes[above].feature_and_flags >> FLAG_BITS] != group:
                above = work.first_above[above]
            child = index + nodes[index].left_offset
            work.first_above[child] = work.first_above[child + 1] = (
                index if above == _NONE else work.first_above[index]
            )
            if work.slot_of[group] == _NONE:
                work.slot_of[group], work.tested[n_tested] = n_tested, group
                n_tested += 1
    return n_tested


@inlined
def _shuffle(work: _Scratch, n_rows: int, n_tested: int) -> None:
    """One shuffle serves every group, since turned round by any amount it is as random."""
    for place in range(n_rows):
        drawn = draw_below(work.generator, place + 1)
        work.shuffled[place] = work.shuffled[drawn]
        work.shuffled[drawn] = place
    for slot in range(n_tested):
        work.turns[slot], work.rises[slot] = draw_below(work.generator, n_rows), 0.0


@inlined
def _order_by_stretch(work: _Scratch, n_rows: int) -> None:
    """A counting sort."""
    starts, n_before = work.stretch_starts, 0
    for stretch in range(len(starts)):
        starts[stretch] = 0
    for leaf in work.leaves[:n_rows]:
        starts[leaf >> _STRETCH_BITS] += 1
    for stretch in range(len(starts)):
        starts[stretch], n_before = n_before, n_before + starts[stretch]
    for place in range(n_rows):
        stretch = work.leaves[place] >> _STRETCH_BITS
        work.by_stretch[starts[stretch]] = place
        starts[stretch] += 1


@overridable
def _may_differ(study: OOBData, feature: int, row: int, donor: int) -> bool:
    """In a dense table, asking costs more than it saves."""
    return True


@overrides(_may_differ, Entries)
def _entries_differ(study: OOBData, feature: int, row: int, donor: int) -> bool:
    """Nearly every row would borrow a zero for a zero, and walk a very long path for nothing."""
    return cell(study.matrix, row, feature) != cell(study.matrix, donor, feature)


@inlined
def _walk_with_donors(
    study: OOBData,
    tree: int,
    nodes: Array,
    work: _Scratch,
    cells: Cells,
    crowd: Array,
    n_rows: int,
    chance: Array | None,
) -> None:
    root, n_done, place = study.trees.node_starts[tree], 0, signed(work.by_stretch[0])
    first = signed(work.first_above[work.leaves[place]])
    while n_done < n_rows:
        n_walkers = 0
        while n_walkers < CROWD and n_done < n_rows:
            feature = nodes[unsigned(first)].feature_and_flags >> FLAG_BITS
            group, row = study.group_of[feature], signed(work.rows[unsigned(place)])
            slot = unsigned(work.slot_of[group])
            turned = place + work.turns[slot]
            donor = (
                cells.donors[slot, place]
                if len(cells.donors)
                else work.shuffled[unsigned(turned - n_rows * (turned >= n_rows))]
            )
            if _may_differ(study, feature, row, work.rows[donor]) or work.group_sizes[group] > 1:
                enlist(study.trees, study.matrix, crowd, n_walkers, tree, row, root + first)
                give_donor(study.matrix, crowd, n_walkers, group, work.rows[donor])
                work.walker_slots[unsigned(n_walkers)] = slot
                n_walkers += 1
            first = signed(work.first_above[unsigned(first)])
            if first == _NONE:
                n_done += 1
                place = signed(work.by_stretch[min(n_done, n_rows - 1)])
                first = signed(work.first_above[work.leaves[place]])
        descend(study.trees, study.matrix, crowd, n_walkers, study.group_of)
        for walker in range(n_walkers):
            walked = crowd[ROW, walker]
            rise = _error(study, tree, crowd[LEAF, walker], walked, chance) - work.errors[walked]
            work.rises[work.walker_slots[walker]] += study.weights[walked] * rise


@kernel
def _add_rises(
    study: OOBData,
    seed: int,
    first_tree: int,
    stop_tree: int,
    work: _Scratch,
    cells: Cells,
    chance: Array | None,
    crowd: Array,
    sums: Array,
    stop: Array,
) -> int:
    n_scored = 0
    for tree in range(first_tree, stop_tree):
        root = study.trees.node_starts[tree]
        nodes = study.trees.nodes[root : study.trees.node_starts[tree + 1]]
        n_rows, weight = walk_left_out(study, tree, crowd, work.rows, work.leaves), 0.0
        n_scored += n_rows > 0
        if n_rows == 0 or len(nodes) == 1:
            continue
        for place in range(n_rows):
            weight += study.weights[work.rows[place]]
        if chance is not None:
            _find_chance(study, work.rows[:n_rows], weight, chance)
        for place in range(n_rows):
            row = unsigned(work.rows[place])
            work.errors[row] = _error(study, tree, unsigned(root + work.leaves[place]), row, chance)
        n_tested = _link_first_tests(study, nodes, work)
        start_generator(work.generator, seed, tree)
        _shuffle(work, n_rows, n_tested)
        if len(cells.donors):
            choose_donors_in_cells(
                study, tree, work.rows[:n_rows], work.shuffled, work.tested[:n_tested], cells, stop
            )
        if stop[0]:
            break
        _order_by_stretch(work, n_rows)
        _walk_with_donors(study, tree, nodes, work, cells, crowd, n_rows, chance)
        for slot in range(n_tested):
            group, rise = work.tested[slot], work.rises[slot] / weight
            sums[0, group] += rise
            sums[1, group] += rise * rise
            work.slot_of[group] = _NONE
    return n_scored


def permutation_importance(
    study: OOBData, related: Array | None, corrected: bool, seed: int, n_jobs: int | None
) -> tuple[Array, Array]:
    """By group, the mean rise in a tree's error and its standard error, in the trees' unit squared.

    `related` tells, for each group, the features to hold steady while it is permuted.
    """
    n_rows, n_nodes = len(study.target), int(np.diff(study.trees.node_starts).max())
    n_slots, stop = min(study.n_groups, n_nodes), new_stop_flag()

    @per_thread
    def scratch() -> tuple[_Scratch, Cells]:
        rows, leaves, shuffled, by_stretch = np.empty((4, n_rows), np.uint32)
        work = _Scratch(
            generator=np.empty(1, np.uint64),
            rows=rows,
            leaves=leaves,
            shuffled=shuffled,
            by_stretch=by_stretch,
            stretch_starts=np.empty((n_nodes >> _STRETCH_BITS) + 1, np.int64),
            errors=np.empty(n_rows),
            first_above=np.empty(n_nodes, np.int32),
            slot_of=np.full(study.n_groups, _NONE, np.int32),
            tested=np.empty(n_slots, np.uint32),
            turns=np.empty(n_slots, np.int64),
            rises=np.empty(n_slots),
            walker_slots=np.empty(CROWD, np.uint32),
            group_sizes=np.bincount(study.group_of),
        )
        return work, new_cells(related, study.marks, n_slots, n_nodes)

    def add_trees(first: int, last: int, sums: Array) -> int:
        chance = np.empty(max(study.trees.n_classes, 1)) if corrected else None
        # The bags came from the same seeds, and must have nothing to do with the shuffles.
        return _add_rises(study, ~unsigned(seed), first, last, *scratch(), chance, own_crowd(), sums, stop)

    return average_over_trees(study, add_trees, n_jobs, stop)
