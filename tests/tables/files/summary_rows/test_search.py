"""Totals are known by their arithmetic, and real rows stay."""

import numpy as np
import pytest

from bagwood import read_table
from bagwood.tables.files.dataset import read_dataset
from bagwood.tables.files.options import FileOptions
from bagwood.tables.files.sample import read_sample
from bagwood.tables.files.with_schema import FileWithSchema

HEADER = ["depot", "crates", "y"]


def rows_of(label, n_rows=8, seed=0):
    """A label with {} in it differs in each row."""
    rng = np.random.default_rng(seed)
    names = ("".join(rng.choice(list("abcdefghij"), 7)) for _ in range(n_rows))
    return [[label.format(name), int(rng.integers(5, 400)), round(rng.uniform(9, 900), 2)] for name in names]


def summary(label, rows, statistic=np.sum, decimals=2):
    return [label, *statistic(np.array([row[1:] for row in rows], float), axis=0).round(decimals).tolist()]


NORTH, SOUTH, EAST, WEST = (rows_of(name, seed=seed) for seed, name in enumerate(["N", "S", "E", "W"]))
ALL = NORTH + SOUTH
NAMED = rows_of("{}", 20)
ONE, TWO = rows_of("E", 1, 7), rows_of("W", 2, 8)
COUNT = ["n", len(ALL), len(ALL)]
EXTREMES = [summary("Min", ALL, np.min), summary("Max", ALL, np.max)]

WITH_SUMMARIES = {
    "any language": ([*ALL, summary("Yhteensä", ALL)], ALL),
    "no label": ([*ALL, summary("", ALL)], ALL),
    "on top": ([summary("Toplam", ALL), *ALL], ALL),
    "three rows": ([*NORTH[:3], summary("Razem", NORTH[:3])], NORTH[:3]),
    "one column filled": ([*ALL, ["Razem", "", summary("", ALL)[2]]], ALL),
    "a sum and a mean": ([*ALL, ["Alle", summary("", ALL)[1], summary("", ALL, np.mean)[2]]], ALL),
    "a rounded mean": ([*ALL, summary("Moyenne", ALL, np.mean, 0)], ALL),
    "summaries after": ([*ALL, summary("Mittel", ALL, np.mean), summary("s", ALL, np.std), COUNT], ALL),
    "summaries before": ([*ALL, COUNT, summary("Min", ALL, np.min), summary("Ø", ALL, np.mean)], ALL),
    "an unknown summary after": ([*ALL, summary("Razem", ALL), ["Plan", 4000, 9000]], ALL),
    "today's label, then a mean": ([*ALL, summary("Total", ALL), summary("Average", ALL, np.mean)], ALL),
    "under names": ([*NAMED, summary("World", NAMED), summary("Mid", NAMED, np.median)], NAMED),
    "subtotals": (
        [*NORTH, summary("N 小计", NORTH), *SOUTH, summary("S 小计", SOUTH), summary("总", ALL)],
        ALL,
    ),
    "subtotals with one label": ([*NORTH, summary("Σ", NORTH), *SOUTH, summary("Σ", SOUTH)], ALL),
    "subtotals with no label": ([*NORTH, summary("", NORTH), *SOUTH, summary("", SOUTH)], ALL),
    "subtotals under names": (
        [*NAMED[:9], summary("Part", NAMED[:9]), *NAMED[9:], summary("Part", NAMED[9:])],
        NAMED,
    ),
    "means of groups": (
        [
            *NORTH,
            summary("N Ø", NORTH, np.mean),
            summary("N s", NORTH, np.std),
            *SOUTH,
            summary("S Ø", SOUTH, np.mean),
            summary("S s", SOUTH, np.std),
        ],
        ALL,
    ),
    "a pivot table": ([summary("No", NORTH), *NORTH, summary("So", SOUTH), *SOUTH, summary("Σ", ALL)], ALL),
    "the total above subtotals": (
        [summary("Σ", ALL), *NORTH, summary("N Σ", NORTH), *SOUTH, summary("S Σ", SOUTH)],
        ALL,
    ),
    "small groups among others": (
        [*ONE, summary("E Σ", ONE), *NORTH, summary("N Σ", NORTH), *TWO, summary("W Σ", TWO)],
        ONE + NORTH + TWO,
    ),
    "two levels": (
        [
            *NORTH,
            summary("N Σ", NORTH),
            *SOUTH,
            summary("S Σ", SOUTH),
            summary("Inland", ALL),
            *EAST,
            summary("E Σ", EAST),
            *WEST,
            summary("W Σ", WEST),
            summary("Coast", EAST + WEST),
            summary("Country", ALL + EAST + WEST),
        ],
        ALL + EAST + WEST,
    ),
    "a last group with no subtotal": ([*NORTH, summary("N Σ", NORTH), *SOUTH, *EAST], ALL + EAST),
    "summaries of all after subtotals": (
        [*NORTH, summary("N Σ", NORTH), *SOUTH, summary("S Σ", SOUTH), summary("Σ", ALL), COUNT, *EXTREMES],
        ALL,
    ),
    "a new label below a total": (
        [*ALL, summary("Razem", ALL), ["E", 100, 500.5]],
        [*ALL, ["E", 100, 500.5]],
    ),
    "rows added below a total": ([*ALL, summary("Razem", ALL), *NORTH[:2]], ALL + NORTH[:2]),
}


