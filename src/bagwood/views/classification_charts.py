"""The charts of a classifier's probabilities. Each gives back its axes."""

from collections.abc import Mapping
from typing import Any

from rich.cells import cell_len

from bagwood.runtime.arrays import Array
from bagwood.views.canvas import ACCENT, MAIN, MUTED, chart_label, format_fractions, prepare_axes

_COLOURS = MAIN, "#e0a458", "#4c956c", "#9d6bb0", "#61a5c2"
Point = tuple[float, float]


def _as_unit_square(ax: Any, x_label: str, y_label: str) -> None:
    ax.set(xlabel=x_label, ylabel=y_label, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.locator_params(nbins=3, steps=[5])
    format_fractions(ax.xaxis, ax.yaxis)


def threshold_curves(
    ax: Any,
    curves: Mapping[str, tuple[Array, Array]],
    axis_labels: tuple[str, str],
    at_random: tuple[Point, Point] | None,
    in_use: Point | None,
) -> Any:
    """A line for each class as its threshold falls, as in ROC and precision-recall charts."""
    ax = prepare_axes(ax)
    lines = [
        ax.plot(x, y, color=colour)[0] for (x, y), colour in zip(curves.values(), _COLOURS, strict=False)
    ]
    labels = list(map(chart_label, curves))
    if at_random is not None:
        lines += ax.plot(*zip(*at_random, strict=True), color=MUTED, linestyle="--")
        labels.append("At random")
    if in_use is not None:
        lines += ax.plot(*in_use, "o", color=ACCENT)
        labels.append("The model's threshold")
    _as_unit_square(ax, *axis_labels)
    n_columns = min(max(60 // (max(map(cell_len, labels)) + 5), 1), 3)
    ax.legend(lines, labels, frameon=False, ncols=n_columns, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def calibration(ax: Any, predicted: Array, observed: Array, intervals: Array, label: str) -> Any:
    """`intervals` is by group of rows, and holds the two ends for its observed fraction."""
    ax = prepare_axes(ax)
    ax.plot([0, 1], [0, 1], color=MUTED, linestyle="--")
    ax.vlines(predicted, *intervals.T, color=MAIN, linewidth=1)
    ax.plot(predicted, observed, "o", color=MAIN)
    _as_unit_square(ax, label, "Observed")
    return ax
