"""Numbers and dates in the other ways that people write them, and the labels that only look so."""

from datetime import date, datetime

import polars as pl
import pytest

from bagwood import read_table
from bagwood.tables.files.dataset import read_dataset
from bagwood.tables.files.options import Roles


def table_of(cells):
    return [["x", "y"], *([cell, place % 7 + 0.5] for place, cell in enumerate(cells))]


@pytest.fixture
def column(write):
    return lambda cells, **options: read_table(write(table_of(cells)), **options)["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["310.50-", "12.00", "1,200.00-"], [-310.5, 12, -1200]),
        (["1.310,50-", "12,5"], [-1310.5, 12.5]),
        (["(310)", "12", "$(45)"], [-310, 12, -45]),
        (["EUR 310", "EUR1,200.50", "-EUR 3", "7 EUR"], [310, 1200.5, -3, 7]),
        (["R$ 1.200,50", "R$ 3,00"], [1200.5, 3]),
        ([" $ -   ", "$12.00", "$-"] * 4, [0, 12, 0] * 4),
        (["- €", "12,50 €"], [0, 12.5]),
        (["3.2k", "870", "1.5M", "2bn"], [3200, 870, 1.5e6, 2e9]),
        (["40k", "1.2m"], [40_000, 1.2e6]),
        (["250K", "3M"], [250_000, 3e6]),
        (["$1.5M", "$20M"], [1.5e6, 2e7]),
        (["3.2万", "870", "1.5亿", "2万元"], [32_000, 870, 1.5e8, 20_000]),
        (["2021-07", "2022/11", "03/2020"], [date(2021, 7, 1), date(2022, 11, 1), date(2020, 3, 1)]),
        (["2021年7月", "2022年11月"], [date(2021, 7, 1), date(2022, 11, 1)]),
        (["Jul-21", "Nov-99"], [date(2021, 7, 1), date(1999, 11, 1)]),
        (["Jul-21", "Aug-21", "Jan-22"], [date(2021, 7, 1), date(2021, 8, 1), date(2022, 1, 1)]),
        (["July 2021", "2022-Nov"], [date(2021, 7, 1), date(2022, 11, 1)]),
        (["2021年7月3日 8时05分"], [datetime(2021, 7, 3, 8, 5)]),
        (["12%", "30", "7", "45%"], [0.12, 0.3, 0.07, 0.45]),
        (["12%", "0.3", "0"], [0.12, 0.3, 0]),
    ],
)
def test_a_notation_is_read_in_training_and_later(cells, values, column, write, fit, read_later):
    assert column(cells) == values
    if len(cells) > 1:
        later, _ = read_later(fit(write(table_of(cells))), cells[:1])
        assert [one.date() if isinstance(one, datetime) else one for one in later] == values[:1]


@pytest.mark.parametrize(
    "labels",
    [
        ["<=50K", ">50K"],
        ["<18", "18-40", ">40"],
        ["<1.5", "1.5-2.5", ">2.5"],
        ["0", "1", "2", ">2"],
        ["4K", "8K"],
        ["5k", "10k"],
        ["400m", "21.1k", "100k", "3000m"],
        [f"{floor}{door}" for floor in range(2, 14) for door in "BKM"],
        ["1", "2-", "2"],
        ["3M", "6M", "12M"],
        ["12B", "14K", "3A", "7C"],
        ["2008-09", "2009-10", "2010-11"],
        [f"May-{day:02}" for day in range(1, 15)],
        ["INV 104", "INV 310"],
        ["USD 10", "JPY 900"],
    ],
    ids=lambda labels: labels[0],
)
def test_labels_stay_labels(labels, column):
    assert column(labels * 4) == labels * 4


def test_a_letter_after_every_number_may_be_a_unit(column):
    for unit in "K", "m", " k":
        assert column([f"{value}{unit}" for value in range(280, 300)]) == list(range(280, 300))


