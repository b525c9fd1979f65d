"""A file that is open for reading, and how a user's names for columns are matched to its own."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
import polars as pl

from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.columns import missing_columns
from bagwood.tables.files.parse.levels import folded
from bagwood.tables.files.read.data_rows import RowBlock
from bagwood.tables.files.read.dialect import NO_SEPARATOR

NO_HEADER_HINT = "Its first row looks like data. If it has no header, add " + argument("header", False) + "."


@dataclasses.dataclass(kw_only=True)
class OpenFile:
    """Cells are text, unless the format is Parquet."""

    format: Literal["text", "workbook", "parquet"]
    names: list[str]
    blocks: Iterator[RowBlock]
    unnamed: set[str] = dataclasses.field(default_factory=set)  # the columns whose names were made up
    has_header: bool = True
    may_lack_header: bool = False
    separator: str | None = None
    encoding: str | None = None
    is_encoding_guessed: bool = False
    sheet: str | None = None
    dtypes: dict[str, pl.DataType] = dataclasses.field(default_factory=dict)  # by name, for Parquet
    aliases: dict[str, str] = dataclasses.field(default_factory=dict)  # from part of a name to the name

    def whole(self) -> RowBlock:
        cells, rows = zip(*self.blocks, strict=True)
        return RowBlock(pl.concat(cells), np.concatenate(rows))

    def find(self, wanted: Iterable[str]) -> list[str]:
        """The file's own name for each wanted column. An exact match comes before a loose one."""
        wanted = list(wanted)
        exact = set(wanted).intersection(self.names)
        inexact = [name for name in wanted if name not in exact]
        if not inexact:
            return wanted
        loose = {name: match for name, match in self._match_loosely(inexact).items() if match not in exact}
        absent = [name for name in inexact if name not in loose]
        if absent:
            others = [name for name in self.names if name not in exact]
            raise ArgumentError(str(missing_columns(absent, others)), self._hint())
        return [loose.get(name, name) for name in wanted]

    def find_listed(self, wanted: Iterable[str]) -> list[str]:
        """As `find`, but a value may be several names with commas between. No name comes twice."""
        values = [wanted] if isinstance(wanted, str) else list(wanted)
        known = set(name_keys(self.names)) if values else set()
        names = []
        for value in values:
            is_several = "," in value and name_keys([value])[0] not in known
            names += value.split(",") if is_several else [value]
        return list(dict.fromkeys(self.find(names)))

    def _match_loosely(self, wanted: list[str]) -> dict[str, str]:
        """A whole name comes before an alias, and an earlier column before a later one."""
        name_of_key = dict(zip(name_keys(list(self.aliases)), self.aliases.values(), strict=True))
        last_first = self.names[::-1]
        name_of_key |= dict(zip(name_keys(last_first), last_first, strict=True))
        keys = zip(wanted, name_keys(wanted), strict=True)
        return {name: name_of_key[key] for name, key in keys if key in name_of_key}

    def _hint(self) -> str:
        """Why a column may seem to be absent."""
        if self.may_lack_header:
            return " " + NO_HEADER_HINT
        if self.separator == NO_SEPARATOR:
            return " If it has more columns, give " + argument("separator") + "."
        if self.is_encoding_guessed:
            advice = "If names look wrong, give " + argument("encoding") + "."
            return f" The encoding was guessed to be {self.encoding}. " + advice
        return ""


def name_keys(names: list[str]) -> pl.Series:
    """'Body Mass' and 'body_mass' are one name."""
    return folded(pl.Series(names, dtype=pl.String)).str.replace_all("_", " ", literal=True)
