"""Draw a shard's rows for a tree, and send them down its splits. Rows keep their order throughout."""

from typing import Any

from bagwood.runtime.compiling import Array, inlined, signed, unsigned
from bagwood.runtime.lanes import prefetch
from bagwood.runtime.random_bits import INCREMENT, scramble
from bagwood.trees.boosting.bundles import BLOCK, Columns
from bagwood.trees.boosting.histograms import DRAWN, FOLLOWING, row_ahead
from bagwood.trees.boosting.losses import Objective
from bagwood.trees.boosting.workspace import Rules, Shards

_CODES_IN_CACHE = 1 << 19


@inlined
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inlined
def _count_up(first: int, stop: int, target: Array) -> None:
    for i in range(stop - first):
        target[i] = first + i


@inlined
def fill_root(shards: Shards, shard: int, objective: Objective, rules: Rules, round_number: int) -> None:
    """A shard has an even share of the training rows, and one of the held-out rows."""
    n_shards = len(shards.ranges)
    n_training = objective.n_training
    n_held = objective.n_rows - objective.n_training
    first, stop = n_training * shard // n_shards, n_training * (shard + 1) // n_shards
    first_held, stop_held = n_held * shard // n_shards, n_held * (shard + 1) // n_shards
    start, n_drawn = first + first_held, stop - first
    rows, spare = shards.rows[start:], shards.spare[start:]
    if rules.subsample < 1:
        # Each row has a draw of its own, which no other row or shard changes.
        origin = scramble(scramble(~rules.seed) + unsigned(round_number))
        limit = rules.subsample * 2.0**53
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
    shards: Shards,
    shard: int,
    parent: int,
    left: int,
    columns: Columns,
    column: int,
    positions: Array,
    cut: Any,
) -> None:
    """Move a node's left rows to the front of its ranges, and give its children the two pieces."""
    block, ranges = column // BLOCK, shards.ranges[shard]
    while columns.block_starts[block + 1] <= column:
        block += 1
    codes = columns.codes[block].reshape(columns.codes[block].size)[column - columns.block_starts[block] :]
    # Taking 1 away wraps a gap round from the first position to the last.
    wrap, last_left = unsigned(cut.gaps_right), unsigned(cut.position - cut.gaps_right)
    for part in range(2):
        start, stop = ranges[parent, part, 0], ranges[parent, part, 1]
        rows, spare, n_left = shards.rows[start:stop], shards.spare[start:stop], 0
        for i in range(len(rows)):
            if len(codes) > _CODES_IN_CACHE:
                prefetch(codes, row_ahead(rows, i) * BLOCK)
            row = rows[i]
            rows[unsigned(n_left)] = spare[unsigned(i - n_left)] = row
            n_left += unsigned(positions[codes[unsigned(row * BLOCK)]]) - wrap <= last_left
        _copy(spare[: len(rows) - n_left], rows[n_left:])
        ranges[left, part, 0], ranges[left, part, 1] = start, start + n_left
        ranges[left + 1, part, 0], ranges[left + 1, part, 1] = start + n_left, stop
