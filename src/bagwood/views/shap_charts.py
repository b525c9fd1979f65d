"""The charts of SHAP values. Each gives back the axes that it drew on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from bagwood.runtime.arrays import Array
from bagwood.views.canvas import ACCENT, MAIN, MUTED, chart_label, prepare_axes
from bagwood.views.tabular import format_number

_ROWS_SHOWN = 1000
_SWARM_BINS = 80


def _name_lines(ax: Any, names: Any) -> None:
    ax.set_yticks(range(len(names)), map(chart_label, names))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.locator_params("x", nbins=6)


def _jitter(values: Array, span: float, rng: np.random.Generator) -> Array:
    """Vertical offsets that make a line of dots thickest where the values are densest."""
    rounded = np.round(values / span * _SWARM_BINS)
    _, bins, counts = np.unique(rounded, return_inverse=True, return_counts=True)
    return rng.uniform(-0.38, 0.38, len(values)) * np.sqrt((counts[bins] - 1) / counts.max())


def swarm(ax: Any, names: Any, values: Array, cells: Array, scale: str) -> Any:
    """A line of dots for each feature, coloured by the rank of its cell. NaN cells are grey.

    `values` are the SHAP values and `cells` the table's own, both (n_rows, n_features).
    """
    from matplotlib.colors import LinearSegmentedColormap

    ax = prepare_axes(ax, max(2.4, 1.2 + 0.36 * len(names)))
    rng = np.random.default_rng(0)
    shown = rng.permutation(len(values))[:_ROWS_SHOWN]
    values = values[shown]
    cells = cells[shown]
    span = np.ptp(values) or 1.0
    heights = np.array([line + _jitter(column, span, rng) for line, column in enumerate(values.T)]).T
    is_known = ~np.isnan(cells)
    ranks = (rankdata(cells, axis=0, nan_policy="omit") - 0.5) / np.maximum(is_known.sum(axis=0), 1)
    style = {"s": 9, "linewidths": 0, "alpha": 0.8, "rasterized": True}
    ax.axvline(0, color=MUTED, linewidth=0.8, zorder=0)
    ax.scatter(values[~is_known], heights[~is_known], color=MUTED, **style)
    if is_known.any():
        colours = LinearSegmentedColormap.from_list("cells", [MAIN, "#9d6bb0", ACCENT])
        dots = ax.scatter(
            values[is_known], heights[is_known], c=ranks[is_known], cmap=colours, vmin=0, vmax=1, **style
        )
        label = "Feature's value"
        if not is_known.all():
            label += "\n(grey: a category or a gap)"
        ax.figure.colorbar(dots, ax=ax, label=label, aspect=30).set_ticks([0, 1], labels=["Low", "High"])
    _name_lines(ax, names)
    ax.set(xlabel=f"SHAP value: change in the {chart_label(scale)}", ylim=(len(names) - 0.4, -0.6))
    return ax


def waterfall(ax: Any, labels: Sequence[str], steps: Array, base: float, scale: str) -> Any:
    """Bars that lead from the base value at the bottom to the row's prediction at the top."""
    ax = prepare_axes(ax, 1.6 + 0.3 * len(labels))
    ends = base + steps[::-1].cumsum()[::-1]
    colours = np.where(steps > 0, ACCENT, MAIN)
    ax.use_sticky_edges = False
    ax.barh(range(len(steps)), steps, left=ends - steps, color=colours, height=0.65)
    for line, (step, end) in enumerate(zip(steps, ends, strict=True)):
        sign = "+" if step > 0 else ""
        right_edge = max(end, end - step)
        ax.annotate(
            sign + format_number(step),
            xy=(right_edge, line),
            xytext=(3, 0),
            textcoords="offset points",
            va="center",
            size="small",
            bbox={"facecolor": "white", "linewidth": 0, "pad": 0.5},
        )
    ax.axvline(base, color=MUTED, linestyle="--", linewidth=1, label=f"Base value: {format_number(base)}")
    ax.axvline(ends[0], color="black", linewidth=1, label=f"This row: {format_number(ends[0])}")
    _name_lines(ax, labels)
    low, high = ax.get_xlim()
    label = chart_label(scale)
    ax.set(
        xlabel=label[0].upper() + label[1:],
        xlim=(low, high + 0.18 * (high - low)),  # room for the last number
        ylim=(len(steps) - 0.4, -0.6),
    )
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax
