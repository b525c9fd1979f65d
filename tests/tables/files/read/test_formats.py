"""However a table was saved, it reads as the same frame."""

import csv
import datetime
import gzip
import io
import os
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter
import xlwt
from polars.testing import assert_frame_equal

from bagwood import read_table
from bagwood.tables.files.options import FileOptions, Notes
from bagwood.tables.files.read import opening

TABLE = pl.DataFrame(
    {
        "city": ["Zürich", "São Paulo, SP", 'The "Big" Apple', "Köln", None, "Besançon"],
        "rent": [1250.5, 980.25, None, 1100.0, 45.125, 12345.75],
        "rooms": [1, 2, 3, 4, 2, 3],
        "since": [datetime.date(2024, month, 10 + month) for month in range(1, 7)],
    }
)
ROWS = [TABLE.columns, *map(list, TABLE.rows())]


def as_text(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def read(tmp_path, content, **options):
    path = tmp_path / "[a] table*.CSV"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, **options)


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


FORMS = {
    "plain": as_text(),
    "semicolons": as_text(delimiter=";"),
    "tabs": as_text(delimiter="\t"),
    "bars": as_text(delimiter="|"),
    "windows": as_text(lineterminator="\r\n").encode("utf-8-sig"),
    "old mac": as_text(lineterminator="\r"),
    "utf-16": as_text(delimiter="\t").encode("utf-16"),
    "gzip": gzip.compress(as_text().encode()),
    "padded with NUL": as_text().replace("Köln", "Köln\0"),
    "all quoted": as_text(quoting=csv.QUOTE_ALL),
    "spaces after commas": as_text(delimiter="|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "separator line": "sep=;\n" + as_text(delimiter=";"),
    "title": as_text([["Rents, by city"], [], *ROWS]),
    "export details": as_text([["Exported", "2024-05-01"], ["Rows", 6], *ROWS]),
    "group names": as_text([["Place", "Flat", "", ""], *ROWS]),
    "units": as_text([ROWS[0], ["", "EUR", "count", ""], *ROWS[1:]]),
    "total and footnote": as_text([*ROWS, ["Total", 15721.625, 15, ""], [], ["Source: a survey"]]),
    "empty rows": as_text([[], *ROWS[:3], [], ["  "], [""] * 4, *ROWS[3:], [""] * 4]),
    "empty columns": as_text([["", *row, "", ""] for row in ROWS]),
    "separator after data": as_text([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "spaces around names": as_text([[f" {name} " for name in ROWS[0]], *ROWS[1:]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_text_gives_the_clean_table(form, tmp_path):
    assert_frame_equal(read(tmp_path, FORMS[form]), TABLE)


def test_parquet_and_workbooks_give_the_clean_table(tmp_path):
    TABLE.write_parquet(tmp_path / "[a].data")
    assert_frame_equal(read_table(tmp_path / "[a].data"), TABLE)
    offset = [["Rents"], [], *([None, *row] for row in ROWS)]
    assert_frame_equal(
        read_table(write_workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=offset)), TABLE
    )
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for number, row in enumerate(ROWS):
        for place, cell in enumerate(row):
            sheet.write(
                number, place, cell, xlwt.easyxf(num_format_str="D-MMM-YY" if place == 3 else "general")
            )
    book.save(tmp_path / "a.xls")
    assert_frame_equal(read_table(tmp_path / "a.xls"), TABLE)


def test_a_workbooks_numbers_keep_every_digit_and_its_codes_their_zeros(tmp_path):
    rows = [["x", "code"], [1e-12, "007"], [0.1234567890123, 7], ["?", "07"]]
    table = read_table(write_workbook(tmp_path / "a.xlsx", data=rows))
    assert table.rows() == [(1e-12, "007"), (0.1234567890123, "7"), (None, "07")]


def test_a_sheet_and_a_header_row_can_be_chosen(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", first=ROWS, Second=[[], ["a", "b"], ["c", "d"], [1, 2]])
    assert read_table(path, sheet="second").columns == read_table(path, sheet=2).columns == ["a", "b"]
    assert read_table(path, sheet=2, header_row=3).columns == ["c", "d"]
    with pytest.raises(ValueError, match=r"no sheet 'third'\. It has 'first', 'Second'"):
        read_table(path, sheet="third")


def test_the_separator_the_encoding_and_no_header_can_be_given(tmp_path):
    table = read(tmp_path, "é:1\nü:2\n".encode("cp850"), separator=":", encoding="cp850", header=False)
    assert table.to_dict(as_series=False) == {"1": ["é", "ü"], "2": [1, 2]}


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_the_first_letter_beyond_ascii_may_come_late(encoding, tmp_path):
    text = "a,b\n" + "plain,1\n" * 50_000 + "这是一个中文的句子,2\n我们的数据在这里,3\n"
    assert read(tmp_path, text.encode(encoding))["a"][-1] == "我们的数据在这里"


def test_loose_quotes_row_labels_and_repeated_names(tmp_path):
    assert read(tmp_path, 'a,b\n5" pipe,1\n6" pipe,2\nvalve,3\n')["a"].to_list() == [
        '5" pipe',
        '6" pipe',
        "valve",
    ]
    assert read(tmp_path, "a\tb\nr1\t1\t2\nr2\t3\t4\n").row(0, named=True) == {
        "column 1": "r1",
        "a": 1,
        "b": 2,
    }
    with pytest.warns(UserWarning, match="same name"):
        assert read(tmp_path, "a,a,b,a\n1,2,3,4\n").columns == ["a", "a (2)", "b", "a (3)"]


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="no names for pipes")
def test_a_pipe_is_read():
    reader, writer = os.pipe()
    os.write(writer, as_text().encode())
    os.close(writer)
    assert_frame_equal(read_table(f"/dev/fd/{reader}"), TABLE)
    os.close(reader)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("a,b\n" + "1,2\n" * 3 + "1,2,3\n", "row 5 has 3 cells"),
        ("a,b\n" + "1,2\n" * 3000 + "1,2,3\n", "row 3002 has 3 cells"),
        ("a,b\n" + "1,2\n" * 3000 + '1,"2\n3,4\n', "row 3002 has a quoted cell"),
        (bytes(range(256)) * 9, "not text"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (gzip.compress(as_text().encode())[:-20], "cut short"),
    ],
    ids=range(8),
)
def test_a_broken_file_is_refused_by_name(content, message, tmp_path):
    with pytest.raises(ValueError, match=f"table.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize("seed", range(4))
def test_blocks_hold_the_cells_that_were_written(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "_CHARACTERS_IN_A_BLOCK", 100)
    rng = np.random.default_rng(seed)
    letters = ["a", "é", '"', ",", "\n", "1"] + [" "] * (seed % 2)
    rows = [(str(row), "x" + "".join(rng.choice(letters, 5)), "y") for row in range(200)]
    (tmp_path / "a.csv").write_text(as_text([["a", "b", "c"], *rows]), "utf-8")
    file = opening.open_file(tmp_path / "a.csv", FileOptions(separator=","), Notes(), stream=True)
    cells, numbers = file.whole()
    assert cells.rows() == rows
    assert numbers.tolist() == list(range(2, 202))


def test_a_name_like_a_pattern_is_only_a_name(tmp_path):
    pl.DataFrame({"^x$": [1, 2], "*": ["a", "b"]}).write_parquet(tmp_path / "a.parquet")
    for table in read(tmp_path, "^x$,*\n1,a\n2,b\n"), read_table(tmp_path / "a.parquet"):
        assert table.to_dict(as_series=False) == {"^x$ ": [1, 2], "*": ["a", "b"]}


def test_a_very_long_word_is_read_at_once(tmp_path):
    word = "x" * 200_000
    assert read(tmp_path, f"a,b\n{word},1\ny\n").rows() == [(word, 1), ("y", None)]


def test_dates_beyond_the_calendar_are_missing(tmp_path):
    pl.DataFrame({"at": pl.Series([0, 2**62]).cast(pl.Datetime("ms"))}).write_parquet(tmp_path / "a.parquet")
    with pytest.warns(UserWarning, match="9999 became missing in 'at'"):
        assert read_table(tmp_path / "a.parquet")["at"].to_list() == [datetime.datetime(1970, 1, 1), None]
    with pytest.warns(UserWarning, match="2 other cells became missing"):
        table = read(tmp_path, "at\n" + "2024-01-31\n" * 30 + "0000-01-01\n9999-12-31 23:00:00-05:00\n")
    assert table["at"].to_list()[-3:] == [datetime.date(2024, 1, 31), None, None]


def test_a_small_file_cannot_ask_for_a_huge_table(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for place in "A1", "A2", "XFD1048576":
            sheet.write(place, 1)
    with pytest.raises(ValueError, match="column XFD and row 1048576"):
        read_table(tmp_path / "a.xlsx")
    for first in "a", 'a, "b"':
        with pytest.raises(ValueError, match="most have hardly any"):
            read(tmp_path, first + "," * 5000 + "\n1" * 500_000, separator=",")


def test_a_workbook_that_declares_billions_of_texts_is_refused(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", data=ROWS)
    with zipfile.ZipFile(path) as book, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as changed:
        for name in book.namelist():
            changed.writestr(name, book.read(name).replace(b'uniqueCount="', b'uniqueCount="400000000'))
    with pytest.raises(ValueError, match="declares more texts"):
        read_table(tmp_path / "b.xlsx")
