"""The chart of several methods' errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bagwood.views.canvas import ACCENT, MAIN, chart_label, format_errors, prepare_axes
from bagwood.views.tabular import format_seconds


def errors_by_method(ax: Any, table: Mapping[str, Any], near_best: Sequence[bool], has_classes: bool) -> Any:
    """A dot and an interval for each method, with its time on the right."""
    places = np.arange(len(near_best))
    is_near = np.array(near_best)
    errors, low, high = (np.array(table[name]) for name in ("error", "low", "high"))
    ax = prepare_axes(ax, 1.4 + 0.34 * len(places))
    for shown, colour, label in (
        (is_near, ACCENT, "The lowest, or within chance of it"),
        (~is_near, MAIN, None),
    ):
        ax.hlines(places[shown], low[shown], high[shown], color=colour)
        ax.plot(errors[shown], places[shown], "o", color=colour, label=label)
    ax.set_yticks(places, map(chart_label, table["method"]))
    times = ax.secondary_yaxis("right")
    times.set_yticks(places, [format_seconds(took) if took else "" for took in table["seconds"]])
    for axis in ax, times:
        axis.tick_params(axis="y", length=0)
    times.spines["right"].set_visible(False)
    metric = "error" if has_classes else "mean squared error"
    ax.set(xlabel=f"Held-out {metric}, with its 95% interval", xlim=(0, None), ylim=(len(places) - 0.5, -0.5))
    ax.locator_params("x", nbins=5)
    format_errors(ax.xaxis, has_classes)
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return ax
