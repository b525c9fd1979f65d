"""The classes of a file's target: the spellings of yes and no, their counts, and likely slips."""

import difflib
import re
from collections.abc import Collection, Sequence

import polars as pl

from bagwood.tables.files.options import Notes, counted, listed, quoted
from bagwood.tables.files.parse.cells import is_gap
from bagwood.tables.files.parse.levels import folded
from bagwood.tables.values import Level

_YES = {"yes", "y", "true", "t", "1", "ja", "oui", "si", "sí", "sì", "sim", "да", "是", "はい"}
_NO = {"no", "n", "false", "f", "0", "nein", "nee", "non", "não", "нет", "否", "いいえ"}
# A letter may stand for something else, as N for neutral, unless one of these is there too.
_COMPANY = {"y": {"yes", "n"}, "n": {"no", "y"}, "t": {"true", "f"}, "f": {"false", "t"}}
_FIRST_ROWS = 50
_CLASSES_SHOWN = 30
_ALIKE = 0.65  # one letter in three
_MOST_COMPARED = 200


def merge_yes_and_no(cells: pl.Series, na: Sequence[str], notes: Notes) -> pl.Series:
    """If all the cells spell yes or no, each answer in its commonest spelling."""
    first = cells.head(_FIRST_ROWS).drop_nulls().unique()
    if not _spell_answers(folded(first), na):
        return cells
    if len(first) == 2 and ((cells == first[0]) | (cells == first[1])).all():
        return cells
    spellings = (
        cells.drop_nulls().alias("cell").value_counts().sort("count", "cell", descending=[True, False])
    )
    keys = folded(spellings["cell"])
    words = set(keys.filter(~is_gap(keys, na)))
    have_company = all(_COMPANY[word] & words for word in words & _COMPANY.keys())
    if not (len(words) > 2 and words <= _YES | _NO and words & _YES and words & _NO and have_company):
        return cells
    yes, no = (spellings["cell"].filter(keys.is_in(list(words & one))).to_list() for one in (_YES, _NO))
    notes.notices.append(
        f"Read the target {quoted(cells.name)} as two classes: {listed(yes)} as {quoted(yes[0].strip())}, "
        f"and {listed(no)} as {quoted(no[0].strip())}. To keep them apart, name it in --categorical."
    )
    return cells.replace(dict.fromkeys(yes, yes[0]) | dict.fromkeys(no, no[0]))


def _spell_answers(keys: pl.Series, na: Sequence[str]) -> bool:
    return bool((keys.is_in([*_YES, *_NO]) | is_gap(keys, na)).all())


def as_known_answers(cells: pl.Series, classes: Collection[Level]) -> pl.Series:
    """If the classes are a yes and a no, a later target with the other spellings of those as them."""
    yes, no = ([str(one) for one in classes if str(one).lower() in words] for words in (_YES, _NO))
    is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not (is_text and len(classes) == 2 and len(yes) == len(no) == 1):
        return cells
    cells = cells.cast(pl.String)
    known = dict.fromkeys(_YES, yes[0]) | dict.fromkeys(_NO, no[0])
    return folded(cells).replace_strict(known, default=cells).alias(cells.name)


def count_classes(target: pl.Series) -> dict[Level, int]:
    """The commonest first."""
    counts = target.alias("class").value_counts().sort("count", "class", descending=[True, False])
    return dict(counts.iter_rows())


def list_classes(name: str, counts: dict[Level, int]) -> str:
    shown = [f"{quoted(label)} ({count:,})" for label, count in list(counts.items())[:_CLASSES_SHOWN]]
    n_more = len(counts) - len(shown)
    more = f", and {n_more:,} more, down to {counted(min(counts.values()), 'row')}" if n_more else ""
    return f"The classes of {quoted(name)}, with their rows: {', '.join(shown)}{more}."


def warn_of_slips(name: str, counts: dict[Level, int]) -> list[str]:
    """A rare class that is spelt nearly as a common one. Only the user can tell, so it is not merged."""
    words = [(label, count) for label, count in counts.items() if isinstance(label, str)]
    slips = []
    for rare, n_rows in words[-_MOST_COMPARED:]:
        common = (label for label, count in words[:_MOST_COMPARED] if _is_rare(n_rows, count))
        if meant := next((label for label in common if _are_alike(rare.lower(), label.lower())), None):
            slips.append(f"{quoted(rare)} ({counted(n_rows, 'row')}) for {quoted(meant)}")
    if not slips:
        return []
    return [
        f"The target {quoted(name)} has a rare class that may be a slip: {', '.join(slips[:5])}. It stays a "
        "class of its own. If it is a slip, mend the file."
    ]


def _is_rare(n_rows: int, n_of_other: int) -> bool:
    """A row or two beside five times as many, or one in a hundred."""
    return n_rows * (5 if n_rows <= 2 else 100) <= n_of_other


def _are_alike(rare: str, common: str) -> bool:
    """Classes that differ only in their numbers, as 'grade 1' and 'grade 7' do, are meant to."""
    if re.sub(r"\d+", "", rare) == re.sub(r"\d+", "", common):
        return False
    are_swapped = sorted(rare) == sorted(common)
    return are_swapped or difflib.SequenceMatcher(None, rare[:60], common[:60]).ratio() >= _ALIKE
