"""Draw a shard's rows for a tree, and send them down its splits. Rows keep their order throughout."""

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.random import INCREMENT, scramble
from bagwood.trees.boosting.feature_bundling import Features
from bagwood.trees.boosting.histograms import DRAWN, FOLLOWING
from bagwood.trees.boosting.losses import Objective
from bagwood.trees.boosting.workspace import BoostedTree, BoostingParams, Shards


@inlined
def own_rows(shards: Shards, shard: int, n_rows: int) -> tuple[int, int]:
    """A shard's even share of so many rows, as a start and a stop."""
    return n_rows * shard // len(shards.ranges), n_rows * (shard + 1) // len(shards.ranges)


@inlined
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inlined
def _count_up(first: int, stop: int, target: Array) -> None:
    for i in range(stop - first):
        target[i] = first + i


@inlined
def fill_root(
    shards: Shards, shard: int, objective: Objective, params: BoostingParams, round_number: int
) -> None:
    """A shard has an even share of the training rows, and one of the held-out rows."""
    n_training = objective.n_training
    first, stop = own_rows(shards, shard, n_training)
    first_held, stop_held = own_rows(shards, shard, objective.n_rows - n_training)
    start, n_drawn = first + first_held, stop - first
    rows, spare = shards.rows[start:], shards.spare[start:]
    if params.subsample < 1:
        # Each row has a draw of its own, which no other row or shard changes.
        origin = scramble(scramble(~params.seed) + unsigned(round_number))
        limit = params.subsample * 2.0**53
        n_drawn = 0
        for row in range(first, stop):
            rows[unsigned(n_drawn)] = spare[unsigned(row - first - n_drawn)] = row
            n_drawn += signed(scramble(origin + unsigned(row + 1) * INCREMENT) >> unsigned(11)) < limit
        _copy(spare[: stop - first - n_drawn], rows[n_drawn:])
    else:
        _count_up(first, stop, rows)
    _count_up(n_training + first_held, n_training + stop_held, rows[stop - first :])
    root = shards.ranges[shard, 0]
    root[DRAWN, 0], root[DRAWN, 1] = start, start + n_drawn
    root[FOLLOWING, 0], root[FOLLOWING, 1] = start + n_drawn, stop + stop_held


@inlined
def partition(
    shards: Shards, shard: int, parent: int, left: int, features: Features, tree: BoostedTree
) -> None:
    """Move a node's left rows to the front of its ranges, and give its children the two pieces."""
    ranges, cut = shards.ranges[shard], tree.cuts[parent]
    bins, feature = features.by_row[cut.feature], features.records[cut.feature]
    positions, is_categorical = tree.positions[feature.start :], feature.is_categorical
    # Taking 1 away wraps a gap round from the first position to the last.
    wrap, last_left = unsigned(cut.gaps_right), unsigned(cut.position - cut.gaps_right)
    for part in range(2):
        start, stop = ranges[parent, part, 0], ranges[parent, part, 1]
        rows, spare, n_left = shards.rows[start:stop], shards.spare[start:stop], 0
        for i in range(len(rows)):
            row = rows[i]
            rows[unsigned(n_left)] = spare[unsigned(i - n_left)] = row
            n_left += unsigned(positions[bins[row]] if is_categorical else bins[row]) - wrap <= last_left
        _copy(spare[: len(rows) - n_left], rows[n_left:])
        ranges[left, part, 0], ranges[left, part, 1] = start, start + n_left
        ranges[left + 1, part, 0], ranges[left + 1, part, 1] = start + n_left, stop
