"""The classes of a file's target: the spellings of yes and no, their counts, and likely typos."""

import difflib
import re
from collections.abc import Collection, Sequence

import polars as pl

from bagwood.tables.files.options import CATEGORICAL, Notes, counted, listed, quoted
from bagwood.tables.files.parse.cells import is_missing
from bagwood.tables.files.parse.levels import folded
from bagwood.tables.values import Level

YES = {"yes", "y", "true", "t", "1", "ja", "oui", "si", "sí", "sì", "sim", "да", "是", "はい"}
NO = {"no", "n", "false", "f", "0", "nein", "nee", "non", "não", "нет", "否", "いいえ"}
# A letter may stand for something else, as N for neutral, unless one of these is there too.
_CONFIRMED_BY = {"y": {"yes", "n"}, "n": {"no", "y"}, "t": {"true", "f"}, "f": {"false", "t"}}
_FIRST_ROWS = 50
_CLASSES_SHOWN = 30
_LEAST_SIMILARITY = 0.65  # One letter in three may differ.
_MOST_COMPARED = 200
_TYPOS_SHOWN = 5


def merge_yes_and_no(cells: pl.Series, na: Sequence[str], notes: Notes) -> pl.Series:
    """If all the cells spell yes or no, each of the two in its commonest spelling."""
    first = cells.head(_FIRST_ROWS).drop_nulls().unique()
    first_keys = folded(first)
    if not (first_keys.is_in([*YES, *NO]) | is_missing(first_keys, na)).all():
        return cells
    has_two_spellings = len(first) == 2 and ((cells == first[0]) | (cells == first[1])).all()
    if has_two_spellings:
        return cells
    counts = cells.drop_nulls().alias("cell").value_counts()
    spellings = counts.sort("count", "cell", descending=[True, False])["cell"]
    keys = folded(spellings)
    words = set(keys.filter(~is_missing(keys, na)))
    if len(words) <= 2 or not _mean_yes_and_no(words):
        return cells
    yes = spellings.filter(keys.is_in(list(words & YES))).to_list()
    no = spellings.filter(keys.is_in(list(words & NO))).to_list()
    notes.notices.append(
        f"Read the target {quoted(cells.name)} as two classes: {listed(yes)} as {quoted(yes[0].strip())}, "
        f"and {listed(no)} as {quoted(no[0].strip())}. To keep them apart, name it in " + CATEGORICAL + "."
    )
    return cells.replace(dict.fromkeys(yes, yes[0]) | dict.fromkeys(no, no[0]))


def _mean_yes_and_no(words: set[str]) -> bool:
    has_both = bool(words & YES) and bool(words & NO)
    are_letters_confirmed = all(_CONFIRMED_BY[letter] & words for letter in words & _CONFIRMED_BY.keys())
    return words <= YES | NO and has_both and are_letters_confirmed


def as_known_classes(cells: pl.Series, classes: Collection[Level]) -> pl.Series:
    """A later file's target. If the model's classes are a yes and a no, other spellings become those."""
    yes = [str(label) for label in classes if str(label).lower() in YES]
    no = [str(label) for label in classes if str(label).lower() in NO]
    are_yes_and_no = len(classes) == 2 and len(yes) == 1 and len(no) == 1
    is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not (is_text and are_yes_and_no):
        return cells
    cells = cells.cast(pl.String)
    known = dict.fromkeys(YES, yes[0]) | dict.fromkeys(NO, no[0])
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


def warn_of_typos(name: str, counts: dict[Level, int]) -> list[str]:
    """A rare class that is spelt nearly as a common one. Only the user can tell, so it is not merged."""
    words = [(label, count) for label, count in counts.items() if isinstance(label, str)]
    commonest = words[:_MOST_COMPARED]
    typos = []
    for rare, n_rows in words[-_MOST_COMPARED:]:
        for common, n_common_rows in commonest:
            if _is_rare(n_rows, n_common_rows) and _are_alike(rare.lower(), common.lower()):
                typos.append(f"{quoted(rare)} ({counted(n_rows, 'row')}) for {quoted(common)}")
                break
    if not typos:
        return []
    examples = ", ".join(typos[:_TYPOS_SHOWN])
    return [
        f"The target {quoted(name)} has a rare class that may be a slip: {examples}. It stays a "
        "class of its own. If it is a slip, mend the file."
    ]


def _is_rare(n_rows: int, n_of_other: int) -> bool:
    """A row or two beside five times as many, or one in a hundred."""
    least_ratio = 5 if n_rows <= 2 else 100
    return n_rows * least_ratio <= n_of_other


def _are_alike(rare: str, common: str) -> bool:
    """Classes that differ only in their numbers, as 'grade 1' and 'grade 7' do, are meant to differ."""
    if re.sub(r"\d+", "", rare) == re.sub(r"\d+", "", common):
        return False
    are_anagrams = sorted(rare) == sorted(common)
    return are_anagrams or difflib.SequenceMatcher(None, rare[:60], common[:60]).ratio() >= _LEAST_SIMILARITY
