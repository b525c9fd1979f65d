"""Tell which spellings are the same level: 'North', 'north ' and 'NORTH' are, and '007' and '7' are not."""

from collections.abc import Sequence

import polars as pl

from bagwood.tables.files.options import FileOptions, Notes, listed, quoted
from bagwood.tables.files.parse.cells import MISSING_AMONG_LEVELS
from bagwood.tables.files.parse.column_batches import distinct, tally

# Short answers that people type in either case. Other short levels, such as Aa and aa, may be codes.
_SHORT_ANSWERS = ["y", "n", "no", "m", "f", "t", "ok"]
_TRIMMED = " \t\r\n\0\u00a0\u3000\ufeff"


def folded(text: pl.Series, keep_case: bool = False) -> pl.Series:
    """The key by which names and levels are matched."""
    key = text.str.strip_chars(_TRIMMED)
    if key.str.contains(r"[^!-~]").any():
        key = key.str.normalize("NFKC").str.replace_all(r"\s\s+|[^\S ]", " ")
    if key.str.contains(".", literal=True).any():
        # The stop after a word, and the .0 that a whole number gains in a column with gaps.
        key = key.str.replace(r"^(-?\d+)\.0+$|(\p{L}{3})\.$", "${1}${2}")
    return key if keep_case else key.str.to_lowercase()


def merge_levels(
    columns: Sequence[pl.Series], options: FileOptions, has_gap_words: bool, notes: Notes
) -> tuple[list[pl.Series], set[str]]:
    """The columns that change, with each level in its commonest spelling, and those in which case counts."""
    untidy = _untidy(columns, options.na) if columns else []
    merged, cased = _merge(untidy, options, has_gap_words, notes) if untidy else ([], set())
    return merged, {column.name for column in columns} if options.keep_case else cased


def _untidy(columns: Sequence[pl.Series], na: Sequence[str]) -> list[pl.Series]:
    """Those with a word for a gap, spaces around a level, or two spellings of one. Most have none."""
    places, cells = distinct(columns)
    is_shared = pl.DataFrame([places, folded(cells)]).hash_rows().is_duplicated()
    is_untidy = (
        is_shared | cells.is_in([*MISSING_AMONG_LEVELS, *na]) | (cells.str.strip_chars(_TRIMMED) != cells)
    )
    return [columns[place] for place in sorted(set(places.filter(is_untidy)))]


def _merge(
    columns: Sequence[pl.Series], options: FileOptions, has_gap_words: bool, notes: Notes
) -> tuple[list[pl.Series], set[str]]:
    cells = tally(columns).with_columns(level=pl.col("cell").str.strip_chars(_TRIMMED))
    is_gap = _is_gap(options.na, has_gap_words)
    gaps, cells = cells.filter(is_gap).with_columns(level=pl.lit(None, pl.String)), cells.filter(~is_gap)
    cells = cells.with_columns(key=folded(cells["level"]))
    cased = list(range(len(columns))) if options.keep_case else []
    # Sorting and grouping are left for the few levels that have more than one spelling.
    is_shared = pl.struct("column", "key").hash().is_duplicated()
    shared, cells = cells.filter(is_shared), cells.filter(~is_shared)
    cased = cased or _columns_of_cased_codes(shared)
    exact = folded(shared["level"], keep_case=True)
    shared = shared.with_columns(
        key=pl.when(pl.col("column").is_in(cased)).then(exact).otherwise("key"), spelt="level"
    ).sort("count", "level", descending=[True, False])
    shared = shared.with_columns(level=pl.col("level").first().over("column", "key"))
    _tell_merges(shared.filter(pl.col("spelt") != pl.col("level")), columns, notes)
    if cased and not options.keep_case:
        names = listed(columns[place].name for place in cased)
        notes.notices.append(f"Letter case tells levels apart in {names}, which holds short codes.")
    changes = pl.concat(part.select("column", "cell", "level") for part in (gaps, shared, cells))
    merged = list(columns)
    for (place,), change in changes.filter(pl.col("cell").ne_missing(pl.col("level"))).group_by("column"):
        merged[place] = merged[place].replace(change["cell"], change["level"])
    return merged, {columns[place].name for place in cased}


def _is_gap(na: Sequence[str], has_gap_words: bool) -> pl.Expr:
    level = pl.col("level")
    is_given = level.is_in(list(na)) if na else pl.lit(False)
    if not has_gap_words:
        return is_given
    is_usual = level.is_in(list(MISSING_AMONG_LEVELS))
    # Among two-letter codes NA is Namibia, or North America beside EU and APAC.
    is_code = level.str.contains("^[A-Z]{2}$") & ~level.is_in(["NO", "OK"]) & ~is_usual
    is_region = level.is_in(["EU", "EMEA", "APAC", "LATAM"])
    among_codes = (2 * is_code.sum() > (~is_usual).sum()) | is_region.any()
    return is_given | (is_usual & ~((level == "NA") & among_codes.over("column")))


def _columns_of_cased_codes(shared: pl.DataFrame) -> list[int]:
    """Columns in which a short level is common in each of two cases, and so is no slip of the hand."""
    short = shared.filter(pl.col("key").str.len_chars() <= 2, ~pl.col("key").is_in(_SHORT_ANSWERS))
    short = short.with_columns(level=folded(short["level"], keep_case=True))
    counts = short.group_by("column", "key", "level").agg(pl.col("count").sum())
    is_common = (pl.col("count") > 1) & (10 * pl.col("count") >= pl.col("count").sum())
    pairs = counts.group_by("column", "key").agg(n_common=is_common.sum())
    return sorted(set(pairs.filter(pl.col("n_common") > 1)["column"]))


def _tell_merges(merges: pl.DataFrame, columns: Sequence[pl.Series], notes: Notes) -> None:
    if merges.height:
        spelt, level = merges.sort("column", "spelt").select("spelt", "level").row(0)
        names = listed(columns[place].name for place in sorted(set(merges["column"])))
        notes.notices.append(
            f"Merged the spellings of one level in {names}, such as {quoted(spelt)} with {quoted(level)}. If "
            "letter case matters, add --keep-case."
        )
