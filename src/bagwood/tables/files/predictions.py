"""A model's answers for a later file, as the table that is written out."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from bagwood.tables.files.later import Rows
from bagwood.tables.files.options import quoted

# With many classes, the answers for a block would be far larger than the block.
_MOST_ANSWERS = 1 << 20


def predict_blocks(model: Any, blocks: Iterable[Rows]) -> Iterator[pl.DataFrame]:
    """For each row in: the kept columns, `prediction`, and a `probability_` for each class."""
    step = max(1, _MOST_ANSWERS // len(getattr(model, "classes_", [0])))
    for block in blocks:
        for start in range(0, max(1, block.features.height), step):
            answers = _answers(model, block.features.slice(start, step))
            for column in block.kept:
                if column.name in answers:
                    raise ValueError(
                        f"--keep {quoted(column.name)} has the name of an answer. Rename that column."
                    )
            yield pl.DataFrame({column.name: column.slice(start, step) for column in block.kept} | answers)


def _answers(model: Any, features: pl.DataFrame) -> dict[str, pl.Series]:
    if not hasattr(model, "predict_proba"):
        return {"prediction": pl.Series(model.predict(features) if features.height else np.empty(0))}
    classes = pl.Series(model.classes_.tolist())
    shares = model.predict_proba(features) if features.height else np.empty((0, len(classes)))
    answers = {"prediction": classes.gather(shares.argmax(axis=1))}
    labels = classes.cast(pl.String)
    return answers | {
        f"probability_{label}": pl.Series(share) for label, share in zip(labels, shares.T, strict=True)
    }
