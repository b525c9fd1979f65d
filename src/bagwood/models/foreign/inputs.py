"""Ask a bag's members about rows, each in the form that it reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from bagwood.models.bagging.base_estimators import is_own_tree
from bagwood.models.foreign.adapter import estimator_answers, one_vote_each
from bagwood.models.foreign.known_learners import as_numbers, for_table, reads_only_numbers
from bagwood.models.foreign.parallel import one_thread
from bagwood.models.foreign.samples import as_samples
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import run_tasks
from bagwood.sampling import rows_in_mask
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import match_columns
from bagwood.tables.sources import open_table, take

WORK_FOR_AN_ANSWER = 100


class MemberInputs(NamedTuple):
    """The same rows in the forms that members read. A form that none reads is None."""

    values: Any  # aligned numbers, for bagwood's trees
    table: Any  # as it came, with the training columns in their order, for any other member

    @property
    def n_rows(self) -> int:
        return (self.table if self.values is None else self.values).shape[0]

    def for_member(self, member: Any) -> "MemberInputs":
        return MemberInputs(self.values, None) if is_own_tree(member) else MemberInputs(None, self.table)

    def in_columns(self, columns: Array | None) -> Any:
        return self.table if columns is None else take(self.table, columns, axis=1)

    def take(self, rows: Array) -> "MemberInputs":
        return MemberInputs(*(None if form is None else take_rows(form, rows) for form in self))


def take_rows(X: Any, rows: Array) -> Any:
    """Of a table, or of samples of any shape."""
    return X[rows] if type(X) is np.ndarray else take(X, rows, axis=0)


def as_it_came(model: Any, schema: Any, X: Any) -> Any:
    """The training columns of a table, in their order and in the table's own types."""
    source = open_table(X)
    positions = match_columns(schema, source, type(model).__name__)
    if positions == list(range(source.shape[1])) and hasattr(X, "shape"):
        return source.native if issparse(X) else X
    return take(X, positions, axis=1)


def foreign_table(model: Any, templates: list[Any], schema: Any, X: Any) -> Any:
    """What the members from other libraries read, or None if there are none."""
    if not (foreign := [template for template in templates if not is_own_tree(template)]):
        return None
    if len(foreign) == len(templates) and (samples := as_samples(X)) is not None and len(schema.kinds) == 1:
        return samples
    X = as_it_came(model, schema, X)
    return as_numbers(X) if all(map(reads_only_numbers, foreign)) else X


def member_answers(
    member: Any,
    columns: Array | None,
    rows: MemberInputs,
    classes: Array | None,
    hard: bool,
    /,
    **params: Any,
) -> Array:
    """Numbers, or a share for each class. `columns` is None if the member reads them all."""
    if not is_own_tree(member):
        X = rows.in_columns(columns)
        return estimator_answers(for_table(member, X), X, classes, hard, **params)
    answers = member._answers(rows.values)
    return one_vote_each(answers.argmax(axis=1), answers.shape[1]) if hard else answers


def marked_answers(
    members: Sequence[Any],
    columns: Sequence[Array | None],
    rows: MemberInputs,
    marks: Array,
    classes: Array | None,
    hard: bool,
    n_jobs: int | None,
) -> list[Array]:
    """Each member's answers for the rows that it has marked."""

    def ask(place: int) -> Array:
        member, marked = members[place], rows_in_mask(marks[place], rows.n_rows)
        if not len(marked):
            return np.empty(0 if classes is None else (0, len(classes)))
        with Rereading():
            return member_answers(member, columns[place], rows.for_member(member).take(marked), classes, hard)

    with one_thread():
        return run_tasks(ask, range(len(members)), n_jobs, WORK_FOR_AN_ANSWER * rows.n_rows * len(members))
