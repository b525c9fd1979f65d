"""Ways of writing a number or a date that are first rewritten in the usual way: 4.1k as 4.1e3.

Some are labels elsewhere, as 4K is a screen and >50K a class, so a column must show that it holds values.
"""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np
import polars as pl

from bagwood.tables.files.options import CATEGORICAL, listed, quoted
from bagwood.tables.files.parse.column_batches import any_by_column, stack
from bagwood.tables.parse_settings import Notation, Spelling
from bagwood.tables.values import Kind

_DIGITS = r"[0-9](?:[0-9., '\u00a0\u2019]*[0-9])?"
_AMOUNT = rf"[-+]?\p{{Sc}}? ?[-+]?{_DIGITS}"
# Codes that are words or other abbreviations too, such as ALL and PHP, are left out.
_CURRENCY = (
    "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|TWD|KRW|INR|IDR|MYR|THB|VND|PKR|SEK|NOK|DKK|PLN|CZK|HUF|"
    r"RUB|UAH|BRL|MXN|CLP|ARS|ZAR|NGN|KES|EGP|AED|SAR|ILS|(?:US|AU|CA|HK|NZ|NT|[ACRS])\$|Rs\.?|kr\.?|zł|Kč"
)
_YEAR = r"((?:19|20)[0-9]{2})"
_MONTH = r"(0[1-9]|1[0-2])"
_MONTH_NAME = r"((?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\p{L}{0,6})\.?"
_POWERS = {"[kK]": 3, "[mM]|mn": 6, "[bB]|bn": 9}
_CHINESE_POWERS = {"千": 3, "[万萬]": 4, "[亿億]": 8}
_BELOW = r"^\s*[<\uff1c][^=]"
_ABOVE = r"^\s*[>\uff1e][^=]"
# Far enough from a limit for float32 to tell the two apart.
_RELATIVE_OFFSET = 1e-4
_LEAST_OFFSET = 1e-30

# Each pattern is for a whole cell. They apply in this order, so that '<USD 5k' takes three steps.
_REWRITES: dict[Notation, dict[str, str]] = {
    "limit": {rf"(?:[<>\uff1c\uff1e]=?|[≤≥]) ?((?:(?:{_CURRENCY}) ?)?[-+]?\p{{Sc}}? ?[.,]?[0-9].*)": "${1}"},
    "currency": {
        rf"([-+]?)(?:{_CURRENCY})\s?([-+(]?[0-9].*)": "${1}${2}",
        rf"([-+(]?[0-9].*?)\s?(?:{_CURRENCY})": "${1}",
    },
    "dash for zero": {r"\p{Sc}\s*[-\u2013\u2014]|[-\u2013\u2014]\s*\p{Sc}": "0"},
    "negative": {
        rf"(\p{{Sc}}? ?{_DIGITS}) ?[-\u2212]( ?\p{{Sc}})?": "-${1}",
        r"\p{Sc}? ?\(\p{Sc}?([1-9][0-9]*)\)": "-${1}",
    },
    "multiplier": {rf"({_AMOUNT})(?:{sign})": f"${{1}}e{power}" for sign, power in _POWERS.items()},
    "Chinese multiplier": {
        rf"({_AMOUNT}) ?{sign}[元円]?": f"${{1}}e{power}" for sign, power in _CHINESE_POWERS.items()
    },
    "month": {
        rf"{_YEAR}[-/M]{_MONTH}": "${1}-${2}-01",
        rf"{_YEAR} ?[年/] ?([01]?[0-9]) ?月?份?": "${1}/${2}/1",
        rf"(0?[1-9]|1[0-2])[-/]{_YEAR}": "${2}/${1}/1",
        rf"{_MONTH_NAME}[-/ ,]{{1,2}}{_YEAR}": "1 ${1} ${2}",
        rf"{_YEAR}[-/ ]{_MONTH_NAME}": "1 ${2} ${1}",
    },
    "month with short year": {rf"{_MONTH_NAME}(?:-| ?')([0-9]{{2}})": "1 ${1} ${2}"},
    "Chinese time": {
        r"(.*日) ?([0-9]{1,2})[时時点]([0-9]{2})分": "${1} ${2}:${3}",
        r"(.*日) ?([0-9]{1,2})[时時点]([0-9]{2})分([0-9]{2})秒": "${1} ${2}:${3}:${4}",
    },
}
OF_DATES: frozenset[Notation] = frozenset(["month", "month with short year", "Chinese time"])
# A later file may use these only if the training file did: 5m may be metres, and May-23 a day.
_UNCLEAR: frozenset[Notation] = frozenset(["multiplier", "month with short year"])
ALL: tuple[Notation, ...] = tuple(_REWRITES)

