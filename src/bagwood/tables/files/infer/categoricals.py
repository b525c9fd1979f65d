"""Mark categories as Polars categoricals where an estimator would take their text for numbers or dates."""

from collections.abc import Container, Iterable

import polars as pl

_ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"


def could_be_retyped(column: pl.Series, *, in_part: bool) -> bool:
    """Whether a column is text whose cells all look like numbers or dates, or with `in_part`, some do."""
    if column.dtype != pl.String:
        return False
    # Digits and signs sort before a colon, which settles it quickly for a column of words.
    least = column.min()
    if least is None or str(least) > ":":
        return False
    cells = column.drop_nulls()
    is_value = cells.cast(pl.Float64, strict=False).is_not_null() | cells.str.contains(_ISO_DATE)
    return is_value.any() if in_part else is_value.all()


def as_categoricals(columns: Iterable[pl.Series], names: Container[str]) -> pl.DataFrame:
    """A frame of the columns, in which the text of the named ones is categorical."""
    return pl.DataFrame(
        [one.cast(pl.Categorical) if one.name in names and one.dtype == pl.String else one for one in columns]
    )
