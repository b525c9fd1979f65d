"""Rows that go back to a spreadsheet, and several files or sheets as one table."""

import codecs
import datetime
import io

import openpyxl
import polars as pl
import pytest
import xlsxwriter
from running import as_json, refusal, succeed

import bagwood
from bagwood.tables.files import write_workbook
from bagwood.tables.files.write import write_marked_csv

TEXTS = ["=1+1", "{=A1}", "<r><t>x</t></r>", "http://a.example", "企鹅", " padded ", "a\nb", "12", "@a"]


@pytest.fixture
def model(write_rows, tmp_path):
    succeed("fit", write_rows("label"), "--target", "label", "--trees", 30, "--model", tmp_path / "model")
    return tmp_path / "model"


def cells_of(path):
    sheet = openpyxl.load_workbook(path).active
    assert {cell.data_type for row in sheet for cell in row} <= set("snbd")
    header, *rows = sheet.values
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def test_a_workbook_reads_back_cell_for_cell(model, write_rows, tmp_path):
    more = {
        "=text": TEXTS,
        "code": ["007", *map(str, range(8))],
        "card": ["4111111111111111111"] * 9,
        "price": ["$1,200.50", "NA", *["$3.00"] * 7],
        "day": ["2024-02-29"] * 9,
        "prediction": ["old"] * 9,
    }
    data, book = write_rows("label", 9, seed=1, **more), tmp_path / "a.xlsx"
    words = "predict", model, data, "--keep-all", "--explain", 3
    succeed(*words, "--output", book)
    succeed(*words, "--output", tmp_path / "a.parquet")
    cells, exact = cells_of(book), pl.read_parquet(tmp_path / "a.parquet")
    assert list(cells) == exact.columns
    assert [cells[name] for name in ("=text", "code", "card")] == [TEXTS, more["code"], more["card"]]
    assert cells["price"] == [1200.5, "NA", *[3] * 7]
    assert cells["day"] == [datetime.datetime(2024, 2, 29)] * 9
    assert cells["x"] == pl.read_csv(data)["x"].to_list()
    assert (cells["input_prediction"], cells["prediction"]) == (["old"] * 9, exact["prediction"].to_list())
    for name in "probability_high", "effect_1":
        assert cells[name] == pytest.approx(exact[name].to_list(), rel=1e-11)
    for place in 1, 2, 3:
        reasons = enumerate(cells[f"reason_{place}"])
        assert cells[f"value_{place}"] == [cells[name][row] for row, name in reasons]


def test_decimal_commas_are_read_before_they_are_written(model, tmp_path):
    (tmp_path / "a.csv").write_text("noise;x;kind;sum\n0,5;1,25;a;1.234\n-1,5;2,0;b;2.500,75\n")
    succeed("predict", model, tmp_path / "a.csv", "--keep", "x,sum", "--output", tmp_path / "a.xlsx")
    cells = cells_of(tmp_path / "a.xlsx")
    assert (cells["x"], cells["sum"]) == ([1.25, 2], [1234, 2500.75])


def test_a_copy_is_read_as_the_model_reads_the_file(model, tmp_path):
    (tmp_path / "a.csv").write_text("noise;x;kind;sum;done\n0,5;1.234;a;8.500;TRUE\n-1,5;8.500;b;750;false\n")
    succeed("predict", model, tmp_path / "a.csv", "--keep", "x,sum,done", "--output", tmp_path / "a.xlsx")
    cells = cells_of(tmp_path / "a.xlsx")
    assert (cells["x"], cells["sum"], cells["done"]) == ([1234, 8500], [8500, 750], [True, False])


