"""A model's predictions for a later file, as the table that is written out."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier, is_outlier_detector

from bagwood.analysis.explain.shap import shap_values
from bagwood.models.access import fit_of
from bagwood.models.base import Model
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.options import quoted
from bagwood.tables.files.parse.columns import as_text
from bagwood.tables.files.with_schema import FileRows

Columns = dict[str, pl.Series]

# With many classes, or a SHAP value for each feature, a block's output would be far larger than the block.
_MOST_VALUES_IN_A_BATCH = 1 << 20


# Enough to tell any two rows apart, and too few to show the rounding in 1 - 0.8.
_DIGITS_OF_A_PROBABILITY = 12


@dataclasses.dataclass(frozen=True, kw_only=True)
class Extras:
    """What to write beside the predictions."""

    coverage: float | None = None
    n_reasons: int | None = None
    of_class: Any = None  # the class that the reasons are for
    only: str | None = None  # as in `ShapValues.reasons`
    times: Sequence[float] = ()  # at which to give the chance of surviving
    rounds_probabilities: bool = False
    renames_kept: bool = False  # A kept column that has an answer's name is otherwise refused.


def predict_blocks(model: Model[Any], blocks: Iterable[FileRows], extras: Extras) -> Iterator[pl.DataFrame]:
    """For each row: the kept columns, the prediction, its interval or set of classes, and its reasons."""
    values_per_row = len(model.classes_) if is_classifier(model) else 1
    if extras.n_reasons:
        values_per_row *= model.n_features_in_
    batch_size = max(1, _MOST_VALUES_IN_A_BATCH // values_per_row)
    for block in blocks:
        # An empty block is one empty batch, so that a file with no rows still gets a header.
        for start in range(0, max(1, block.features.height), batch_size):
            outputs = _output_columns(model, block.features.slice(start, batch_size), extras)
            kept = {column.name: column.slice(start, batch_size) for column in block.kept}
            yield pl.DataFrame(_apart_from(outputs, kept, extras.renames_kept) | outputs)


def ranking_column(model: Model[Any], of_class: Any) -> tuple[str, bool]:
    """The answer by which rows are ranked, and whether its highest comes first."""
    fit = fit_of(model)
    if is_outlier_detector(model):
        return "score", False
    if fit.classes is None:
        return "risk" if fit.is_survival else "prediction", True
    if of_class is None:
        raise ArgumentError(
            argument("sort"),
            " needs the class whose likeliest rows come first. Add ",
            argument("of_class"),
            ".",
        )
    return _probability_names(model)[list(fit.classes).index(of_class)], True


def sort_blocks(blocks: Iterable[pl.DataFrame], name: str, descending: bool) -> Iterator[pl.DataFrame]:
    """Rows that tie stay in the file's order."""
    table = pl.concat(blocks, how="vertical_relaxed")
    order = pl.nth(table.get_column_index(name))  # A name could be taken for a pattern.
    yield table.sort(order, descending=descending, nulls_last=True, maintain_order=True)


def scores_unseen_levels(model: Model[Any]) -> bool:
    """Whether a level that training did not hold lowers a row's score. Other models read it as missing."""
    return is_outlier_detector(model) and fit_of(model).rarest_levels is not None


def _apart_from(outputs: Columns, kept: Columns, renames: bool) -> Columns:
    """The kept columns, under names that no answer has."""
    apart = {}
    for name, column in kept.items():
        if name in outputs and not renames:
            raise ArgumentError(
                argument("keep"), f" {quoted(name)} has the name of an answer. Rename that column."
            )
        new_name = name
        while new_name in outputs or (new_name != name and new_name in kept):
            new_name = f"input_{new_name}"
        apart[new_name] = column
    return apart


def _output_columns(model: Model[Any], features: pl.DataFrame, extras: Extras) -> Columns:
    if features.height == 0:
        # A model refuses an empty table, so a row of missing values supplies the names and the types.
        columns = _output_columns(model, features.clear(1), extras)
        return {name: column.clear() for name, column in columns.items()}
    columns = (
        _survival(model, features, extras)
        if fit_of(model).is_survival
        else _predictions(model, features, extras)
    )
    if extras.coverage is not None:
        at_coverage = _prediction_sets if is_classifier(model) else _intervals
        columns |= at_coverage(model, features, extras.coverage)
    if extras.n_reasons:
        columns |= _reasons(model, features, extras.n_reasons, extras)
    return columns


