"""What all charts have in common: its axes, its colours, and labels that stay text."""

from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from bagwood.views.error_units import ErrorUnits
from bagwood.views.tabular import format_cell, format_number

MAIN = "#2a6f97"
ACCENT = "#c8553d"
MUTED = "#8a8f98"


def prepare_axes(ax: Any, height: float = 3.6) -> Any:
    """The caller's axes, or new ones. Matplotlib is imported only now."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def format_fractions(*axes: Any) -> None:
    """Label the ticks as percentages."""
    for axis in axes:
        axis.set_major_formatter(lambda fraction, _position: f"{100 * fraction:z.3g}%")


def format_errors(axis: Any, units: ErrorUnits) -> None:
    """For an axis of errors as they are shown."""
    if units.is_squared:
        axis.set_major_formatter(lambda error, _position: format_number(error))
    else:
        format_fractions(axis)


def chart_label(text: object) -> str:
    """A user's text, shortened, and kept from being read as a formula."""
    return format_cell(str(text)).replace("$", r"\$")


def would_overlap(labels: Sequence[str], room: float) -> bool:
    """Whether evenly spaced labels need more than so many letters' room. A Chinese letter takes two."""
    return len(labels) * (max(map(cell_len, labels)) + 1) > room
