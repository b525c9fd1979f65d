"""Read and check all that `fit` is given: features, target, weights and groups."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from scipy.sparse import coo_array, issparse

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, ArgumentWarning, argument
from bagwood.tables.edit import take
from bagwood.tables.schema import Schema, learn_schema
from bagwood.tables.sources import Distinct, open_table
from bagwood.tables.training.columns import (
    as_subject,
    read_labels,
    read_numbers,
    read_weights,
    refuse_rows,
    shape_of,
)
from bagwood.tables.training.fingerprint import mark_of_rows
from bagwood.tables.training.survival_target import read_survival_target

# The grower keeps a few numbers for each row, and finds them by 32-bit offsets.
MAX_ROWS = 500_000_000
MAX_COLUMNS = 10_000_000
# The grower keeps a row's class in 16 bits.
MAX_CLASSES = 65_536
# More classes than this, with under two rows each on average, suggest a quantity.
_MANY_CLASSES = 20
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
    is_survival: bool = False  # `target` is then (n_rows, 2): a time, and 1 for an event or 0 for censoring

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
    is_survival: bool = False,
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
    if is_survival:
        target = read_survival_target(y, n_rows, read_weights(sample_weight, n_rows))
    elif several_outputs and _has_several_columns(y):
        output_classes, target = _read_outputs(y, n_rows, classify)
    elif classify:
        classes, target = _read_classes(y, n_rows, "y")
        target = target.astype(np.int32)  # It stays in memory all through the fit.
    else:
        target = read_numbers(y, n_rows, "y")
    _warn_of_target_among_features(X, y, schema.names or [])
    group_codes = None if groups is None else read_labels(groups, n_rows, "groups")[1]
    given = {"sample_weight": sample_weight, "groups": groups}
    fitted_with = tuple(name for name, column in given.items() if column is not None)
    return TrainingTable(
        schema=dataclasses.replace(schema, rows_mark=mark_of_rows(values, target), fitted_with=fitted_with),
        values=values,
        target=target,
        classes=classes,
        weights=read_weights(sample_weight, n_rows),
        groups=group_codes,
        output_classes=output_classes,
        is_survival=is_survival,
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


def _has_several_columns(y: Any) -> bool:
    shape = shape_of(y)
    return len(shape) == 2 and shape[1] > 1


def _read_classes(y: Any, n_rows: int, name: str) -> tuple[Array, Array]:
    """`read_labels`, for labels that must be classes and not a quantity."""
    classes, codes = read_labels(y, n_rows, name)
    if classes.dtype.kind == "f":
        refuse_rows(np.isinf(classes)[codes], name, "infinite (inf)", "Drop those rows or give them a class.")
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
            as_subject(name), f" has {n_classes:,} classes. The limit is {MAX_CLASSES:,}. ", advice
        )
    if n_classes > max(_MANY_CLASSES, n_rows / 2):
        warning = ArgumentWarning(argument("y"), f" has {n_classes} classes in {n_rows} rows. ", advice)
        warnings.warn(warning, stacklevel=2)
    return classes, codes


def count_weighted_rows(table: TrainingTable) -> int:
    """The rows of positive weight."""
    return len(table.values) if table.weights is None else int(np.count_nonzero(table.weights))
