"""Text to numbers, dates and durations, in the ways that people write them. What does not fit is null."""

from collections.abc import Sequence

import polars as pl

from bagwood.tables.parse_settings import USUAL_FIRST_YEAR, DateOrder, DecimalMark

_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV", "#WERT!"}
_SPREADSHEET_ERRORS |= {"#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!"}
# 'None', '-' and 'Na' can be levels, but they cannot be numbers.
MISSING_AMONG_LEVELS = {"", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "Null", "<NA>", "\\N", "?"}
MISSING_AMONG_LEVELS |= _SPREADSHEET_ERRORS
MISSING_AMONG_NUMBERS = {word.lower() for word in MISSING_AMONG_LEVELS}
MISSING_AMONG_NUMBERS |= {
    "none",
    "nil",
    "missing",
    "nat",
    "n.a.",
    "n.a",
    ".",
    "..",
    "-",
    "--",
    "---",
    "\u2013",
    "\u2014",
}

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: str(number) for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)
}
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. 年]{1,2}"
    r"(?<second>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月]{1,2}(?<third>\d{1,4})日?"
    r"(?:[t, ]{1,2}(?<time>\d.*?) ?(?:z|utc|gmt|(?<sign>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
_TIME = (
    r"^(?<minus>-)?(?<hours>\d{1,6}):(?<minutes>[0-5]\d)(?::(?<seconds>[0-5]\d(?:\.\d+)?))?"
    r" ?(?<half>[ap]m)?$"
)


def tidy(cells: pl.Series) -> pl.Series:
    """Lower case, no spaces around, and the plain forms of no-break spaces and full-width letters."""
    return cells.str.normalize("NFKC").str.strip_chars().str.strip_chars("\0").str.to_lowercase()


def missing_words(na: Sequence[str]) -> set[str]:
    """In lower case, what stands for a missing value among numbers and dates."""
    return MISSING_AMONG_NUMBERS | {word.lower() for word in na}


def is_missing(text: pl.Series, na: Sequence[str]) -> pl.Series:
    return text.is_in(list(missing_words(na)))