_FIRST_ROWS = 200
_ROWS_FOR_SIGNS = 2000
_FEWEST_VALUES = 3
_MANY_VALUES = 10
_NEARLY_ALL = 0.9
_PLAIN = rf"^[^0-9]{{0,5}}{_DIGITS}(?:[eE][-+]?[0-9]+)?[^0-9]*$"
_DECIMALS = r"[0-9][.,][0-9]"
_CURRENCY_SIGN = re.compile(r"[$£¥€₩₹₽]")
# A quick test that most codes, words and full dates fail.
_MAY_USE_NOTATION = re.compile(
    rf"^(?:[^\d\n]{{0,10}}[^\w\n])?(?:{_CURRENCY})?"
    r"(?:\d[\d., '\u00a0\u2019]*[^\d\n]{0,6}|\d{1,4}\D{1,3}\d{1,4}\D{0,3}|\d.*[分秒])$",
    re.MULTILINE,
)


def _whole_cell(patterns: Collection[str]) -> str:
    return rf"^\s*(?:{'|'.join(patterns)})\s*$"


def uses(cells: pl.Series, notation: Notation) -> pl.Series:
    return cells.str.contains(_whole_cell(_REWRITES[notation])).fill_null(False)


def rewrite(column: pl.Series, notations: Collection[Notation]) -> pl.Series:
    in_order = [notation for notation in ALL if notation in notations]
    for notation in in_order:
        for pattern, usual in _REWRITES[notation].items():
            column = column.str.replace(_whole_cell([pattern]), usual)
    return column


def past_limits(values: pl.Series, cells: pl.Series) -> pl.Series:
    """The numbers, with that of '<0.5' just below 0.5, and that of '>100' just above 100."""
    sides = cells.str.contains(_ABOVE).cast(pl.Int8) - cells.str.contains(_BELOW).cast(pl.Int8)
    distance = (values.abs() * _RELATIVE_OFFSET).clip(_LEAST_OFFSET)
    return values.zip_with(sides.fill_null(0) == 0, values + sides * distance)


def find_notations(columns: Sequence[pl.Series]) -> dict[str, tuple[Notation, ...]]:
    """By name, those that each column uses for values, if any."""
    candidates = [column for column in columns if _may_use_any(column)]
    if not candidates:
        return {}
    any_notation = _whole_cell([pattern for rewrites in _REWRITES.values() for pattern in rewrites])
    use_any = any_by_column(stack(candidates).str.contains(any_notation), len(candidates))
    found = {
        one.name: _notations_of(one) for one, is_used in zip(candidates, use_any, strict=True) if is_used
    }
    return {name: notations for name, notations in found.items() if notations}


def for_later_cells(kind: Kind, trained: Spelling) -> tuple[Notation, ...]:
    """Those that can mean only one thing in a column whose kind is known."""
    # A unit such as k or USD is taken off the numbers, so these could put a cell on another scale.
    unclear = _UNCLEAR | {"Chinese multiplier", "currency"} if trained.unit else _UNCLEAR
    fitting = {one for one in ALL if (one in OF_DATES) == (kind == "date")} - unclear
    return tuple(one for one in ALL if one in fitting or one in trained.notations)


def _may_use_any(column: pl.Series) -> bool:
    cells = column.head(_FIRST_ROWS).drop_nulls().to_list() or column.drop_nulls().head(_FIRST_ROWS).to_list()
    return bool(_MAY_USE_NOTATION.search("\n".join(cell[:80].strip() for cell in cells)))


def _notations_of(column: pl.Series) -> tuple[Notation, ...]:
    cells = column.drop_nulls()
    found = []
    for notation in ALL:
        is_used = uses(cells, notation)
        if not is_used.any():
            continue
        means_values = _MEANS_VALUES.get(notation)
        if means_values is None or means_values(cells, is_used):
            found.append(notation)
            cells = rewrite(cells, [notation])
    return tuple(found)


def _are_quantities(cells: pl.Series, is_used: pl.Series) -> bool:
    """Labels such as 4K and 2- are few, whole, and repeat."""
    n_values = cells.n_unique()
    are_varied = n_values > _MANY_VALUES or 2 * n_values > len(cells)
    if are_varied or cells.str.contains(_DECIMALS).any():
        return True
    return (~is_used).sum() >= _NEARLY_ALL * len(cells)


