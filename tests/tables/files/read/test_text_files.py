"""Encodings, separators, and quotes that are only text."""

import pytest

from bagwood import read_table
from bagwood.tables.files.dataset import read_dataset
from bagwood.tables.files.options import FileOptions, Notes, Roles
from bagwood.tables.files.read import opening


def text_of(header, words, n_rows=60):
    rows = (f"{words[row % len(words)]};{row * 37 % 101};{row * 11 % 53}.5" for row in range(n_rows))
    return "\r\n".join([header, *rows])


@pytest.mark.parametrize(
    ("header", "words", "encoding"),
    [
        ("Größe;Preis;Stück", ["München", "Köln", "Berlin", "Düsseldorf"], "cp1252"),
        ("Qualité;Prix;Durée", ["élevée", "très bonne", "médiocre", "à revoir"], "cp1252"),
        ("Matière;Coût;Âge", ["crème", "chèvre", "près", "mûre"], "cp1252"),
        ("Città;Età;Peso", ["Forlì", "Cantù", "caffè"], "cp1252"),
        ("Příjmení;Výška;Měření", ["Dvořák", "Černý", "Růžička"], "cp1250"),
        ("kind;price;n", ["café", "bar"], "cp1252"),
        ("城市;价格;数量", ["北京", "上海", "广州", "深圳"], "gbk"),
        ("城市;價格;數量", ["台北", "高雄", "台中", "新竹"], "big5"),
        ("Город;Цена;Число", ["Москва", "Казань"], "cp1251"),
        ("sex;x;y", ["男", "女"], "utf-16"),
        ("sex;x;y", ["m", "f"], "utf-16-le"),
    ],
    ids=range(11),
)
def test_ordinary_amounts_of_text_show_their_encoding(header, words, encoding, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(text_of(header, words).encode(encoding))
    table = read_table(path)
    assert (table.columns, table[: len(words), 0].to_list()) == (header.split(";"), words)
    assert any("give encoding" in notice for notice in read_dataset(path).notices) == ("utf" not in encoding)


def test_a_missing_column_may_be_due_to_a_guessed_encoding(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(text_of("Größe;Preis;Stück", ["Köln", "Süd"]).encode("cp1252"))
    with pytest.raises(ValueError, match=r"no column 'Maß'.*guessed to be cp1252.*give encoding"):
        read_dataset(path, Roles("Maß"))
    with pytest.raises(ValueError, match=r"no column 'Maß'(?!.*encoding)"):
        read_dataset(path, Roles("Maß"), FileOptions(encoding="cp1252"))


@pytest.mark.parametrize("n_rows", [6, 20, 300])
@pytest.mark.parametrize(
    ("header", "words", "encoding"),
    [
        ("fee;x;y", ["£120", "£35"], "cp1252"),
        ("Mass µg;Heat °C;y", ["a", "b"], "cp1252"),
        ("floor;area m²;y", ["a", "b"], "cp1252"),
        ("passed;x;y", ["是", "否"], "gbk"),
        ("名称;价格;类别", ["retail customer", "online order"], "gbk"),
        ("Цена;Город;Имя", ["retail customer", "online order"], "cp1251"),
        ("Miejscowość;Długość;Łącznie", ["Łomża", "Płock", "Elbląg"], "cp1250"),
    ],
    ids=range(7),
)
def test_a_little_text_is_read_rightly_or_refused_with_the_mend(header, words, encoding, n_rows, tmp_path):
    text = text_of(header, words, n_rows)
    (clean := tmp_path / "clean.csv").write_bytes(text.encode())
    (path := tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read_table(path, encoding=encoding).equals(read_table(clean))
    try:
        is_right = read_table(path).equals(read_table(clean))
    except ValueError as error:
        is_right = '"CSV UTF-8", or give encoding' in str(error)
    assert is_right


@pytest.mark.parametrize("separator", "\t|,;")
@pytest.mark.parametrize("block", [200, 1 << 21])
def test_a_quote_that_starts_a_cell_does_not_take_in_later_rows(separator, block, write, monkeypatch):
    monkeypatch.setattr(opening, "_CHARACTERS_IN_A_BLOCK", block)
    rows = [(str(row), "plain", "x") for row in range(100)]
    rows[20], rows[70] = ("20", '"Best of', "x"), ("70", 'single 12"', "x")
    path = write("".join(separator.join(row) + "\n" for row in [("n", "title", "c"), *rows]))
    assert opening.open_file(path, FileOptions(), Notes(), stream=True).whole().cells.rows() == rows
    assert read_table(path)["title"].to_list() == [row[1] for row in rows]


@pytest.mark.parametrize(
    "titles", [['"Heroes" live', "b", "c"], ["a", "b", '"Open'], ['"One', 'two"', "c"], ['7"', '"Open', "c"]]
)
def test_tab_separated_text_may_have_no_quoting_at_all(titles, write):
    text = "n\ttitle\n" + "".join(f"{row * row}\t{title}\n" for row, title in enumerate(titles))
    assert read_table(write(text))["title"].to_list() == titles


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("place", range(3))
def test_a_quoted_cell_may_still_have_many_lines(separator, place, write):
    rows = [["p", "q", "r"] for _ in range(9)]
    rows[2][place], rows[5][place] = "one, two\nthree, four, five\n\nsix", 'say "x"\tand\ny'
    table = read_table(write([["a", "b", "c"], *rows], delimiter=separator))
    assert table.rows() == list(map(tuple, rows))


def test_a_table_that_r_wrote_with_spaces(write):
    table = read_table(write('"size" "town name"\n"1" 1.5 "Ayr, North"\n"2" NA "Oban"\n"3" 4 "\\"X\\""\n'))
    assert table.to_dict(as_series=False) == {
        "column 1": [1, 2, 3],
        "size": [1.5, None, 4],
        "town name": ["Ayr, North", "Oban", '"X"'],
    }


def test_spaces_separate_only_where_the_header_shows_it(write):
    path = write("size y\n1.5 2\n2.5 3\n")
    assert opening.open_file(path, FileOptions(), Notes(), wanted=["y"]).names == ["size", "y"]
    assert read_table(write("full name\nAnn Lee\nBo Ek\n")).columns == ["full name"]


@pytest.mark.parametrize("header", ["PAR1,PAR2", "PAR1\tb", "PAR1" + "x" * 100 + ",b"])
def test_a_header_may_start_as_a_parquet_file_does(header, write):
    separator = "\t" if "\t" in header else ","
    assert read_table(write(f"{header}\n1{separator}2\n")).rows() == [(1, 2)]


@pytest.mark.parametrize("separator", ",;\t|")
def test_cells_may_be_full_of_the_other_separators(separator, write):
    rows = [("Drama|Crime|War", "O'Neill, Pat\nand Bo"), ("C;Go;R", "1,2,3")] * 3
    assert read_table(write([("a", "b"), *rows], delimiter=separator)).rows() == rows


@pytest.mark.parametrize("last", ["pad\0\0\0", "\x1b[1mbold\x1b[0m"])
def test_control_characters_in_a_last_line_do_not_make_a_file_binary(last, write):
    assert read_table(write("a,b\n" + "plain,1\n" * 500 + f"{last},2\n")).height == 501
