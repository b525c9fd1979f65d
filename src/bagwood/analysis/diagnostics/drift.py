"""Whether a column's values in later rows are spread as they were in training.

A column is cut into bins: its deciles or its commonest levels, and one for missing values. Its *shift* is the
fraction of the later rows that would have to change bins to match the training rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from bagwood.runtime.arrays import Array
from bagwood.tables.parse_settings import ColumnProfile
from bagwood.tables.schema import Schema
from bagwood.views.text import some_names

_DECILES = np.linspace(0.1, 0.9, 9)
_MOST_LEVELS = 10
_LEAST_SHIFT = 0.1
_FALSE_ALARM_CHANCE = 0.01  # for all the columns together
_LEAST_EXPECTED = 5  # rows in a bin, for the chi-squared test to hold


class Drift(NamedTuple):
    column: int
    shift: float
    has_drifted: bool  # The shift is large, and beyond chance.
    training: ColumnProfile
    later: ColumnProfile


def known_cells(cells: Array, is_category: bool) -> Array:
    """In an aligned table, a missing level is numbered 0."""
    return cells[cells > 0] if is_category else cells[~np.isnan(cells)]


def profile_column(cells: Array, is_category: bool, bins: list[float] | None = None) -> ColumnProfile:
    """`bins` are by default the column's own."""
    cells = cells.astype(np.float64)
    known = known_cells(cells, is_category)
    if is_category:
        levels, sizes = np.unique(known, return_counts=True)
        commonest = levels[np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]]
        edges = np.sort(commonest) if bins is None else np.array(bins)
        places = np.where(np.isin(known, edges), edges.searchsorted(known), len(edges))
        typical = commonest[:1]
    else:
        finite = known[np.isfinite(known)]
        deciles = np.quantile(finite, _DECILES, method="lower") if len(finite) else finite
        # A value that fills a decile, as 0 often does, gets a bin of its own.
        distinct, repeats = np.unique(deciles, return_counts=True)
        own_edges = np.union1d(distinct, np.nextafter(distinct[repeats > 1], np.finfo(float).min))
        edges = own_edges if bins is None else np.array(bins)
        places = edges.searchsorted(known)
        typical = deciles[4:5]
    counts = [*np.bincount(places, minlength=len(edges) + 1).tolist(), len(cells) - len(known)]
    return ColumnProfile(edges.tolist(), counts, typical.item() if len(typical) else None)


def find_drift(schema: Schema, profiles: dict[str, ColumnProfile], values: Array) -> list[Drift]:
    """For each column that has a profile, the largest shift first."""
    found = []
    for column, name in enumerate(schema.display_names):
        if name in profiles:
            training = profiles[name]
            later = profile_column(values[:, column], schema.kinds[column] == "category", training.bins)
            counts = np.array([training.counts, later.counts], np.float64)
            shares = counts / counts.sum(axis=1, keepdims=True)
            shift = float(np.abs(shares[0] - shares[1]).sum() / 2)
            has_drifted = shift >= _LEAST_SHIFT and _p_value(counts) < _FALSE_ALARM_CHANCE / len(profiles)
            found.append(Drift(column, shift, has_drifted, training, later))
    return sorted(found, key=lambda drift: (not drift.has_drifted, -drift.shift))


def _p_value(counts: Array) -> float:
    """Pearson's test of two rows of counts. Neighbouring bins are joined until each is large enough."""
    shares_of_rows = counts.sum(axis=1) / counts.sum()
    least = _LEAST_EXPECTED / shares_of_rows.min()
    joined = [np.zeros(2)]
    for pair in counts.T:
        joined.append(pair + (joined.pop() if joined[-1].sum() < least else 0))
    if len(joined) > 1 and joined[-1].sum() < least:
        joined.append(joined.pop() + joined.pop())
    observed = np.array(joined)
    expected = observed.sum(axis=1, keepdims=True) * shares_of_rows
    statistic = ((observed - expected) ** 2 / expected).sum()
    return float(chdtrc(len(observed) - 1, statistic)) if len(observed) > 1 else 1.0


def describe_drift(schema: Schema, drifts: list[Drift]) -> str | None:
    names = [schema.display_names[drift.column] for drift in drifts if drift.has_drifted]
    subject = "One column has" if len(names) == 1 else f"{len(names):,} columns have"
    return f"{subject} drifted from training: {some_names(names)}." if names else None
