"""The charts of evaluation, importance, selection, tuning and blends. Each gives back its axes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.views.calendar_order import calendar_order
from bagwood.views.canvas import ACCENT, MAIN, MUTED, chart_label, format_errors, prepare_axes, would_overlap
from bagwood.views.error_units import ErrorUnits
from bagwood.views.tabular import format_number, format_seconds

_CLASSES_SHOWN = 30
# With more classes than this, a confusion matrix has a colour bar in place of its counts.
_CLASSES_WITH_COUNTS = 12
_POINTS_SHOWN = 3000
_FEATURES_ON_A_LINEAR_AXIS = 30
_UNDECIDED = "#e0a458"
_LINE_STYLES = "-", "--", ":", "-."


def _label_errors(ax: Any, prefix: str, units: ErrorUnits) -> None:
    ax.set_ylabel(f"{prefix} {units.name}")
    format_errors(ax.yaxis, units)


def error_curve(
    ax: Any,
    curve: Array,
    interval: tuple[float, float] | None,
    baseline: float,
    units: ErrorUnits,
    source: str,
) -> Any:
    """The error as members are added. `source` says which rows it is of, such as "OOB"."""
    ax = prepare_axes(ax)
    ax.plot(np.arange(1, len(curve) + 1), units.shown(curve), color=MAIN, label="Error so far")
    if interval is not None and np.isfinite(interval[1]):
        ax.axhspan(
            *units.shown(interval),
            color=MAIN,
            alpha=0.15,
            linewidth=0,
            label="95% interval of the final error",
        )
    # A distant baseline would flatten the curve.
    if baseline < 2 * np.nanmax(curve):
        ax.axhline(units.shown(baseline), color=MUTED, linestyle="--", label="Baseline")
    ax.set(xlabel="Members", ylim=(0, None))
    ax.locator_params("x", integer=True)
    _label_errors(ax, source, units)
    ax.legend(frameon=False)
    return ax


def confusion_matrix(ax: Any, confusion: Array, classes: Array) -> Any:
    """Each row is shaded by its own fractions, so that a rare class can be read too."""
    totals = confusion.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_CLASSES_SHOWN])
    shown = shown[calendar_order(classes[shown].tolist())]
    n_shown = len(shown)
    counts = confusion[np.ix_(shown, shown)]
    fractions = counts / np.where(totals > 0, totals, 1)[shown, None]
    labels = [chart_label(label) for label in classes[shown]]
    shows_counts = n_shown <= _CLASSES_WITH_COUNTS

    ax = prepare_axes(ax, min(2.6 + 0.3 * n_shown, 6.0))
    image = ax.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    slant = {}
    if would_overlap(labels, room=min(max(26, 5.5 * n_shown), 40)):
        slant = {
            "rotation": 45 if shows_counts else 90,
            "ha": "right",
            "va": "center",
            "rotation_mode": "anchor",
        }
    ax.set_xticks(range(n_shown), labels, **slant)
    ax.set_yticks(range(n_shown), labels)
    ax.tick_params(length=0, labelsize="medium" if shows_counts else "small")
    ax.set(
        xlabel="Predicted",
        ylabel="Actual" if n_shown == len(classes) else f"Actual (the {n_shown} commonest classes)",
    )
    ax.spines[:].set_visible(False)
    if shows_counts:
        _write_counts(ax, counts, fractions)
    else:
        ax.figure.colorbar(image, ax=ax, label="Share of the actual class", shrink=0.7)
    return ax


def _write_counts(ax: Any, counts: Array, fractions: Array) -> None:
    size = "small" if len(counts) > 6 else "medium"
    for (row, column), count in np.ndenumerate(counts):
        is_dark = fractions[row, column] > 0.55
        if is_dark:
            colour = "white"
        elif count:
            colour = "black"
        else:
            colour = MUTED
        ax.text(column, row, format_number(count), ha="center", va="center", color=colour, size=size)


def predicted_against_actual(ax: Any, actual: Array, predicted: Array) -> Any:
    ax = prepare_axes(ax, 4.4)
    shown = np.random.default_rng(0).permutation(len(actual))[:_POINTS_SHOWN]
    alpha = 0.6 if len(shown) < 500 else 0.25
    ax.scatter(actual[shown], predicted[shown], s=10, color=MAIN, alpha=alpha, linewidths=0, rasterized=True)
    ax.locator_params(nbins=5)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter("{x:,.10g}")
    ax.axline((actual[0], actual[0]), slope=1, color=MUTED, linestyle="--")
    ax.set(
        xlabel="Actual" if len(shown) == len(actual) else f"Actual ({len(shown):,} of {len(actual):,} rows)",
        ylabel="Predicted",
    )
    return ax


def ranked_bars(ax: Any, names: Sequence[str], lengths: Any, margins: Any, label: str) -> Any:
    """A bar for each name, from the top down. `margins` are the half-widths of any error bars."""
    ax = prepare_axes(ax, 1.1 + 0.26 * len(names))
    ax.barh(
        range(len(names)),
        lengths,
        xerr=None if margins is None else np.nan_to_num(margins),
        color=MAIN,
        height=0.7,
        error_kw={"linewidth": 1},
    )
    ax.set_yticks(range(len(names)), map(chart_label, names))
    ax.tick_params(axis="y", length=0)
    ax.axvline(0, color=MUTED, linewidth=0.8)
    ax.spines["left"].set_visible(False)
    ax.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))
    return ax


def blend_members(ax: Any, results: Mapping[str, Any], has_classes: bool) -> Any:
    """A bar for each member's weight, with its own loss and its time beside it."""
    ax = ranked_bars(ax, results["member"], results["weight"], None, "Weight in the blend")
    notes = [
        f"Brier score {format_number(loss)}" if has_classes else f"RMSE {format_number(np.sqrt(loss))}"
        for loss in results["loss"]
    ]
    notes = [f"{note}, {format_seconds(time)}" for note, time in zip(notes, results["seconds"], strict=True)]
    ax.bar_label(ax.containers[0], notes, padding=4, fontsize="small", color=MUTED)
    ax.set_xlim(0, 2.2 * max(results["weight"]))  # The notes need room.
    ax.set_xticks([tick for tick in ax.get_xticks() if tick <= min(1, ax.get_xlim()[1])])
    return ax


