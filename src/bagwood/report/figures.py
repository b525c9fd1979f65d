"""A result's own chart as SVG for a page. Its text stays text, which the browser sets in its own fonts."""

import io
import re
import threading
import warnings
from collections.abc import Callable
from typing import Any

from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

_INK, _RULE = "#1f2933", "#8a8f98"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "bagwood",  # The same run gives the same page.
    "axes.edgecolor": _RULE,
    "axes.labelcolor": _INK,
    "text.color": _INK,
    "xtick.color": _RULE,
    "xtick.labelcolor": _INK,
    "ytick.color": _RULE,
    "ytick.labelcolor": _INK,
    "legend.fontsize": "small",
}
# Of the axes, in inches: narrow enough to be read on a phone. Labels are added around them.
_WIDTH, _NARROWEST, _WIDTH_WITH_LABELS, _HEIGHT, _ROW_HEIGHT, _MOST_HEIGHT = 3.8, 2.2, 4.4, 2.5, 0.26, 5.2
_POINTS_IN_AN_EM = 12.5
# Matplotlib's settings are global, so threads take turns to borrow them.
_DRAWING = threading.Lock()


def draw(plot: Callable[[Any], Any], description: str) -> Markup:
    """Call `plot` on new axes, in the page's style and not the user's. `description` is read aloud."""
    with _DRAWING, style.context(["default", _STYLE]), warnings.catch_warnings():
        # Matplotlib only measures the letters that its font lacks. The browser draws them.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not support")
        figure, text = Figure((_WIDTH, _HEIGHT)), io.StringIO()
        figure.subplots_adjust(0, 0, 1, 1)
        plot(ax := figure.add_subplot())
        figure.set_size_inches(_size_for(ax))
        # With bbox_inches="tight", the chart would be drawn once more to be measured.
        bounds = figure.get_tightbbox().padded(0.06)
        figure.savefig(text, format="svg", dpi=200, bbox_inches=bounds, transparent=True)
    return _inline(text.getvalue(), description)


def _size_for(ax: Any) -> tuple[float, float]:
    """Named rows each need a line, and their names take from the width."""
    if not isinstance(ax.yaxis.get_major_locator(), FixedLocator):
        return _WIDTH, _HEIGHT
    labels = ax.get_yticklabels()
    height = min(_ROW_HEIGHT * len(labels), _MOST_HEIGHT)
    if ax.get_aspect() != "auto":
        side = max(height, _HEIGHT, min(2 * height, _WIDTH))
        return side * (1 if len(ax.figure.axes) == 1 else 1.25), side
    widest = max(label.get_window_extent().width for label in labels) / ax.figure.dpi
    return max(_WIDTH_WITH_LABELS - widest, _NARROWEST), height if ax.patches else max(height, _HEIGHT)


def _inline(document: str, description: str) -> Markup:
    """Drop what only a file needs, and the groups' names, which would repeat from chart to chart."""
    ((box, body),) = re.findall(r'<svg [^>]*viewBox="([^"]*)".*?</metadata>(.*)', document, re.DOTALL)
    opening = Markup('<svg role="img" aria-label="{}" viewBox="{}" style="width:{:.1f}em">').format(
        description, box, float(box.split()[2]) / _POINTS_IN_AN_EM
    )
    # Matplotlib has escaped the labels.
    return opening + Markup(re.sub(r'<g id="[^"]*"', "<g", body))
