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

# Any column may meet a new level now and then. At this share and chance it takes three rows to tell.
_LEAST_EXPECTED_SHARE, _CHANCE, _FEWEST_ROWS = 0.05, 0.001, 3


def expected_unseen_share(counts: Array) -> float:
    """By Good and Turing, new rows hold a new level as often as training rows held a level of their own."""
    return np.count_nonzero(counts == 1) / max(int(counts.sum()), 1)


def _is_most(n_unseen: int, n_filled: int, expected_share: float) -> bool:
    """Whether over half of the rows that should hold a known level do not, by more than chance."""
    n_expected = expected_share * n_filled
    if n_unseen - n_expected <= (n_filled - n_expected) / 2:
        return False
    from scipy.special import bdtrc  # It is slow to load, and seldom needed.

    chance = bdtrc(n_unseen - 1, n_filled, max(expected_share, _LEAST_EXPECTED_SHARE))
    return bool(chance < _CHANCE)


def warn_of_unseen_levels(schema: "Schema", source: Source, positions: Sequence[int], values: Array) -> None:
    """`values` are the source's, aligned. There a gap and an unseen level are both 0."""
    n_rows = len(values)
    if n_rows < _FEWEST_ROWS or is_rereading():
        return
    for column, levels in schema.levels.items():
        n_known = int(np.count_nonzero(values[:, column]))
        if not levels or 2 * n_known >= n_rows:
            continue
        n_filled = n_rows - source.count_gaps(positions[column])
        if _is_most(n_filled - n_known, n_filled, (schema.unseen_shares or {}).get(column, 0.0)):
            # The words depend only on the model, so Python shows them once however many calls there are.
            warnings.warn(
                f"{schema.title(column)} holds unseen levels in most of its filled rows, and the model has "
                f"learnt nothing of those. Training held levels such as {levels[0]!r}. Spell them as in "
                "training, or fit again on newer rows.",
                stacklevel=2,
            )
