"""A model that version 0.1.0 saved meets later files as it met its training file."""

import polars as pl
import xlsxwriter

from bagwood.tables.files.with_schema import FileWithSchema

Y = [0.5, 1.5, 2.5]


def test_its_stray_cells_stay_missing_and_its_unit_stays_off(first_release, read_later):
    numbers = pl.DataFrame({"x": [1.0, 2.0, 3.0]})
    with_strays = first_release(numbers, Y, x={"has_strays": True})
    assert read_later(with_strays, ["<0.5", "$ -", "4.1k", "2"])[0] == [None, None, None, 2]
    assert read_later(first_release(numbers, Y, x={"unit": "万"}), ["4.1万"])[0] == [4.1]
    assert read_later(first_release(numbers, Y), ["500", "5%"]) == ([500, 0.05], [])


def test_its_months_stay_levels(first_release, read_later):
    model = first_release(pl.DataFrame({"x": ["May-23", "Jun-23", "Jul-23"]}), Y)
    assert read_later(model, ["Jun-23"])[0] == ["Jun-23"]


def test_its_header_has_one_row_and_its_totals_are_scored(first_release, write):
    model = first_release(pl.DataFrame({"Boys": [1, 2, 3], "Girls": [4, 5, 6]}), Y)
    path = write("Site,Pupils,\n,Boys,Girls\na,1,2\nb,3,4\n")
    assert FileWithSchema(path, model).whole().features.rows() == [(1, 2), (3, 4)]
    path = write("Site,Boys,Girls,y\na,10,20,1.5\na,30,40,2.5\na,50,70,3.5\nRazem,90,130,7.5\n")
    assert len(FileWithSchema(path, model, target=True).whole().target) == 4


def test_its_merged_cells_stay_missing_and_its_long_durations_levels(first_release, tmp_path):
    spans = ["12:00:00", "1900-01-02 06:00:00", "1900-03-01"]
    model = first_release(pl.DataFrame({"plot": ["wet", None, None], "worked": spans}), Y)
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["plot", "worked"])
        sheet.merge_range(1, 0, 3, 0, "wet")
        sheet.write_column(1, 1, [0.5, 2.25, 61], book.add_format({"num_format": "[h]:mm"}))
    assert FileWithSchema(path, model).whole().features.rows() == list(
        zip(["wet", None, None], spans, strict=True)
    )
