"""The charts of a survival forest. Each gives back its axes."""

from collections.abc import Sequence
from typing import Any

from bagwood.runtime.arrays import Array
from bagwood.views.canvas import MAIN, MUTED, format_fractions, prepare_axes
from bagwood.views.tabular import format_number

_COLOURS = "#2a6f97", "#61a5c2", "#e0a458", "#c8553d"  # from a low risk to a high one


def curves_by_risk(ax: Any, times: Array, observed: Array, predicted: Array, labels: Sequence[str]) -> Any:
    """The curves are by group, from the lowest risk up, and start from 1 at the time 0."""
    ax = prepare_axes(ax)
    colours = _COLOURS if len(labels) > 2 else _COLOURS[::3]
    for seen, expected, label, colour in zip(observed, predicted, labels, colours, strict=False):
        ax.step([0, *times], [1, *seen], where="post", color=colour, label=label)
        ax.step([0, *times], [1, *expected], where="post", color=colour, linestyle="--", linewidth=1)
    ax.set(xlabel="Time", ylabel="Still without the event", xlim=(0, None), ylim=(0, 1.02))
    ax.locator_params("x", nbins=6)
    format_fractions(ax.yaxis)
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def survival_calibration(ax: Any, predicted: Array, observed: Array, margins: Array, time: float) -> Any:
    ax = prepare_axes(ax)
    ax.axline((0, 0), slope=1, color=MUTED, linestyle="--")
    ax.errorbar(predicted, observed, margins, fmt="o", color=MAIN, linewidth=1, clip_on=True)
    ax.set(
        xlabel=f"Predicted chance of no event by {format_number(time)}",
        ylabel="Observed",
        xlim=(0, 1.02),
        ylim=(0, 1.02),
    )
    format_fractions(ax.xaxis, ax.yaxis)
    return ax
