"""Files past the limits of docs/limits.md are refused, and those within them are read."""

import csv
import gzip

import pytest
import xlsxwriter

from bagwood import read_table
from bagwood.tables.files.read import limits


def test_gzip_that_expands_a_thousandfold_is_refused(tmp_path):
    member = gzip.compress(b"1,2\n" * 2_500_000)
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(b"a,b\n") + member * 300)
    with pytest.raises(ValueError, match=r"a\.gz.*expands to over 250 MB.*unpack it first"):
        read_table(path)


def test_a_small_table_may_expand_as_much_as_it_likes(tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(b"a,b\n" + b"0,0\n" * 300_000))
    assert read_table(path).shape == (300_000, 2)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_endless_line_is_refused(pack, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(pack(b"a,b\n" + b"1," * 17_000_000))
    with pytest.raises(ValueError, match="a line of over 32 MB"):
        read_table(path)


def test_a_row_of_millions_of_cells_is_refused(write):
    with pytest.raises(ValueError, match="row 1 has over 1,000,000 cells"):
        read_table(write("1," * 2_000_000))


@pytest.mark.parametrize("n_before", [1, 100])
def test_a_huge_cell_is_refused_by_its_row(n_before, write):
    path = write("a,b\n" + "x,1\n" * n_before + "y" * (limits.LONGEST_CELL + 1) + ",2\n")
    with pytest.raises(ValueError, match=f"row {n_before + 2} has a cell of over 10 MB"):
        read_table(path)


def test_a_long_cell_is_read_and_the_callers_limit_stays(write):
    cell = "y" * 200_000
    path = write(f'a,b\n1, "{cell}"\n')  # The space before the quote needs Python's reader.
    previous = csv.field_size_limit(1000)
    try:
        assert read_table(path).rows() == [(1, cell)]
        assert csv.field_size_limit() == 1000
    finally:
        csv.field_size_limit(previous)


def test_a_workbook_that_repeats_a_huge_text_is_refused(tmp_path):
    def save(n_rows):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            book.add_worksheet().write_column(0, 0, ["note", *["x" * 32_000] * n_rows])
        return tmp_path / "a.xlsx"

    assert read_table(save(50)).height == 50
    with pytest.raises(ValueError, match=r"expands to over 250 MB.*save it as CSV"):
        read_table(save(8000))
