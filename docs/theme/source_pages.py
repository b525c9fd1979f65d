"""Links from the manual to the package's source, which is outside the built site.

A page links to `../src/bagwood/...`, so that the link works in the repository. For the site, each
file or folder that is linked becomes a page of highlighted code, and the link is pointed at that.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

PACKAGE = Path(__file__).parents[2] / "src" / "bagwood"
SOURCE_LINK = re.compile(r"\]\(\.\./src/bagwood/([\w/.]+?)/?\)")


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = files.documentation_pages()
    names = {name for page in pages for name in SOURCE_LINK.findall(page.content_string)}
    for name in sorted(names):
        # A missing file gets no page, so that MkDocs reports the link as broken.
        if (PACKAGE / name).exists():
            page = File.generated(
                config, f"source/{name}.md", content=listing(name), inclusion=InclusionLevel.NOT_IN_NAV
            )
            files.append(page)


def on_page_markdown(markdown: str, **_: object) -> str:
    return SOURCE_LINK.sub(r"](source/\1.md)", markdown)


def listing(name: str) -> str:
    path = PACKAGE / name
    modules = sorted(path.glob("*.py")) if path.is_dir() else [path]
    return "\n".join(
        f"# `{module.relative_to(PACKAGE).as_posix()}`\n\n````python\n{module.read_text('utf-8')}````\n"
        for module in modules
    )
