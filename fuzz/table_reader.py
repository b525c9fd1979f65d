"""Fuzz the table reader: the first reading of a file, and the reading of a later one by a model's schema.

An input is a recipe: a table, a way to write it, and perhaps some damage. A sound file must read as the
table that was written. A damaged one must give a table or a clear error. An input that starts with
a line feed is a file as it is.
"""

import csv
import dataclasses
import datetime
import gzip
import io
import random
import re
import sys
import tempfile
import traceback
import types
import warnings
import zipfile
from pathlib import Path

import atheris
import numpy as np
import polars as pl
import pyarrow.parquet
import xlsxwriter

import bagwood
from bagwood.runtime.messages import ArgumentError
from bagwood.tables.schema import align, learn_schema

with atheris.instrument_imports(include=["bagwood.tables.files"]):
    from bagwood.tables.files.dataset import read_dataset
    from bagwood.tables.files.options import FileOptions, Roles
    from bagwood.tables.files.read import opening
    from bagwood.tables.files.with_schema import FileWithSchema

CAPS = ["-rss_limit_mb=2500", "-malloc_limit_mb=1000", "-timeout=20", "-len_control=0", "-max_len=96"]
OWN_ERRORS = ValueError, ArgumentError
FOLDER = tempfile.TemporaryDirectory()
PATH = Path(FOLDER.name, "table")

# fmt: off
NAMES = ["size", "Größe", "价格", "a b", 'the "n"', "*", "^x.*$", "cell", "column", "count"]
WORDS = [
    "red", "Köln", "北京", "São Paulo, SP", 'a "b" c', "two\nlines", "x;y", "a|b", "Nothing", "it's", "=A1",
    "#a",
]
ODD_CELLS = [
    "", " ", "\0", '"', '""', "\ufeff", "\u00a0", "\r", "\x1f", "\\", ",", ";", "\t", "NA", "-", "Total",
    "```", "inf", "-inf", "nan", "1e999", "1e-999", "-0", "007", "9" * 19, "9" * 400, "1,234", "1.234,5",
    "(1.5)", "5%", "\u0661\u0662\u0663", "\uff11", "²", "12 mm", "true", "9999-12-31 23:59:59-99:99",
    "0000-00-00", "2024-02-30", "31/12/24", "01/02/03", "9999:59:59", "24:00", "45000",
    "2024-01-31T10:00:60Z", "\u0661/\u0662/2024", "1:00 pm", "x" * 200_000,
]
ODD_BYTES = [
    b"", b"\0", b"\xff", b"\xff\xff\xff\x7f", b"\xff" * 9, b'"', b"\n", b",", b"\r", b"9" * 7, b"<", b"-",
]
ODD_XML = [
    b"XFD1048576", b"A1048576", b"A0", b"1", b"ZZZZZZZ99999999999", b"4000000000", b"-1", b"1e400", b"", b"e",
]
ODD_TYPES = [
    pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(38, 9), pl.Boolean, pl.Binary, pl.String, pl.Null,
    pl.Date, pl.Datetime("ns", "Asia/Tokyo"), pl.Datetime("ms"), pl.Time, pl.Duration("ms"),
]
# fmt: on
_DAY = datetime.datetime(1995, 1, 1)
MAKERS = {
    "whole": lambda rng: rng.randint(-500, 10 ** rng.randint(1, 12)),
    "fraction": lambda rng: rng.randint(-9999, 9999) + rng.choice([0.5, 0.25, 0.0625]),
    "tiny": lambda rng: float(f"{rng.uniform(1, 9):.12f}e{rng.randint(-30, -1)}"),
    "truth": lambda rng: rng.random() < 0.5,
    "word": lambda rng: rng.choice(WORDS),
    "code": lambda rng: f"0{rng.randint(0, 30)}",
    "date": lambda rng: _DAY.date().replace(rng.randint(1970, 2040), rng.randint(1, 12), rng.randint(13, 28)),
    "moment": lambda rng: (
        _DAY + datetime.timedelta(days=rng.randint(0, 9999), seconds=rng.randint(1, 86_399))
    ),
}