def test_a_limit_is_just_beyond_its_number(write, fit, read_later):
    path = write(table_of(["<0.2", "0.2", "3.5", "40", "> 40", "≤0.1"]))
    data = read_dataset(path, Roles("y"))
    below, low, _, high, above, inclusive = data.features["x"].cast(pl.Float32)
    assert 0.199 < below < low < high < above < 40.1
    assert inclusive == pytest.approx(0.1)
    assert any("'<0.2'" in notice and "categorical=[...]" in notice for notice in data.notices)
    assert read_later(fit(path), ["<0.2"])[0] == [data.features["x"][0]]


def test_limits_may_outnumber_whole_numbers(column):
    assert column(["<5"] * 20 + [7, 9, 12, 12, 30])[-6:] == pytest.approx([5, 7, 9, 12, 12, 30], abs=0.001)


def test_one_limit_in_a_long_column_is_found(column):
    assert 4.99 < column([*range(5, 5000), "<5"])[-1] < 5


def test_a_later_file_may_bring_a_notation_that_can_mean_only_one_thing(write, fit, read_later):
    model = fit(write(table_of(range(-20, 20))))
    values, notices = read_later(model, ["3-", "$ -", "USD 4"])
    assert values == [-3, 0, 4]
    assert "'3-' as -3" in notices[0]
    with pytest.raises(ValueError, match="row 2 holds '5m'"):
        read_later(model, ["5m"])


def test_a_notice_speaks_of_other_cells_only_if_there_are_some(write):
    for cells, has_others in (["<0.5"], False), (["<0.5", "3.5-"], False), (["<0.5", "<0.2"], True):
        (notice,) = read_dataset(write(table_of([*cells, 1.5, 7.25, 4.5]))).notices
        assert ("and others likewise" in notice) == has_others


def test_mixed_currencies_get_a_notice(write):
    (notice,) = read_dataset(write(table_of(["$5", "€6"]))).notices
    assert "'x' mixes the currencies '$', '€'" in notice


def test_a_target_of_months_holds_classes(write):
    data = read_dataset(write(table_of(["2021-07", "2021-08"] * 5)), Roles("x"))
    assert (data.task, data.target[0]) == ("classification", "2021-07")


def test_a_later_percentage_without_its_sign_is_refused(write, fit, read_later):
    model = fit(write(table_of([f"{value}%" for value in range(2, 40)])))
    assert read_later(model, ["5%", "0.05", "0.6"])[0] == [0.05, 0.05, 0.6]
    with pytest.raises(ValueError, match=r"percentages.*row 3 holds '5' with no percent sign"):
        read_later(model, ["0", "5"])
    with pytest.raises(ValueError, match=r"no percent sign in training, but row 2 holds '5%'"):
        read_later(fit(write(table_of(range(2, 40)))), ["5%"])
    assert read_later(fit(write(table_of([0.02, 0.3, 0.4]))), ["5%"])[0] == [0.05]


def test_a_value_far_outside_training_gets_a_notice(write, fit, read_later):
    model = fit(write(table_of([value / 2 for value in range(20, 60)])))
    assert read_later(model, [5, 35, None])[1] == []
    (notice,) = read_later(model, [20, 2500, 2600])[1]
    assert "'x' has 2 values far outside its training range of 10 to 29.5, such as 2500 in row 3" in notice


def days_in(years):
    return [f"25/06/{year % 100:02}" for year in years]


@pytest.mark.parametrize(
    "years", [range(1945, 2000), range(1931, 2008, 3), range(1975, 2025), range(2020, 2060), [1970, 2024]]
)
def test_two_digit_years_are_cut_at_their_widest_break_only_if_they_run_across_69(years, column):
    assert [day.year for day in column(days_in(years))] == list(years)


def test_later_files_follow_the_cut_and_the_user_may_move_it(write, fit, read_later, column):
    path = write(table_of(days_in(range(1945, 2000))))
    assert any("as 1945 to 1999. For others, give first_year" in one for one in read_dataset(path).notices)
    assert [day.year for day in read_later(fit(path), days_in([1940, 1950, 2003]))[0]] == [1940, 1950, 2003]
    assert column(days_in([1931, 1950]), first_year=1900) == [date(1931, 6, 25), date(1950, 6, 25)]
