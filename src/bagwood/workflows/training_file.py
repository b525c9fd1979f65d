"""A model's record of the file that it was fitted to, by which later files are read."""

import dataclasses
from typing import Any

import numpy as np

from bagwood.analysis.diagnostics.drift import profile_column
from bagwood.models.access import align_rows, fit_of, set_fit
from bagwood.models.base import Model
from bagwood.models.forest.tuned_fit import TunedFit
from bagwood.runtime.arrays import Array
from bagwood.tables.parse_settings import ColumnProfile, Reading

_ROWS_PROFILED = 10_000
_COLUMNS_PROFILED = 200


def reading_of(model: Model[Any]) -> Reading:
    """The default one, if the model was not fitted to a file."""
    return fit_of(model).schema.reading or Reading()


def set_reading(model: Model[Any], reading: Reading, **findings: Any) -> None:
    """Give a fitted model a new fit whose schema has the reading. `findings` replace some of its fields."""
    fit = fit_of(model)
    schema = dataclasses.replace(fit.schema, reading=dataclasses.replace(reading, **findings))
    if isinstance(fit, TunedFit):  # It is the inner forest's schema that is saved.
        fit = dataclasses.replace(fit, forest=dataclasses.replace(fit.forest, schema=schema))
    set_fit(model, dataclasses.replace(fit, schema=schema))


def profile_columns(model: Model[Any], X: Any, importances: Array | None = None) -> dict[str, ColumnProfile]:
    """From a sample of the training rows. Of a wide table, only the most important columns are profiled."""
    schema = fit_of(model).schema
    rows = np.random.default_rng(0).choice(len(X), min(len(X), _ROWS_PROFILED), replace=False)
    values = align_rows(model, X[np.sort(rows)])
    columns = np.arange(len(schema.kinds)) if importances is None else np.argsort(-importances, kind="stable")
    names = schema.display_names
    return {
        names[column]: profile_column(values[:, column], schema.kinds[column] == "category")
        for column in columns[:_COLUMNS_PROFILED]
    }