def test_what_excel_cannot_hold_as_a_value_is_text(tmp_path):
    moment = datetime.datetime(2020, 1, 2, 3, 4, 5)
    table = pl.DataFrame(
        {
            "float": [float("inf"), float("nan"), 0.1],
            "whole": [2**60, None, -3],
            "day": [datetime.date(1850, 1, 1), None, datetime.date(1900, 3, 1)],
            "moment": [moment] * 3,
            "zoned": [moment.replace(tzinfo=datetime.UTC)] * 3,
            "truth": [True, None, False],
        }
    )
    with open(tmp_path / "a.xlsx", "wb") as file:
        write_workbook.write_workbook([table], file, lambda table: {})
    cells = cells_of(tmp_path / "a.xlsx")
    assert (cells["float"], cells["whole"]) == (["inf", None, 0.1], [str(2**60), None, -3])
    assert cells["day"] == ["1850-01-01", None, datetime.datetime(1900, 3, 1)]
    assert (cells["moment"][0], cells["truth"]) == (moment, [True, None, False])
    assert cells["zoned"][0].startswith("2020-01-02 03:04:05")


def test_past_excels_limits_the_old_file_stays(model, write_rows, tmp_path, monkeypatch):
    (book := tmp_path / "a.xlsx").write_text("old")
    long_text = write_rows("label", 2, seed=1, note=["a" * 32_768, "b"])
    assert "32,767 characters" in refusal("predict", model, long_text, "--keep-all", "--output", book)
    monkeypatch.setattr(write_workbook, "MOST_ROWS", 5)
    for words in ("predict", model), ("outliers",):
        assert "at most 5 rows" in refusal(*words, write_rows("label"), "--output", book)
    assert book.read_text() == "old"


def test_only_a_csv_file_with_more_than_ascii_is_marked(model, write_rows, tmp_path):
    for name, is_marked in ("plain", False), ("企鹅", True):
        words = "predict", model, write_rows("label", 3, seed=1, name=[name] * 3), "--keep", "name"
        succeed(*words, "--output", tmp_path / "a.csv")
        assert (tmp_path / "a.csv").read_bytes() == codecs.BOM_UTF8 * is_marked + succeed(*words).stdout_bytes
    write_marked_csv([pl.DataFrame({"a": [text]}) for text in ("x", "é", "y")], file := io.BytesIO())
    assert file.getvalue() == "a\nx\né\ny\n".encode("utf-8-sig")


def test_probabilities_are_short_for_people_and_exact_for_programs(write_rows, tmp_path):
    data, model = write_rows("label"), tmp_path / "model"
    succeed("fit", data, "--target", "label", "--trees", 20, "--model", model)
    written = pl.read_csv(succeed("predict", model, data).stdout_bytes, infer_schema=False)
    exact = bagwood.load(model).predict_proba(bagwood.read_table(data))[:, 0].tolist()
    assert written["probability_high"].str.len_chars().max() <= 4 < max(len(repr(one)) for one in exact)
    assert [row["probability_high"] for row in as_json("predict", model, data)["predictions"]] == exact


def test_several_files_are_one_table(write_rows, tmp_path):
    whole = pl.read_csv(data := write_rows("amount"))
    parts = tmp_path / "a.csv", tmp_path / "b.xlsx"
    whole[:100].write_csv(parts[0])
    whole[100:].select(whole.columns[::-1]).rename(str.upper).write_excel(parts[1])
    assert bagwood.read_table(parts).equals(whole)
    words = "--target", "amount", "--trees", 30, "--model", tmp_path / "model"
    assert as_json("fit", *parts, *words)["error"] == as_json("fit", data, *words)["error"]
    for command in ("predict", tmp_path / "model"), ("outliers", "--keep-all"):
        assert succeed(*command, *parts).stdout == succeed(*command, data).stdout
    assert "given twice" in refusal("fit", data, data, *words)
    whole.drop("x").write_csv(parts[0])
    assert "a.csv lacks 'x'" in refusal("fit", data, parts[0], *words)
    whole.write_parquet(parts[0])
    assert "only one is Parquet" in refusal("fit", data, parts[0], *words)