def numbers(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Tidy text with this decimal mark, and perhaps thousands marks, a currency or a percent sign."""
    other_mark = "," if decimal == "." else "."
    thousands_mark = rf"[{other_mark} '\u2019]"
    in_thousands = rf"[1-9][0-9]{{0,2}}(?:{thousands_mark}[0-9]{{3}})+"
    in_lakhs = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # India's grouping, as in 12,34,567
    whole = f"[0-9]*|{in_thousands}|{in_lakhs}"
    bare = (
        pl.col("text")
        .str.replace_all(r" ?\p{Sc} ?| ?%$", "")
        .str.replace("\u2212", "-", literal=True)
        .str.replace(r"^\((.*[.,].*)\)$", "-${1}")  # an accountant's negative
    )
    fits = pl.col("bare").str.contains(
        rf"^[-+]?(?:(?:{whole})(?:[{decimal}][0-9]*)?(?:e[-+]?[0-9]+)?|inf(?:inity)?)$"
    )
    digits = pl.col("bare").str.replace_all(thousands_mark, "").str.replace(",", ".", literal=True)
    is_percent = pl.col("text").str.ends_with("%")
    value = pl.when(is_percent).then(digits + "e-2").otherwise(digits).cast(pl.Float64, strict=False)
    return text.to_frame("text").with_columns(bare=bare).select(pl.when(fits).then(value)).to_series()


def durations(text: pl.Series) -> pl.Series:
    """Tidy text such as 18:30, 6:30:15 pm or 18.30.15, as the time since midnight."""
    parts = text.str.replace(r"^(\d\d)\.(\d\d)\.(\d\d)$", "${1}:${2}:${3}").str.extract_groups(_TIME)
    if not parts.struct.field("hours").count():
        return text.clear(len(text)).cast(pl.Duration("us"))
    hours = pl.col("hours").cast(pl.Float64, strict=False)
    minutes = pl.col("minutes").cast(pl.Float64, strict=False)
    seconds = pl.col("seconds").cast(pl.Float64, strict=False).fill_null(0)
    on_12_hour_clock = hours % 12 + 12 * (pl.col("half") == "pm")
    hours = pl.when(pl.col("half").is_null()).then(hours).otherwise(on_12_hour_clock)
    total = (hours * 3600 + minutes * 60 + seconds) * 1e6  # microseconds
    total = pl.when(pl.col("minus").is_null()).then(total).otherwise(-total)
    return parts.struct.unnest().select(total.round().cast(pl.Int64).cast(pl.Duration("us"))).to_series()


def dates(text: pl.Series, order: DateOrder, first_year: int = USUAL_FIRST_YEAR) -> pl.Series:
    """Tidy text as times in UTC. The order counts only where no long year or month's name shows it."""
    parts = text.str.extract_groups(_DATE).struct.unnest()
    if not parts["first"].count():
        return pl.Series(text.name, dtype=pl.Datetime("us")).clear(len(text))
    midnight = _calendar_date(order, first_year).cast(pl.Datetime("us"))
    time = durations(parts["time"].fill_null("0:00"))
    moments = parts.select(midnight - _zone_offset() + time).to_series()
    # 1.2.10 is a version.
    is_version = text.str.contains(r"^(?:\d\.\d\d?|\d\d\.\d)\.\d\d$")
    is_beyond_the_calendar = ~moments.dt.year().is_between(1, 9999)
    return moments.set((is_version | is_beyond_the_calendar).fill_null(False), None)


def _calendar_date(order: DateOrder, first_year: int) -> pl.Expr:
    """From the groups of `_DATE`."""
    first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
    is_first_named = first.is_in(list(_MONTHS))
    is_second_named = second.is_in(list(_MONTHS))
    is_unclear = (third.str.len_chars() < 3) & ~is_first_named & ~is_second_named
    is_year_first = first.str.contains(r"^\d{4}$") | (pl.lit(order == "ymd") & is_unclear)
    is_month_first = ~is_year_first & (is_first_named | (pl.lit(order == "mdy") & ~is_second_named))
    year = _four_digit_year(pl.when(is_year_first).then(first).otherwise(third), first_year)
    month = pl.when(is_month_first).then(first).otherwise(second).replace(_MONTHS)
    day = pl.when(is_year_first).then(third).when(is_month_first).then(second).otherwise(first)
    return pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)


def _four_digit_year(year: pl.Expr, first_year: int) -> pl.Expr:
    """Two digits stand for a year in [first_year, first_year + 100). One or three stand for none."""
    years_after_first = (year.cast(pl.Int64, strict=False) + 10_000 - first_year) % 100
    expanded = (first_year + years_after_first).cast(pl.String)
    n_digits = year.str.len_chars()
    return pl.when(n_digits == 4).then(year).when(n_digits == 2).then(expanded)


def _zone_offset() -> pl.Expr:
    """From the groups of `_DATE`. It is zero where no zone is given."""
    hours = pl.col("hours").cast(pl.Int64, strict=False).fill_null(0)
    minutes = pl.col("minutes").cast(pl.Int64, strict=False).fill_null(0)
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return pl.duration(minutes=(hours * 60 + minutes) * sign)


def serial_dates(text: pl.Series) -> pl.Series:
    """A spreadsheet's count of days, from 1927 to 2091: a date that has lost its format."""
    days = pl.when(text.str.contains(r"^[1-6][0-9]{4}(?:\.[0-9]+)?$")).then(text).cast(pl.Float64)
    return pl.select(pl.datetime(1899, 12, 30) + pl.duration(seconds=(days * 86_400).round())).to_series()


def iso_dates(cells: pl.Series) -> pl.Series:
    """The quick way, for raw text in whichever ISO form its first cell has."""
    example = next(iter(cells.drop_nulls().head(1)), "")
    form = "%Y-%m-%d"
    if len(example) > len("2024-01-31"):
        form += "T%H:%M:%S%.f" if "T" in example else " %H:%M:%S%.f"
    moments = cells.str.to_datetime(form, time_unit="us", strict=False)
    # Polars would take the 10 of 10-03-04 as a year, and has a year 0, which Python lacks.
    has_year = cells.str.contains(r"^[0-9]{4}-") & ~cells.str.starts_with("0000")
    return moments.set(~has_year.fill_null(True), None)
