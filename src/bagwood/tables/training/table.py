"""Read and check all that `fit` is given: features, target, weights and groups."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from scipy.sparse import coo_array, issparse

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, ArgumentWarning
from bagwood.runtime.messages import argument as named
from bagwood.tables.columns import refuse_name
from bagwood.tables.encoding import numbers_from
from bagwood.tables.plain_text import is_blank, plain_kind, read_plain
from bagwood.tables.schema import Schema, learn_schema
from bagwood.tables.sources import Distinct, Source, is_record_array, open_table, take
from bagwood.tables.sparse import refuse_sparse
from bagwood.tables.training.fingerprint import mark_of_rows
from bagwood.tables.values import kind_of

# The grower keeps a few numbers for each row, and finds them by 32-bit offsets.
MAX_ROWS = 500_000_000
MAX_COLUMNS = 10_000_000
# The grower keeps a row's class in 16 bits.
MAX_CLASSES = 65_536


@dataclasses.dataclass(frozen=True)
class TrainingTable:
    schema: Schema
    values: Array
    target: Array  # numbers, or each row's position in `classes`
    classes: Array | None
    weights: Array | None
    groups: Array | None  # numbered from 0
    usable_columns: Array | None = None  # hides the others from trees, with no copy
    # With several outputs `target` is rows by outputs, `classes` is None, and these are each output's.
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
        """The groups, or else the rows, that have weight."""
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
        """The same table, in which rows share a group if they did before, or share a number in `sets`."""
        from scipy.sparse.csgraph import connected_components

        _, first_rows, sets = np.unique(sets, return_index=True, return_inverse=True)
        if self.groups is None:
            return dataclasses.replace(self, groups=sets)
        ends = self.groups, self.groups[first_rows][sets]
        links = coo_array((np.ones(len(sets)), ends), (self.groups.max() + 1,) * 2)
        joined = connected_components(links, directed=False)[1]
        return dataclasses.replace(self, groups=joined[self.groups].astype(np.intp))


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
    require_within_limits(X)
    schema, values = learn_schema(X, categorical_features, reads_text)
    n_rows = len(values)
    classes = output_classes = None
    if several_outputs and len(shape := _shape_of(y)) == 2 and shape[1] > 1:
        output_classes, target = _read_outputs(y, n_rows, classify)
    elif classify:
        classes, target = read_classes(y, n_rows)
        target = target.astype(np.int32)  # It stays in memory all through the fit.
    else:
        target = read_numbers(y, n_rows, "y")
    _warn_of_target_among_features(X, y, schema.names or [])
    schema.remember(rows_mark=mark_of_rows(values, target))
    group_codes = None if groups is None else read_labels(groups, n_rows, "groups")[1]
    weights = read_weights(sample_weight, n_rows)
    return TrainingTable(schema, values, target, classes, weights, group_codes, output_classes=output_classes)


def require_within_limits(X: Any) -> None:
    # A lazy table's shape holds other things than numbers.
    n_rows, n_columns = (
        size if isinstance(size, int) else 0 for size in [*getattr(X, "shape", ()), 0, 0][:2]
    )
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
    # The last item is for gaps, which a target never has.
    recoded = np.array([*(code_of.get(value, -1) for value in one.values), -1])
    return np.array_equal(recoded[one.codes], other.codes)


def _read_outputs(y: Any, n_rows: int, classify: bool) -> tuple[list[Array] | None, Array]:
    y = open_table(y).native
    columns = {f"Column {i} of y": take(y, [i], axis=1) for i in range(y.shape[1])}
    if not classify:
        return None, np.column_stack([read_numbers(column, n_rows, name) for name, column in columns.items()])
    classes, codes = zip(
        *(read_classes(column, n_rows, name) for name, column in columns.items()), strict=True
    )
    return list(classes), np.column_stack(codes)


def _shape_of(column: Any) -> tuple[int, ...]:
    if hasattr(column, "shape"):
        return column.shape
    return (len(column),) if hasattr(column, "null_count") else np.asarray(column, object).shape


def _open_column(column: Any, n_rows: int, argument: str) -> Source:
    refuse_name(column, argument)
    refuse_sparse(column, argument)
    if is_record_array(column) and len(fields := column.dtype.names) > 1:
        raise ValueError(
            f"{argument} must be one column, but is a record array with the fields "
            f"{', '.join(map(repr, fields))}. Pass one of them, such as {argument}[{fields[-1]!r}]."
        )
    shape = _shape_of(column)
    if len(shape) not in (1, 2) or shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{argument} must be one column, with a value for each row, but has the shape {shape}."
        )
    if shape[0] != n_rows:
        raise ValueError(
            f"X and {argument} have inconsistent numbers of samples: X has {n_rows} rows and {argument} has "
            f"{shape[0]}."
        )
    if len(shape) == 2 and argument == "y":
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel() to silence this."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    return open_table(column, one_column=True)


def _refuse_rows(faulty: Array, argument: str, fault: str, fix: str) -> None:
    if faulty.any():
        count = int(faulty.sum())
        raise ValueError(
            f"{argument} is {fault} in {count} row{'s' * (count > 1)}, first in row {faulty.argmax()}. {fix}"
        )


def read_numbers(column: Any, n_rows: int, argument: str) -> Array:
    """A column of finite numbers."""
    source = _open_column(column, n_rows, argument)
    if source.kinds() == ["number"]:
        numbers = source.numbers([0])[:, 0].astype(np.float64)
    else:
        cells = source.distinct(0)
        if plain_kind(cells.values) == "number":
            cells = cells._replace(
                values=[np.nan if is_blank(cell) else read_plain(cell) for cell in cells.values]
            )
        numbers = numbers_from(cells, "number", f"{argument} must hold numbers")
    _refuse_rows(np.isnan(numbers), argument, "missing (NaN)", "Drop those rows or fill them in.")
    _refuse_rows(np.isinf(numbers), argument, "infinite (inf)", "Drop those rows or give them finite values.")
    return numbers


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    refuse_name(sample_weight, "sample_weight")
    weights = read_numbers(
        np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight,
        n_rows,
        "sample_weight",
    )
    _refuse_rows(weights < 0, "sample_weight", "negative", "Weights must be zero or more.")
    if not weights.any():
        raise ArgumentError(
            "Every value of "
            + named("sample_weight")
            + " is zero. At least one row must have a positive weight."
        )
    return weights


def read_labels(column: Any, n_rows: int, argument: str) -> tuple[Array, Array]:
    """A column's sorted distinct values, and each row's position among them."""
    codes, values = _open_column(column, n_rows, argument).distinct(0)
    _refuse_rows(codes < 0, argument, "missing (NaN or None)", "Drop those rows or fill them in.")
    try:
        order = sorted(range(len(values)), key=values.__getitem__)
    except TypeError:
        first, second, *_ = [*{type(value): value for value in values}.values(), values[-1]]
        raise ValueError(
            f"{argument} mixes values such as {first!r} and {second!r}. Convert them to one type."
        ) from None
    labels = np.fromiter((values[i] for i in order), object, len(order))
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind not in "OT":
        labels = labels.astype(dtype)
    elif all(kind_of(value) == "number" for value in values):
        labels = np.array(labels.tolist())
    return labels, np.require(codes, np.intp, "W") if order == sorted(order) else np.argsort(order)[codes]


def read_classes(y: Any, n_rows: int, argument: str = "y") -> tuple[Array, Array]:
    classes, codes = read_labels(y, n_rows, argument)
    if classes.dtype.kind == "f":
        _refuse_rows(
            np.isinf(classes)[codes], argument, "infinite (inf)", "Drop those rows or give them a class."
        )
        if (fractions := classes[classes != np.floor(classes)]).size:
            raise ValueError(
                f"Unknown label type: continuous. y holds values such as {fractions[0]}, which are not "
                "classes. Use a regressor, or turn the labels into text."
            )
    if len(classes) > MAX_CLASSES:
        raise ArgumentError(
            f"{argument} has {len(classes):,} classes. The limit is {MAX_CLASSES:,}. If it is a quantity, "
            "use " + named("task", "regression", in_python="a regressor") + "."
        )
    if len(classes) > max(20, n_rows / 2):
        message = f"y has {len(classes)} classes in {n_rows} rows. If it is a quantity, use "
        warnings.warn(
            ArgumentWarning(message, named("task", "regression", in_python="a regressor"), "."), stacklevel=2
        )
    return classes, codes
