"""Merged cells, headers of two rows, durations, hidden sheets and errors."""

import zipfile
from datetime import timedelta

import pytest
import xlsxwriter
import xlwt

from bagwood import read_table
from bagwood.tables.files.dataset import read_dataset
from bagwood.tables.files.options import Roles
from bagwood.tables.files.with_schema import FileWithSchema

DATA = [["abc"[row % 3], row * 7 % 11, row * 5 % 13, row + 0.5] for row in range(12)]


@pytest.fixture
def workbook(tmp_path):
    def save(rows, merged=(), left=0):
        """`merged` has each range's top, left, bottom and right."""
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            for top, first, bottom, last in merged:
                sheet.merge_range(top, first + left, bottom, last + left, "")
            for number, row in enumerate(rows):
                sheet.write_row(number, left, row)
        return tmp_path / "a.xlsx"

    return save


@pytest.mark.parametrize("left", [0, 2])
def test_a_merged_cell_fills_its_range_but_titles_and_notes_do_not(left, workbook):
    rows = [["Trial"], ["plot", "a", "b"], ["wet", 1, 2], ["", 3, ""], ["", 5, 6], ["dry", 7, 9], ["", "", 4]]
    rows += [["", 2, 8], ["Total", "", 32], [], ["Source: our own"]]
    merged = [(0, 0, 0, 2), (2, 0, 4, 0), (3, 1, 3, 2), (5, 0, 6, 0), (8, 0, 8, 1), (10, 0, 10, 2)]
    table = read_table(workbook(rows, merged, left))
    assert table.to_dict(as_series=False) == {
        "plot": ["wet", "wet", "wet", "dry", "dry", None],
        "a": [1, 3, 5, 7, None, 2],
        "b": [2, 3, 6, 9, 4, 8],
    }


