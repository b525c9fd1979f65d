"""Permutation importance, tree by tree (Breiman 2001).

For each tree and feature: permute the feature among the tree's out-of-bag rows, and take the rise in the
tree's error on them. The importance is the mean rise over the trees. A *group* of features is permuted as
one; by default each feature is its own group.

Nothing is copied. A row reads the group's values from the row that the permutation pairs it with, its
*donor*. That can change its prediction only if its path tests the group, and only from the first such test
on. So a row is walked again from there, once for each group on its path, and not once for each in the
table.

Permuting one of several related features sends rows to regions where a tree's predictions vary more, which
raises its error even if the feature says nothing of the target. So the corrected form takes off the chance
error: that of the same predictions against unrelated targets. `errors_less_chance` does the
same for members that are not our trees.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel, overridable, overrides
from bagwood.runtime.random import draw_below, start_generator
from bagwood.runtime.threads import new_stop_flag, per_thread
from bagwood.tables.matrix import Matrix, cell
from bagwood.tables.sparse import Entries
from bagwood.trees.format.leaves import NUMBER, VECTOR, hard_prediction, probability_beyond_chance
from bagwood.trees.format.nodes import feature_of, is_split, left_child
from bagwood.trees.format.trees import Trees
from bagwood.trees.oob.conditional_permutation import ConditioningGrid, choose_donors_in_cells, new_grid
from bagwood.trees.oob.rows import OOBData, average_over_trees, list_oob_rows
from bagwood.trees.predict.cursors import BATCH_SIZE, LEAF, ROW, descend, set_cursor, set_donor, thread_batch

_NONE = -1
# A segment of a tree has 2 ** this many nodes, which stay in cache while its rows are walked again.
_SEGMENT_BITS = 12


class _PermutationWorkspace(NamedTuple):
    """For one tree. A *place* numbers its out-of-bag rows, and a *slot* the groups that it tests."""

    generator: Array
    rows: Array  # by place
    leaves: Array  # by place
    shuffled: Array  # the places, in random order
    by_segment: Array  # the places, in the order of their leaves' segments
    segment_starts: Array
    errors: Array  # by row of the table, before any permuting
    first_test_above: Array  # by node, the nearest split above it that is its path's first test of a group
    slot_of: Array  # by group, or _NONE
    tested: Array  # by slot, the group
    rotations: Array  # by slot: the donor of a place is shuffled[(place + rotation) % n_rows]
    rises: Array  # by slot, the rise in the weighted error
    cursor_slots: Array
    group_sizes: Array


def permutation_importance(
    data: OOBData, related: Array | None, corrected: bool, seed: int, n_jobs: int | None
) -> tuple[Array, Array]:
    """By group, the mean rise in a tree's error and its standard error, divided by scale**2.

    `related` makes it conditional. It gives each group the features to hold steady while it is permuted.
    """
    n_nodes = int(np.diff(data.trees.node_starts).max())
    n_slots = min(data.n_groups, n_nodes)
    stop = new_stop_flag()
    # The bags came from the same seed, and must have nothing to do with the permutations.
    permutation_seed = ~unsigned(seed)

    @per_thread
    def scratch() -> tuple[_PermutationWorkspace, ConditioningGrid]:
        return _new_workspace(data, n_slots, n_nodes), new_grid(related, data.oob_mask, n_slots, n_nodes)

    def add_trees(first_tree: int, stop_tree: int, sums: Array) -> int:
        work, grid = scratch()
        chance = np.empty(data.trees.n_values) if corrected else None
        batch = thread_batch()
        return _add_rises(
            data, permutation_seed, first_tree, stop_tree, work, grid, chance, batch, sums, stop
        )

    return average_over_trees(data, add_trees, n_jobs, stop)


def _new_workspace(data: OOBData, n_slots: int, n_nodes: int) -> _PermutationWorkspace:
    n_rows = len(data.target)
    rows, leaves, shuffled, by_segment = np.empty((4, n_rows), np.uint32)
    return _PermutationWorkspace(
        generator=np.empty(1, np.uint64),
        rows=rows,
        leaves=leaves,
        shuffled=shuffled,
        by_segment=by_segment,
        segment_starts=np.empty((n_nodes >> _SEGMENT_BITS) + 1, np.int64),
        errors=np.empty(n_rows),
        first_test_above=np.empty(n_nodes, np.int32),
        slot_of=np.full(data.n_groups, _NONE, np.int32),
        tested=np.empty(n_slots, np.uint32),
        rotations=np.empty(n_slots, np.int64),
        rises=np.empty(n_slots),
        cursor_slots=np.empty(BATCH_SIZE, np.uint32),
        group_sizes=np.bincount(data.group_of),
    )


@kernel
def _add_rises(
    data: OOBData,
    seed: int,
    first_tree: int,
    stop_tree: int,
    work: _PermutationWorkspace,
    grid: ConditioningGrid,
    chance: Array | None,
    batch: Array,
    sums: Array,
    stop: Array,
) -> int:
    """As `add_trees` in `average_over_trees`. `chance` is scratch memory, or None for the plain rise."""
    trees = data.trees
    n_scored = 0
    for tree in range(first_tree, stop_tree):
        root = trees.node_starts[tree]
        nodes = trees.nodes[root : trees.node_starts[tree + 1]]
        n_rows = list_oob_rows(data, tree, batch, work.rows, work.leaves)
        n_scored += n_rows > 0
        if n_rows == 0 or len(nodes) == 1:
            continue
        rows = work.rows[:n_rows]

        # Each row's error as it is.
        total_weight = 0.0
        for row in rows:
            total_weight += data.weights[row]
        if chance is not None:
            _find_chance(trees.leaf_kind, data.target, data.weights, rows, total_weight, chance)
        for place in range(n_rows):
            leaf = unsigned(root + work.leaves[place])
            work.errors[rows[place]] = _error(trees, tree, leaf, data.target[rows[place]], chance)

        # A permutation for each group that the tree tests.
        n_tested = _link_first_tests(nodes, data.group_of, work)
        start_generator(work.generator, seed, tree)
        _draw_permutations(work, n_rows, n_tested)
        if len(grid.donors):
            choose_donors_in_cells(data, tree, rows, work.shuffled, work.tested[:n_tested], grid, stop)
        if stop[0]:
            break

        # The rise in the error under each.
        _sort_by_segment(work.leaves[:n_rows], work.segment_starts, work.by_segment)
        _walk_with_donors(data, tree, nodes, work, grid.donors, batch, n_rows, chance)
        for slot in range(n_tested):
            group = work.tested[slot]
            rise = work.rises[slot] / total_weight
            sums[0, group] += rise
            sums[1, group] += rise * rise
            work.slot_of[group] = _NONE
    return n_scored


@inlined
def _find_chance(
    leaf_kind: int, target: Array, weights: Array, rows: Array, total_weight: float, chance: Array
) -> None:
    """The best constant leaf for these rows: each class's probability, or in `chance[0]` the mean target."""
    for label in range(len(chance)):
        chance[label] = 0.0
    for row in rows:
        if leaf_kind == VECTOR:
            chance[unsigned(target[row])] += weights[row]
        else:
            chance[0] += weights[row] * target[row]
    for label in range(len(chance)):
        chance[label] /= total_weight


