"""Hand categories over as Polars categoricals, since a frame's text of numbers or ISO dates is retyped."""

from collections.abc import Container, Iterable

import polars as pl

_ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"


def could_be_retyped(text: pl.Series, *, in_part: bool) -> bool:
    """Whether all of a column's filled cells look like numbers or dates, or with `in_part`, some of them."""
    # Digits and signs sort before a colon, which settles it quickly for a column of words.
    if (least := text.min()) is None or str(least) > ":":
        return False
    cells = text.drop_nulls()
    is_value = cells.cast(pl.Float64, strict=False).is_not_null() | cells.str.contains(_ISO_DATE)
    return is_value.any() if in_part else is_value.all()


def as_categoricals(columns: Iterable[pl.Series], names: Container[str]) -> pl.DataFrame:
    """A frame of the columns, in which the text of the named ones is categorical."""
    return pl.DataFrame(
        [one.cast(pl.Categorical) if one.name in names and one.dtype == pl.String else one for one in columns]
    )
