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

_TEXT_COLOUR = "#1f2933"
_AXIS_COLOUR = "#8a8f98"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "bagwood",  # The same run gives the same page.
    "axes.titley": 1.0,  # No chart has a title, so its place need not be worked out.
    "axes.edgecolor": _AXIS_COLOUR,
    "axes.labelcolor": _TEXT_COLOUR,
    "text.color": _TEXT_COLOUR,
    "xtick.color": _AXIS_COLOUR,
    "xtick.labelcolor": _TEXT_COLOUR,
    "ytick.color": _AXIS_COLOUR,
    "ytick.labelcolor": _TEXT_COLOUR,
    "legend.fontsize": "small",
}
# Of the axes, in inches: narrow enough to be read on a phone. Labels are added around them.
_WIDTH = 3.8
_NARROWEST = 2.2
_WIDTH_WITH_LABELS = 4.4
_HEIGHT = 2.5
_ROW_HEIGHT = 0.26
_MOST_HEIGHT = 5.2
_POINTS_IN_AN_EM = 12.5
# Matplotlib's settings are global, so threads take turns to borrow them.
_DRAWING = threading.Lock()


def draw(plot: Callable[..., Any], description: str, **arguments: Any) -> Markup:
    """Call `plot` on new axes, in the page's style and not the user's. `description` is read aloud."""
    with _DRAWING, style.context(["default", _STYLE]), warnings.catch_warnings():
        # Matplotlib only measures the letters that its font lacks. The browser draws them.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not support")
        figure = Figure((_WIDTH, _HEIGHT))
        figure.subplots_adjust(0, 0, 1, 1)
        ax = figure.add_subplot()
        plot(ax, **arguments)
        figure.set_size_inches(_size_for(ax))
        # With bbox_inches="tight", the chart would be drawn once more to be measured.
        bounds = figure.get_tightbbox().padded(0.06)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", dpi=200, bbox_inches=bounds, transparent=True)
    return _inline(svg.getvalue(), description)


def _size_for(ax: Any) -> tuple[float, float]:
    """Named rows each need a line, and their names take from the width."""
    has_named_rows = isinstance(ax.yaxis.get_major_locator(), FixedLocator)
    if not has_named_rows:
        return _WIDTH, _HEIGHT
    labels = ax.get_yticklabels()
    height = min(_ROW_HEIGHT * len(labels), _MOST_HEIGHT)
    is_square = ax.get_aspect() != "auto"
    if is_square:
        side = max(height, _HEIGHT, min(2 * height, _WIDTH))
        has_colour_bar = len(ax.figure.axes) > 1
        return 1.25 * side if has_colour_bar else side, side
    widest_label = max(label.get_window_extent().width for label in labels) / ax.figure.dpi
    width = max(_WIDTH_WITH_LABELS - widest_label, _NARROWEST)
    has_bars = bool(ax.patches)
    return width, height if has_bars else max(height, _HEIGHT)


def _inline(document: str, description: str) -> Markup:
    """Drop what only a file needs, and the groups' names, which would repeat from chart to chart."""
    ((box, body),) = re.findall(r'<svg [^>]*viewBox="([^"]*)".*?</metadata>(.*)', document, re.DOTALL)
    _, _, width_in_points, _ = map(float, box.split())
    opening = Markup('<svg role="img" aria-label="{}" viewBox="{}" style="width:{:.1f}em">').format(
        description, box, width_in_points / _POINTS_IN_AN_EM
    )
    # Matplotlib has escaped the labels.
    return opening + Markup(re.sub(r'<g id="[^"]*"', "<g", body))
