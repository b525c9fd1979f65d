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
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.options import quoted
from bagwood.tables.files.with_schema import FileRows

Columns = dict[str, pl.Series]

# With many classes, or a SHAP value for each feature, a block's output would be far larger than the block.
_MOST_VALUES_IN_A_BATCH = 1 << 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class Extras:
    """What to write beside the predictions."""

    coverage: float | None = None
    n_reasons: int | None = None
    times: Sequence[float] = ()  # at which to give the chance of surviving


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
            _refuse_repeated_names(kept, outputs)
            yield pl.DataFrame(kept | outputs)


def scores_unseen_levels(model: Model[Any]) -> bool:
    """Whether a level that training did not hold lowers a row's score. Other models read it as missing."""
    return is_outlier_detector(model) and fit_of(model).rarest_levels is not None


def _refuse_repeated_names(kept: Columns, outputs: Columns) -> None:
    for name in kept:
        if name in outputs:
            raise ArgumentError(
                argument("keep"), f" {quoted(name)} has the name of an answer. Rename that column."
            )


def _output_columns(model: Model[Any], features: pl.DataFrame, extras: Extras) -> Columns:
    if features.height == 0:
        # A model refuses an empty table, so a row of missing values supplies the names and the types.
        columns = _output_columns(model, features.clear(1), extras)
        return {name: column.clear() for name, column in columns.items()}
    columns = (
        _survival(model, features, extras.times)
        if fit_of(model).is_survival
        else _predictions(model, features)
    )
    if extras.coverage is not None:
        at_coverage = _prediction_sets if is_classifier(model) else _intervals
        columns |= at_coverage(model, features, extras.coverage)
    if extras.n_reasons:
        columns |= _reasons(model, features, extras.n_reasons)
    return columns


def _survival(model: Model[Any], features: pl.DataFrame, times: Sequence[float]) -> Columns:
    columns = {"risk": pl.Series(model.predict(features))}
    if not model.low_memory:
        columns["median_time"] = pl.Series(model.predict_median_time(features), nan_to_null=True)
    if times:
        for time, chances in zip(times, model.predict_survival(features, times).T, strict=True):
            columns[f"survival_{time:.15g}"] = pl.Series(chances)
    return columns


def _predictions(model: Model[Any], features: pl.DataFrame) -> Columns:
    if is_outlier_detector(model):
        scores = pl.Series(model.score_samples(features))
        return {"score": scores, "outlier": scores < model.offset_}
    if not is_classifier(model):
        return {"prediction": pl.Series(model.predict(features))}
    classes = pl.Series(model.classes_.tolist())
    probabilities = model.predict_proba(features)
    columns = {"prediction": classes.gather(probabilities.argmax(axis=1))}
    for label, of_class in zip(classes.cast(pl.String), probabilities.T, strict=True):
        columns[f"probability_{label}"] = pl.Series(of_class)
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


def _reasons(model: Model[Any], features: pl.DataFrame, n_reasons: int) -> Columns:
    names, effects = shap_values(model, features).reasons(n_reasons)
    columns = {}
    for place in range(names.shape[1]):
        columns[f"reason_{place + 1}"] = pl.Series(names[:, place].tolist(), dtype=pl.String)
        columns[f"effect_{place + 1}"] = pl.Series(effects[:, place])
    return columns
