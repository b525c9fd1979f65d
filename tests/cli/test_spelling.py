"""A message names options at the command line, and arguments in Python."""

import html
import json
import re
import warnings

import numpy as np
import polars as pl
import pytest
from running import refusal, run, succeed

import bagwood
from bagwood.cli.main import main
from bagwood.cli.spelling import OPTIONS

RNG = np.random.default_rng(0)
DRIFT = RNG.normal(size=400).cumsum()
NOISE = RNG.normal(size=400)
PLAIN = {"a": NOISE, "y": NOISE + RNG.normal(size=400) > 0, "g": np.arange(400) % 40}
DUPLICATED = RNG.integers(40, size=400)
FIT = "fit a.csv --target y --trees 30"
# What the command should say, with a table and the commands that bring it up.
ADVICE = {
    "Raise --trees.": (PLAIN, "fit a.csv --target y --trees 2"),
    " with --recall, or": ({"a": DUPLICATED % 3, "y": np.arange(400) % 50 == 0}, FIT),
    " --set class_weight=balanced, or": ({"a": DUPLICATED % 3, "y": (np.arange(400) % 50).clip(max=2)}, FIT),
    "each set of them together with --groups.": (
        {"a": DRIFT[DUPLICATED], "b": DRIFT[40 + DUPLICATED], "y": DRIFT[80 + DUPLICATED]},
        FIT,
    ),
    "it is a leak: leave it out with --drop.": ({"a": DRIFT, "b": NOISE, "y": 2 * DRIFT}, FIT),
    "related rows together with --groups.": ({"a": NOISE, "y": DRIFT}, FIT),
    "use --task regression.": ({"a": NOISE, "y": np.arange(400) % 300}, f"{FIT} --task classification"),
    "Warning: The target has 300 classes": (
        {"a": NOISE, "y": np.arange(400) % 300},
        f"{FIT} --task classification",
    ),
    "an SVM gives none. Leave voting out of --set.": (PLAIN, f"{FIT} --learner svm --set voting=soft"),
    "fitted with --set bootstrap=False,": (
        PLAIN,
        f"{FIT} --set bootstrap=false --model m; predict m a.csv --coverage 0.9",
    ),
    "Every value in the column of --weights is zero.": (PLAIN | {"w": np.zeros(400)}, f"{FIT} --weights w"),
    "--block-length is 400": (PLAIN, "bootstrap a.csv --column a --block-length 400"),
    "--groups and --block-length are": (PLAIN, "bootstrap a.csv --column a --block-length 4 --groups g"),
    "--folds 50 needs": (PLAIN, "select a.csv --target y --trees 30 --folds 50 --groups g"),
    "both --column and --groups.": (PLAIN, "bootstrap a.csv --column a --groups a"),
    "both --target and --drop.": (PLAIN, f"{FIT} --drop y"),
}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("advice", ADVICE)
def test_the_librarys_advice_reaches_the_user_as_options(advice):
    table, commands = ADVICE[advice]
    pl.DataFrame(table).write_csv("a.csv")
    assert advice in "".join(run(*command.split()).stderr for command in commands.split(";"))


@pytest.mark.parametrize(
    ("text", "in_python", "in_command"),
    [
        (
            "x,y\n01/02/2024,1\n",
            "date_order='dmy' or date_order='mdy'.",
            "--date-order dmy or --date-order mdy.",
        ),
        ("x\ty\n1,234\t1\n", "Add decimal=',' or decimal='.'", "Add --decimal ',' or --decimal '.'"),
        ("x,y\n" + "1,2\n" * 60 + "1,2,3\n", "the right separator.", "the right --separator."),
        ("3,1.5,7\n2,2.5,1\n", "add header=False.", "add --no-header."),
        ("x,y\n10,1\n31,2\nTotal,3\n", "give keep_totals=True.", "give --keep-totals."),
        ("x,y\n" + "1,2\n" * 20 + "odd,1\n", "give na=[...].", "give --na."),
    ],
    ids=range(6),
)
def test_the_readers_advice_suits_each_interface(text, in_python, in_command, tmp_path, caplog):
    (tmp_path / "a.csv").write_text(text)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            bagwood.read_table("a.csv")
            said = caplog.text + " ".join(str(one.message) for one in caught)
        except ValueError as error:
            said = str(error)
    assert in_python in said
    assert "--" not in said
    assert in_command in run(*FIT.split()).stderr


def test_a_wrong_option_is_named_as_it_was_given(penguins_csv):
    with pytest.raises(ValueError, match=r"^first_year must be"):
        bagwood.read_table(penguins_csv, first_year=3)
    assert "Error: --first-year must be" in refusal("outliers", penguins_csv, "--first-year", 3)


@pytest.mark.parametrize("command", ["fit", "compare", "select"])
def test_json_and_reports_name_options_and_keep_the_users_text(command, tmp_path):
    leak = "Raise n_estimators cv=5"
    pl.DataFrame({"id": range(80), leak: NOISE[:80], "b": NOISE[80:160], "y": 2 * NOISE[:80]}).write_csv(
        "a.csv"
    )
    result = succeed(command, "a.csv", "--target", "y", "--trees", 20, "--json", "--report", "a.html")
    found = json.loads(result.stdout)
    page = html.unescape((tmp_path / "a.html").read_text("utf-8"))
    for text in result.stderr, " ".join(found["notices"] + found["warnings"]), page:
        assert "name it in --categorical or --numeric." in text
        assert text.count(f"'{leak}' alone gives") == text.count("leave it out with --drop.") == 1


def test_every_option_in_the_table_exists():
    flags = {flag for command in main.commands.values() for option in command.params for flag in option.opts}
    assert set(re.findall(r"--[\w-]+", " ".join(OPTIONS.values()))) <= flags
