"""What trees learn, in the form that the grower reads."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import power_of_two_scale


class Targets(NamedTuple):
    """What trees learn."""

    values: Array  # by row, the target divided by `scale`; empty for classes
    scale: float  # a power of two that keeps the squares of targets from overflow and underflow
    n_classes: int  # 0 for regression
    row_order: Array  # the rows class by class, so that a class is one run in every node
    class_starts: Array  # in `row_order`, with the last one's end. Numbers are one run
    # These take the place of `values` for several outputs, and for counts. A column is a numeric
    # output, or one class of an output. With several, `n_classes` is the length of a leaf's vector.
    outputs: Array = np.empty((0, 0))  # by output and row: the number in `scale`, or the class's column
    output_of_column: Array = np.empty(0, np.intp)
    are_classes: bool = False


def make_targets(values: Array, n_classes: int, weights: Array | None) -> Targets:
    """Prepare class numbers, or finite numbers if `n_classes` is 0."""
    if n_classes:
        # On 16-bit numbers NumPy's stable sort is a radix sort.
        labels = values.astype(np.min_scalar_type(n_classes))
        row_order = np.argsort(labels, kind="stable").astype(np.uint32)
        class_starts = np.sort(labels, kind="stable").searchsorted(
            np.arange(n_classes + 1, dtype=labels.dtype)
        )
        return Targets(np.empty(0), 1.0, n_classes, row_order, class_starts)
    if weights is not None:
        values = np.where(weights > 0, values, 0.0)
    scale = power_of_two_scale(values)
    return Targets(
        values / scale, scale, 0, np.arange(len(values), dtype=np.uint32), np.array([0, len(values)])
    )


def make_output_targets(
    columns: Array, output_of_column: Array, are_classes: bool, n_classes: int
) -> Targets:
    """Prepare rows by outputs: numbers below 2 in size, or the column of each class."""
    if (len(columns) + 16) * (len(output_of_column) + 5) >= 2**32:
        raise ValueError(
            f"y has too many outputs or classes, {len(output_of_column):,}, for {len(columns):,} rows. "
            "Fit a model for each output."
        )
    outputs, rows = np.array(columns.T, np.float64, order="C"), np.arange(len(columns), dtype=np.uint32)
    return Targets(
        outputs[0], 1.0, n_classes, rows, np.array([0, len(rows)]), outputs, output_of_column, are_classes
    )


def as_counts(targets: Targets) -> Targets:
    """Numeric targets in the form that the Poisson criterion reads."""
    if len(targets.outputs):
        return targets
    return targets._replace(outputs=targets.values[None], output_of_column=np.zeros(1, np.intp))
