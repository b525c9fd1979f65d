"""Columns that tell only who a row is, the target's classes, and categories that look like numbers."""

import numpy as np
import polars as pl
import pytest

from bagwood import read_table
from bagwood.tables.files.dataset import read_dataset
from bagwood.tables.files.options import Roles
from bagwood.tables.files.with_schema import FileWithSchema

N = 200
DIGITS = np.random.default_rng(0).integers(10**9, 10**10, N).astype(str)


@pytest.fixture
def dataset(write):
    def read(cells, name="x", **roles):
        rows = [[cell, row % 9, row % 7 + 0.5] for row, cell in enumerate(cells)]
        return read_dataset(write([[name, "other", "y"], *rows]), Roles(**{"target": "y"} | roles))

    return read


def words(n_distinct):
    return [
        "".join("bakemi"[int(digit)] for digit in np.base_repr(row % n_distinct + 36, 6)) for row in range(N)
    ]


def test_text_that_differs_in_most_rows_is_dropped(dataset):
    assert dataset(words(166)).dropped == {"x": "an identifier"}
    assert dataset([f"Ann {word.title()}" for word in words(145)]).dropped == {"x": "an identifier"}
    assert not dataset(words(152)).dropped
    assert not dataset([f"New {word.title()}" for word in words(60)]).dropped
    assert not dataset(words(166), categorical=["x"]).dropped


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("x", "({}{}{}) {}{}{}-{}{}{}{}"),
        ("x", "{}{}{}-{}{}{}-{}{}{}{}"),
        ("x", "+44 {}{}{}{} {}{}{}{}{}{}"),
        ("x", "+49{}{}{}{}{}{}{}{}{}{}"),
        ("x", "0{} {}{} {}{} {}{} {}{}"),
        ("Home phone", "{}" * 10),
        ("mobile_no", "{}" * 10),
        ("手机号", "1" + "{}" * 10),
    ],
)
def test_telephone_numbers_are_dropped_even_if_they_repeat(name, form, dataset):
    data = dataset([form.format(*digits) for digits in DIGITS[:50]] * 4, name)
    assert data.dropped == {name: "telephone numbers"}
    assert f"Dropped {name!r}: telephone numbers." in data.notices


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("revenue", DIGITS),
        ("sales_mobile", DIGITS),
        ("cell_count", DIGITS),
        ("revenue", [f"{int(digits):,}".replace(",", " ") for digits in DIGITS]),
        ("phone", [0, 1] * 100),
        ("mobile", ["yes", "no"] * 100),
    ],
    ids=range(6),
)
def test_length_or_a_name_alone_makes_no_telephone_number(name, cells, dataset):
    assert not dataset(cells, name).dropped


def test_unreadable_numbers_are_shown_and_not_called_identifiers(dataset):
    cells = [f"{row}.5 ± 0.3" for row in range(N)]
    for data in dataset(cells), dataset(cells[:40] * 5):
        assert any("'x'" in notice and "'0.5 ± 0.3'" in notice for notice in data.notices)
        assert "identifier" not in " ".join(data.notices)
    assert dataset([f"C{row:05}" for row in range(N)]).dropped == {"x": "an identifier"}


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["Yes", "Yes", "y", "No", "No", "N"], ["Yes"] * 3 + ["No"] * 3),
        (["1", "1", "yes", "0", "0", "FALSE"], [1, 1, 1, 0, 0, 0]),
        (["Yes", "Y", "No", "Maybe"], ["Yes", "Y", "No", "Maybe"]),
        (["T", "F", "N"], ["T", "F", "N"]),
    ],
)
def test_a_target_that_only_spells_yes_or_no_has_two_classes(cells, classes, dataset):
    data = dataset(cells * 5, target="x")
    assert data.target.to_list() == classes * 5
    assert any("two classes" in notice for notice in data.notices) == (cells != classes)
    assert dataset(cells * 5, target="x", categorical=["x"]).target.n_unique() == len(set(cells))


def test_a_later_target_may_spell_yes_and_no_otherwise(write, fit):
    model = fit(write("x,y\n" + "1,Yes\n2,No\n" * 5))
    later = FileWithSchema(write("x,y\n1,Y\n2,false\n3,maybe\n"), model, target=True)
    assert later.whole().target.to_list() == ["Yes", "No", "maybe"]


def test_classes_are_listed_and_a_slip_is_pointed_out_but_not_merged(dataset):
    data = dataset(["Granted"] * 30 + ["Refused"] * 20 + ["Grnated", "Withdrawn"], target="x")
    assert data.list_classes() == [
        "The classes of 'x', with their rows: 'Granted' (30), 'Refused' (20), 'Grnated' (1), 'Withdrawn' (1)."
    ]
    (warning,) = data.warnings
    assert "slip: 'Grnated' (1 row) for 'Granted'." in warning
    assert not dataset(["stage 1"] * 30 + ["stage 2"] * 20 + ["stage 3"], target="x").warnings


def test_categories_that_look_like_values_are_categoricals(write):
    rows = [["code", "grade", "day", "colour", "rooms", "word", "y"]]
    rows += [
        ["007", 1, "2024-01-31", "red", "1", "a", 0.5],
        ["7", 2, "2024-02-01", "blue", "3+", "b", 1.5],
    ] * 4
    path, named = write(rows), ["grade", "day", "colour"]
    table = read_table(path, categorical=named)
    assert table.dtypes[:6] == [pl.Categorical] * 4 + [pl.String] * 2
    assert table.row(0) == ("007", "1", "2024-01-31", "red", "1", "a", 0.5)
    data = read_dataset(path, Roles("y", categorical=named))
    assert data.categorical == data.features.columns
    assert set(data.features.select("code", "grade", "day", "rooms").dtypes) == {pl.Categorical()}


def test_a_later_files_categories_are_categoricals(write, fit):
    model = fit(path := write("x,y\n" + "1,0.5\n2,1.5\n3+,2.5\n3+,2.5\n" * 3))
    assert FileWithSchema(path, model).whole().features["x"].dtype == pl.Categorical
