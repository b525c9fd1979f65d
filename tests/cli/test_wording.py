"""Every phrase that the command rewrites is still one that the library says to a user of the command."""

import numpy as np
import polars as pl
import pytest
from running import run

from bagwood.cli.wording import ADVICE, for_the_command

RNG = np.random.default_rng(0)
DRIFT, NOISE = RNG.normal(size=400).cumsum(), RNG.normal(size=400)
PLAIN = {"a": NOISE, "y": NOISE + RNG.normal(size=400) > 0, "g": np.arange(400) % 40}
COPIES = RNG.integers(40, size=400)
FIT = "fit a.csv --target y --trees 30"
# For each phrase, a table and the commands that bring it up.
OCCASIONS = {
    "Raise n_estimators": (PLAIN, "fit a.csv --target y --trees 2"),
    "Set class_weight='balanced', or": ({"a": COPIES % 3, "y": np.arange(400) % 50 == 0}, FIT),
    "give each set of them one group": (
        {"a": DRIFT[COPIES], "b": DRIFT[40 + COPIES], "y": DRIFT[80 + COPIES]},
        FIT,
    ),
    "it is a leak: drop it": ({"a": DRIFT, "b": NOISE, "y": 2 * DRIFT}, FIT),
    "Test on later rows, or put related rows in groups": ({"a": NOISE, "y": DRIFT}, FIT),
    "use a regressor": ({"a": NOISE, "y": np.arange(400) % 300}, f"{FIT} --task classification"),
    "Fit it with bootstrap=True and oob_score left on": (
        PLAIN,
        f"{FIT} --set bootstrap=false --model m; predict m a.csv --coverage 0.9",
    ),
    "Every sample_weight is": (PLAIN | {"w": np.zeros(400)}, f"{FIT} --weights w"),
    "block_length is": (PLAIN, "bootstrap a.csv --column a --block-length 400"),
    "groups and block_length are": (PLAIN, "bootstrap a.csv --column a --block-length 4 --groups g"),
    "this PreparedClassifier has no predict_proba. Use voting='hard'": (
        PLAIN,
        f"{FIT} --learner svm --set voting=soft",
    ),
    "cv=": (PLAIN, "select a.csv --target y --trees 30 --folds 50 --groups g"),
}


@pytest.mark.parametrize("phrase", ADVICE)
def test_the_librarys_advice_reaches_the_user_as_options(phrase, tmp_path, monkeypatch):
    table, commands = OCCASIONS[phrase]
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(table).write_csv("a.csv")
    said = "".join(run(*command.split()).stderr for command in commands.split(";"))
    assert ADVICE[phrase] in said
    assert phrase not in said


def test_a_quoted_name_is_not_rewritten():
    assert for_the_command("No column 'cv=5' or abcv=5; cv=5") == "No column 'cv=5' or abcv=5; --folds 5"
