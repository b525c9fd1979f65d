"""The charts of partial dependence. A grid of objects holds levels. Each gives back its axes."""

import importlib
from typing import Any

import numpy as np

from bagwood.views.canvas import MAIN, MUTED, chart_label, prepare_axes

_CURVES_SHOWN, _CLASSES_SHOWN = 60, 8
# Matplotlib's sums for an axis overflow well before the largest float.
_LARGEST_DRAWN = 1e100


def _lay_out(axis: Any, name: str, grid: Any) -> Any:
    """Label an axis, and give the places of the grid's values on it."""
    axis.set_label_text(chart_label(name) + (" (seconds)" if grid.dtype.kind == "m" else ""))
    if grid.dtype.kind == "O":
        labels = list(map(chart_label, grid))
        is_crowded = axis.axis_name == "x" and len(labels) * max(map(len, labels)) > 50
        slant = (
            {"rotation": 45 if len(grid) < 25 else 90, "ha": "right", "va": "center"} if is_crowded else {}
        )
        size = "medium" if len(grid) <= 12 else "x-small"
        axis.set_ticks(range(len(grid)), labels, size=size, rotation_mode="anchor", **slant)
        return np.arange(len(grid))
    if grid.dtype.kind == "M":
        dates: Any = importlib.import_module("matplotlib.dates")
        axis.set_major_locator(dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
        return dates.date2num(grid)
    axis.axes.locator_params(axis.axis_name, nbins=6)
    if grid.dtype.kind == "m":
        return grid / np.timedelta64(1, "s")
    if (size := np.abs(grid).max()) > _LARGEST_DRAWN:
        power = int(np.log10(size))
        axis.set_label_text(f"{chart_label(name)} (in units of 1e{power})")
        return grid / 10.0**power
    return grid


def _style(grid: Any) -> dict[str, Any]:
    """Levels have no order, so no line joins their averages."""
    if grid.dtype.kind == "O":
        return {"marker": "o", "linestyle": ""}
    return {"marker": "o" if len(grid) <= 12 else "", "linewidth": 2.2}


def curves(ax: Any, name: str, grid: Any, average: Any, individual: Any, scale: str) -> Any:
    ax = prepare_axes(ax)
    places, shown = _lay_out(ax.xaxis, name, grid), np.random.default_rng(0).permutation(len(individual))
    lines = ax.plot(places, individual[shown[:_CURVES_SHOWN]].T, color=MUTED, linewidth=0.6, alpha=0.35)
    lines[0].set_label(f"{len(lines)} of the rows" if len(lines) < len(individual) else "Each row")
    ax.plot(places, average, color=MAIN, label="Average", **_style(grid))
    ax.set_ylabel(chart_label(scale[0].upper() + scale[1:]))
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def class_curves(ax: Any, name: str, grid: Any, averages: Any, classes: Any) -> Any:
    """An average for each of the first few classes."""
    ax = prepare_axes(ax)
    # In their sorted order, so that a class has one colour in the charts of all the features.
    shown = np.argsort(classes[:_CLASSES_SHOWN])
    lines = ax.plot(_lay_out(ax.xaxis, name, grid), averages[:, shown], **_style(grid))
    labels = list(map(chart_label, classes[shown]))
    ax.set_ylabel("Average probability")
    ax.legend(
        lines,
        labels,
        title=f"{len(lines)} of {len(classes)} classes" if len(lines) < len(classes) else None,
        frameon=False,
        ncols=min(4, max(1, 52 // (max(map(len, labels)) + 5))),
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
    )
    return ax


def _edges(places: Any) -> Any:
    """The bounds of cells around some places."""
    if len(places) == 1:
        return places[0] + np.array([-0.5, 0.5]) * (abs(places[0]) / 100 or 1)
    halves = np.diff(places) / 2
    return np.concatenate([places[:1] - halves[0], places[:-1] + halves, places[-1:] + halves[-1]])


def surface(ax: Any, names: Any, grids: Any, average: Any, scale: str) -> Any:
    ax = prepare_axes(ax, 4.4)
    across, up = map(_edges, map(_lay_out, (ax.xaxis, ax.yaxis), names, grids))
    cells = ax.pcolormesh(across, up, average.T, cmap="viridis", rasterized=True)
    ax.figure.colorbar(cells, ax=ax, label=f"Average {chart_label(scale)}")
    return ax
