"""The charts of evaluation, importance, selection and tuning. Each gives back the axes that it drew on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bagwood.views.canvas import ACCENT, MAIN, MUTED, chart_label, format_errors, prepare_axes
from bagwood.views.tabular import format_number

_CLASSES_SHOWN, _CLASSES_WITH_COUNTS = 30, 12
_POINTS_SHOWN = 3000


def _label_errors(ax: Any, prefix: str, are_shares: bool) -> None:
    ax.set_ylabel(f"{prefix} error" if are_shares else f"{prefix} mean squared error")
    format_errors(ax.yaxis, are_shares)


def error_curve(
    ax: Any, curve: Any, interval: tuple[float, float] | None, baseline: float, are_shares: bool, source: str
) -> Any:
    ax = prepare_axes(ax)
    ax.plot(np.arange(1, len(curve) + 1), curve, color=MAIN, label="Error so far")
    if interval is not None and np.isfinite(interval[1]):
        ax.axhspan(*interval, color=MAIN, alpha=0.15, linewidth=0, label="95% interval of the final error")
    # A distant baseline would flatten the curve.
    if baseline < 2 * np.nanmax(curve):
        ax.axhline(baseline, color=MUTED, linestyle="--", label="Baseline")
    ax.set(xlabel="Members", ylim=(0, None))
    ax.locator_params("x", integer=True)
    _label_errors(ax, source, are_shares)
    ax.legend(frameon=False)
    return ax


def confusion_matrix(ax: Any, confusion: Any, classes: Any) -> Any:
    """Each row is shaded by its own shares, so that a rare class can be read too."""
    totals = confusion.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_CLASSES_SHOWN])
    counts, labels = confusion[np.ix_(shown, shown)], [chart_label(label) for label in classes[shown]]
    shares = counts / np.where(totals > 0, totals, 1)[shown, None]
    ax = prepare_axes(ax, min(2.6 + 0.3 * len(shown), 6.0))
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    is_crowded = len(shown) * max(map(len, labels)) > 36
    ax.set_xticks(
        range(len(shown)),
        labels,
        **({"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}),
    )
    ax.set_yticks(range(len(shown)), labels)
    ax.tick_params(length=0, labelsize="small" if len(shown) > _CLASSES_WITH_COUNTS else "medium")
    ax.set(
        xlabel="Predicted",
        ylabel="Actual" if len(shown) == len(classes) else f"Actual (the {len(shown)} commonest classes)",
    )
    ax.spines[:].set_visible(False)
    if len(shown) > _CLASSES_WITH_COUNTS:
        ax.figure.colorbar(image, ax=ax, label="Share of the actual class", shrink=0.7)
        return ax
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.55 else "black" if count else MUTED
        ax.text(
            column,
            row,
            format_number(count),
            ha="center",
            va="center",
            color=colour,
            size="small" if len(shown) > 6 else "medium",
        )
    return ax


def predicted_against_actual(ax: Any, actual: Any, predicted: Any) -> Any:
    ax, shown = prepare_axes(ax, 4.4), np.random.default_rng(0).permutation(len(actual))[:_POINTS_SHOWN]
    ax.scatter(
        actual[shown],
        predicted[shown],
        s=10,
        color=MAIN,
        alpha=0.6 if len(shown) < 500 else 0.25,
        linewidths=0,
        rasterized=True,
    )
    ax.locator_params(nbins=5)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter("{x:,.10g}")
    ax.axline((actual[0], actual[0]), slope=1, color=MUTED, linestyle="--")
    ax.set(
        xlabel="Actual" if len(shown) == len(actual) else f"Actual ({len(shown):,} of {len(actual):,} rows)",
        ylabel="Predicted",
    )
    return ax


def ranked_bars(ax: Any, names: Sequence[str], lengths: Any, reaches: Any, label: str) -> Any:
    ax = prepare_axes(ax, 1.1 + 0.26 * len(names))
    ax.barh(
        range(len(names)),
        lengths,
        xerr=None if reaches is None else np.nan_to_num(reaches),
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


def elimination_path(
    ax: Any, path: Mapping[str, Any], n_kept: int, nested_error: float | None, are_shares: bool
) -> Any:
    ax = prepare_axes(ax)
    sizes = path["n_features"]
    errors = np.array(path["oob_error"])
    reaches = np.array(path["standard_error"])
    ax.fill_between(
        sizes, np.maximum(errors - reaches, 0), errors + reaches, color=MAIN, alpha=0.15, linewidth=0
    )
    ax.plot(sizes, errors, ".-", color=MAIN, label="OOB error, with one standard error")
    ax.plot(n_kept, errors[sizes.index(n_kept)], "o", color=ACCENT, label=f"Kept: {n_kept:,}")
    if nested_error is not None:
        ax.axhline(nested_error, color=ACCENT, linestyle="--", label="Nested error, the honest one")
    ax.set(xlabel="Features", xscale="log" if sizes[0] > 30 else "linear", ylim=(0, None))
    if sizes[0] <= 30:
        ax.locator_params("x", integer=True)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    _label_errors(ax, "OOB", are_shares)
    ax.legend(frameon=False)
    return ax


def tuning_results(ax: Any, results: Mapping[str, Any], best: Mapping[str, Any], has_classes: bool) -> Any:
    """A line for each kind of cut and size of leaf."""
    ax, ticks = prepare_axes(ax), list(dict.fromkeys(results["max_features"]))
    ticks = sorted(ticks) if all(isinstance(tick, int) for tick in ticks) else ticks
    rows = [dict(zip(results, row, strict=True)) for row in zip(*results.values(), strict=True)]
    sizes = list(dict.fromkeys(results["min_samples_leaf"]))
    for splitter, size in dict.fromkeys((row["splitter"], row["min_samples_leaf"]) for row in rows):
        points = sorted(
            (ticks.index(row["max_features"]), row["oob_loss"])
            for row in rows
            if (row["splitter"], row["min_samples_leaf"]) == (splitter, size)
        )
        style = {
            "color": MAIN if splitter == "best" else ACCENT,
            "linestyle": ("-", "--", ":", "-.")[sizes.index(size) % 4],
        }
        ax.plot(*zip(*points, strict=True), marker=".", label=f"{splitter} cuts, leaves of {size}", **style)
    chosen = next(row for row in rows if all(str(row[name]) == str(value) for name, value in best.items()))
    ax.plot(
        ticks.index(chosen["max_features"]),
        chosen["oob_loss"],
        "o",
        color="black",
        fillstyle="none",
        markersize=11,
        label="chosen",
    )
    ax.set_xticks(range(len(ticks)), map(str, ticks))
    ax.set(xlabel="max_features", ylabel="OOB loss" if has_classes else "OOB mean squared error")
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax
