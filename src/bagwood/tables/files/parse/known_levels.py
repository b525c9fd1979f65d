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
        """The column as levels, and its cells that are neither a level nor a gap. Those keep their values."""
        cells = as_text(without_codes(column, na) if column.dtype.is_numeric() else column)
        distinct = cells.drop_nulls().unique()
        if not self._numbers and all(cell in self._exact and cell not in na for cell in distinct.to_list()):
            return cells, cells.clear()
        text = distinct.str.strip_chars()
        keys = folded(text, self._keeps_case)
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        found: dict[str, Level | None] = {}
        unseen = []
        for cell, trimmed, key, number in zip(distinct, text, keys, numbers, strict=True):
            level = self._exact.get(cell, self._exact.get(trimmed))
            if trimmed in na or (level is None and trimmed in MISSING_AMONG_LEVELS):
                level = None
            elif level is None and (level := self._by_key.get(key, self._numbers.get(number))) is None:
                unseen.append(cell)
                level = trimmed if not self._numbers else None if number is None else as_level(number)
            found[cell] = level
        return self._column(cells, found), cells.filter(cells.is_in(unseen)) if unseen else cells.clear()

    def _column(self, cells: pl.Series, found: dict[str, Level | None]) -> pl.Series:
        if not self._numbers:
            changed = {cell: level for cell, level in found.items() if cell != level}
            return cells.replace(changed) if changed else cells
        types = frozenset(
            type(level) for level in [*self._exact.values(), *found.values()] if level is not None
        )
        if str in types:
            return pl.Series(cells.name, [found.get(cell) for cell in cells], pl.Object)
        values = pl.Series(list(found.values()), dtype=_DTYPE_OF_TYPES.get(types, pl.Float64), strict=False)
        return cells.replace_strict(pl.Series(list(found), dtype=pl.String), values, default=None).cast(
            values.dtype
        )
