"""Give each member of a bag its rows in the form that it reads, and take its votes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from bagwood.models.access import fit_of
from bagwood.models.foreign.adapter import is_own_tree, one_vote_each, votes_of
from bagwood.models.foreign.parallel import one_thread
from bagwood.models.foreign.samples import as_samples
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import run_tasks
from bagwood.sampling import rows_in_mask
from bagwood.tables.edit import take
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import Schema, match_columns
from bagwood.tables.sources import open_table

WORK_FOR_A_VOTE = 100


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


def training_columns(schema: Schema, X: Any, model_name: str) -> Any:
    """The training columns of a table, in their order and in the table's own types."""
    source = open_table(X)
    positions = match_columns(schema, source, model_name)
    if positions == list(range(source.shape[1])) and hasattr(X, "shape"):
        return source.native if issparse(X) else X
    return take(X, positions, axis=1)


def foreign_table(templates: list[Any], schema: Schema, X: Any, model_name: str) -> Any:
    """What the members of other libraries read, or None if there are none."""
    n_own = sum(map(is_own_tree, templates))
    if n_own == len(templates):
        return None
    may_be_samples = n_own == 0 and len(schema.kinds) == 1
    samples = as_samples(X) if may_be_samples else None
    return training_columns(schema, X, model_name) if samples is None else samples


def member_votes(
    member: Any,
    columns: Array | None,
    inputs: MemberInputs,
    classes: Array | None,
    hard: bool,
    /,
    **params: Any,
) -> Array:
    """Numbers, or a probability for each class. `columns` is None if the member reads them all."""
    if not is_own_tree(member):
        return votes_of(member, inputs.in_columns(columns), classes, hard, **params)
    votes = fit_of(member).predict(inputs.values, n_jobs=1)
    return one_vote_each(votes.argmax(axis=1), votes.shape[1]) if hard else votes


def masked_votes(
    members: Sequence[Any],
    columns: Sequence[Array | None],
    inputs: MemberInputs,
    oob_mask: Array,
    classes: Array | None,
    hard: bool,
    n_jobs: int | None,
) -> list[Array]:
    """Each member's votes on the rows of its own mask."""

    def ask(place: int) -> Array:
        member = members[place]
        rows = rows_in_mask(oob_mask[place], inputs.n_rows)
        if not len(rows):
            return np.empty(0 if classes is None else (0, len(classes)))
        with Rereading():
            return member_votes(member, columns[place], inputs.for_member(member).take(rows), classes, hard)

    with one_thread():
        return run_tasks(ask, range(len(members)), n_jobs, WORK_FOR_A_VOTE * inputs.n_rows * len(members))
