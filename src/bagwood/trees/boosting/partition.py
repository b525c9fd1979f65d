"""Draw a shard's rows for a tree, and send them down its splits. Rows keep their order throughout."""

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable, overrides
from bagwood.runtime.random import scramble, uniform_at
from bagwood.trees.boosting.bins.feature_bundling import FeatureLayout
from bagwood.trees.boosting.bins.sparse import SparseBins
from bagwood.trees.boosting.histograms import quantize, sum_quantized
from bagwood.trees.boosting.losses import Objective
from bagwood.trees.boosting.records import RIGHT, BinnedFeature, BoostingCut, RoundState
from bagwood.trees.boosting.workspace import DRAWN, FOLLOWING, N_PARTS, BoostedTree, BoostingParams, RowShards


@inlined
def draw_root_rows(
    shards: RowShards,
    shard: int,
    gradients: Array,
    objective: Objective,
    params: BoostingParams,
    state: RoundState,
) -> None:
    """List a shard's rows as the root's, and quantize and sum their gradients.

    A shard has an even part of the training rows, followed by an even part of the held-out rows.
    """
    n_training = objective.n_training
    n_shards = len(shards.ranges)
    first, stop = _even_part(n_training, shard, n_shards)
    first_held, stop_held = _even_part(objective.n_rows - n_training, shard, n_shards)
    start = first + first_held
    rows = shards.rows[start:]

    sums = quantize(gradients[2 * first : 2 * stop], shards.quantized[2 * first : 2 * stop], state)
    if params.subsample < 1:
        n_drawn = _subsample(first, stop, rows, shards.spare[start:], params, state.round)
        sums = sum_quantized(shards.quantized, rows[:n_drawn])
    else:
        n_drawn = stop - first
        _fill_with_range(rows, first, stop)
    _fill_with_range(rows[stop - first :], n_training + first_held, n_training + stop_held)

    shards.root_sums[shard, 0], shards.root_sums[shard, 1] = sums
    root = shards.ranges[shard, 0]
    root[DRAWN, 0], root[DRAWN, 1] = start, start + n_drawn
    root[FOLLOWING, 0], root[FOLLOWING, 1] = start + n_drawn, stop + stop_held


@inlined
def _subsample(
    first: int, stop: int, rows: Array, spare: Array, params: BoostingParams, round_number: int
) -> int:
    """List the rows from `first` up to `stop`, with the drawn ones in front. Gives the number drawn."""
    # A row's draw depends only on the seed, the round and the row, and so not on the number of shards.
    origin = scramble(scramble(~params.seed) + unsigned(round_number))
    n_drawn = 0
    for row in range(first, stop):
        # Branch-free, as in `partition`.
        rows[unsigned(n_drawn)] = spare[unsigned(row - first - n_drawn)] = row
        n_drawn += uniform_at(origin, row + 1) < params.subsample
    _copy(spare[: stop - first - n_drawn], rows[n_drawn:])
    return n_drawn


@inlined
def partition(shards: RowShards, shard: int, parent: int, layout: FeatureLayout, tree: BoostedTree) -> None:
    """Move a node's left rows to the front of its ranges, and give its children the two pieces."""
    cut: BoostingCut = tree.cuts[parent]
    feature: BinnedFeature = layout.features[cut.feature]
    is_categorical = feature.is_categorical
    number = cut.feature
    positions = tree.positions[feature.start :]
    # Missing values are at position 0. To send them right, subtract 1, which wraps an unsigned 0 round.
    shift = unsigned(cut.missing_side == RIGHT)
    last_left = unsigned(cut.position) - shift

    ranges = shards.ranges[shard]
    left = tree.nodes[parent].left_child
    for part in range(N_PARTS):
        start, stop = ranges[parent, part, 0], ranges[parent, part, 1]
        rows = shards.rows[start:stop]
        spare = shards.spare[start:stop]
        n_left = entry = 0
        for i in range(len(rows)):
            row = rows[i]
            # Branch-free: the row is written to both sides, and only its own side moves on.
            rows[unsigned(n_left)] = spare[unsigned(i - n_left)] = row
            own_bin, entry = _bin_of_row(layout.bin_of_row, number, row, entry)
            position = positions[own_bin] if is_categorical else own_bin
            n_left += unsigned(position) - shift <= last_left
        _copy(spare[: len(rows) - n_left], rows[n_left:])
        ranges[left, part, 0], ranges[left, part, 1] = start, start + n_left
        ranges[left + 1, part, 0], ranges[left + 1, part, 1] = start + n_left, stop


@overridable
def _bin_of_row(bin_of_row: Array, feature: int, row: int, entry: int) -> tuple[int, int]:
    """A row's bin. In a sparse table the search for it starts at `entry`, and gives where it ended."""
    return bin_of_row[unsigned(feature), row], entry


@overrides(_bin_of_row, SparseBins)
def _sparse_bin_of_row(bin_of_row: SparseBins, feature: int, row: int, entry: int) -> tuple[int, int]:
    """A node's rows rise, as a feature's entries do, so one pass over each serves."""
    entry = max(entry, bin_of_row.starts[unsigned(feature)])
    stop = bin_of_row.starts[unsigned(feature + 1)]
    while entry < stop and bin_of_row.rows[unsigned(entry)] < row:
        entry += 1
    if entry < stop and bin_of_row.rows[unsigned(entry)] == row:
        return signed(bin_of_row.bins[unsigned(entry)]), entry
    return bin_of_row.zero_bins[unsigned(feature)], entry


@inlined
def _even_part(n_rows: int, shard: int, n_shards: int) -> tuple[int, int]:
    return n_rows * shard // n_shards, n_rows * (shard + 1) // n_shards


@inlined
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inlined
def _fill_with_range(target: Array, first: int, stop: int) -> None:
    for i in range(stop - first):
        target[i] = first + i