def make_table(choose, rng):
    """Columns by name. The first column and the first row have no missing values, so that no row is empty."""
    n_rows = choose([1, 2, 3, 12, 12, 12, 70, 2100])
    missing_rate = choose([0, 0, 0.1, 0.6])
    names = rng.sample(NAMES, choose([2, 3, 3, 6]))
    kinds = ["whole", *(choose(list(MAKERS)) for _ in names[1:])]

    def make_cell(kind, row, place):
        is_missing = row > 0 and place > 0 and rng.random() < missing_rate
        return None if is_missing else MAKERS[kind](rng)

    return {
        name: [make_cell(kind, row, place) for row in range(n_rows)]
        for place, (name, kind) in enumerate(zip(names, kinds, strict=True))
    }


def as_rows(table):
    return [list(table), *map(list, zip(*table.values(), strict=True))]


def as_csv(choose, table):
    separator = choose(",,;\t|")
    missing_word = choose(["", "", "NA", "?", "null"])
    decimal_mark = choose(".." if separator == "," else "..,")
    date_form = choose(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"])

    def spell(cell):
        if cell is None:
            return missing_word
        if isinstance(cell, float):
            return repr(cell).replace(".", decimal_mark)
        return cell.strftime(date_form) if type(cell) is datetime.date else cell

    text = io.StringIO()
    quoting = choose([csv.QUOTE_MINIMAL] * 3 + [csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=choose(["\n", "\r\n"]))
    writer.writerows([spell(cell) for cell in row] for row in as_rows(table))
    text = text.getvalue().rstrip("\r\n") + choose(["", "\n", "\n", "\r\n\r\n"])
    return text.encode(choose(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))


def as_workbook(choose, table):
    top = choose([0, 0, 2])
    left = choose([0, 0, 1])
    options = {"in_memory": True, "strings_to_formulas": False, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with xlsxwriter.Workbook(file := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(as_rows(table)):
            sheet.write_row(top + number, left, row)
    return file.getvalue()


def as_parquet(choose, table):
    frame = pl.DataFrame(table, strict=False)
    file = io.BytesIO()
    compression = choose(["snappy", "zstd", None])
    size = choose([5, 5000]) + frame.height // 9
    if choose([True, False]):
        frame.write_parquet(file, compression=compression or "uncompressed", row_group_size=size)
    else:
        pyarrow.parquet.write_table(frame.to_arrow(), file, compression=compression, row_group_size=size)
    return file.getvalue()


WRITERS = [as_csv, as_csv, as_csv, lambda *table: gzip.compress(as_csv(*table)), as_workbook, as_parquet]


def change_bytes(choose, rng, content):
    for _ in range(choose([1, 1, 2, 5])):
        place = rng.randrange(len(content) + 1)
        patch = choose([*ODD_BYTES, rng.randbytes(1), rng.randbytes(1)])
        rest = content[place + len(patch) :] if patch else b""  # An empty patch cuts the file short.
        content = content[:place] + patch + rest
    return content


def change_workbook(choose, rng, content):
    """Damage to the archive fails its checksum, so the parts inside it are changed too."""
    with zipfile.ZipFile(io.BytesIO(content)) as book, zipfile.ZipFile(file := io.BytesIO(), "w") as changed:
        chosen = choose(["sheet1.xml"] * 4 + ["sharedStrings.xml", "styles.xml", "workbook.xml"])
        for name in book.namelist():
            part = book.read(name)
            if name.endswith(chosen):
                value = rng.choice(list(re.finditer(rb'(?<==")[^"]*|(?<=<v>)[^<]*', part)))
                swapped = part[: value.start()] + choose(ODD_XML) + part[value.end() :]
                part = choose([swapped, swapped, change_bytes(choose, rng, part)])
            changed.writestr(name, part)
    return file.getvalue()


def damaged_file(choose, rng, table):
    write = choose(WRITERS)
    how = choose(["cells", "cells", "inside", "bytes"])
    if how == "cells" and write is as_parquet:
        numbers = pl.Series(
            [choose([0, 1, -1, 2**40, 2**63 - 1]) or None for _ in range(len(as_rows(table)) - 1)],
            dtype=pl.Int64,
        )
        numbers = numbers.scatter(0, choose([3, -(2**62)]))
        odd = numbers.cast(choose(ODD_TYPES), strict=False)
        odd = choose([odd, odd, odd, odd.reshape((-1, 1)), odd.to_frame("part").to_struct()])
        pl.DataFrame(table | {choose([*table, ""]): odd}).write_parquet(file := io.BytesIO())
        return file.getvalue()
    if how == "cells":
        table = {name: list(cells) for name, cells in table.items()}
        cells = choose(list(table.values()))
        odd = [choose(ODD_CELLS) for _ in range(choose([1, 2, 3]))]
        for row in rng.sample(range(len(cells)), min(len(cells), choose([1, 3, 70]))):
            cells[row] = rng.choice(odd)
        return write(choose, table)
    content = write(choose, table)
    if how == "inside" and write is as_workbook:
        return change_workbook(choose, rng, content)
    return change_bytes(choose, rng, content)


def unless_refused(call, *arguments, **named):
    """Only an error that bagwood raises on purpose is clear, and not a library's with a name in front."""
    try:
        return call(*arguments, **named)
    except ValueError as error:
        for link in error, error.__cause__:
            if type(link) in OWN_ERRORS:
                last = traceback.extract_tb(link.__traceback__)[-1]
                if not (last.filename.startswith(bagwood.__path__[0]) and last.line.startswith("raise ")):
                    raise
        if type(error) not in OWN_ERRORS:
            raise
        return None


def model_of(dataset):
    """All that the reader asks of a model."""
    schema, _ = learn_schema(dataset.features)
    return types.SimpleNamespace(schema_=dataclasses.replace(schema, reading=dataset.reading))


def read_later(model, **settings):
    blocks = [rows.features for rows in FileWithSchema(PATH, model, **settings) if rows.features.height]
    return [row for block in blocks for row in align(model.schema_, block, "model").tolist()]


def check_sound_file(choose, rng, table):
    PATH.write_bytes(choose(WRITERS)(choose, table))
    assert {column.name.strip(): column.to_list() for column in bagwood.read_table(PATH)} == table
    dataset = unless_refused(read_dataset, PATH)
    if not dataset:
        return  # Every column may be of no use.
    model = model_of(dataset)
    write = choose(WRITERS)
    rows = rng.choices(range(dataset.features.height), k=choose([1, 2, 30]))
    if len(rows) > 2:  # A row of nothing but missing values keeps its place.
        rows[rng.randrange(len(rows) - 1)] = None
    later = {
        name: [row if row is None else table[name][row] for row in rows]
        for name in rng.sample(list(table), len(table))
    }
    PATH.write_bytes(write(choose, later))
    expected = pl.DataFrame({name: later[name.strip()] for name in model.schema_.names})
    np.testing.assert_array_equal(read_later(model), align(model.schema_, expected, "model"))


def check_any_file(choose, content, table):
    PATH.write_bytes(as_parquet(choose, table))
    trained_on = unless_refused(read_dataset, PATH, Roles(categorical=[choose(list(table))] * choose([0, 1])))
    PATH.write_bytes(content)
    options = choose(
        [{}] * 5
        + [{"header": False}, {"header_row": 2}, {"na": ["-1", "x"]}, {"decimal": ","}, {"separator": " "}]
    )
    name = choose(list(table))
    roles = choose([{}, {"target": name}, {"numeric": [name]}, {"groups": name}, {"weights": name}])
    dataset = unless_refused(read_dataset, PATH, Roles(**roles), FileOptions(**options))
    if dataset:
        assert len(dataset.rows) == dataset.features.height
        model_of(dataset)
    if trained_on:
        unless_refused(read_later, model_of(trained_on), options=FileOptions(**options))


def try_input(data):
    recipe = atheris.FuzzedDataProvider(data)
    rng = random.Random(data)

    def choose(choices):
        number = recipe.ConsumeIntInRange(0, 255) if recipe.remaining_bytes() else rng.randrange(256)
        return choices[number % len(choices)]

    is_sound = choose([True, False, False])
    table = make_table(choose, rng)
    # Small blocks put many boundaries in a small file. A long file gets larger ones, to stay quick.
    block_size = choose([40, 300, 1 << 21])
    n_rows = len(as_rows(table))
    if n_rows > 20:
        block_size += 20 * n_rows
    opening._CHARACTERS_IN_A_BLOCK = block_size
    if data.startswith(b"\n"):
        check_any_file(choose, data[1:], table)
    elif is_sound:
        check_sound_file(choose, rng, table)
    else:
        check_any_file(choose, damaged_file(choose, rng, table), table)


if __name__ == "__main__":
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", UserWarning)
    atheris.Setup([sys.argv[0], *CAPS, *sys.argv[1:]], try_input)
    atheris.Fuzz()
