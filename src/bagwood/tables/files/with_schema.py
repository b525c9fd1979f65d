"""Read a later file by a model's schema: find the model's columns in it, and give their rows in blocks."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.infer.categoricals import as_categoricals
from bagwood.tables.files.infer.classes import as_known_classes
from bagwood.tables.files.infer.events import read_events
from bagwood.tables.files.infer.ranges import FarValues
from bagwood.tables.files.infer.target import check_times
from bagwood.tables.files.later_values import LaterValueParser
from bagwood.tables.files.options import FileOptions, Notes, counted, quoted
from bagwood.tables.files.parse.columns import require_single, without_codes
from bagwood.tables.files.parse.known_levels import KnownLevels
from bagwood.tables.files.read.data_rows import RowBlock
from bagwood.tables.files.read.named_columns import NO_HEADER_HINT
from bagwood.tables.files.read.opening import FilePaths, name_of, open_file
from bagwood.tables.files.summary_rows.search import without_totals
from bagwood.tables.parse_settings import Reading, Spelling
from bagwood.tables.schema import Schema
from bagwood.tables.values import Kind, Level, as_level


class FileRows(NamedTuple):
    features: pl.DataFrame  # under the model's names, in its order
    target: pl.Series | None = None
    kept: Sequence[pl.Series] = ()  # as the file has them
    weights: pl.Series | None = None
    groups: pl.Series | None = None
    events: pl.Series | None = None
    rows: Array | None = None  # their numbers in the file

    @property
    def y(self) -> pl.Series | pl.DataFrame | None:
        """As an estimator takes it."""
        return self.target if self.events is None else pl.DataFrame([self.events, self.target])


class FileWithSchema:
    """Iterate over it for blocks of `FileRows`. After that, `notes` and `unseen` say what they held.

    `target` is a column's name, or True for the one that the model was fitted to. `weights`,
    `groups` and `event` name columns too, and `positive` is the value that means an event.
    `scores_unseen` says that the model takes an unseen level as a sign of an
    outlier, and not as a missing value.
    """

    def __init__(
        self,
        path: FilePaths,
        model: Any,
        options: FileOptions | None = None,
        *,
        target: str | bool = False,
        keep: Sequence[str] = (),
        keep_all: bool = False,
        weights: str | None = None,
        groups: str | None = None,
        event: str | None = None,
        positive: str | None = None,
        stream: bool = True,
        scores_unseen: bool = False,
    ) -> None:
        schema: Schema = model.schema_
        reading = schema.reading or Reading()
        options = _with_training_options(options or FileOptions(), reading)
        self._reading = reading
        self._options = options

        # What has been read so far.
        self.notes = Notes()
        self.n_rows = 0
        self.unseen: Counter[str] = Counter()  # by column, the rows whose level training did not hold
        self._unseen_examples: dict[str, str] = {}
        self._far_values = FarValues(reading.ranges)

        # The columns to convert, under the model's names: the features, then any target and weights.
        self._features = schema.display_names
        self._kinds: dict[str, Kind] = dict(zip(self._features, schema.kinds, strict=True))
        self._levels = {
            self._features[place]: KnownLevels(levels, self._keeps_case(self._features[place]))
            for place, levels in schema.levels.items()
        }
        self._scores_unseen = scores_unseen
        self._classes: list[Level] = []
        self._target = self._add_target(target, getattr(model, "classes_", None))
        self._weights = weights
        if weights:
            self._kinds.setdefault(weights, "number")

        # A prediction is given for every row, but a total is not scored.
        keeps_totals = options.keep_totals or reading.is_first_revision
        self._drops_totals = bool(target) and not keeps_totals
        self.file = open_file(
            path,
            options,
            self.notes,
            wanted=self._kinds,
            trained_on=reading,
            stream=stream and not self._drops_totals,
            keep_empty=not target,
        )
        self._named_to_keep = self.file.find_listed(keep)
        self.kept_names = self.file.names if keep_all else self._named_to_keep
        self._groups = self.file.find([groups])[0] if groups else None
        self._event = self.file.find([event])[0] if event else None
        is_as_in_training = positive is None and event == reading.event
        self._positive = reading.event_value if is_as_in_training else positive
        self._censored = reading.censored_value if is_as_in_training else None
        self._name_in_file = dict(zip(self._kinds, self._find_columns(schema, path), strict=True))
        zoned = {self._features[place] for place in schema.zones or {}}
        self._parser = LaterValueParser(self.file, options, reading, self._kinds, zoned)

    def __iter__(self) -> Iterator[FileRows]:
        for block in self._data_blocks():
            self.n_rows += len(block.rows)
            columns = self._convert(block)
            self._far_values.add(columns, block.rows)
            events = None
            if self._event and self._target:
                check_times(columns[self._target], block.rows)
                events, _ = read_events(
                    block.cells[self._event], self._positive, self._options.na, block.rows, self._censored
                )
            yield FileRows(
                features=as_categoricals((columns[name] for name in self._features), self._levels),
                target=columns[self._target] if self._target else None,
                kept=[block.cells[name] for name in self.kept_names],
                weights=columns[self._weights] if self._weights else None,
                groups=block.cells[self._groups] if self._groups else None,
                events=events,
                rows=block.rows,
            )
        self.notes.notices += self._parser.notices()
        self.notes.notices += self._far_values.notices()
        self.notes.notices += [
            self._describe_unseen(name, count) for name, count in self.unseen.most_common()
        ]
        self.notes.warnings += self._parser.warnings()

    def spellings(self) -> dict[str, Spelling]:
        """How the features that are not categories were written, once the file is read."""
        return {name: self._parser.spelling(name) for name in self._features}

    def whole(self) -> FileRows:
        """All the rows, less any that lack a wanted target. The kept columns are left out."""
        blocks = list(self)
        features = pl.concat([block.features for block in blocks], how="vertical_relaxed")
        target = _concatenated([block.target for block in blocks])
        weights = _concatenated([block.weights for block in blocks])
        groups = _concatenated([block.groups for block in blocks])
        rows = np.concatenate([block.rows for block in blocks if block.rows is not None])
        if target is not None and target.null_count():
            left_out = counted(target.null_count(), "row")
            self.notes.notices.append(f"Left out {left_out} with no {quoted(self._target)}.")
            has_target = target.is_not_null()
            features = features.filter(has_target)
            target = target.drop_nulls()
            rows = rows[has_target.to_numpy()]
            weights = None if weights is None else weights.filter(has_target)
            groups = None if groups is None else groups.filter(has_target)
        events = _concatenated([block.events for block in blocks])  # With these, no row lacks its target.
        return FileRows(
            features=features, target=target, weights=weights, groups=groups, events=events, rows=rows
        )

    def _keeps_case(self, name: str | None) -> bool:
        return self._options.keep_case or self._reading.spelling(name).keeps_case

    def _add_target(self, target: str | bool, classes: Array | None) -> str | None:
        """Add the target to the columns to convert, and give its name."""
        if target is False:
            return None
        name = self._reading.target if target is True else target
        if name is None:
            raise ArgumentError(
                "The model was not fitted from a file, so it does not know its target. Give ",
                argument("target"),
                ".",
            )
        if name in self._kinds:
            raise ValueError(
                f"Column {quoted(name)} is one of the model's features, so it cannot be the target."
            )
        if classes is None:
            self._kinds[name] = "number"
        else:
            self._kinds[name] = "category"
            self._classes = [as_level(label) for label in classes.tolist()]
            self._levels[name] = KnownLevels(self._classes, self._keeps_case(self._reading.target))
        return name

    def _find_columns(self, schema: Schema, path: FilePaths) -> list[str]:
        """The file's name for each column to convert."""
        file = self.file
        reading = self._reading
        neither_has_header = not file.has_header and not reading.header
        lacks_target = neither_has_header and len(file.names) == reading.width - (2 if reading.event else 1)
        if lacks_target and reading.target and not self._target:
            return self._find_around_absent_target()
        names_can_match = schema.names_are_text and (file.has_header or not reading.header)
        has_every_feature = file.has_header and set(self._features) <= set(file.names)
        if names_can_match or has_every_feature:
            return file.find(self._kinds)
        if file.may_lack_header:
            raise ArgumentError(f"{name_of(path)} cannot be read. ", NO_HEADER_HINT)
        return self._find_by_position(path)

    def _find_around_absent_target(self) -> list[str]:
        """Without a header, columns are named by number. Those after the target's place have moved up."""
        numbers = [str(number) for number in range(1, self._reading.width + 1)]
        trained_names = [name for name in numbers if name not in (self._reading.target, self._reading.event)]
        name_in_file = dict(zip(trained_names, self.file.names, strict=False))
        return self.file.find(name_in_file.get(name, name) for name in self._kinds)

    def _find_by_position(self, path: FilePaths) -> list[str]:
        """The target and the weights are still found by name. The other columns are the features."""
        n_features = len(self._features)
        by_name = self.file.find(list(self._kinds)[n_features:])
        features = [name for name in self.file.names if name not in (*by_name, self._event)]
        if len(features) != n_features:
            features = [name for name in features if name not in self._named_to_keep]
        if len(features) != n_features:
            raise ValueError(
                "With no names to go by, columns are matched by position. The model has "
                f"{n_features} features, but {name_of(path)} has {len(features)}."
            )
        return features + by_name

    def _data_blocks(self) -> Iterator[RowBlock]:
        if not self._drops_totals:
            yield from self.file.blocks
        elif self.file.format == "parquet":
            yield self.file.whole()
        else:
            yield self._without_totals(self.file.whole())

    def _without_totals(self, block: RowBlock) -> RowBlock:
        in_file = self._name_in_file
        numeric = [name for name, kind in self._kinds.items() if kind == "number"]
        parsed = self._parser.parse([block.cells[in_file[name]].alias(name) for name in numeric], block.rows)
        numbers = {in_file[name]: column.alias(in_file[name]) for name, column in parsed.values.items()}
        spellings = {in_file[name]: spelling for name, spelling in parsed.spellings.items()}
        return without_totals(block, numbers, spellings, self.notes)

    def _convert(self, block: RowBlock) -> dict[str, pl.Series]:
        cells = {column.name: column for column in block.cells}
        converted = {}
        text = []
        for name, kind in self._kinds.items():
            column = cells[self._name_in_file[name]].alias(name)
            require_single(column)
            if name == self._target and not self._reading.is_first_revision:
                column = as_known_classes(column, self._classes)
            if kind == "category":
                converted[name] = self._match_levels(column)
            elif column.dtype in (pl.String, pl.Categorical, pl.Enum) or column.null_count() == len(column):
                text.append(column.cast(pl.String))
            elif column.dtype.is_numeric():
                converted[name] = without_codes(column, self._options.na)
            else:
                converted[name] = column
        return converted | self._parser.parse_and_check(text, block.rows)

    def _match_levels(self, column: pl.Series) -> pl.Series:
        levels, unseen = self._levels[column.name].match(column, self._options.na)
        if len(unseen):
            self.unseen[column.name] += len(unseen)
            self._unseen_examples.setdefault(column.name, unseen[0])
        return levels

    def _describe_unseen(self, name: str, count: int) -> str:
        finding = (
            f"Column {quoted(name)} has a level that training did not in {counted(count, 'row')}, such as "
            f"{quoted(self._unseen_examples[name])}."
        )
        if name == self._target:
            return finding
        treatment = "It counts as strange." if self._scores_unseen else "It is read as missing."
        return f"{finding} {treatment}"


def _concatenated(parts: Sequence[pl.Series | None]) -> pl.Series | None:
    """Blocks may differ in their types, which only frames can reconcile."""
    frames = [part.to_frame() for part in parts if part is not None]
    return pl.concat(frames, how="vertical_relaxed").to_series() if frames else None


def _with_training_options(options: FileOptions, reading: Reading) -> FileOptions:
    lacks_header = options.header is None and not options.header_row and not reading.header
    return dataclasses.replace(
        options,
        na=[*reading.na, *options.na],
        header=False if lacks_header else options.header,
        keep_totals=options.keep_totals or reading.keeps_totals,
    )
