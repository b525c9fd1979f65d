"""Find the training level that each cell of a later file spells."""

import functools
from collections import Counter
from collections.abc import Sequence

import polars as pl

from bagwood.tables.files.parse.cells import MISSING_AMONG_LEVELS
from bagwood.tables.files.parse.columns import as_text, without_codes
from bagwood.tables.files.parse.levels import folded
from bagwood.tables.values import Level, as_level

_DTYPE_OF_TYPES = {frozenset([int]): pl.Int64, frozenset([bool]): pl.Boolean}


class KnownLevels:
    """One column's levels. A model that was fitted in Python may have numbers or truth values among them."""

    def __init__(self, levels: Sequence[Level], keeps_case: bool) -> None:
        self._keeps_case = keeps_case
        self._exact = {str(level): level for level in levels}
        self._numbers: dict[Level | None, Level] = {
            level: level for level in levels if not isinstance(level, str)
        }

    @functools.cached_property
    def _by_key(self) -> dict[str, Level]:
        """The levels that another spelling can stand for. It cannot choose between 'Aa' and 'aa'."""
        keys = folded(pl.Series(list(self._exact), dtype=pl.String), self._keeps_case).to_list()
        n_levels = Counter(keys)
        return {
            key: level for key, level in zip(keys, self._exact.values(), strict=True) if n_levels[key] == 1
        }

    def match(self, column: pl.Series, na: Sequence[str]) -> tuple[pl.Series, pl.Series]:
        """The column as levels, and its cells that are neither a level nor missing. Those stay in it."""
        cells = as_text(without_codes(column, na) if column.dtype.is_numeric() else column)
        distinct = cells.drop_nulls().unique()
        if not self._numbers and all(cell in self._exact and cell not in na for cell in distinct.to_list()):
            return cells, cells.clear()
        found, unseen = self._find_levels(distinct, na)
        unseen_cells = cells.filter(cells.is_in(unseen)) if unseen else cells.clear()
        return self._as_levels(cells, found), unseen_cells

    def _find_levels(self, cells: pl.Series, na: Sequence[str]) -> tuple[dict[str, Level | None], list[str]]:
        """What each distinct cell becomes, and which of the cells training did not hold."""
        text = cells.str.strip_chars()
        keys = folded(text, self._keeps_case)
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        found: dict[str, Level | None] = {}
        unseen = []
        for cell, trimmed, key, number in zip(cells, text, keys, numbers, strict=True):
            exact = self._exact.get(cell, self._exact.get(trimmed))
            if trimmed in na:
                found[cell] = None
            elif exact is not None:
                found[cell] = exact
            elif trimmed in MISSING_AMONG_LEVELS:
                found[cell] = None
            elif key in self._by_key:
                found[cell] = self._by_key[key]
            elif number in self._numbers:
                found[cell] = self._numbers[number]
            else:
                found[cell] = self._new_level(trimmed, number)
                unseen.append(cell)
        return found, unseen

    def _new_level(self, text: str, number: float | None) -> Level | None:
        """An unseen cell, in the type that the known levels have."""
        if not self._numbers:
            return text
        return None if number is None else as_level(number)

    def _as_levels(self, cells: pl.Series, found: dict[str, Level | None]) -> pl.Series:
        if not self._numbers:
            changed = {cell: level for cell, level in found.items() if cell != level}
            return cells.replace(changed) if changed else cells
        levels = [*self._exact.values(), *found.values()]
        types = frozenset(type(level) for level in levels if level is not None)
        if str in types:  # Only a column of objects holds both text and numbers.
            return pl.Series(cells.name, [found.get(cell) for cell in cells], pl.Object)
        old = pl.Series(list(found), dtype=pl.String)
        new = pl.Series(list(found.values()), dtype=_DTYPE_OF_TYPES.get(types, pl.Float64), strict=False)
        return cells.replace_strict(old, new, default=None).cast(new.dtype)
