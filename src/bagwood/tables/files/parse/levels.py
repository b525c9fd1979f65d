"""Tell which spellings are the same level: 'North', 'north ' and 'NORTH' are, and '007' and '7' are not."""

from collections.abc import Sequence

import polars as pl

from bagwood.runtime.messages import argument
from bagwood.tables.files.options import FileOptions, Notes, listed, quoted
from bagwood.tables.files.parse.cells import MISSING_AMONG_LEVELS
from bagwood.tables.files.parse.column_batches import count_cells, distinct

# Short words that people type in either case. Other short levels, such as Aa and aa, may be codes.
_CASELESS_WORDS = ["y", "n", "no", "m", "f", "t", "ok"]
_TRIMMED = " \t\r\n\0\u00a0\u3000\ufeff"


def folded(text: pl.Series, keep_case: bool = False) -> pl.Series:
    """The key by which names and levels are matched."""
    key = text.str.strip_chars(_TRIMMED)
    if key.str.contains(r"[^!-~]").any():
        key = key.str.normalize("NFKC").str.replace_all(r"\s\s+|[^\S ]", " ")
    if key.str.contains(".", literal=True).any():
        # The stop after a word, and the .0 that a whole number gains in a column with missing values.
        key = key.str.replace(r"^(-?\d+)\.0+$|(\p{L}{3})\.$", "${1}${2}")
    return key if keep_case else key.str.to_lowercase()


def merge_levels(
    columns: Sequence[pl.Series], options: FileOptions, has_missing_words: bool, notes: Notes
) -> tuple[list[pl.Series], set[str]]:
    """The columns that change, with each level in its commonest spelling, and those in which case counts."""
    untidy = _untidy(columns, options.na) if columns else []
    merged: list[pl.Series] = []
    cased: set[str] = set()
    if untidy:
        merged, cased = _merge(untidy, options, has_missing_words, notes)
    if options.keep_case:
        cased = {column.name for column in columns}
    return merged, cased


def _untidy(columns: Sequence[pl.Series], na: Sequence[str]) -> list[pl.Series]:
    """Those with a word for a missing value, spaces around a level, or two spellings of one. Few have."""
    places, cells = distinct(columns)
    has_variants = pl.DataFrame([places, folded(cells)]).hash_rows().is_duplicated()
    may_be_missing = cells.is_in([*MISSING_AMONG_LEVELS, *na])
    has_spaces = cells.str.strip_chars(_TRIMMED) != cells
    return [
        columns[place] for place in sorted(set(places.filter(has_variants | may_be_missing | has_spaces)))
    ]


def _merge(
    columns: Sequence[pl.Series], options: FileOptions, has_missing_words: bool, notes: Notes
) -> tuple[list[pl.Series], set[str]]:
    """Works on one frame of every column's distinct cells, each with the `level` that it will become."""
    cells = count_cells(columns).with_columns(level=pl.col("cell").str.strip_chars(_TRIMMED))
    is_missing = _is_missing(options.na, has_missing_words)
    missing = cells.filter(is_missing).with_columns(level=pl.lit(None, pl.String))
    present = cells.filter(~is_missing)
    present = present.with_columns(key=folded(present["level"]))
    # Only the few levels that have more than one spelling are sorted and grouped.
    has_variants = pl.struct("column", "key").hash().is_duplicated()
    without_variants = present.filter(~has_variants)
    variants = present.filter(has_variants)
    cased = list(range(len(columns))) if options.keep_case else _columns_of_cased_codes(variants)
    variants = _in_commonest_spelling(variants, cased)
    _note_merges(variants.filter(pl.col("spelt") != pl.col("level")), columns, notes)
    if cased and not options.keep_case:
        names = listed(columns[place].name for place in cased)
        notes.notices.append(f"Letter case tells levels apart in {names}, which holds short codes.")
    levels = pl.concat(
        part.select("column", "cell", "level") for part in (missing, variants, without_variants)
    )
    changes = levels.filter(pl.col("cell").ne_missing(pl.col("level")))
    merged = list(columns)
    for (place,), change in changes.group_by("column"):
        merged[place] = merged[place].replace(change["cell"], change["level"])
    return merged, {columns[place].name for place in cased}


def _in_commonest_spelling(variants: pl.DataFrame, cased: list[int]) -> pl.DataFrame:
    """Each `level` becomes the commonest with its key, and `spelt` keeps what it was."""
    cased_key = folded(variants["level"], keep_case=True)
    key = pl.when(pl.col("column").is_in(cased)).then(cased_key).otherwise("key")
    variants = variants.with_columns(key=key, spelt="level").sort("count", "level", descending=[True, False])
    return variants.with_columns(level=pl.col("level").first().over("column", "key"))


def _is_missing(na: Sequence[str], has_missing_words: bool) -> pl.Expr:
    level = pl.col("level")
    is_given = level.is_in(list(na)) if na else pl.lit(False)
    if not has_missing_words:
        return is_given
    is_usual = level.is_in(list(MISSING_AMONG_LEVELS))
    # Among two-letter codes NA is Namibia, or North America beside EU and APAC.
    is_code = level.str.contains("^[A-Z]{2}$") & ~level.is_in(["NO", "OK"]) & ~is_usual
    is_region = level.is_in(["EU", "EMEA", "APAC", "LATAM"])
    among_codes = (2 * is_code.sum() > (~is_usual).sum()) | is_region.any()
    is_na_a_level = (level == "NA") & among_codes.over("column")
    return is_given | (is_usual & ~is_na_a_level)


def _columns_of_cased_codes(variants: pl.DataFrame) -> list[int]:
    """Columns in which a short level is common in each of two cases, and so is no typo."""
    short = variants.filter(pl.col("key").str.len_chars() <= 2, ~pl.col("key").is_in(_CASELESS_WORDS))
    short = short.with_columns(level=folded(short["level"], keep_case=True))
    counts = short.group_by("column", "key", "level").agg(pl.col("count").sum())
    is_common = (pl.col("count") > 1) & (10 * pl.col("count") >= pl.col("count").sum())
    pairs = counts.group_by("column", "key").agg(n_common=is_common.sum())
    return sorted(set(pairs.filter(pl.col("n_common") > 1)["column"]))


def _note_merges(merges: pl.DataFrame, columns: Sequence[pl.Series], notes: Notes) -> None:
    if merges.height:
        spelt, level = merges.sort("column", "spelt").select("spelt", "level").row(0)
        names = listed(columns[place].name for place in sorted(set(merges["column"])))
        notes.notices.append(
            f"Merged the spellings of one level in {names}, such as {quoted(spelt)} with {quoted(level)}. If "
            "letter case matters, add " + argument("keep_case", True) + "."
        )