@pytest.mark.parametrize("case", WITH_SUMMARIES)
def test_summary_rows_are_left_out_with_a_notice(case, write):
    rows, data = WITH_SUMMARIES[case]
    path = write([HEADER, *rows])
    table = read_table(path)
    assert table.rows() == list(map(tuple, data))
    assert table["crates"].dtype.is_integer()
    assert any("keep_totals=True" in notice for notice in read_dataset(path).notices)
    assert read_table(path, keep_totals=True).height == len(rows)


NUMBERED = [[f"P{number}", *row[1:]] for number, row in enumerate(ALL)]
RATINGS = [[label, *pair] for label in "NS" for pair in ((2, 4), (4, 2), (3, 3), (1, 5), (5, 1))]
ROUGH_MEAN = summary("", ALL, np.mean, 0)[1]

REAL_ROWS = {
    "a usual label": [*ALL, summary("N", ALL)],
    "a usual label within": [*NORTH[:3], summary("S", NORTH[:3]), *SOUTH],
    "a numbered label": [*NUMBERED, summary("P99", NUMBERED)],
    "a name within": [*NAMED[:3], summary("kuopio", NAMED[:3]), *NAMED[3:]],
    "only two rows to sum": [*NORTH[:2], summary("", NORTH[:2]), *NORTH[2:]],
    "one column disagrees": [*ALL, ["Other", summary("", ALL)[1], 17.5]],
    "a small sum": [["ann", 1, 1], ["bo", 2, 0], ["cy", 3, 1], ["di", 6, 2]],
    "the mean of ratings": [*RATINGS, ["", 3, 3]],
    "a series that doubles": [
        [name, 2**power, ""] for name, power in zip("abcdefghijkl", [0, *range(11)], strict=True)
    ],
    "zeros": [["N", 0, 0]] * 5 + [["", 0, 0]],
    "the centre of a design": [
        *([f"F{a}{b}", a, b] for a in (120, 480) for b in (10.25, 90.75) for _ in range(2)),
        ["Centre", 300, 50.5],
    ],
    "controls after standards": [
        *([f"Std {dose}", dose, dose / 8] for dose in (100, 300, 500, 700, 900)),
        *([f"QC {dose}", dose, dose / 8] for dose in (100, 500, 900)),
    ],
    "a control after uneven standards": [
        *([f"Std {dose}", dose, dose / 8] for dose in (0, 100, 200, 400, 800)),
        ["QC", 300, 37.5],
    ],
    "a lone mean that may be chance": [*([label, n, ""] for label, n, _ in ALL), ["Other", ROUGH_MEAN, ""]],
    "a category that is called total": [*NORTH, *rows_of("Subtotal", 1, 3), *SOUTH, *rows_of("Total", 2, 4)],
    "a large last row": [*ALL, ["Capital", 90_000, 80_000]],
}


@pytest.mark.parametrize("case", REAL_ROWS)
def test_real_rows_stay(case, write):
    assert read_table(write([HEADER, *REAL_ROWS[case]])).height == len(REAL_ROWS[case])


@pytest.mark.parametrize("form", ["2023-05-{:02}", "5/{}/2023"])
def test_a_row_with_a_date_of_its_own_is_data(form, write, fit):
    rows = []
    for seed in range(5):
        rows += [*(bills := rows_of("bill", 3, seed)), summary("paid", bills)]
    days = [form.format(day) for day in range(9, 29)]
    days[7] = days[6]
    for n_rows in 4, 20:
        path = write(
            [["day", *HEADER], *([day, *row] for day, row in zip(days, rows[:n_rows], strict=False))]
        )
        assert read_table(path, date_order="mdy").height == n_rows
    assert len(FileWithSchema(path, fit(path), target=True).whole().target) == 20


def test_a_days_total_may_have_that_days_date(write):
    days = {"2023-05-08": NORTH, "2023-05-09": SOUTH}
    rows = [[day, *row] for day, group in days.items() for row in [*group, summary("Σ", group)]]
    assert read_table(write([["day", *HEADER], *rows])).height == len(ALL)


