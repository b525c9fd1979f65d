"""The examples in the README and the manual run as written, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from running import succeed

ROOT = Path(__file__).parents[1]
README, TOPICS = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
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


def test_the_architecture_page_names_only_files_and_folders_that_exist():
    """A bare name is looked for in the folders that its section names, and in the package's own."""
    package, named, missing = ROOT / "src" / "bagwood", [], []
    for section in (ROOT / "docs" / "architecture.md").read_text("utf-8").split("\n## "):
        paths = re.findall(r"(?<![\w/.])((?:\w+/)*\w+\.py|(?:\w+/)+(?=[`:,\s]))", section)
        folders = {ROOT, package, *(package / path.rpartition("/")[0] for path in paths)}
        named += paths
        missing += [path for path in paths if not any((folder / path).exists() for folder in folders)]
    assert len(named) > 100
    assert set(missing) <= {"site/"}  # which `make docs` makes