@inlined
def _error(trees: Trees, tree: int, leaf: int, target: float, chance: Array | None) -> float:
    """A leaf's error on a row: 0 or 1, or squared.

    With `chance`, it is less the leaf's mean error on random targets, up to a term that is the same for every
    leaf. A class is then taken as drawn from the leaf's probabilities.
    """
    value = trees.nodes[leaf].value
    tree_start = trees.leaf_vector_starts[tree]
    if chance is None:
        if trees.leaf_kind == NUMBER:
            return (value / trees.scale - target) ** 2
        return np.float64(hard_prediction(trees.leaf_kind, value, trees.leaf_vectors, tree_start) != target)
    elif trees.leaf_kind == VECTOR:
        return -probability_beyond_chance(value, trees.leaf_vectors, tree_start, target, chance)
    else:
        return -2 * (value / trees.scale - chance[0]) * (target - chance[0])


@inlined
def _link_first_tests(nodes: Array, group_of: Array, work: _PermutationWorkspace) -> int:
    """Fill `first_test_above`, and give a slot to each group that the tree tests. Gives their number.

    From a leaf, the links then lead through the first test of each group on its path.
    """
    links = work.first_test_above
    links[0] = _NONE
    n_tested = 0
    for index in range(len(nodes)):
        if is_split(nodes[index]):
            group = group_of[feature_of(nodes[index])]
            earlier_test = links[index]
            while earlier_test != _NONE and group_of[feature_of(nodes[earlier_test])] != group:
                earlier_test = links[earlier_test]
            left = left_child(nodes[index], index)
            links[left] = links[left + 1] = index if earlier_test == _NONE else links[index]
            if work.slot_of[group] == _NONE:
                work.slot_of[group] = n_tested
                work.tested[n_tested] = group
                n_tested += 1
    return n_tested