@pytest.mark.parametrize("statistic", [np.sum, np.mean])
def test_a_total_skips_limits_as_a_spreadsheet_does(statistic, write, fit):
    total = ["Alle", summary("", [*ALL, ["N", 7, 0]], statistic)[1], summary("", ALL, statistic)[2]]
    path = write([HEADER, *NORTH, ["N", 7, "<8.5"], *SOUTH, total])
    assert read_table(path).height == len(FileWithSchema(path, fit(path), target=True).whole().target) == 17


@pytest.mark.parametrize("form", ["{:.1%}", "{:.0%}", "{:.3f}"])
@pytest.mark.parametrize("seed", range(4))
def test_rounded_percentages_need_not_add_up_to_their_total(form, seed, write):
    rows = rows_of("N", 14, seed)
    total = summary("Alle", rows)
    percentages = [[label, n, form.format(n / total[1])] for label, n, _ in [*rows, total]]
    assert read_table(write([HEADER, *percentages])).height == len(rows)


@pytest.mark.parametrize("label", ["Subtotal", "Depot total", "小计"])
def test_a_row_that_is_called_a_total_may_hold_a_ratio(label, write):
    rows = [*NORTH, summary(label, NORTH), *SOUTH, summary(label, SOUTH), summary("Grand Total", ALL)]
    path = write([[*HEADER, "each"], *([*row, round(row[2] / row[1], 3)] for row in rows)])
    assert read_table(path).drop("each").rows() == list(map(tuple, ALL))


@pytest.mark.parametrize("other", ["a", "01/02/2023", "1,234"])
def test_a_sample_has_no_totals_whatever_its_other_columns_hold(other, write):
    rows, data = WITH_SUMMARIES["subtotals"]
    path = write([[*HEADER, "other"], *([*row, other] for row in rows)], delimiter="\t")
    numbers, _, notes = read_sample(path, ["y"], None, FileOptions())
    assert numbers["y"].to_list() == [row[2] for row in data]
    assert "Left out 3 rows of totals" in notes.notices[0]
    assert read_sample(path, ["y"], None, FileOptions(keep_totals=True)).numbers.height == len(rows)


def test_read_table_logs_the_rows_that_it_leaves_out(tmp_path, caplog):
    rows = [HEADER, *ALL, summary("Yhteensa", ALL)]
    (tmp_path / "a.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    assert read_table(tmp_path / "a.csv").height == len(ALL)
    assert "Left out 1 row of totals" in caplog.text


@pytest.mark.parametrize("n_labels", [4, 300, 100_000])
def test_coincidences_in_a_long_table_are_not_totals(n_labels, write):
    rng = np.random.default_rng(n_labels)
    labels = ["", *("".join(rng.choice(list("abcdefgh"), 9)) for _ in range(min(n_labels, 3000)))]
    rows = [[rng.choice(labels), rng.integers(-60, 60)] for _ in range(1500)]
    assert read_table(write([["label", "change"], *rows])).height == len(rows)


def test_a_total_is_found_whatever_else_its_table_holds(write):
    rng = np.random.default_rng(1)
    exact = rng.uniform(500, 3000, 60)
    german = [f"{value:,.2f} €".translate(str.maketrans(",.", ".,")) for value in [*exact, exact.sum()]]
    days = [f"{day % 28 + 1:02}.03.2024" for day in range(60)]
    rows = zip(range(1, 62), [*days, "Insgesamt"], [2024] * 61, german, strict=True)
    table = read_table(write([["Nr", "Tag", "Jahr", "Betrag"], *rows], delimiter=";"))
    assert table["Betrag"].to_list() == exact.round(2).tolist()
    assert table["Tag"].dtype.is_temporal()


def test_a_table_of_only_numbers_may_have_a_total(write):
    rows = [row[1:] for row in [HEADER, *ALL, summary("", ALL)]]
    assert read_table(write(rows)).height == len(ALL)


def test_a_header_alone_has_no_totals(write):
    with pytest.raises(ValueError, match="a header but no rows"):
        read_dataset(write([HEADER]))


def test_a_later_total_gets_a_prediction_but_is_not_scored(write, fit):
    rows, data = WITH_SUMMARIES["subtotals"]
    model = fit(path := write([HEADER, *rows]))
    assert FileWithSchema(path, model).whole().features.height == len(rows)
    assert FileWithSchema(path, model, target=True).whole().target.to_list() == [row[2] for row in data]
    assert len(FileWithSchema(path, fit(path, keep_totals=True), target=True).whole().target) == len(rows)