def test_an_old_workbooks_merged_cells_are_filled_too(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    sheet.write(0, 0, "plot")
    sheet.write_merge(1, 3, 0, 0, "wet")
    for row, cell in enumerate(["x", 1, 5, 2]):
        sheet.write(row, 1, cell)
    book.save(tmp_path / "a.xls")
    assert read_table(tmp_path / "a.xls").rows() == [("wet", 1), ("wet", 5), ("wet", 2)]


@pytest.mark.parametrize(
    ("upper", "lower", "names"),
    [
        ("Site,Pupils,,Mark", ",Boys,Girls,", "Site,Pupils Boys,Pupils Girls,Mark"),
        ("Site,Pupils,,Mark", ",2021,2022,", "Site,Pupils 2021,Pupils 2022,Mark"),
        (",Spring,,Autumn", "Site,Boys,Girls,Boys", "Site,Spring Boys,Spring Girls,Autumn Boys"),
        ("Site,2021,2021,2022", ",Boys,Girls,Boys", "Site,2021 Boys,2021 Girls,2022 Boys"),
        ("Where,Pupils,,", "Site,Boys,Girls,Mark", "Site,Boys,Girls,Mark"),
        ("Site,Boys,Girls,Mark", ",count,count,points", "Site,Boys,Girls,Mark"),
        ("Report,,,", ",Boys,Girls,Mark", "column 1,Boys,Girls,Mark"),
    ],
)
def test_two_rows_of_names_are_joined_where_one_is_not_enough(upper, lower, names, write, workbook):
    rows = [upper.split(","), lower.split(","), *DATA]
    for table in read_table(write(rows)), read_table(workbook(rows)):
        assert (table.columns, table.rows()) == (names.split(","), list(map(tuple, DATA)))


def test_a_first_row_of_data_is_not_joined_to_a_header_that_lacks_a_name(write):
    assert read_table(write([["Site", "Boys", "", "Mark"], *DATA])).height == len(DATA)
    assert read_table(write("a,b,,c\n,x,y,\nu,v,w,z\nu,x,w,z\n")).height == 3


@pytest.mark.parametrize(
    "rows",
    [
        ["well,iron,,tin,", "P,BDL,J,BDL,J", "Q,1.5,J,2.5,J", "P,3.5,J,4.5,J", "Q,5.5,J,6.5,J"],
        ["well,iron,,tin", "W1,BDL,low,BDL", "W2,1.5,2,2.5", "W3,3.5,4,4.5", "W4,5.5,6,6.5"],
        ["well,iron,,tin", "Ayr,<0.1,<0.2,<0.1", "Oban,1.5,2,2.5", "Wick,3.5,4,4.5", "Tain,5.5,6,6.5"],
        ["well,iron,,tin", "Ayr,high,x,low", "Oban,low,y,low", "Wick,high,y,high", "Tain,low,x,low"],
    ],
    ids=["flags", "numbered", "limits", "words"],
)
def test_a_first_row_of_words_is_data_if_it_is_like_the_others(rows, write):
    table = read_table(write("\n".join(rows)))
    assert (table.columns[:4], table.height) == (["well", "iron", "column 3", "tin"], 4)


def test_units_may_follow_a_header_of_two_rows(write):
    header = [["Site", "Spring", "", "Autumn"], ["", "Boys", "Girls", "Boys"], ["", "kg", "kg", "kg"]]
    table = read_table(write([*header, *DATA]))
    assert (table.columns[2], table.rows()) == ("Spring Girls", list(map(tuple, DATA)))


def test_merged_names_are_joined_over_text_too(workbook):
    rows = [["Site", "Head", ""], ["", "Name", "Title"], ["a", "Ann", "Dr"], ["b", "Bo", "Mr"]]
    table = read_table(workbook(rows, [(0, 0, 1, 0), (0, 1, 0, 2)]))
    assert table.columns == ["Site", "Head Name", "Head Title"]


def test_a_unique_part_names_its_column_and_later_files_are_joined_alike(write, fit):
    header = [["Site", "Spring", "", "Autumn"], ["", "Boys", "Girls", "Boys"]]
    path = write([*header, *DATA])
    data = read_dataset(path, Roles("autumn", drop=["Girls"]))
    assert (data.target.name, data.features.columns) == ("Autumn Boys", ["Site", "Spring Boys"])
    with pytest.raises(ValueError, match="no column 'Boys'"):
        read_dataset(path, Roles("Boys"))
    model = fit(path, "Autumn Boys")
    assert FileWithSchema(write([*header, DATA[1]]), model).whole().features.rows() == [tuple(DATA[1][:3])]


def test_durations_may_be_longer_than_a_day(tmp_path):
    spans = [timedelta(hours=hours, minutes=30) for hours in (2, 23, 24, 49, 1500, 20_000, -7)]
    spans.append(timedelta(days=1, seconds=1.25))
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "worked")
        days = [span / timedelta(days=1) for span in spans]
        sheet.write_column(1, 0, days, book.add_format({"num_format": "[h]:mm"}))
    assert read_table(tmp_path / "a.xlsx")["worked"].to_list() == spans


def test_a_hidden_sheet_is_read_only_on_request(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        hidden, shown = book.add_worksheet("lookup"), book.add_worksheet("data")
        for sheet, rows in (hidden, DATA), (shown, DATA[:5]):
            for number, row in enumerate([["s", "a", "b", "y"], *rows]):
                sheet.write_row(number, 0, row)
        shown.activate()
        hidden.hide()
    assert read_table(path).height == read_dataset(path, Roles("y")).features.height == 5
    assert read_table(path, sheet="lookup").height == len(DATA)


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!"])
def test_a_newer_error_is_missing(error, tmp_path, write):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["a", "b"], [1, 2], [3]]):
            sheet.write_row(number, 0, row)
        sheet.write_formula(2, 1, "=A1", None, "#REF!")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as book, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as changed:
        for name in book.namelist():
            changed.writestr(name, book.read(name).replace(b"#REF!", error.encode()))
    for path in tmp_path / "b.xlsx", write(f"a,b\n1,2\n3,{error}\n"):
        assert read_table(path).rows() == [(1, 2), (3, None)]
