"""Lay binned features out for summing histograms, with those of few bins bundled into one column.

A column holds a code for each row. That of a lone feature is its bin. Those of a bundle number the
combinations of bins that occur, so forty one-hot features cost a row one addition and not forty. Each
feature's own histogram is worked out from the bundle's, exactly.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.jit.decorators import also_in_python, kernel
from bagwood.runtime.jit.simd import LANES
from bagwood.runtime.threads import run_tasks
from bagwood.trees.boosting.bins.binning import Bins
from bagwood.trees.boosting.records import BINNED_FEATURE, NOT_BUNDLED

# The histograms of this many columns fit the fastest cache together.
BLOCK = 8
# Every node spends time on each of a bundle's codes, which pays only if they have this many rows each.
_ROWS_FOR_A_CODE = 128
_MOST_CODES = 256
# With fewer rows than this for each bin, most nodes are small, and threads divide their work by blocks.
_ROWS_FOR_A_BIN = 16
_BINS_IN_A_PAGE = 256


class ColumnBlocks(NamedTuple):
    """A table of codes, cut into blocks of at most `BLOCK` columns."""

    codes: Any  # (n_blocks, n_rows, BLOCK), or `SparseCodes`
    block_starts: Array  # (n_blocks + 1,): each block's first column
    starts: Array  # (n_columns + 1,): each column's first bin in a histogram, a multiple of `LANES`


@also_in_python
def count_blocks(columns: ColumnBlocks) -> int:
    return len(columns.block_starts) - 1


class FeatureLayout(NamedTuple):
    """How to read each feature from its column."""

    features: Array  # of `BinnedFeature`
    bin_of_row: Any  # (n_features, n_rows), since partitioning reads one feature; or `SparseBins`
    by_column: Array  # the features' numbers, column after column
    column_starts: Array  # (n_columns + 1,): where each column's are in `by_column`
    bin_of_code: Array  # feature after feature, the bin that each code of its column stands for
    level_places: Array  # (n_levels,): the place of each level's code in `bin_of_code`
    unusual_codes: Array  # for one bundled feature after another, the codes not of its usual bin


@dataclasses.dataclass
class _CodedColumn:
    features: list[int]
    codes: Array  # (n_rows,)
    example_rows: Array  # a row that has each code; empty for a lone feature


def lay_out(bins: Bins, n_threads: int) -> tuple[ColumnBlocks, FeatureLayout]:
    columns = list(_bundle_features(bins))
    n_codes = np.array([len(column.example_rows) or bins.counts[column.features[0]] for column in columns])
    return _cut_into_blocks(bins, columns, n_codes, n_threads), _describe_features(bins, columns, n_codes)


def _bundle_features(bins: Bins) -> Iterator[_CodedColumn]:
    """Each numeric feature of few bins joins those before it, until their codes would be too many."""
    most_codes = min(_MOST_CODES, bins.codes.shape[1] // _ROWS_FOR_A_CODE)
    may_bundle = (bins.counts <= most_codes // 4) & (bins.level_counts == 0)
    no_rows = np.empty(0, np.intp)
    bundle = None
    for feature, codes in enumerate(bins.codes):
        alone = _CodedColumn([feature], codes, no_rows)
        if not may_bundle[feature]:
            yield alone
        elif bundle is None:
            bundle = alone
        elif not _extend_bundle(bundle, bins, feature, most_codes):
            yield bundle
            bundle = alone
    if bundle is not None:
        yield bundle


def _extend_bundle(bundle: _CodedColumn, bins: Bins, feature: int, most_codes: int) -> bool:
    """Add a feature to a bundle, unless it would then have too many codes. Says whether it did."""
    code_of_pair = np.full((most_codes, bins.counts[feature]), -1, np.int16)
    codes = np.empty_like(bundle.codes)
    example_rows = np.empty(most_codes, np.intp)
    n_codes = _number_pairs(bundle.codes, bins.codes[feature], code_of_pair, codes, example_rows)
    if n_codes == 0:
        return False
    bundle.features.append(feature)
    bundle.codes = codes
    bundle.example_rows = example_rows[:n_codes]
    return True


@kernel
def _number_pairs(
    old_codes: Array, bins: Array, code_of_pair: Array, new_codes: Array, example_rows: Array
) -> int:
    """Give each pair of old code and bin a new code. Gives their number, or 0 if `example_rows` fills up."""
    n_codes = 0
    for row in range(len(old_codes)):
        if code_of_pair[old_codes[row], bins[row]] < 0:
            if n_codes == len(example_rows):
                return 0
            code_of_pair[old_codes[row], bins[row]] = n_codes
            example_rows[n_codes] = row
            n_codes += 1
        new_codes[row] = code_of_pair[old_codes[row], bins[row]]
    return n_codes


def _cut_into_blocks(bins: Bins, columns: list[_CodedColumn], n_codes: Array, n_threads: int) -> ColumnBlocks:
    n_rows = bins.codes.shape[1]
    # Threads that divide the blocks need as many each. Otherwise fewer blocks are faster.
    has_small_nodes = n_rows < _ROWS_FOR_A_BIN * bins.counts.sum()
    n_dividing = n_threads if has_small_nodes else 1
    blocks_each = -(-len(columns) // (BLOCK * n_dividing))
    n_blocks = min(len(columns), n_dividing * blocks_each)
    block_starts = len(columns) * np.arange(n_blocks + 1) // n_blocks
    codes = np.empty((n_blocks, n_rows, BLOCK), bins.codes.dtype)

    def fill_block(block: int) -> None:
        for place, column in enumerate(columns[block_starts[block] : block_starts[block + 1]]):
            codes[block, :, place] = column.codes

    run_tasks(fill_block, range(n_blocks), n_threads, codes.size)
    sizes = -(-n_codes // LANES) * LANES
    # Histograms that lie whole pages apart would compete for the same few cache lines.
    sizes[sizes % _BINS_IN_A_PAGE == 0] += LANES
    return ColumnBlocks(codes, block_starts, starts_of(sizes))


def _describe_features(bins: Bins, columns: list[_CodedColumn], n_codes: Array) -> FeatureLayout:
    by_column = np.fromiter(itertools.chain.from_iterable(column.features for column in columns), np.int64)
    column_sizes = np.array([len(column.features) for column in columns])
    n_codes_by_feature = np.empty(len(by_column), np.int64)
    n_codes_by_feature[by_column] = np.repeat(n_codes, column_sizes)
    starts = starts_of(n_codes_by_feature)

    # Describe each feature as if it were alone, when its codes are its bins.
    features = np.zeros(len(by_column), BINNED_FEATURE)
    features["n_bins"] = bins.counts
    features["is_categorical"] = bins.level_counts > 0
    features["n_levels"] = bins.level_counts
    features["start"] = starts[:-1]
    features["usual_bin"] = NOT_BUNDLED
    bin_of_code = (np.arange(starts[-1]) - np.repeat(starts[:-1], n_codes_by_feature)).astype(np.uint16)

    unusual_codes: list[int] = []
    bundles = [column for column in columns if len(column.example_rows)]
    for bundle in bundles:
        for number in bundle.features:
            own_bins = bins.codes[number, bundle.example_rows]
            bin_of_code[starts[number] : starts[number + 1]] = own_bins
            feature = features[number]
            feature["usual_bin"] = np.bincount(own_bins).argmax()
            feature["unusual_start"] = len(unusual_codes)
            unusual_codes += np.flatnonzero(own_bins != feature["usual_bin"]).tolist()
            feature["unusual_stop"] = len(unusual_codes)

    return FeatureLayout(
        features=features,
        bin_of_row=bins.codes,
        by_column=by_column,
        column_starts=starts_of(column_sizes),
        # A last item, which stays 0, is the place of the levels that count as missing.
        bin_of_code=np.append(bin_of_code, np.uint16(0)),
        level_places=starts[bins.feature_of_level] + bins.bin_of_level,
        unusual_codes=np.array(unusual_codes, np.uint32),
    )