@inlined
def _draw_permutations(work: _PermutationWorkspace, n_rows: int, n_tested: int) -> None:
    """One Fisher-Yates shuffle serves every group, since it is as random when rotated by any amount."""
    for place in range(n_rows):
        drawn = draw_below(work.generator, place + 1)
        work.shuffled[place] = work.shuffled[drawn]
        work.shuffled[drawn] = place
    for slot in range(n_tested):
        work.rotations[slot] = draw_below(work.generator, n_rows)
        work.rises[slot] = 0.0


@inlined
def _sort_by_segment(leaves: Array, starts: Array, order: Array) -> None:
    """A counting sort of the places."""
    for segment in range(len(starts)):
        starts[segment] = 0
    for leaf in leaves:
        starts[leaf >> _SEGMENT_BITS] += 1
    n_before = 0
    for segment in range(len(starts)):
        size = starts[segment]
        starts[segment] = n_before
        n_before += size
    for place in range(len(leaves)):
        segment = leaves[place] >> _SEGMENT_BITS
        order[starts[segment]] = place
        starts[segment] += 1


@overridable
def _may_differ(matrix: Matrix, feature: int, row: int, donor: int) -> bool:
    """In a dense table, comparing the two values costs more time than it saves."""
    return True


@overrides(_may_differ, Entries)
def _sparse_cells_differ(matrix: Matrix, feature: int, row: int, donor: int) -> bool:
    """Nearly every row would swap a zero for a zero, and walk a very long path for nothing."""
    return cell(matrix, row, feature) != cell(matrix, donor, feature)


@inlined
def _walk_with_donors(
    data: OOBData,
    tree: int,
    nodes: Array,
    work: _PermutationWorkspace,
    cell_donors: Array,
    batch: Array,
    n_rows: int,
    chance: Array | None,
) -> None:
    """Walk each row again from each first test on its path, and add the rise in its error to `rises`."""
    root = data.trees.node_starts[tree]
    n_done = 0
    place = signed(work.by_segment[0])
    test = signed(work.first_test_above[work.leaves[place]])
    while n_done < n_rows:
        n_cursors = 0
        while n_cursors < BATCH_SIZE and n_done < n_rows:
            feature = feature_of(nodes[unsigned(test)])
            group = data.group_of[feature]
            slot = unsigned(work.slot_of[group])
            row = signed(work.rows[unsigned(place)])
            if len(cell_donors):
                donor = work.rows[cell_donors[slot, place]]
            else:
                rotated = place + work.rotations[slot]
                rotated -= n_rows * (rotated >= n_rows)  # modulo, with no division and no branch
                donor = work.rows[work.shuffled[unsigned(rotated)]]
            if _may_differ(data.matrix, feature, row, donor) or work.group_sizes[group] > 1:
                set_cursor(data.trees, data.matrix, batch, n_cursors, tree, row, root + test)
                set_donor(data.matrix, batch, n_cursors, group, donor)
                work.cursor_slots[unsigned(n_cursors)] = slot
                n_cursors += 1
            test = signed(work.first_test_above[unsigned(test)])
            if test == _NONE:
                n_done += 1
                place = signed(work.by_segment[min(n_done, n_rows - 1)])
                test = signed(work.first_test_above[work.leaves[place]])
        descend(data.trees, data.matrix, batch, n_cursors, data.group_of, False)
        for cursor in range(n_cursors):
            its_row = batch[ROW, cursor]
            error = _error(data.trees, tree, batch[LEAF, cursor], data.target[its_row], chance)
            work.rises[work.cursor_slots[cursor]] += data.weights[its_row] * (error - work.errors[its_row])
