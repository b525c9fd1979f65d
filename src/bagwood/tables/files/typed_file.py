"""Read a whole file, leave out its totals, and convert each column to the type that it seems to hold."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from bagwood.runtime.messages import ArgumentError, Message, argument
from bagwood.tables.files.infer.classes import merge_yes_and_no
from bagwood.tables.files.infer.column_types import ColumnTyper, TypedColumns
from bagwood.tables.files.options import FileOptions, Notes, Roles, listed, quoted
from bagwood.tables.files.parse.columns import require_single
from bagwood.tables.files.read.data_rows import RowBlock
from bagwood.tables.files.read.named_columns import NO_HEADER_HINT, OpenFile
from bagwood.tables.files.read.opening import FilePaths, open_file
from bagwood.tables.files.summary_rows.search import without_totals
from bagwood.tables.parse_settings import Reading, Spelling
from bagwood.tables.values import Kind

# A model file keeps this as plain text. Only the command drops a column by name.
_DROPPED_BY_NAME = "named in --drop"


class TypedFile(NamedTuple):
    roles: Roles  # under the file's own names
    columns: dict[str, pl.Series]  # typed
    block: RowBlock  # the same rows, as the file has them
    reading: Reading


def read_typed_file(path: FilePaths, roles: Roles, options: FileOptions, notes: Notes) -> TypedFile:
    file = open_file(path, options, notes, wanted=[roles.target] if roles.target else [])
    roles = _with_own_names(roles, file)
    if file.may_lack_header:
        notes.warnings.append(f"The columns are named {listed(file.names, 3)}. " + NO_HEADER_HINT)
    block = file.whole()
    typed, typing_notes = _type_columns(file, block, roles, options)
    if file.format != "parquet" and not options.keep_totals:
        data = without_totals(block, typed.columns, typed.spellings, notes)
        if len(data.rows) < len(block.rows):
            # The totals' labels and decimals affected the columns' kinds, so those are decided again.
            block = data
            typed, typing_notes = _type_columns(file, block, roles, options)
    notes.notices += typing_notes.notices
    notes.warnings += typing_notes.warnings
    reading = Reading(
        target=roles.target,
        event=roles.event,
        weights=roles.weights,
        groups=roles.groups,
        header=file.has_header,
        width=len(file.names),
        separator=file.separator,
        encoding=file.encoding,
        sheet=file.sheet,
        na=list(options.na),
        dropped=dict.fromkeys(roles.drop, _DROPPED_BY_NAME),
        spellings={name: spelling for name, spelling in typed.spellings.items() if spelling != Spelling()},
        keeps_totals=options.keep_totals,
    )
    return TypedFile(roles=roles, columns=typed.columns, block=block, reading=reading)


def _type_columns(
    file: OpenFile, block: RowBlock, roles: Roles, options: FileOptions
) -> tuple[TypedColumns, Notes]:
    cells, rows = block
    target = roles.target
    fixed = _fixed_kinds(roles)
    has_role = [*fixed, target] if target else [*fixed]
    for name in has_role:
        require_single(cells[name])
    # The empty columns that a spreadsheet leaves beside a table have no name.
    padding = {name for name in file.unnamed if cells[name].null_count() == len(rows)}
    left_out = {*roles.drop, *padding.difference(has_role)}
    columns = {column.name: column for column in cells if column.name not in left_out}
    notes = Notes()
    if target and target not in fixed and columns[target].dtype == pl.String:
        columns[target] = merge_yes_and_no(columns[target], options.na, notes)
    typer = ColumnTyper(file=file, options=options, fixed=fixed, notes=notes, target=target)
    return typer.type_columns(list(columns.values()), rows), notes


def _fixed_kinds(roles: Roles) -> dict[str, Kind]:
    """The kinds that the roles settle."""
    fixed: dict[str, Kind] = {}
    fixed |= {name: "number" for name in (*roles.numeric, roles.weights) if name}
    fixed |= {name: "category" for name in (*roles.categorical, roles.groups, roles.event) if name}
    if roles.target and (roles.task == "regression" or roles.event):
        fixed[roles.target] = "number"
    return fixed


def _with_own_names(roles: Roles, file: OpenFile) -> Roles:
    """The roles, with each column named as the file names it."""

    def find(name: str | None) -> str | None:
        return None if name is None else file.find([name])[0]

    roles = Roles(
        target=find(roles.target),
        task=roles.task,
        event=find(roles.event),
        positive=roles.positive,
        weights=find(roles.weights),
        groups=find(roles.groups),
        drop=file.find_listed(roles.drop),
        categorical=file.find_listed(roles.categorical),
        numeric=file.find_listed(roles.numeric),
        increasing=file.find_listed(roles.increasing),
        decreasing=file.find_listed(roles.decreasing),
    )
    _refuse_conflicts(roles)
    # The columns of weights and groups are no features anyway, so dropping them changes nothing.
    drop = [name for name in roles.drop if name not in (roles.weights, roles.groups)]
    return dataclasses.replace(roles, drop=drop)


def _refuse_conflicts(roles: Roles) -> None:
    target = argument("target"), [roles.target]
    event = argument("event"), [roles.event]
    weights = argument("weights"), [roles.weights]
    groups = argument("groups"), [roles.groups]
    drop = argument("dropped_columns", in_python="drop"), roles.drop
    categorical = argument("categorical"), roles.categorical
    numeric = argument("numeric"), roles.numeric
    increasing = argument("increasing"), roles.increasing
    decreasing = argument("decreasing"), roles.decreasing
    conflicts = [
        (target, weights),
        (target, groups),
        (weights, groups),
        (target, drop),
        *itertools.product([event], [target, weights, groups, drop, numeric]),
        (categorical, numeric),
        (increasing, decreasing),
        *itertools.product([target, weights, groups, drop], [increasing, decreasing]),
    ]
    for first, second in conflicts:
        _refuse_overlap(*first, *second)


def _refuse_overlap(
    first: Message, first_names: Sequence[str | None], second: Message, second_names: Sequence[str | None]
) -> None:
    for name in second_names:
        if name and name in first_names:
            raise ArgumentError(f"Column {quoted(name)} is named in both ", first, " and ", second, ".")
