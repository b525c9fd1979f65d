"""What trees learn, in the form that the grower reads."""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.trees.format.leaves import NUMBER, VECTOR, leaf_kind_for


class Targets(NamedTuple):
    """One of three forms: numbers in `values`, classes in `row_order`, or columns in `outputs`."""

    leaf_kind: int  # as in `Trees`
    n_values: int
    values: Array  # by row, the target divided by `scale`; empty for one output of classes
    scale: float  # a power of two that keeps the squares of targets from overflow and underflow
    row_order: Array  # the rows class by class, so that a class is one run in every node
    class_starts: Array  # (n_classes + 1,): where each starts in `row_order`. The other forms have one run
    # Several outputs, and counts, are columns. A column is a numeric output, or one class of an output.
    outputs: Array = np.empty((0, 0))  # (n_outputs, n_rows): the scaled number, or the class's column
    output_of_column: Array = np.empty(0, np.intp)
    are_classes: bool = False  # whether the columns are classes
    log_rank: Any = None  # a `LogRankRule` if the values are the keys of times. See survival/log_rank.py


def make_targets(values: Array, n_classes: int, weights: Array | None) -> Targets:
    """Prepare one output: class numbers, or finite numbers if `n_classes` is 0."""
    return _class_targets(values, n_classes) if n_classes else _numeric_targets(values, weights)


def _class_targets(labels: Array, n_classes: int) -> Targets:
    # On numbers of up to 16 bits NumPy's stable sort is a radix sort.
    labels = labels.astype(np.min_scalar_type(n_classes))
    classes_and_end = np.arange(n_classes + 1, dtype=labels.dtype)
    return Targets(
        leaf_kind=leaf_kind_for(n_classes),
        n_values=n_classes,
        values=np.empty(0),
        scale=1.0,
        row_order=np.argsort(labels, kind="stable").astype(np.uint32),
        class_starts=np.sort(labels, kind="stable").searchsorted(classes_and_end),
    )


def _numeric_targets(values: Array, weights: Array | None) -> Targets:
    if weights is not None:
        values = np.where(weights > 0, values, 0.0)  # A row without weight must not decide the scale.
    scale = power_of_two_scale(values)
    return Targets(
        leaf_kind=NUMBER,
        n_values=1,
        values=values / scale,
        scale=scale,
        row_order=np.arange(len(values), dtype=np.uint32),
        class_starts=np.array([0, len(values)]),
    )


def make_output_targets(columns: Array, output_of_column: Array, are_classes: bool) -> Targets:
    """For several outputs. `columns` is (n_rows, n_outputs): numbers in (-2, 2), or each class's column."""
    n_rows = len(columns)
    n_columns = len(output_of_column)
    # A bound on `amounts_for` in workspace.py. The grower indexes those amounts with 32 bits.
    if (n_rows + 16) * (n_columns + 5) >= 2**32:
        raise ValueError(
            f"y has too many outputs or classes, {n_columns:,}, for {n_rows:,} rows. "
            "Fit a model for each output."
        )
    outputs = np.array(columns.T, np.float64, order="C")
    return Targets(
        leaf_kind=VECTOR,
        n_values=n_columns,
        values=outputs[0],
        scale=1.0,
        row_order=np.arange(n_rows, dtype=np.uint32),
        class_starts=np.array([0, n_rows]),
        outputs=outputs,
        output_of_column=output_of_column,
        are_classes=are_classes,
    )


def as_counts(targets: Targets) -> Targets:
    """Numeric targets as columns, which is the form that the Poisson criterion reads."""
    if len(targets.outputs):
        return targets
    return targets._replace(outputs=targets.values[None], output_of_column=np.zeros(1, np.intp))
