"""A histogram with an estimate and its interval."""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.views.canvas import ACCENT, MAIN, MUTED, chart_label, prepare_axes

_BINS = 50


def plot_histogram(
    ax: Any,
    values: Array,
    estimate: float,
    interval: tuple[float, float],
    *,
    value_label: str,
    count_label: str,
    interval_label: str,
) -> Any:
    ax = prepare_axes(ax)
    values = values[np.isfinite(values)]
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > 2 * _BINS:
        ax.hist(values, _BINS, color=MAIN)
    else:
        # With so few values, bins would hold one or two by turns, and show peaks that are not there.
        ax.vlines(distinct, 0, counts, color=MAIN, linewidth=min(6, 200 / len(distinct)))
    ax.axvspan(*interval, color=MUTED, alpha=0.2, zorder=0, label=interval_label)
    ax.axvline(estimate, color=ACCENT, label="estimate")
    ax.set(xlabel=chart_label(value_label), ylabel=count_label, ylim=(0, None))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax
