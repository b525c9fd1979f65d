"""Read a later file by a model's schema. No column's kind is guessed again."""

import dataclasses
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.files.infer.categoricals import as_categoricals
from bagwood.tables.files.infer.classes import as_known_answers
from bagwood.tables.files.infer.evidence import gather_clues
from bagwood.tables.files.infer.locale import Habits
from bagwood.tables.files.infer.ranges import FarValues
from bagwood.tables.files.options import FileOptions, Notes, counted, quoted
from bagwood.tables.files.parse import notations, percentages
from bagwood.tables.files.parse.column_batches import stack
from bagwood.tables.files.parse.columns import (
    Forms,
    Strays,
    convert,
    in_usual_form,
    require_single,
    without_codes,
)
from bagwood.tables.files.parse.known_levels import KnownLevels
from bagwood.tables.files.read.data_rows import RowBlock
from bagwood.tables.files.read.opening import NO_HEADER_HINT, FilePath, open_file
from bagwood.tables.files.summary_rows.search import without_totals
from bagwood.tables.parse_settings import Reading, Spelling
from bagwood.tables.schema import Schema
from bagwood.tables.values import HELD, Kind, Level, as_level


class FileRows(NamedTuple):
    features: pl.DataFrame  # under the model's names, in its order
    target: pl.Series | None
    kept: list[pl.Series]  # as the file has them
    weights: pl.Series | None = None
    groups: pl.Series | None = None


