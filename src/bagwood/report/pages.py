"""The pages of a fit, a selection and a comparison.

Each takes the same account of the run: `dropped` maps a column to the reason, `notices` tell how the file
was read, `warnings` are further reasons for distrust, and `command` is the line that repeats it all.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from bagwood import __version__
from bagwood.analysis.diagnostics.drift import Drift, describe_drift
from bagwood.analysis.selection.base import Selector
from bagwood.models.access import fit_of
from bagwood.models.snapshots import snapshot
from bagwood.report import wording
from bagwood.report.figures import draw
from bagwood.report.repeat_code import python_to_repeat
from bagwood.runtime.arrays import Array
from bagwood.runtime.atomic_write import replacing
from bagwood.views.error_units import ERROR_UNITS
from bagwood.views.shown import heading_of
from bagwood.views.tabular import format_cell, html_table
from bagwood.views.text import printable
from bagwood.workflows.assess import Assessment, assess
from bagwood.workflows.class_details import ClassDetails
from bagwood.workflows.compare import Comparison
from bagwood.workflows.report_plots import highlight
from bagwood.workflows.report_tables import list_drift, list_worst_rows, summarise_columns

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bagwood.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"draw": draw, "html_table": html_table, "version": __version__, "wording": wording}
_TEMPLATES.filters |= {
    "printable": printable,
    "cell": format_cell,
    "count": "{:,}".format,
    "share": wording.share,
}


def _render(template: str, dropped: Mapping[str, str] | None, warnings: Sequence[str], **parts: Any) -> str:
    page = _TEMPLATES.get_template(template)
    return page.render(dropped=dropped or {}, warnings=list(dict.fromkeys(warnings)), **parts)


def _target_name(model: Any, y: Any = None) -> Any:
    reading = fit_of(model).schema.reading
    return getattr(y, "name", None) or (reading and reading.target)


def fit_page(
    model: Any,
    X: Any,
    y: Any,
    assessment: Assessment,
    dropped: Mapping[str, str] | None = None,
    notices: Sequence[str] = (),
    warnings: Sequence[str] = (),
    command: str | None = None,
    at: float | None = None,
    row_numbers: Array | None = None,
    drifts: list[Drift] | None = None,
) -> str:
    """The page of a fitted model. The assessment's own warnings are added to those given.

    `row_numbers` are those in the file. `drifts` are given for later rows, and are empty if the model has no
    record of its training rows' spread.
    """
    fit = fit_of(model)
    classes = None if fit.classes is None else ClassDetails(assessment.evaluation, assessment.held_out)
    return _render(
        "fit.html",
        dropped,
        [*warnings, *assessment.evaluation.warnings],
        notices=notices,
        command=command or python_to_repeat(model),
        target=_target_name(model, y),
        method=type(model).__name__,
        shape=(len(y), model.n_features_in_),
        evaluation=assessment.evaluation,
        blend=model if fit.is_blend else None,
        task=fit.task,
        at=at,
        importance=assessment.shown_importance,
        highlights=highlight(model, X, assessment.importance, assessment.table.weights),
        classes=classes,
        columns=summarise_columns(assessment),
        worst_rows=list_worst_rows(assessment, row_numbers),
        has_row_numbers=row_numbers is not None,
        drifts=drifts,
        drift_table=list_drift(fit.schema, drifts or []),
        drift_verdict=describe_drift(fit.schema, drifts or []),
    )


def selection_page(
    selector: Selector[Any],
    dropped: Mapping[str, str] | None = None,
    notices: Sequence[str] = (),
    warnings: Sequence[str] = (),
    command: str | None = None,
    target: str | None = None,
) -> str:
    """The page of a fitted selector, with its rounds and its own warnings."""
    evaluation = fit_of(selector).evaluation
    # The command has given them already, in its own words.
    own_warnings = evaluation.warnings if evaluation and command is None else []
    return _render(
        "selection.html",
        dropped,
        [*warnings, *own_warnings],
        evaluation=evaluation,
        notices=notices,
        command=command or python_to_repeat(selector),
        target=target or _target_name(selector),
        selector=selector,
        kept=selector.support_,
        has_classes=fit_of(selector).classes is not None,
        units=ERROR_UNITS[fit_of(selector).task],
    )


def comparison_page(
    comparison: Comparison,
    dropped: Mapping[str, str] | None = None,
    notices: Sequence[str] = (),
    warnings: Sequence[str] = (),
    command: str | None = None,
    target: str | None = None,
) -> str:
    """The page of several methods' errors. The comparison's own warnings are added to those given."""
    return _render(
        "comparison.html",
        dropped,
        [*warnings, *comparison.warnings],
        notices=notices,
        command=command,
        target=target,
        result=comparison,
        heading=heading_of(comparison),
    )


def write_page(page: str, path: str | os.PathLike[str]) -> None:
    """A failure leaves an existing file whole."""
    with replacing(path) as file:
        file.write(page.encode("utf-8", "backslashreplace"))


def write_report(
    model: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    sample_weight: Any = None,
    groups: Any = None,
    at: float | None = None,
) -> None:
    """Write one HTML page about a fitted model: its honest error, and the columns that matter.

    The page holds no script and loads nothing from a network. A failure leaves an existing file whole.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor of bagwood, a survival forest, or a selector.
    X, y : table and column
        Its training table.
    path : str or path
        The file to write.
    sample_weight, groups : column, optional
        Those of the fit, for a single tree or boosting, which are cross-validated. A forest, a bag or a
        blend remembers its own.
    at : float, optional
        For a survival forest, the time of the calibration chart. By default, the events' median.
    """
    model = snapshot(model)
    if isinstance(model, Selector):
        page = selection_page(model, target=_target_name(model, y))
    else:
        assessment = assess(model, X, y, sample_weight, groups)
        reading = fit_of(model).schema.reading
        code = python_to_repeat(model, sample_weight, groups)
        page = fit_page(
            model, X, y, assessment, dropped=reading.dropped if reading else None, command=code, at=at
        )
    write_page(page, path)
