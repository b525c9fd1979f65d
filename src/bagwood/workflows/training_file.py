"""A model's record of the file that it was fitted to, by which later files are read."""

import dataclasses
from typing import Any

from bagwood.models.access import fit_of, set_fit
from bagwood.models.base import Model
from bagwood.models.forest.tuned_fit import TunedFit
from bagwood.tables.parse_settings import Reading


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
