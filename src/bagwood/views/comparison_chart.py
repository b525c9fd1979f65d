"""The chart of several methods' errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bagwood.views.canvas import MAIN, MUTED, chart_label, format_errors, prepare_axes
from bagwood.views.error_units import ErrorUnits
from bagwood.views.tabular import format_seconds


def errors_by_method(ax: Any, table: Mapping[str, Any], near_best: Sequence[bool], units: ErrorUnits) -> Any:
    """A dot and an interval for each method, with its time on the right."""
    places = np.arange(len(near_best))
    is_near = np.array(near_best)
    errors, low, high = (units.shown(np.array(table[name])) for name in ("error", "low", "high"))
    ax = prepare_axes(ax, 1.4 + 0.34 * len(places))
    for shown, colour, label in (
        (is_near, MAIN, "The lowest, or within chance of it"),
        (~is_near, MUTED, None),
    ):
        ax.hlines(places[shown], low[shown], high[shown], color=colour)
        ax.plot(errors[shown], places[shown], "o", color=colour, label=label)
    ax.set_yticks(places, map(chart_label, table["method"]))
    times = ax.secondary_yaxis("right")
    times.set_yticks(places, [format_seconds(took) if took else "" for took in table["seconds"]])
    for axis in ax, times:
        axis.tick_params(axis="y", length=0)
    times.spines["right"].set_visible(False)
    ax.set(
        xlabel=f"Held-out {units.name}, with its 95% interval", xlim=(0, None), ylim=(len(places) - 0.5, -0.5)
    )
    ax.locator_params("x", nbins=5)
    format_errors(ax.xaxis, units)
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return ax
