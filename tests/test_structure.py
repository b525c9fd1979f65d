"""The package stays easy to find one's way in."""

import ast
import collections
from pathlib import Path

import pytest

import bagwood

PACKAGE = Path(bagwood.__file__).parent
MODULES = list(PACKAGE.rglob("*.py"))


def test_no_folder_has_over_16_modules():
    sizes = collections.Counter(path.parent for path in MODULES)
    assert [folder for folder, size in sizes.items() if size > 16] == []


def test_no_two_classes_share_a_name():
    names = collections.Counter(
        node.name
        for path in MODULES
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef)
    )
    assert "RandomForestClassifier" in names
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("name", [name for name in bagwood.__all__ if name.endswith(("ifier", "essor"))])
def test_an_estimator_inherits_from_at_most_five_of_our_classes(name):
    bases = getattr(bagwood, name).__mro__[1:]
    assert len([base for base in bases if base.__module__.startswith("bagwood")]) <= 5