def elimination_path(
    ax: Any, path: Mapping[str, Any], n_kept: int, nested_error: float | None, units: ErrorUnits
) -> Any:
    """The OOB error against the number of features, as a selector removed them."""
    ax = prepare_axes(ax)
    sizes = path["n_features"]
    errors = np.array(path["oob_error"])
    margins = np.array(path["standard_error"])
    low, high = units.shown(np.maximum(errors - margins, 0)), units.shown(errors + margins)
    errors = units.shown(errors)
    ax.fill_between(sizes, low, high, color=MAIN, alpha=0.15, linewidth=0)
    ax.plot(sizes, errors, ".-", color=MAIN, label="OOB error, with one standard error")
    ax.plot(n_kept, errors[sizes.index(n_kept)], "o", color=ACCENT, label=f"Kept: {n_kept:,}")
    if nested_error is not None:
        ax.axhline(
            units.shown(nested_error), color=ACCENT, linestyle="--", label="Nested error, the honest one"
        )
    is_linear = sizes[0] <= _FEATURES_ON_A_LINEAR_AXIS
    ax.set(xlabel="Features", xscale="linear" if is_linear else "log", ylim=(0, None))
    if is_linear:
        ax.locator_params("x", integer=True)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    _label_errors(ax, "OOB", units)
    ax.legend(frameon=False)
    return ax


def boruta_rounds(
    ax: Any, names: Sequence[str], decisions: Sequence[str], importances: Array, best_shadows: Array
) -> Any:
    """A dot for each feature's median over the rounds, and a line for the middle 90% of them."""
    ax = prepare_axes(ax, 1.5 + 0.26 * len(names))
    low, median, high = np.nanquantile(importances, [0.05, 0.5, 0.95], axis=0)
    for decision, colour in ("confirmed", MAIN), ("tentative", _UNDECIDED), ("rejected", MUTED):
        places = np.flatnonzero(np.array(decisions) == decision)
        if len(places):
            ax.hlines(places, low[places], high[places], color=colour)
            ax.plot(median[places], places, "o", color=colour, label=decision.capitalize())
    shadows = np.quantile(best_shadows, [0.05, 0.95])
    ax.axvspan(*shadows, color=MUTED, alpha=0.2, linewidth=0, label="The best shuffled copy")
    ax.set_yticks(range(len(names)), map(chart_label, names))
    ax.tick_params(axis="y", length=0)
    ax.locator_params("x", nbins=4)
    ax.set(xlabel="Importance over the rounds", ylim=(len(names) - 0.4, -0.6))
    ax.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return ax


def tuning_results(ax: Any, results: Mapping[str, Any], best: Mapping[str, Any], has_classes: bool) -> Any:
    """The OOB loss against `max_features`, with a line for each splitter and size of leaf."""
    ax = prepare_axes(ax)
    ticks = list(dict.fromkeys(results["max_features"]))
    if all(isinstance(tick, int) for tick in ticks):
        ticks.sort()
    leaf_sizes = list(dict.fromkeys(results["min_samples_leaf"]))
    trials = [dict(zip(results, row, strict=True)) for row in zip(*results.values(), strict=True)]

    def point_of(trial: dict[str, Any]) -> tuple[int, float]:
        return ticks.index(trial["max_features"]), trial["oob_loss"]

    points_by_line = defaultdict(list)
    for trial in trials:
        points_by_line[trial["splitter"], trial["min_samples_leaf"]].append(point_of(trial))
    for (splitter, leaf_size), points in points_by_line.items():
        places, losses = zip(*sorted(points), strict=True)
        ax.plot(
            places,
            losses,
            marker=".",
            label=f"{splitter} cuts, leaves of {leaf_size}",
            color=MAIN if splitter == "best" else ACCENT,
            linestyle=_LINE_STYLES[leaf_sizes.index(leaf_size) % len(_LINE_STYLES)],
        )
    chosen = next(one for one in trials if all(str(one[name]) == str(value) for name, value in best.items()))
    ax.plot(*point_of(chosen), "o", color="black", fillstyle="none", markersize=11, label="chosen")
    ax.set_xticks(range(len(ticks)), map(str, ticks))
    ax.set(xlabel="max_features", ylabel="OOB loss" if has_classes else "OOB mean squared error")
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax
