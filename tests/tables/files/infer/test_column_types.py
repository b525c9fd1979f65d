"""What each column is taken to hold."""

from datetime import date, datetime, timedelta

import pytest

from bagwood import read_table


@pytest.fixture
def column(tmp_path):
    def read(cells, beside=None, **options):
        lines = [f"{cell}\t{other}" for cell, other in zip(cells, beside or ["z"] * len(cells), strict=True)]
        (tmp_path / "a.tsv").write_text("\n".join(["x\tother", *lines]), "utf-8")
        return read_table(tmp_path / "a.tsv", separator="tab", **options)["x"].to_list()

    return read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2 ", "+3", "4.0", "1e3"], [1, 2, 3, 4, 1000]),
        (["1.5", "NA", "?", "n/a", "-", "None", "#DIV/0!", "NaN", ""], [1.5, *[None] * 8]),
        (["1,5", "1.234,5", "1.234", "-2,250"], [1.5, 1234.5, 1234.0, -2.25]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234.0, 1234567.0]),
        (["1\u00a0234,5", "1'234", "\u22122,5", "\uff11\uff12"], [1234.5, 1234.0, -2.5, 12.0]),
        (["$1,200.50", "3 €", "(4.50)", "-inf"], [1200.5, 3.0, -4.5, float("-inf")]),
        (["12.5%", "7 %"], [0.125, 0.07]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["007", "7", "NA"], ["007", "7", None]),
        (["1234567890123456789", "1234567890123456788"], ["1234567890123456789", "1234567890123456788"]),
        (["NA", "ZA", "US", ""], ["NA", "ZA", "US", None]),
        (["NA", "red", "None", "-", "Na", "?"], [None, "red", "None", "-", "Na", None]),
        (["NA", "YES", "NO"], [None, "YES", "NO"]),
        (["North", "north ", "North", "NORTH", "North."], ["North"] * 5),
        (["K\u00f6ln", "K\u00f6ln", "Ko\u0308ln"], ["K\u00f6ln"] * 3),
        (["AA", "Aa", "aa"] * 2, ["AA", "Aa", "aa"] * 2),
        (["1", "2", "3+", "3+"], ["1", "2", "3+", "3+"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["18:30", "6:30:00 PM", "18.30.00"], [timedelta(hours=18.5)] * 3),
        (
            ["2024-01-31", "2024/1/31", "31 Jan 2024", "January 31st, 2024", "31-Jan-24"],
            [date(2024, 1, 31)] * 5,
        ),
        (["31/01/2024", "01/02/2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/99", "1/2/24"], [date(1999, 1, 31), date(2024, 1, 2)]),
        (["01.02.2024", "2024年2月1日"], [date(2024, 2, 1)] * 2),
        (
            [
                "2024-01-31 13:00:00",
                "2024-01-31T15:00:00+02:00",
                "2024-01-31T13:00:00.000Z",
                "1/31/2024 1:00 PM",
            ],
            [datetime(2024, 1, 31, 13)] * 4,
        ),
    ],
)
def test_cells_are_read_as_they_were_meant(cells, values, column):
    found = column(cells)
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


def test_what_is_ambiguous_is_asked_unless_an_option_or_another_column_settles_it(column):
    with pytest.raises(ValueError, match=r"'01/02/2024'.*date_order='dmy'"):
        column(["01/02/2024"])
    assert (
        column(["01/02/2024"], date_order="mdy")
        == column(["01/02/2024"], ["1/31/2024"])
        == [date(2024, 1, 2)]
    )
    assert column(["01/02/03"], date_order="ymd") == [date(2001, 2, 3)]
    with pytest.raises(ValueError, match=r"'1,234'.*decimal=','"):
        column(["1,234"])
    assert column(["1,234"], decimal=",") == column(["1,234"], ["0,5"]) == column(["1.234"]) == [1.234]
    assert (
        column(["1,234"], ["0.5"]) == column(["1.234"], ["0,5"]) == column(["1.234"], decimal=",") == [1234]
    )


def test_one_row_in_many_settles_a_column(column):
    assert column(["01/02/2024"] * 20_000 + ["01/13/2024"])[0] == date(2024, 1, 2)
    assert column(["?"] * 20_000 + ["red"])[-1] == "red"
    assert column(["7"] * 20_000 + ["007"])[-1] == "007"


@pytest.mark.parametrize("n_words", [1, 30])
def test_stray_words_among_numbers_are_missing_with_a_warning(n_words, column):
    cells = [*map(str, range(20)), *["unknown"] * n_words]
    with pytest.warns(UserWarning, match="'unknown' in row 22"):
        assert column(cells) == [*range(20), *[None] * n_words]
    assert column(cells, na=["unknown"])[-1] is None
    assert column(cells, categorical=["x"]) == cells


def test_the_user_has_the_last_word(column):
    assert column(["-200", "-200,0", "2,5"], na=["-200"]) == [None, None, 2.5]
    assert column(["a", "A", "a"], keep_case=True) == ["a", "A", "a"]
    assert column(["007", "8"], numeric=["X "]) == [7, 8]
    assert column(["NA", "ZA"], na="NA") == [None, "ZA"]