def test_several_sheets_are_one_table(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        for name, rows in {
            "May": [["Sales in May"], [], ["shop", "sold"], ["a", 1], ["b", 2], ["Total", 3]],
            "June": [["sold", "shop"], [4, "c"]],
            "Empty": [],
            "Hidden": [["remark"], ["x"]],
        }.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        sheet.hide()
    expected = [("a", 1), ("b", 2), ("c", 4)]
    assert bagwood.read_table(path, all_sheets=True).rows() == expected
    assert bagwood.read_table(path, sheet=["may", 2]).rows() == expected
    assert (
        as_json("bootstrap", path, "--sheet", "May", "--sheet", "June", "--column", "sold")["estimate"]
        == 7 / 3
    )
    with pytest.raises(ValueError, match=r"sheet 'Hidden' .* lacks 'shop', 'sold', and also has 'remark'"):
        bagwood.read_table(path, sheet=["May", "Hidden"])


def test_cells_that_a_number_would_alter_stay_text(write_rows, tmp_path):
    versions = ["1.1", "1.10", "1.2", "1.20"]
    copied = {
        "part": versions,
        "money": ["$5", "€6", "£7", "$8"],
        "telephone": ["+4412345", "4412346", "4412347", "4412348"],
        "well": ["12E10", "3E2", "1E5", "7E7"],
        "long": ["12345678901234567.5"] * 4,
    }
    data, model = write_rows("label", version=versions * 75), tmp_path / "model"
    succeed("fit", data, "--target", "label", "--trees", 30, "--categorical", "version", "--model", model)
    new = write_rows("label", 4, seed=1, version=versions, **copied)
    succeed("predict", model, new, "--keep-all", "--explain", 4, "--output", tmp_path / "a.xlsx")
    cells = cells_of(tmp_path / "a.xlsx")
    assert {name: cells[name] for name in ("version", *copied)} == {"version": versions} | copied
    assert "1.10" in [cells[f"value_{place}"][1] for place in (1, 2, 3, 4)]


def test_parts_that_would_alter_one_another_are_refused(tmp_path):
    paths = tmp_path / "a", tmp_path / "b"

    def refuse(words):
        with pytest.raises(ValueError, match=words):
            bagwood.read_table(paths)

    pl.DataFrame({"x": [1.125, 2.375], "y": [1, 2]}).write_excel(tmp_path / "a.xlsx")
    (tmp_path / "a.xlsx").rename(paths[0])
    paths[1].write_text('x,y\n"1,5",1\n"2,25",2\n')
    refuse("b has decimal commas, as in '1,5', so '1.125' in .*a could")
    paths[0].write_text("unit price,unit_price\n1,2\n")
    paths[1].write_text("unit_price\n3\n")
    refuse("lacks 'unit price'")
    pl.DataFrame({"x": [0.5]}).write_parquet(paths[0])
    for cell, words in (
        (datetime.date(2020, 1, 1), "'x' holds Float64 in .* but Date"),
        (2**53 + 1, "exactly"),
    ):
        pl.DataFrame({"x": [cell]}).write_parquet(paths[1])
        refuse(words)
    pl.DataFrame({"x": [3]}).write_parquet(paths[1])
    assert bagwood.read_table(paths)["x"].to_list() == [0.5, 3]


@pytest.mark.parametrize("separator", [";", "\t"])
def test_points_that_may_mark_thousands_are_refused(separator, model, tmp_path):
    def write(*cells):
        rows = [("noise", "x", "kind"), *(("1", cell, "a") for cell in cells)]
        (tmp_path / "a.csv").write_text("\n".join(map(separator.join, rows)))
        return tmp_path / "a.csv"

    path = write("20", "623", "1.405", "12.300")
    assert "--decimal" in refusal("predict", model, path)
    with pytest.raises(ValueError, match=r"'x'.*'1.405'.*thousands"):
        bagwood.read_table(path)
    assert bagwood.read_table(path, decimal=",")["x"].to_list() == [20, 623, 1405, 12300]
    assert bagwood.read_table(write("20", "623", "1.405", "12.3"))["x"].to_list() == [20, 623, 1.405, 12.3]
    assert bagwood.read_table(write("0", "0", "1.405", "2.300"))["x"].to_list() == [0, 0, 1.405, 2.3]