class FileWithSchema:
    """Iterate over it for blocks of `FileRows`. After that, `notes` and `unseen` tell what they held.

    `target` is a column's name, or True for the one that the model was fitted to. `weights` and
    `groups` name columns too.
    """

    def __init__(
        self,
        path: FilePath,
        model: Any,
        options: FileOptions | None = None,
        *,
        target: str | bool = False,
        keep: Sequence[str] = (),
        weights: str | None = None,
        groups: str | None = None,
        stream: bool = True,
    ) -> None:
        schema: Schema = model.schema_
        self.notes, self.n_rows = Notes(), 0
        self.unseen: Counter[str] = Counter()  # by column, the rows whose level training did not hold
        self._examples: dict[str, str] = {}
        self._strays: dict[str, Strays] = {}
        self._noted: dict[str, str] = {}  # by column, the notice of its notations
        self._reading = reading = schema.reading or Reading()
        self._far_values = FarValues(reading.ranges)
        self._options = options = _with_training_options(options or FileOptions(), reading)
        self._features = schema.display_names
        self._kinds: dict[str, Kind] = dict(zip(self._features, schema.kinds, strict=True))
        self._levels = {
            self._features[place]: KnownLevels(levels, self._keeps_case(self._features[place]))
            for place, levels in schema.levels.items()
        }
        self._zoned = {self._features[place] for place in schema.zones or {}}
        self._finds_unseen_strange = getattr(model, "_finds_unseen_strange", False)
        self._classes: list[Level] = []
        self._target = self._add_target(target, getattr(model, "classes_", None))
        # A prediction is given for every row, but a total is not scored.
        self._drops_totals = bool(target) and not (options.keep_totals or reading.is_first_revision)
        self._weights = weights
        if weights:
            self._kinds.setdefault(weights, "number")
        self._file = open_file(
            path,
            options,
            self.notes,
            wanted=self._kinds,
            trained_on=reading,
            stream=stream and not self._drops_totals,
            keep_empty=not target,
        )
        self._keep = self._file.find_listed(keep)
        self._groups = groups and self._file.find([groups])[0]
        self._sources = dict(zip(self._kinds, self._find_sources(schema, path), strict=True))
        self._spellings: dict[str, Spelling] = {}

    def _keeps_case(self, name: str | None) -> bool:
        return self._options.keep_case or self._reading.spelling(name).keeps_case

    def _add_target(self, target: str | bool, classes: Array | None) -> str | None:
        if target is False:
            return None
        name = self._reading.target if target is True else target
        if name is None:
            raise ValueError(
                "The model was not fitted from a file, so it does not know its target. Give --target."
            )
        if name in self._kinds:
            raise ValueError(
                f"Column {quoted(name)} is one of the model's features, so it cannot be the target."
            )
        self._kinds[name] = "number" if classes is None else "category"
        if classes is not None:
            self._classes = list(map(as_level, classes.tolist()))
            self._levels[name] = KnownLevels(self._classes, self._keeps_case(self._reading.target))
        return name

    def _find_sources(self, schema: Schema, path: FilePath) -> list[str]:
        """The file's name for each feature, and then for the target and the weights."""
        file, reading, names = self._file, self._reading, list(self._kinds)
        lacks_target = not (file.has_header or reading.header) and len(file.names) == reading.width - 1
        if lacks_target and reading.target and not self._target:
            numbers = [str(number) for number in range(1, reading.width + 1) if str(number) != reading.target]
            source_of = dict(zip(numbers, file.names, strict=False))
            return file.find(source_of.get(name, name) for name in names)
        has_names = schema.names_are_text and (file.has_header or not reading.header)
        if has_names or (file.has_header and set(self._features) <= set(file.names)):
            return file.find(names)
        if file.may_lack_header:
            raise ValueError(f"{os.fspath(path)} cannot be read. {NO_HEADER_HINT}")
        target = file.find(names[len(self._features) :])
        others = [name for name in file.names if name not in target]
        if len(others) != len(self._features):
            others = [name for name in others if name not in self._keep]
        if len(others) != len(self._features):
            raise ValueError(
                "With no names to go by, columns are matched by position. The model has "
                f"{len(self._features)} features, but {os.fspath(path)} has {len(others)}."
            )
        return others + target

    def __iter__(self) -> Iterator[FileRows]:
        for block in [self._file.whole()] if self._drops_totals else self._file.blocks:
            if self._drops_totals and self._file.format != "parquet":
                block = self._without_totals(block)
            self.n_rows += len(block.rows)
            columns = self._convert(block)
            target = columns[self._target] if self._target else None
            features = as_categoricals((columns[name] for name in self._features), self._levels)
            self._far_values.add(columns, block.rows)
            yield FileRows(
                features,
                target,
                [block.cells[name] for name in self._keep],
                columns[self._weights] if self._weights else None,
                block.cells[self._groups] if self._groups else None,
            )
        self.notes.notices += [*self._noted.values(), *self._far_values.notices()]
        self.notes.warnings += [
            strays.warning(name, self._kinds[name]) for name, strays in self._strays.items()
        ]
        self.notes.notices += [
            f"Column {quoted(name)} has a level that training did not in {counted(count, 'row')}, such as "
            f"{quoted(self._examples[name])}.{self._fate_of_unseen(name)}"
            for name, count in self.unseen.most_common()
        ]

    def _fate_of_unseen(self, name: str) -> str:
        if name == self._target:
            return ""
        return " It counts as strange." if self._finds_unseen_strange else " It is read as missing."

    def whole(self) -> FileRows:
        """All the rows, less any that lack a wanted target. The kept columns are left out."""
        features, targets, _, weights, groups = zip(*self, strict=True)
        table = pl.concat(features, how="vertical_relaxed")
        target, *roles = (
            None
            if parts[0] is None
            else pl.concat([part.to_frame() for part in parts], how="vertical_relaxed").to_series()
            for parts in (targets, weights, groups)
        )
        if target is None or not (n_gaps := target.null_count()):
            return FileRows(table, target, [], *roles)
        self.notes.notices.append(f"Left out {counted(n_gaps, 'row')} with no {quoted(self._target)}.")
        has_target = target.is_not_null()
        roles = [None if column is None else column.filter(has_target) for column in roles]
        return FileRows(table.filter(has_target), target.drop_nulls(), [], *roles)

    def _without_totals(self, block: RowBlock) -> RowBlock:
        numeric = [name for name, kind in self._kinds.items() if kind == "number"]
        columns = [block.cells[self._sources[name]].alias(name) for name in numeric]
        values, _, forms = self._parse(columns, block.rows)
        numbers = {self._sources[name]: column.alias(self._sources[name]) for name, column in values.items()}
        spellings = {self._sources[name]: spelling for name, (_, spelling) in forms.items()}
        return without_totals(block, numbers, spellings, self.notes)

    def _convert(self, block: RowBlock) -> dict[str, pl.Series]:
        cells = {column.name: column for column in block.cells}
        columns, text = {}, []
        for name, kind in self._kinds.items():
            column = cells[self._sources[name]].alias(name)
            require_single(column)
            if name == self._target and not self._reading.is_first_revision:
                column = as_known_answers(column, self._classes)
            if kind == "category":
                columns[name] = self._match_levels(column)
            elif column.dtype in (pl.String, pl.Categorical, pl.Enum) or column.null_count() == len(column):
                text.append(column.cast(pl.String))
            else:
                columns[name] = (
                    without_codes(column, self._options.na) if column.dtype.is_numeric() else column
                )
        values, strays, forms = self._parse(text, block.rows)
        for name, found in strays.items():
            self._note_strays(name, found)
        for column in text:
            if column.name in self._zoned:
                values[column.name] = _with_zone(values[column.name], column)
            if (spelling := forms[column.name][1]).notations:
                self._note_notations(column, values[column.name], spelling)
        self._check_percent_signs(text, values, block.rows)
        return columns | values

    def _parse(
        self, columns: list[pl.Series], rows: Array
    ) -> tuple[dict[str, pl.Series], dict[str, Strays], Forms]:
        """A stray cell may be in a notation that training did not use."""
        self._settle_spellings(columns)
        forms = {column.name: (self._kinds[column.name], self._spelling(column.name)) for column in columns}
        values, strays = convert(columns, forms, self._options.na, rows)
        retried = [column for column in columns if column.name in strays and self._may_retry(column.name)]
        for column in retried:
            kind, spelling = forms[column.name]
            forms[column.name] = kind, spelling._replace(notations=notations.for_later_cells(kind, spelling))
            del strays[column.name]
        more_values, more_strays = convert(retried, forms, self._options.na, rows)
        return values | more_values, strays | more_strays, forms

    def _may_retry(self, name: str) -> bool:
        """A model of the first revision may have learnt such cells as gaps."""
        return not (self._reading.is_first_revision and self._reading.spelling(name).has_strays)

    def _note_notations(self, cells: pl.Series, values: pl.Series, spelling: Spelling) -> None:
        if cells.name not in self._noted and (text := notations.notice(cells, values, spelling.notations)):
            self._noted[cells.name] = text

    def _check_percent_signs(self, text: list[pl.Series], values: dict[str, pl.Series], rows: Array) -> None:
        ranges = self._reading.ranges
        columns = [column for column in text if column.name in ranges]
        for column in columns:
            if self._spelling(column.name).percent == "signed":
                percentages.refuse_missing_sign(values[column.name], column, ranges[column.name], rows)
        unsigned = [column for column in columns if not self._spelling(column.name).percent]
        for column in percentages.with_signs(unsigned):
            percentages.refuse_new_sign(column, ranges[column.name], rows)

    def _match_levels(self, column: pl.Series) -> pl.Series:
        levels, unseen = self._levels[column.name].match(column, self._options.na)
        if len(unseen):
            self.unseen[column.name] += len(unseen)
            self._examples.setdefault(column.name, unseen[0])
        return levels

    def _settle_spellings(self, columns: list[pl.Series]) -> None:
        """A later file may come from another program, so what it shows overrules training."""
        unsettled = [column for column in columns if column.name not in self._spellings]
        if not unsettled or not len(unsettled[0]):
            return
        marks = {self._options.decimal, *(one.decimal for one in self._reading.spellings.values())}
        has_commas = "," in marks or stack(unsettled).str.contains(",", literal=True).any()
        examined = [column for column in unsettled if has_commas or self._kinds[column.name] == "date"]
        examined = [in_usual_form(column, self._reading.spelling(column.name)) for column in examined]
        habits = Habits(self._file, self._options, gather_clues(examined, self._options.na))
        for name in (column.name for column in unsettled):
            self._spellings[name] = habits.spelling(name, self._kinds[name], self._reading.spelling(name))

    def _spelling(self, name: str) -> Spelling:
        return self._spellings.get(name) or self._reading.spelling(name)

    def _note_strays(self, name: str, found: Strays) -> None:
        if not self._reading.spelling(name).has_strays:
            raise ValueError(
                f"Column {quoted(name)} held {HELD[self._kinds[name]]} in training, but row {found.row} "
                f"holds {quoted(found.text)}. If that means missing, add --na "
                f"{shlex.quote(found.text[:60])}."
            )
        first = self._strays.get(name, found._replace(n_cells=0))
        self._strays[name] = first._replace(n_cells=first.n_cells + found.n_cells)


def _with_zone(times: pl.Series, text: pl.Series) -> pl.Series:
    """Times were taken to UTC if their text gave a zone. A model that had one must be told so."""
    gives_zone = text.str.contains(r"(?i):\d\d.*(?:z|utc|gmt|[-+]\d\d:?(?:\d\d)?)\s*$")
    return times.dt.replace_time_zone("UTC") if gives_zone.filter(times.is_not_null()).all() else times


def _with_training_options(options: FileOptions, reading: Reading) -> FileOptions:
    lacks_header = options.header is None and not options.header_row and not reading.header
    return dataclasses.replace(
        options,
        na=[*reading.na, *options.na],
        header=False if lacks_header else options.header,
        keep_totals=options.keep_totals or reading.keeps_totals,
    )
