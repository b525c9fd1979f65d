"""Each call and option on the page of Chinese terms exists, and takes the values shown."""

import ast
import functools
import re
from pathlib import Path

import numpy as np
import pytest
from samples import as_survival, numbers

import bagwood
from bagwood.cli.main import main

PAGE = (Path(__file__).parents[1] / "docs" / "chinese-terms.md").read_text("utf-8")
ROWS = [line.split("|") for line in PAGE.splitlines() if line.startswith("|")]
CALLS, COMMANDS = (sorted({code for row in ROWS for code in row[i].split("`")[1::2]}) for i in (3, 4))
X, Y = numbers()
X = np.c_[np.arange(len(X)) % 3, X]
NAMES = {"groups": np.arange(len(X)) // 5, "weights": 1 + X[:, 0]}


def evaluate(node):
    """The page leaves the data out, so each call is given its own."""
    if isinstance(node, ast.Attribute):
        return getattr(evaluate(node.value), node.attr)
    if isinstance(node, ast.Name):
        return getattr(bagwood, node.id)
    return call(ast.unparse(node))


@functools.cache
def call(code):
    node = ast.parse(code, mode="eval").body
    function = evaluate(node.func)
    name = ast.unparse(node.func)
    names = NAMES | {name: getattr(bagwood, name) for name in bagwood.__all__}
    settings = {keyword.arg: eval(ast.unparse(keyword.value), names) for keyword in node.keywords}
    y = np.median(Y) < Y if "Classifier" in name else Y
    if "Survival" in name:
        y = as_survival(Y)
    if name == "with_threshold":
        return function(call("RandomForestClassifier(random_state=0)"), X, np.median(Y) < Y, **settings)
    if isinstance(function, type):
        return function(**settings).fit(X, y)
    if name == "bootstrap":
        return function(Y, "mean", **settings)
    if name.endswith(".fit"):
        return function(X, y, **settings)
    forest = call("RandomForestRegressor(n_estimators=50, random_state=0)")
    if name.startswith("oob_"):
        return function(forest, X, y, **settings)
    if name == "partial_dependence":
        return function(forest, X, 1, **settings)
    return function(forest, X, **settings)


def test_every_call_runs():
    for code in CALLS:
        evaluate(ast.parse(code, mode="eval").body)
    callables = {name for name in bagwood.__all__ if not hasattr(getattr(bagwood, name), "to_dict")}
    assert {name for code in CALLS for name in re.findall(r"\w+", code)} >= callables


@pytest.mark.parametrize("code", COMMANDS)
def test_a_command_takes_its_options(code):
    name, *words = code.split()
    options = {flag: option for option in main.commands[name].params for flag in option.opts}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        assert str(options[flag].type(value)) == value


def test_every_command_has_a_term():
    assert {code.split()[0] for code in COMMANDS} == set(main.commands)
