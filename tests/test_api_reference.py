"""The built manual describes every public name, and loads nothing from another host."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bagwood
from bagwood.views.shown import Shown

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.process


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("mkdocstrings")
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "-q", "-d", folder], cwd=ROOT, check=True)
    return folder


@pytest.fixture(scope="module")
def headings(site):
    pages = "".join(page.read_text("utf-8") for page in site.glob("reference/*.html"))
    return set(re.findall(r'<h\d[^>]* id="(bagwood\.[\w.]+)"', pages))


def public_things():
    """By the name of its heading: each public name. The classes of results must be among them."""
    things = {f"bagwood.{name}": getattr(bagwood, name) for name in bagwood.__all__}
    given = [thing.__annotations__["return"] for thing in things.values() if inspect.isfunction(thing)]
    results = [kind for kind in given if isinstance(kind, type) and issubclass(kind, Shown)]
    assert results
    assert set(results) <= set(things.values())
    return things


def test_every_public_name_has_a_heading_and_a_docstring(headings):
    assert not set(public_things()) - headings
    assert not [name for name, thing in public_things().items() if not thing.__doc__]


def test_every_public_method_and_property_has_a_docstring():
    assert not {
        f"{member.defining_class.__name__}.{member.name}"
        for kind in public_things().values()
        for member in (inspect.classify_class_attrs(kind) if isinstance(kind, type) else [])
        if member.defining_class.__module__.startswith("bagwood") and member.kind != "data"
        if not member.name.startswith("_") and not inspect.getdoc(getattr(kind, member.name))
    }


def test_every_function_for_dask_has_a_heading(headings):
    assert not {f"bagwood.distributed.{name}" for name in bagwood.distributed.__all__} - headings


def test_every_method_and_property_is_shown_or_is_listed_as_scikit_learns(headings):
    listed, missing = (ROOT / "docs" / "reference" / "index.md").read_text("utf-8"), []
    for title, kind in public_things().items():
        for member in inspect.classify_class_attrs(kind) if isinstance(kind, type) else []:
            if re.match(r"_|set_\w+_request", member.name) or member.kind == "data":
                continue
            # A method of scikit-learn's that is only wrapped keeps the name of its module.
            owner = member.object if inspect.isfunction(member.object) else member.defining_class
            is_own = owner.__module__.startswith("bagwood")
            if not (f"{title}.{member.name}" in headings if is_own else f"`{member.name}`" in listed):
                missing.append(f"{title}.{member.name}")
    assert not missing


def test_the_site_loads_nothing_from_another_host(site):
    outside = re.compile(r"""(src=|<link[^>]* href=|url\(|@import )["']?(https?:)?//""")
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert len(files) > 30
    assert not [file.name for file in files if outside.search(file.read_text("utf-8"))]
