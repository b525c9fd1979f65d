"""What all charts have in common: its axes, its colours, and labels that stay text."""

from typing import Any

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


def format_errors(axis: Any, has_classes: bool) -> None:
    """Label an axis's ticks as percentages for classes, and else as rounded numbers."""

    def format_tick(error: float, _position: int) -> str:
        return f"{100 * error:.3g}%" if has_classes else format_number(error)

    axis.set_major_formatter(format_tick)


def chart_label(text: object) -> str:
    """A user's text, shortened, and kept from being read as a formula."""
    return format_cell(str(text)).replace("$", r"\$")