def _are_limits(cells: pl.Series, is_used: pl.Series) -> bool:
    """Limits stand among plain numbers. Bands such as <=50K and >50K have none."""
    plain = cells.filter(~is_used & cells.str.contains(_PLAIN))
    if plain.is_empty():
        return False
    n_values = plain.n_unique()
    whole = plain.str.strip_chars().cast(pl.Int64, strict=False)
    # Classes such as 0, 1, 2 and >2 are a short unbroken run of whole numbers, each in many rows.
    is_run = not whole.null_count() and np.ptp(whole.to_numpy()) < n_values <= _MANY_VALUES
    are_classes = (is_run or n_values < _FEWEST_VALUES) and n_values < len(plain)
    has_decimals = plain.str.contains(_DECIMALS).any()
    return not are_classes or has_decimals or len(plain) >= _NEARLY_ALL * len(cells)


def _have_one_currency(cells: pl.Series, is_used: pl.Series) -> bool:
    return cells.filter(is_used).str.extract(f"({_CURRENCY})").n_unique() == 1


def _are_multiples(cells: pl.Series, is_used: pl.Series) -> bool:
    """An m or a b is more often a unit or a label, as in 800m and 12B, even beside 5k or 12K."""
    if cells.str.contains(r"^[^\p{Sc}]*K\s*$").all():  # These may be kelvins, so K is taken as a unit.
        return False
    used = cells.filter(is_used).str.strip_chars()
    is_thousands = used.str.contains("[kK]$")
    is_clear = is_thousands.all() or used.str.contains(r"\p{Sc}|[mb]n$").any()
    # A race may be 21.1k or 100k, so beside a small m only a figure such as 1.2m shows an amount.
    sign_of_amount = r"[.,][0-9]{1,2}m$" if used.str.ends_with("m").any() else r"[.,][0-9]|[0-9]{3}[kK]$"
    has_amounts = is_thousands.any() and used.str.contains(sign_of_amount).any()
    return (is_clear or has_amounts) and _are_quantities(cells, is_used)


def _are_months(cells: pl.Series, is_used: pl.Series) -> bool:
    """2010-11 and 2011-12 are seasons."""
    parts = cells.filter(is_used).str.extract_groups(r"([0-9]{4})[-/]([0-9]{2})").struct.unnest()
    years, months = parts.cast(pl.Int64)
    return not ((years + 1) % 100 == months).fill_null(False).all()


def _are_short_years(cells: pl.Series, is_used: pl.Series) -> bool:
    """May-23 is how a spreadsheet shows a month, but it could be a day. Days would fill their months."""
    parts = cells.filter(is_used).str.extract_groups(r"(\p{L}+).*([0-9]{2})").struct.unnest()
    months = parts.to_series(0)
    numbers = parts.to_series(1).cast(pl.Int64)
    if not numbers.is_between(1, 31).all():
        return True
    spans_months = months.n_unique() >= 3 and (numbers < 28).all()
    return spans_months or months.n_unique() >= numbers.n_unique()


# For each notation that may also be a label, the test of whether a column uses it for values.
_MEANS_VALUES: dict[Notation, Callable[[pl.Series, pl.Series], bool]] = {
    "limit": _are_limits,
    "currency": _have_one_currency,
    "negative": _are_quantities,
    "multiplier": _are_multiples,
    "month": _are_months,
    "month with short year": _are_short_years,
}


def notice(cells: pl.Series, values: pl.Series, notations: Collection[Notation]) -> str | None:
    """What was made of a column, by an example of each notation that it uses."""
    examples = {}
    seen_places: set[int] = set()  # Two for each notation show whether there are more than the examples.
    for notation in notations:
        places = (uses(cells, notation) & values.is_not_null()).arg_true()
        if places.is_empty():
            continue
        seen_places.update(places.head(2))
        value = format(values[places[0]], ".10g" if values.dtype.is_numeric() else "")
        examples[notation] = f"{quoted(cells[places[0]].strip())} as {value}"
    if not examples:
        return None
    text = f"In column {quoted(cells.name)}, read {' and '.join(examples.values())}"
    text += ", and others likewise." if len(seen_places) > len(examples) else "."
    if "limit" in examples:
        text += " A limit stands for a number just beyond it."
    if "month with short year" in examples:
        text += " The two digits are taken as a year, not a day."
    return f"{text} To keep the text as categories, give " + CATEGORICAL + "."


def currency_notices(cells: pl.Series) -> list[str]:
    signs = sorted(set(_CURRENCY_SIGN.findall("".join(cells.head(_ROWS_FOR_SIGNS).drop_nulls()))))
    if len(signs) < 2:
        return []
    return [
        f"Column {quoted(cells.name)} mixes the currencies {listed(signs)}, and its numbers are read as they "
        "stand. Convert them to one currency."
    ]