def _probabilities(values: Array, extras: Extras) -> pl.Series:
    column = pl.Series(values)
    return column.round_sig_figs(_DIGITS_OF_A_PROBABILITY) if extras.rounds_probabilities else column


def _probability_names(model: Model[Any]) -> list[str]:
    return [f"probability_{label}" for label in pl.Series(model.classes_.tolist()).cast(pl.String)]


def _survival(model: Model[Any], features: pl.DataFrame, extras: Extras) -> Columns:
    times = extras.times
    columns = {"risk": pl.Series(model.predict(features))}
    if not model.low_memory:
        columns["median_time"] = pl.Series(model.predict_median_time(features), nan_to_null=True)
    if times:
        for time, chances in zip(times, model.predict_survival(features, times).T, strict=True):
            columns[f"survival_{time:.15g}"] = _probabilities(chances, extras)
    return columns


def _predictions(model: Model[Any], features: pl.DataFrame, extras: Extras) -> Columns:
    if is_outlier_detector(model):
        scores = pl.Series(model.score_samples(features))
        return {"score": scores, "outlier": scores < model.offset_}
    if not is_classifier(model):
        return {"prediction": pl.Series(model.predict(features))}
    classes = pl.Series(model.classes_.tolist())
    probabilities = model.predict_proba(features)
    columns = {"prediction": classes.gather(fit_of(model).choose_classes(probabilities))}
    for name, of_class in zip(_probability_names(model), probabilities.T, strict=True):
        columns[name] = _probabilities(of_class, extras)
    return columns


def _intervals(model: Model[Any], features: pl.DataFrame, coverage: float) -> Columns:
    lower, upper = model.predict_interval(features, coverage).T
    return {"lower": pl.Series(lower), "upper": pl.Series(upper)}


def _prediction_sets(model: Model[Any], features: pl.DataFrame, coverage: float) -> Columns:
    """Each row's set as text, such as 'a|b'."""
    labels = pl.Series(model.classes_.tolist()).cast(pl.String)
    rows, classes = np.nonzero(model.predict_set(features, coverage))
    pairs = pl.DataFrame({"row": rows, "label": labels.gather(classes)})
    sets = pairs.group_by("row", maintain_order=True).agg(pl.col("label").str.join("|"))
    return {"prediction_set": sets["label"]}


def _reasons(model: Model[Any], features: pl.DataFrame, n_reasons: int, extras: Extras) -> Columns:
    """An isolation forest's reasons are those that make a row strange, unless the others are asked for."""
    only = extras.only
    if is_outlier_detector(model):
        only = "for" if only == "against" else "against"
    names, effects = shap_values(model, features).reasons(n_reasons, extras.of_class, only)
    columns: Columns = {}
    for place in range(names.shape[1]):
        reasons = pl.Series(names[:, place].tolist(), dtype=pl.String)
        cells = reasons, _cells_named(features, reasons), pl.Series(effects[:, place], nan_to_null=True)
        columns |= zip(reason_columns(place), cells, strict=True)
    return columns


def reason_columns(place: int) -> tuple[str, str, str]:
    return f"reason_{place + 1}", f"value_{place + 1}", f"effect_{place + 1}"


def _cells_named(features: pl.DataFrame, names: pl.Series) -> pl.Series:
    """By row, its cell in the column that `names` gives for it, as text."""
    cells = pl.Series(dtype=pl.String).clear(len(names))
    for name in names.drop_nulls().unique():
        rows = (names == name).arg_true()
        cells.scatter(rows, _as_plain_text(features[name].gather(rows)))
    return cells


def _as_plain_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Object:
        return pl.Series([None if cell is None else str(cell) for cell in column], dtype=pl.String)
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Datetime:
        return column.dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")
    return as_text(column)
