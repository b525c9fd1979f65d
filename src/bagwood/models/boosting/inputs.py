"""What a booster reads beside its table: offsets, and the user's own validation rows."""

import dataclasses
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import prefixed
from bagwood.tables.schema import align
from bagwood.tables.sparse import read_sparse
from bagwood.tables.training.columns import read_labels, read_numbers, read_weights
from bagwood.tables.training.table import TrainingTable
from bagwood.views.text import some_names


def read_offsets(offset: Any, n_rows: int, n_classes: int, name: str = "offset") -> Array | None:
    if offset is None:
        return None
    if n_classes not in (0, 2):
        raise ValueError(
            f"{name} is added to one raw score, so it needs numbers or two classes. The target has "
            f"{n_classes}."
        )
    return read_numbers(np.full(n_rows, offset) if np.isscalar(offset) else offset, n_rows, name)


def check_validation_arguments(given: dict[str, Any], has_offset: bool) -> None:
    """`given` has the four arguments of `fit` that end in `_val`."""
    needed = ["X_val", "y_val", *["offset_val"] * has_offset]
    present = [name for name, value in given.items() if value is not None]
    lacking = [name for name in needed if name not in present]
    if present and lacking:
        raise ValueError(f"{present[0]} was given, so {lacking[0]} is needed too.")
    if "offset_val" in present and not has_offset:
        raise ValueError("offset_val was given, so offset is needed too.")


def read_validation_table(table: TrainingTable, X: Any, y: Any, weights: Any, owner: str) -> TrainingTable:
    """Further rows, read with a training table's columns, levels and classes."""
    if table.schema.names is None and hasattr(X, "columns"):
        raise ValueError(
            "X_val has column names but X has none, as when a Pipeline transforms X alone. Give X_val the "
            "same steps, for example by Pipeline(transform_input=['X_val'])."
        )
    try:
        values = align(table.schema, X, owner)
    except ValueError as error:
        raise prefixed("In X_val: ", error) from error
    n_rows = len(values)
    return dataclasses.replace(
        table,
        values=values,
        target=read_numbers(y, n_rows, "y_val") if table.classes is None else _read_known(y, n_rows, table),
        weights=read_weights(weights, n_rows, "sample_weight_val"),
        groups=None,
    )


def _read_known(y: Any, n_rows: int, table: TrainingTable) -> Array:
    """Each row's position among the training table's classes."""
    assert table.classes is not None
    labels, codes = read_labels(y, n_rows, "y_val")
    position_of = {label: position for position, label in enumerate(table.classes.tolist())}
    for label in labels.tolist():
        if label not in position_of:
            known = some_names(table.classes.tolist())
            raise ValueError(f"y_val has the class {label!r}, but those of y are {known}.")
    return np.array([position_of[label] for label in labels.tolist()], np.int32)[codes]


def join_tables(first: TrainingTable, second: TrainingTable) -> TrainingTable:
    """The rows of one and then the other. They have no groups, which serve only to choose held-out rows."""
    parts = first, second
    if issparse(first.values) or issparse(second.values):
        values: Any = read_sparse(vstack([csr_array(part.values) for part in parts]))
    else:
        values = np.concatenate([part.values for part in parts])
    weights = None
    if first.weights is not None or second.weights is not None:
        # The second's weights matter only beside each other, so they take the first's units.
        own = np.ones(len(first.target)) if first.weights is None else first.weights
        weights = np.concatenate([own, second.relative_weights * own.max()])
    target = np.concatenate([first.target, second.target])
    return dataclasses.replace(first, values=values, target=target, weights=weights, groups=None)
