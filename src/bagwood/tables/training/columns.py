"""Read and check one column that `fit` is given beside the features: numbers, weights or labels."""

import warnings
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.columns import refuse_name
from bagwood.tables.encoding import numbers_from
from bagwood.tables.plain_text import is_blank, plain_kind, read_plain
from bagwood.tables.sources import Distinct, Source, is_record_array, open_table
from bagwood.tables.sparse import refuse_sparse
from bagwood.tables.values import kind_of

_ARGUMENTS_OF_FIT = "y", "sample_weight", "groups"


def shape_of(column: Any) -> tuple[int, ...]:
    if hasattr(column, "shape"):
        return column.shape
    is_arrow_array = hasattr(column, "null_count")
    return (len(column),) if is_arrow_array else np.asarray(column, object).shape


def as_subject(name: str) -> str:
    """How a message names a column: as the argument of `fit` that it is, or else in the caller's words."""
    return argument(name) if name in _ARGUMENTS_OF_FIT else name


def _open_column(column: Any, n_rows: int, name: str) -> Source:
    refuse_name(column, name)
    refuse_sparse(column, name)
    fields: tuple[str, ...] = column.dtype.names if is_record_array(column) else ()
    if len(fields) > 1:
        raise ValueError(
            f"{name} must be one column, but is a record array with the fields "
            f"{', '.join(map(repr, fields))}. Pass one of them, such as {name}[{fields[-1]!r}]."
        )
    shape = shape_of(column)
    is_column_vector = len(shape) == 2 and shape[1] == 1
    if not (len(shape) == 1 or is_column_vector):
        raise ValueError(f"{name} must be one column, with a value for each row, but has the shape {shape}.")
    if shape[0] != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: X has {n_rows} rows and {name} has "
            f"{shape[0]}."
        )
    if is_column_vector and name == "y":
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel() to silence this."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    return open_table(column, one_column=True)


def refuse_rows(is_faulty: Array, name: str, fault: str, fix: str) -> None:
    if is_faulty.any():
        count = int(is_faulty.sum())
        rows = "1 row" if count == 1 else f"{count} rows"
        raise ArgumentError(
            as_subject(name), f" is {fault} in {rows}, first in row {is_faulty.argmax()}. {fix}"
        )


def read_numbers(column: Any, n_rows: int, name: str) -> Array:
    """A column of finite numbers. Errors call it `name`."""
    source = _open_column(column, n_rows, name)
    if source.kinds() == ["number"]:
        numbers = source.numbers([0])[:, 0].astype(np.float64)
    else:
        codes, values = source.distinct(0)
        if plain_kind(values) == "number":
            values = [np.nan if is_blank(value) else read_plain(value) for value in values]
        numbers = numbers_from(Distinct(codes, values), "number", as_subject(name) + " must hold numbers")
    refuse_rows(np.isnan(numbers), name, "missing (NaN)", "Drop those rows or fill them in.")
    refuse_rows(np.isinf(numbers), name, "infinite (inf)", "Drop those rows or give them finite values.")
    return numbers


def read_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> Array | None:
    if sample_weight is None:
        return None
    refuse_name(sample_weight, name)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = read_numbers(sample_weight, n_rows, name)
    refuse_rows(weights < 0, name, "negative", "Weights must be zero or more.")
    if not weights.any():
        each_weight = argument("each_weight", in_python=name)
        raise ArgumentError("Every ", each_weight, " is zero. At least one row must have a positive weight.")
    return weights


def read_labels(column: Any, n_rows: int, name: str) -> tuple[Array, Array]:
    """A column's sorted distinct values, and each row's position among them. Errors call it `name`."""
    codes, values = _open_column(column, n_rows, name).distinct(0)
    refuse_rows(codes < 0, name, "missing (NaN or None)", "Drop those rows or fill them in.")
    order = _sorting_order(values, name)
    labels = np.fromiter((values[i] for i in order), object, len(order))
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind not in "OT":
        labels = labels.astype(dtype)
    elif all(kind_of(value) == "number" for value in values):
        labels = np.array(labels.tolist())
    were_sorted = order == sorted(order)
    if were_sorted:
        return labels, np.require(codes, np.intp, "W")
    return labels, np.argsort(order)[codes]


def _sorting_order(values: list[Any], name: str) -> list[int]:
    try:
        return sorted(range(len(values)), key=values.__getitem__)
    except TypeError:
        example_by_type = {type(value): value for value in values}
        # Values of a single type may have no order either.
        first, second, *_ = *example_by_type.values(), values[-1]
        raise ArgumentError(
            as_subject(name), f" mixes values such as {first!r} and {second!r}. Convert them to one type."
        ) from None
