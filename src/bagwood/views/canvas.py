"""What every chart shares: its axes, its colours, and labels that stay text."""

from typing import Any

from bagwood.views.tabular import format_cell, format_number

MAIN, ACCENT, MUTED = "#2a6f97", "#c8553d", "#8a8f98"


def prepare_axes(ax: Any, height: float = 3.6) -> Any:
    """The caller's axes, or new ones. Matplotlib is imported only now."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def format_errors(axis: Any, are_shares: bool) -> None:
    axis.set_major_formatter(lambda value, _: f"{100 * value:.3g}%" if are_shares else format_number(value))


def chart_label(text: object) -> str:
    """A user's text, shortened, and kept from being read as a formula."""
    return format_cell(str(text)).replace("$", r"\$")
