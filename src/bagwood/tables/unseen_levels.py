"""Warn of a later table in which most of a column's levels are new, as when their spelling has changed."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.tables.adapters.source import Source
from bagwood.tables.rereading import is_rereading

if TYPE_CHECKING:
    from bagwood.tables.schema import Schema

# Any column may meet a new level now and then, so at least this fraction is expected.
_MIN_EXPECTED_FRACTION = 0.05
_SIGNIFICANCE = 0.001
# With fewer rows the test cannot reject: 0.05**2 > 0.001.
_MIN_ROWS = 3


class UnseenLevelsWarning(UserWarning):
    """Most of a column's filled rows hold levels that the training table did not."""


def expected_unseen_fractions(counts: dict[int, Array]) -> dict[int, float] | None:
    """A schema's `unseen_shares`. `counts` has, by categorical column, the training rows of each level.

    It is the Good-Turing estimate: the fraction of the training rows whose level occurs only once.
    """
    fractions = {}
    for column, level_counts in counts.items():
        n_singletons = int(np.count_nonzero(level_counts == 1))
        if n_singletons:
            fractions[column] = n_singletons / int(level_counts.sum())
    return fractions or None


def _are_mostly_unseen(n_unseen: int, n_filled: int, expected_fraction: float) -> bool:
    """Whether over half of the rows that should hold a known level do not, by more than chance."""
    n_expected = expected_fraction * n_filled
    if n_unseen - n_expected <= (n_filled - n_expected) / 2:
        return False
    from scipy.special import bdtrc  # It is slow to load, and seldom needed.

    # The binomial probability of n_unseen or more.
    p_value = bdtrc(n_unseen - 1, n_filled, max(expected_fraction, _MIN_EXPECTED_FRACTION))
    return bool(p_value < _SIGNIFICANCE)


def warn_of_unseen_levels(schema: "Schema", source: Source, positions: Sequence[int], values: Array) -> None:
    """`values` are the source's, aligned. There a missing cell and an unseen level are both 0."""
    n_rows = len(values)
    if n_rows < _MIN_ROWS or is_rereading():
        return
    expected_fractions = schema.unseen_shares or {}
    for column, levels in schema.levels.items():
        n_known = int(np.count_nonzero(values[:, column]))
        is_mostly_known = 2 * n_known >= n_rows
        if is_mostly_known or not levels:
            continue
        n_filled = n_rows - source.count_missing(positions[column])
        if _are_mostly_unseen(n_filled - n_known, n_filled, expected_fractions.get(column, 0.0)):
            # The words depend only on the model, so Python shows them once however many calls there are.
            warnings.warn(
                f"{schema.title(column)} holds unseen levels in most of its filled rows, and the model has "
                f"learnt nothing of those. Training held levels such as {levels[0]!r}. Spell them as in "
                "training, or fit again on newer rows.",
                UnseenLevelsWarning,
                stacklevel=2,
            )
