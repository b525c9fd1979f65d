"""The charts of partial dependence. A grid of objects holds levels. Each gives back its axes."""

import importlib
from typing import Any

import numpy as np
from rich.cells import cell_len

from bagwood.runtime.arrays import Array
from bagwood.views.canvas import MAIN, MUTED, chart_label, prepare_axes, would_overlap

_CURVES_SHOWN = 60
_CLASSES_SHOWN = 8
# Up to this many, each point of a grid has a marker, and each level a label of full size.
_FEW_POINTS = 12
# Matplotlib's sums for an axis overflow well before the largest float.
_LARGEST_DRAWN = 1e100


def _lay_out(axis: Any, name: str, grid: Array, room: int = 40) -> Array:
    """Label an axis, and give the places of the grid's values on it. It is `room` letters long."""
    label = chart_label(name)
    axis.set_label_text(label)
    if grid.dtype.kind == "O":
        return _lay_out_levels(axis, grid, room)
    if grid.dtype.kind == "M":
        return _lay_out_dates(axis, grid)
    has_long_numbers = grid.dtype.kind == "m" or np.abs(grid).max() >= 10_000
    is_whole = grid.dtype.kind == "f" and not (grid % 1).any()
    axis.axes.locator_params(axis.axis_name, nbins=room // (10 if has_long_numbers else 7), integer=is_whole)
    if grid.dtype.kind == "m":
        axis.set_label_text(f"{label} (seconds)")
        return grid / np.timedelta64(1, "s")
    largest = np.abs(grid).max()
    if largest > _LARGEST_DRAWN:
        power = int(np.log10(largest))
        axis.set_label_text(f"{label} (in units of 1e{power})")
        return grid / 10.0**power
    return grid


def _lay_out_levels(axis: Any, levels: Array, room: int) -> Array:
    labels = list(map(chart_label, levels))
    slant = {}
    if axis.axis_name == "x" and would_overlap(labels, room):
        slant = {"rotation": 45 if 3 * len(labels) < room else 90, "ha": "right", "va": "center"}
    size = "medium" if len(labels) <= _FEW_POINTS else "x-small"
    axis.set_ticks(range(len(labels)), labels, size=size, rotation_mode="anchor", **slant)
    return np.arange(len(labels))


def _lay_out_dates(axis: Any, grid: Array) -> Array:
    dates: Any = importlib.import_module("matplotlib.dates")  # as Any, since it has no annotations
    axis.set_major_locator(dates.AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
    return dates.date2num(grid)


def _style(grid: Array) -> dict[str, Any]:
    """Levels have no order, so no line joins their averages."""
    if grid.dtype.kind == "O":
        return {"marker": "o", "linestyle": ""}
    return {"marker": "o" if len(grid) <= _FEW_POINTS else "", "linewidth": 2.2}


def curves(ax: Any, name: str, grid: Array, average: Array, individual: Array, scale: str) -> Any:
    """The average over the rows, and some rows' own curves. `individual` is (n_rows, n_points)."""
    from matplotlib.collections import LineCollection

    ax = prepare_axes(ax)
    places = _lay_out(ax.xaxis, name, grid)
    shown = np.random.default_rng(0).permutation(len(individual))[:_CURVES_SHOWN]
    label = f"{len(shown)} of the rows" if len(shown) < len(individual) else "Each row"
    lines = [np.column_stack([places, curve]) for curve in individual[shown]]
    ax.add_collection(LineCollection(lines, color=MUTED, linewidth=0.6, alpha=0.35, label=label))
    ax.plot(places, average, color=MAIN, label="Average", **_style(grid))
    ax.set_ylabel(chart_label(scale[0].upper() + scale[1:]))
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def class_curves(ax: Any, name: str, grid: Array, averages: Array, classes: Any) -> Any:
    """An average for each of the first few classes."""
    ax = prepare_axes(ax)
    # In their sorted order, so that a class has one colour in the charts of all the features.
    shown = np.argsort(classes[:_CLASSES_SHOWN])
    lines = ax.plot(_lay_out(ax.xaxis, name, grid), averages[:, shown], **_style(grid))
    labels = list(map(chart_label, classes[shown]))
    ax.set_ylabel("Average probability")
    entries_per_line = 52 // (max(map(cell_len, labels)) + 5)  # The chart is about 52 letters wide.
    ax.legend(
        lines,
        labels,
        title=f"{len(lines)} of {len(classes)} classes" if len(lines) < len(classes) else None,
        frameon=False,
        ncols=min(4, max(1, entries_per_line)),
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
    )
    return ax


def _edges(places: Array) -> Array:
    """The bounds of cells around some places."""
    if len(places) == 1:
        width = abs(places[0]) / 100 or 1
        return places[0] + np.array([-0.5, 0.5]) * width
    halves = np.diff(places) / 2
    return np.concatenate([places[:1] - halves[0], places[:-1] + halves, places[-1:] + halves[-1]])


def surface(ax: Any, names: Any, grids: Any, average: Array, scale: str) -> Any:
    """The average over the grids of two features, in colour."""
    ax = prepare_axes(ax, 4.4)
    x_edges = _edges(_lay_out(ax.xaxis, names[0], grids[0], room=32))
    y_edges = _edges(_lay_out(ax.yaxis, names[1], grids[1]))
    cells = ax.pcolormesh(x_edges, y_edges, average.T, cmap="viridis", rasterized=True)
    ax.figure.colorbar(cells, ax=ax, label=f"Average {chart_label(scale)}")
    return ax
