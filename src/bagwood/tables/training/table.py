"""Read and check all that `fit` is given: features, target, weights and groups."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from scipy.sparse import coo_array, issparse

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, ArgumentWarning, argument
from bagwood.tables.columns import refuse_name
from bagwood.tables.edit import take
from bagwood.tables.encoding import numbers_from
from bagwood.tables.plain_text import is_blank, plain_kind, read_plain
from bagwood.tables.schema import Schema, learn_schema
from bagwood.tables.sources import Distinct, Source, is_record_array, open_table
from bagwood.tables.sparse import refuse_sparse
from bagwood.tables.training.fingerprint import mark_of_rows
from bagwood.tables.values import kind_of

# The grower keeps a few numbers for each row, and finds them by 32-bit offsets.
MAX_ROWS = 500_000_000
MAX_COLUMNS = 10_000_000
# The grower keeps a row's class in 16 bits.
MAX_CLASSES = 65_536
# More classes than this, with under two rows each on average, suggest a quantity.
_MANY_CLASSES = 20
_ARGUMENTS_OF_FIT = "y", "sample_weight", "groups"
_A_REGRESSOR = argument("task", "regression", in_python="a regressor")


@dataclasses.dataclass(frozen=True)
class TrainingTable:
    """What every model is fitted on: the user's table, target, weights and groups, as checked arrays."""

    schema: Schema
    values: Array  # (n_rows, n_columns), as `Matrix` describes
    target: Array  # (n_rows,): numbers, or each row's position in `classes`
    classes: Array | None
    weights: Array | None
    groups: Array | None  # numbered from 0
    usable_columns: Array | None = None  # hides the others from trees, with no copy
    # With several outputs `target` is (n_rows, n_outputs), `classes` is None, and these are each output's.
    output_classes: list[Array] | None = None

    @property
    def n_classes(self) -> int:
        """0 for a numeric target."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def features(self) -> Array:
        """The columns that a model may use."""
        return np.arange(self.values.shape[1]) if self.usable_columns is None else self.usable_columns

    @property
    def relative_weights(self) -> Array:
        """A weight for every row, the largest being 1."""
        return np.ones(len(self.target)) if self.weights is None else self.weights / self.weights.max()

    @property
    def n_units(self) -> int:
        """How many groups, or else rows, have weight."""
        rows = np.flatnonzero(self.relative_weights)
        return len(rows if self.groups is None else np.unique(self.groups[rows]))

    def take_rows(self, rows: Array) -> "TrainingTable":
        """A copy of some rows, with the same schema and classes."""
        return dataclasses.replace(
            self,
            values=self.values[rows],
            target=self.target[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1],
        )

    def only_rows(self, rows: Array) -> "TrainingTable":
        """The same table, in which the other rows have no weight."""
        weights = np.zeros(len(self.target))
        weights[rows] = 1.0 if self.weights is None else self.weights[rows]
        return dataclasses.replace(self, weights=weights)

    def with_sets_together(self, sets: Array) -> "TrainingTable":
        """The same table, in which rows are in one group if they were before, or are equal in `sets`."""
        from scipy.sparse.csgraph import connected_components

        _, first_rows, sets = np.unique(sets, return_index=True, return_inverse=True)
        if self.groups is None:
            return dataclasses.replace(self, groups=sets)
        # A graph of the groups, in which each row links its own to that of the first row of its set.
        n_groups = self.groups.max() + 1
        edges = self.groups, self.groups[first_rows][sets]
        graph = coo_array((np.ones(len(sets)), edges), (n_groups, n_groups))
        component_of = connected_components(graph, directed=False)[1]
        return dataclasses.replace(self, groups=component_of[self.groups].astype(np.intp))


def read_training_table(
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    *,
    classify: bool,
    categorical_features: Any,
    several_outputs: bool = False,
    reads_text: bool = True,
) -> TrainingTable:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if issparse(y):
        raise ValueError("y is a sparse matrix, which is not supported. Pass y.toarray().")
    _require_within_limits(X)
    schema, values = learn_schema(X, categorical_features, reads_text)
    n_rows = len(values)
    classes = None
    output_classes = None
    if several_outputs and _has_several_columns(y):
        output_classes, target = _read_outputs(y, n_rows, classify)
    elif classify:
        classes, target = _read_classes(y, n_rows, "y")
        target = target.astype(np.int32)  # It stays in memory all through the fit.
    else:
        target = read_numbers(y, n_rows, "y")
    _warn_of_target_among_features(X, y, schema.names or [])
    group_codes = None if groups is None else read_labels(groups, n_rows, "groups")[1]
    return TrainingTable(
        schema=dataclasses.replace(schema, rows_mark=mark_of_rows(values, target)),
        values=values,
        target=target,
        classes=classes,
        weights=read_weights(sample_weight, n_rows),
        groups=group_codes,
        output_classes=output_classes,
    )


def _require_within_limits(X: Any) -> None:
    # A list has no shape, and a lazy table's holds other things than numbers. Those sizes count as 0.
    sizes = [size if isinstance(size, int) else 0 for size in getattr(X, "shape", ())]
    n_rows, n_columns, *_ = *sizes, 0, 0
    if n_rows > MAX_ROWS:
        raise ValueError(f"The table has {n_rows:,} rows. The limit is {MAX_ROWS:,}: fit on a sample.")
    if n_columns > MAX_COLUMNS and not issparse(X):
        raise ValueError(
            f"The table has {n_columns:,} columns. The limit is {MAX_COLUMNS:,} unless it is sparse. If its "
            "rows and columns are swapped, transpose it."
        )


def _warn_of_target_among_features(X: Any, y: Any, names: list[str]) -> None:
    """Only a warning, since a member that is a pipeline may never look at that column."""
    is_frame = len(getattr(y, "shape", ())) == 2
    labels = (open_table(y).labels or []) if is_frame else [getattr(y, "name", None)]
    for output, label in enumerate(labels):
        if label is None or str(label) not in names:
            continue
        feature = open_table(X).distinct(names.index(str(label)))
        if _are_equal(feature, open_table(y, one_column=True).distinct(output)):
            warnings.warn(
                f"The target {label!r} is also a column of X, so the model can read the answer from it and "
                "its error means nothing. Drop that column from X.",
                stacklevel=2,
            )


def _are_equal(one: Distinct, other: Distinct) -> bool:
    code_of = {value: code for code, value in enumerate(other.values)}
    # The last item is for missing cells, which a target never has.
    recoded = np.array([*(code_of.get(value, -1) for value in one.values), -1])
    return np.array_equal(recoded[one.codes], other.codes)


def _read_outputs(y: Any, n_rows: int, classify: bool) -> tuple[list[Array] | None, Array]:
    """Each output's classes, if they are classes, and the target as (n_rows, n_outputs)."""
    y = open_table(y).native
    columns = {f"Column {i} of y": take(y, [i], axis=1) for i in range(y.shape[1])}
    if not classify:
        return None, np.column_stack([read_numbers(column, n_rows, name) for name, column in columns.items()])
    outputs = [_read_classes(column, n_rows, name) for name, column in columns.items()]
    return [classes for classes, _ in outputs], np.column_stack([codes for _, codes in outputs])


