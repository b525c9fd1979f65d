"""The cells of an aligned table as a person reads them, in a chart or a report."""

import math

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.tables.schema import Schema
from bagwood.tables.values import describe
from bagwood.views.tabular import format_number


def describe_cell(schema: Schema, column: int, cell: float) -> str:
    number = float(cell)
    kind = schema.kinds[column]
    if kind == "category":
        return str(schema.level_of(column, number)) if number else "missing or new"
    if math.isnan(number):
        return "missing"
    # A whole number may be a year or a code, which has no commas and is never rounded.
    return describe(number, kind) if kind != "number" or number.is_integer() else format_number(number)


def describe_cells(schema: Schema, column: int, cells: Array) -> Array:
    distinct, places = np.unique(cells, return_inverse=True)
    return np.array([describe_cell(schema, column, cell) for cell in distinct], object)[places]
