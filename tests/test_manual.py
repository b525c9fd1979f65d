"""The examples in the README and the manual run as written, and their links lead somewhere."""

import inspect
import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest
from running import succeed

from bagwood import reference

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
TOPICS = sorted(ROOT.glob("docs/*.md"))
TUTORIAL = ROOT / "docs" / "how-a-forest-works.md"
# Several pages start from the model that the README saves.
FIRST_FIT = "fit examples/penguins.csv --target species --model penguins.bagwood --trees 30"


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def commands(page):
    """Without those that need a cluster or compile everything, which have tests of their own."""
    lines = blocks(page, "sh").replace("\\\n", " ").splitlines()
    return [
        shlex.split(line, comments=True)[1:]
        for line in lines
        if line.startswith("bagwood ") and not re.search("--scheduler|warmup", line)
    ]


def each_page_with(examples):
    pages = [page for page in [README, *TOPICS] if examples(page)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def _in_a_checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_in_a_checkout")
@each_page_with(lambda page: blocks(page, "python"))
def test_a_pages_examples_run_and_print(page, capsys):
    exec(blocks(page, "python"), {})
    assert capsys.readouterr().out


@pytest.mark.usefixtures("_in_a_checkout")
@each_page_with(commands)
def test_a_pages_commands_succeed_and_write_the_files_that_they_name(page):
    if commands(page)[0][0] != "fit":
        succeed(*FIRST_FIT.split())
    for words in commands(page):
        assert succeed(*words).output
        assert all(Path(word).stat().st_size for word in words if re.fullmatch(r"\w+\.[a-z]+", word))


@pytest.mark.parametrize("page", [README, ROOT / "docs" / "index.md"], ids=lambda page: page.name)
def test_a_list_of_pages_has_every_topic_and_no_dead_link(page):
    links = {page.parent / link for link in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))}
    assert not set(TOPICS) - links - {page}
    assert not [link for link in links if not link.exists()]


def test_the_tutorial_quotes_every_step_of_the_reference_forest_as_it_is():
    """A quotation is fenced as `py`, and an example to run as `python`."""
    steps = [
        thing
        for name, thing in vars(reference).items()
        if inspect.isfunction(thing) and thing.__module__ == reference.__name__ and not name.startswith("_")
    ]
    sources = [inspect.getsource(thing) for thing in [*steps, reference.TreeNode, reference.Forest.fit]]
    quoted = re.split(r"\n\n+(?=def |@)", blocks(TUTORIAL, "py"))
    assert {code.strip() for code in quoted} == {textwrap.dedent(code).strip() for code in sources}


def test_the_tutorial_links_only_to_source_files_that_exist():
    links = re.findall(r"\[`([\w/.]+)`\]\((\.\./src/[^)]+)\)", TUTORIAL.read_text("utf-8"))
    assert len(links) > 10
    assert not [name for name, link in links if link != f"../src/bagwood/{name}"]
    assert not [link for _, link in links if not (TUTORIAL.parent / link).exists()]


def test_the_architecture_page_names_only_files_and_folders_that_exist():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    paths = re.findall(r"([\w/]+(?:\.py|/))`", page)
    missing = {
        path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "src/bagwood"))
    }
    assert "trees/cart/grower.py" in paths
    assert missing <= {"site/"}  # which `make docs` makes