def _shape_of(column: Any) -> tuple[int, ...]:
    if hasattr(column, "shape"):
        return column.shape
    is_arrow_array = hasattr(column, "null_count")
    return (len(column),) if is_arrow_array else np.asarray(column, object).shape


def _has_several_columns(y: Any) -> bool:
    shape = _shape_of(y)
    return len(shape) == 2 and shape[1] > 1


def _subject(name: str) -> str:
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
    shape = _shape_of(column)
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


def _refuse_rows(is_faulty: Array, name: str, fault: str, fix: str) -> None:
    if is_faulty.any():
        count = int(is_faulty.sum())
        rows = "1 row" if count == 1 else f"{count} rows"
        raise ArgumentError(
            _subject(name), f" is {fault} in {rows}, first in row {is_faulty.argmax()}. {fix}"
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
        numbers = numbers_from(Distinct(codes, values), "number", _subject(name) + " must hold numbers")
    _refuse_rows(np.isnan(numbers), name, "missing (NaN)", "Drop those rows or fill them in.")
    _refuse_rows(np.isinf(numbers), name, "infinite (inf)", "Drop those rows or give them finite values.")
    return numbers


def read_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> Array | None:
    if sample_weight is None:
        return None
    refuse_name(sample_weight, name)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = read_numbers(sample_weight, n_rows, name)
    _refuse_rows(weights < 0, name, "negative", "Weights must be zero or more.")
    if not weights.any():
        each_weight = argument("each_weight", in_python=name)
        raise ArgumentError("Every ", each_weight, " is zero. At least one row must have a positive weight.")
    return weights


def read_labels(column: Any, n_rows: int, name: str) -> tuple[Array, Array]:
    """A column's sorted distinct values, and each row's position among them. Errors call it `name`."""
    codes, values = _open_column(column, n_rows, name).distinct(0)
    _refuse_rows(codes < 0, name, "missing (NaN or None)", "Drop those rows or fill them in.")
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
            _subject(name), f" mixes values such as {first!r} and {second!r}. Convert them to one type."
        ) from None


def _read_classes(y: Any, n_rows: int, name: str) -> tuple[Array, Array]:
    """`read_labels`, for labels that must be classes and not a quantity."""
    classes, codes = read_labels(y, n_rows, name)
    if classes.dtype.kind == "f":
        _refuse_rows(
            np.isinf(classes)[codes], name, "infinite (inf)", "Drop those rows or give them a class."
        )
        decimals = classes[classes != np.floor(classes)]
        if len(decimals):
            raise ArgumentError(
                "Unknown label type: continuous. ",
                argument("y"),
                f" holds values such as {decimals[0]}, which are not classes. Use ",
                _A_REGRESSOR,
                ", or turn the labels into text.",
            )
    n_classes = len(classes)
    advice = "If it is a quantity, use " + _A_REGRESSOR + "."
    if n_classes > MAX_CLASSES:
        raise ArgumentError(
            _subject(name), f" has {n_classes:,} classes. The limit is {MAX_CLASSES:,}. ", advice
        )
    if n_classes > max(_MANY_CLASSES, n_rows / 2):
        warning = ArgumentWarning(argument("y"), f" has {n_classes} classes in {n_rows} rows. ", advice)
        warnings.warn(warning, stacklevel=2)
    return classes, codes


def count_weighted_rows(table: TrainingTable) -> int:
    """The rows of positive weight."""
    return len(table.values) if table.weights is None else int(np.count_nonzero(table.weights))
