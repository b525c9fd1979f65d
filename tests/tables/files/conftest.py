import csv
import dataclasses
import io

import pytest

import bagwood
from bagwood.tables.files.dataset import read_dataset
from bagwood.tables.files.options import FileOptions, Roles
from bagwood.tables.files.with_schema import FileWithSchema
from bagwood.tables.parse_settings import Reading, Spelling
from bagwood.workflows.training_file import set_reading


@pytest.fixture
def write(tmp_path):
    """Saves rows, or text, as a CSV file."""

    def write_rows(rows, name="table.csv", **dialect):
        if not isinstance(rows, str):
            csv.writer(text := io.StringIO(), **dialect).writerows(rows)
            rows = text.getvalue()
        (tmp_path / name).write_bytes(rows.encode())
        return tmp_path / name

    return write_rows


@pytest.fixture
def fit(tmp_path):
    """A tree that is fitted to a file's column y as the command does it, then saved and loaded."""

    def fit_file(path, target="y", **options):
        data = read_dataset(path, Roles(target), FileOptions(**options))
        tree = bagwood.DecisionTreeRegressor if data.task == "regression" else bagwood.DecisionTreeClassifier
        model = tree().fit(data.features, data.target)
        set_reading(model, data.reading)
        bagwood.save(model, tmp_path / "model")
        return bagwood.load(tmp_path / "model")

    return fit_file


@pytest.fixture
def read_later(write):
    """The cells of a later file's column x, as a model reads them, and the notices."""

    def read(model, cells):
        file = FileWithSchema(write([["x"], *([cell] for cell in cells)], "later.csv"), model)
        return file.whole().features["x"].to_list(), file.notes.notices

    return read


@pytest.fixture
def first_release():
    """A tree that is fitted to a frame, with the record of its file in the form that version 0.1.0 stored."""

    def model_of(features, target, **spellings):
        stored = dataclasses.asdict(Reading(target="y", width=features.width + 1))
        for later_field in "ranges", "keeps_totals", "revision":
            del stored[later_field]
        first_fields = dict(zip(Spelling._fields[:5], Spelling(), strict=False))
        stored["spellings"] = {name: first_fields | fields for name, fields in spellings.items()}
        model = bagwood.DecisionTreeRegressor().fit(features, target)
        set_reading(model, Reading.from_json(stored))
        return model

    return model_of
