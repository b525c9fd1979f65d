"""Numba's internals stay in one module, and that module's smaller hooks work."""

import ast
import re
from pathlib import Path

import numba

import bagwood
from bagwood.runtime.jit import numba_internals

DOCUMENTED_MODULES = {"numba", "numba.extending", "numba.types"}
PRIVATE_ATTRIBUTES = {"overloads", "get_call_template", "_numba_type_"}


def private_uses(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [node.module or ""]
            if node.module == "numba":
                modules = [f"numba.{alias.name}" for alias in node.names]
        else:
            modules = []
        yield from (name for name in modules if name.startswith("numba.") and name not in DOCUMENTED_MODULES)
        if isinstance(node, ast.Attribute):
            is_numba_core = node.attr == "core" and ast.unparse(node) == "numba.core"
            if is_numba_core or node.attr in PRIVATE_ATTRIBUTES:
                yield ast.unparse(node)


def test_only_one_module_uses_numbas_internals():
    package = Path(bagwood.__file__).parent
    suspects = re.compile("|".join(["numba", *PRIVATE_ATTRIBUTES]))  # Parsing every file would be slow.
    found = {}
    for path in package.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        if suspects.search(source):
            found[path.relative_to(package).as_posix()] = list(private_uses(source))
    assert "numba.core.compiler" in found.pop("runtime/jit/numba_internals.py")
    assert {name: uses for name, uses in found.items() if uses} == {}


def test_a_listener_hears_of_compiling_and_not_of_calls():
    heard = set()
    numba_internals.call_before_compiling(lambda: heard.add("compiling"))
    constant = numba.njit(lambda: 1)
    constant()
    assert heard.pop() == "compiling"
    constant()
    assert not heard
