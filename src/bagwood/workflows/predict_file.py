"""A model's answers for a later file, as the table that is written out."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from bagwood.analysis.explain.shap import shap_values
from bagwood.tables.files.options import quoted
from bagwood.tables.files.with_schema import FileRows

Columns = dict[str, pl.Series]

# With many classes, or a SHAP value for each feature, the answers for a block would be far larger than it.
_MOST_ANSWERS = 1 << 20


def predict_blocks(
    model: Any, blocks: Iterable[FileRows], coverage: float | None = None, n_reasons: int | None = None
) -> Iterator[pl.DataFrame]:
    """For each row in: the kept columns, the answer, its interval or set of classes, and its reasons."""
    width = len(getattr(model, "classes_", [0])) * (model.n_features_in_ if n_reasons else 1)
    step = max(1, _MOST_ANSWERS // width)
    for block in blocks:
        for start in range(0, max(1, block.features.height), step):
            features = block.features.slice(start, step)
            # A file with no rows still gets a header, which a row of gaps supplies.
            asked = features if features.height else features.clear(1)
            answers = _answers(model, asked)
            if coverage is not None:
                answers |= _uncertainty(model, asked, coverage)
            if n_reasons:
                answers |= _reasons(model, asked, n_reasons)
            for column in block.kept:
                if column.name in answers:
                    raise ValueError(
                        f"--keep {quoted(column.name)} has the name of an answer. Rename that column."
                    )
            yield pl.DataFrame(
                {column.name: column.slice(start, step) for column in block.kept}
                | {name: column.head(features.height) for name, column in answers.items()}
            )


def _answers(model: Any, features: pl.DataFrame) -> Columns:
    if hasattr(model, "score_samples"):
        scores = pl.Series(model.score_samples(features))
        return {"score": scores, "outlier": scores < model.offset_}
    if not hasattr(model, "predict_proba"):
        return {"prediction": pl.Series(model.predict(features))}
    classes, shares = pl.Series(model.classes_.tolist()), model.predict_proba(features)
    return {"prediction": classes.gather(shares.argmax(axis=1))} | {
        f"probability_{label}": pl.Series(share)
        for label, share in zip(classes.cast(pl.String), shares.T, strict=True)
    }


def _uncertainty(model: Any, features: pl.DataFrame, coverage: float) -> Columns:
    if not hasattr(model, "predict_set"):
        lower, upper = model.predict_interval(features, coverage).T
        return {"lower": pl.Series(lower), "upper": pl.Series(upper)}
    rows, chosen = np.nonzero(model.predict_set(features, coverage))
    members = pl.DataFrame(
        {"row": rows, "label": pl.Series(model.classes_.tolist()).cast(pl.String).gather(chosen)}
    )
    sets = members.group_by("row", maintain_order=True).agg(pl.col("label").str.join("|"))
    return {"prediction_set": sets["label"]}


def _reasons(model: Any, features: pl.DataFrame, n_reasons: int) -> Columns:
    names, effects = shap_values(model, features).reasons(n_reasons)
    columns = {}
    for place in range(names.shape[1]):
        columns[f"reason_{place + 1}"] = pl.Series(names[:, place].tolist(), dtype=pl.String)
        columns[f"effect_{place + 1}"] = pl.Series(effects[:, place])
    return columns
