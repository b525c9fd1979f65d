"""`class_weight`: from the argument to a weight for each class, and the two ways in which those are used.

A forest multiplies its averaged probabilities by them. Single trees and boosters weigh the rows.
"""

import dataclasses
import math
import numbers
from typing import Any

import numpy as np

from bagwood.models.probabilities import normalise
from bagwood.runtime.arrays import Array
from bagwood.tables.training.columns import read_weights
from bagwood.tables.training.table import TrainingTable


def weigh_classes(class_weight: Any, classes: Array, target: Array, weights: Array | None) -> Array:
    """For one output, a weight for each class, the largest being 1."""
    [class_weight] = _by_output(class_weight, 1)
    if isinstance(class_weight, str):
        totals = np.bincount(target, None if weights is None else weights / weights.max(), len(classes))
        return np.divide(totals[totals > 0].min(), totals, out=np.zeros(len(classes)), where=totals > 0)
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class. But a stray key beside a class with no weight is a mistake.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not one of the classes {labels[:20]}.")
    given = [class_weight.get(label, 1.0) for label in labels]
    are_valid = all(isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf for weight in given)
    if not (are_valid and any(given)):
        raise ValueError(
            f"class_weight must hold finite weights of zero or more, not all zero, but is {class_weight!r}."
        )
    return np.array(given, np.float64) / float(max(given))


def weigh_classes_by_output(class_weight: Any, table: TrainingTable) -> list[Array]:
    """For each output of a table of classes, a weight for each class."""
    classes: Any = table.output_classes or [table.classes]
    targets = table.target.reshape(len(table.target), -1).T
    by_output = zip(_by_output(class_weight, len(classes)), classes, targets, strict=True)
    return [weigh_classes(asked, labels, target, table.weights) for asked, labels, target in by_output]


def _by_output(class_weight: Any, n_outputs: int) -> list[Any]:
    if isinstance(class_weight, str):
        return [class_weight] * n_outputs
    listed = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(listed) != n_outputs:
        raise ValueError(
            f"class_weight must hold a dict for each column of y, but it has {len(listed)} and y has "
            f"{n_outputs}."
        )
    return listed


def weigh_probabilities(
    probabilities: Array, class_weights: Array | None, is_monotone: bool = False
) -> Array:
    """Multiply by the classes' weights, and make each row sum to one again."""
    if class_weights is None:
        return probabilities
    weighted = probabilities * class_weights
    # Where every vote went to classes of no weight, the weights alone are left to go by.
    weighted[~weighted.any(axis=1)] = class_weights
    return normalise(weighted, is_monotone)


def row_factors(class_weight: Any, table: TrainingTable) -> Array:
    """By row, the weight of its class. With several outputs, the product of those weights."""
    targets = table.target.reshape(len(table.target), -1).T
    by_output = zip(weigh_classes_by_output(class_weight, table), targets, strict=True)
    return np.prod([class_weights[target] for class_weights, target in by_output], axis=0)


def with_row_factors(table: TrainingTable, factors: Array) -> TrainingTable:
    weights = factors if table.weights is None else factors * table.weights
    return dataclasses.replace(table, weights=read_weights(weights, len(weights)))
