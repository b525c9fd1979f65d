"""Lay binned features out for counting, with those of few values bundled into one column.

A bundle's code numbers the combinations of bins that occur, so forty one-hot features cost a row one
addition and not forty. Each feature's own histogram is worked out from the bundle's, exactly.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.jit.simd import LANES
from bagwood.runtime.threads import run_tasks
from bagwood.trees.boosting.binning import Bins

# The histograms of this many columns fit the fastest cache together.
BLOCK = 8
# Every node pays for each of a bundle's codes, which is worth it only if they have this many rows.
_ROWS_FOR_A_CODE, _MOST_CODES = 128, 256
_ROWS_FOR_A_BIN = 16


class Columns(NamedTuple):
    """A table of codes, cut into blocks of columns. A column is one feature's bins, or a bundle."""

    codes: Array  # by block, row, and column within the block
    block_starts: Array  # block b has the columns from block_starts[b] up to block_starts[b + 1]
    starts: Array  # by column, where its codes start in a histogram: on a whole set of lanes


class Features(NamedTuple):
    """How to read each feature from its column."""

    records: Array
    by_row: Array  # by feature and row, its bin. A split reads one feature, which so stays in cache
    by_column: Array  # the features, column after column
    column_starts: Array  # where each column's are in `by_column`
    bins: Array  # by feature and code, its bin
    level_places: Array  # by level, the place of its code in `bins`; empty if there are none
    unusual_codes: Array  # by bundled feature, the codes at which it is not in its usual bin


# `start` is its place in `bins`. `usual_bin` is -1 outside a bundle.
_FEATURE = np.dtype(
    [
        (name, "i8")
        for name in (
            "column",
            "n_bins",
            "is_categorical",
            "usual_bin",
            "start",
            "unusual_start",
            "unusual_stop",
        )
    ],
    align=True,
)


class _Column(NamedTuple):
    features: list[int]
    codes: Array  # by row
    examples: Array  # in a bundle, a row for each code


@kernel
def _combine(codes: Array, bins: Array, code_of_pair: Array, combined: Array, examples: Array) -> int:
    """Number the pairs that occur. Gives their number, or 0 if `examples` has no room for them."""
    n_codes = 0
    for row in range(len(codes)):
        if code_of_pair[codes[row], bins[row]] < 0:
            if n_codes == len(examples):
                return 0
            code_of_pair[codes[row], bins[row]], examples[n_codes] = n_codes, row
            n_codes += 1
        combined[row] = code_of_pair[codes[row], bins[row]]
    return n_codes


def _bundle(bins: Bins) -> Iterator[_Column]:
    """Each feature of few values joins those before it, until their codes would be too many."""
    most = min(_MOST_CODES, bins.codes.shape[1] // _ROWS_FOR_A_CODE)
    has_few = (bins.counts <= most // 4) & (bins.level_counts == 0)
    no_examples, growing = np.empty(0, np.intp), None
    for feature, own in enumerate(bins.codes):
        if not has_few[feature]:
            yield _Column([feature], own, no_examples)
            continue
        if growing:
            combined, examples = np.empty_like(own), np.empty(most, np.intp)
            unseen = np.full((most, bins.counts[feature]), -1, np.int16)
            if n_codes := _combine(growing.codes, own, unseen, combined, examples):
                growing.features.append(feature)
                growing = _Column(growing.features, combined, examples[:n_codes])
                continue
            yield growing
        growing = _Column([feature], own, no_examples)
    if growing:
        yield growing


def _describe_features(bins: Bins, columns: list[_Column], n_codes: Array) -> Features:
    by_column = np.fromiter(itertools.chain.from_iterable(column.features for column in columns), np.int64)
    sizes = [len(column.features) for column in columns]
    records = np.zeros(len(by_column), _FEATURE)
    records["column"][by_column] = np.repeat(np.arange(len(columns)), sizes)
    records["n_bins"] = bins.counts
    records["is_categorical"] = bins.level_counts > 0
    records["usual_bin"] = -1
    starts = starts_of(n_codes[records["column"]])
    records["start"] = starts[:-1]
    bin_of_code = (np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts))).astype(np.uint16)
    unusual: list[int] = []
    for column in columns:
        for feature in column.features if len(column.examples) else []:
            own, record = bins.codes[feature, column.examples], records[feature]
            bin_of_code[starts[feature] : starts[feature + 1]] = own
            record["usual_bin"], record["unusual_start"] = np.bincount(own).argmax(), len(unusual)
            unusual += np.flatnonzero(own != record["usual_bin"]).tolist()
            record["unusual_stop"] = len(unusual)
    # Level 0 is a gap, as is bin 0 of any categorical feature.
    firsts = np.repeat(starts[:-1], bins.level_counts)
    level_places = np.append(firsts[0], firsts) + bins.bin_of_level if len(firsts) else firsts
    return Features(
        records,
        bins.codes,
        by_column,
        starts_of(np.array(sizes)),
        bin_of_code,
        level_places,
        np.array(unusual, np.uint8),
    )


def lay_out(bins: Bins, n_threads: int) -> tuple[Columns, Features]:
    columns = list(_bundle(bins))
    # Threads share out the blocks of small nodes. Where most nodes are large, fewer blocks are faster.
    n_sharing = n_threads if bins.codes.shape[1] < _ROWS_FOR_A_BIN * bins.counts.sum() else 1
    n_blocks = min(len(columns), n_sharing * -(-len(columns) // (BLOCK * n_sharing)))
    block_starts = len(columns) * np.arange(n_blocks + 1) // n_blocks
    codes = np.empty((n_blocks, bins.codes.shape[1], BLOCK), bins.codes.dtype)

    def fill_block(block: int) -> None:
        for place, column in enumerate(columns[block_starts[block] : block_starts[block + 1]]):
            codes[block, :, place] = column.codes

    run_tasks(fill_block, range(n_blocks), n_threads, codes.size)
    n_codes = np.array([len(column.examples) or bins.counts[column.features[0]] for column in columns])
    sizes = -(-n_codes // LANES) * LANES
    # Histograms that lie a whole page apart would compete for the same few cache lines.
    starts = starts_of(sizes + LANES * (sizes % 256 == 0))
    return Columns(codes, block_starts, starts), _describe_features(bins, columns, n_codes)
