"""Predict lazily, partition by partition."""

import copy
import uuid
from typing import Any

import dask
import numpy as np
from sklearn.base import is_outlier_detector

from bagwood.distributed.partitions import is_array, require_table, whole_rows
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.tables.schema import match_columns
from bagwood.tables.sources import open_table


class _Predictor:
    """A model as it was when the prediction was asked for, and the form of its answers."""

    def __init__(self, model: Any, method: str) -> None:
        self._model, self._method = copy.copy(model).set_params(n_jobs=1), method
        classes = getattr(model, "classes_", None)
        self.dtype: Any = np.int64 if is_outlier_detector(model) else np.float64
        self.columns = list(range(model.n_outputs_)) if model.n_outputs_ > 1 else None
        if method == "predict_proba":
            model._require_one_output("predict_proba on Dask")
            self.columns = model.classes_.tolist()
        elif classes is not None:
            are_alike = not self.columns or len({own.dtype.kind for own in classes}) == 1
            self.dtype = np.hstack([classes] if not self.columns else classes).dtype if are_alike else object

    def empty(self) -> Array:
        return np.empty((0, len(self.columns)) if self.columns else 0, self.dtype)

    def ask(self, block: Any) -> Array:
        return getattr(self._model, self._method)(block) if block.shape[0] else self.empty()


def _as_array(block: Any, predictor: _Predictor) -> Array:
    return predictor.ask(block)


def _as_frame(block: Any, predictor: _Predictor) -> Any:
    import pandas as pd

    answers = predictor.ask(block)
    dtype = object if answers.dtype.kind == "U" else answers.dtype
    if predictor.columns:
        return pd.DataFrame(answers, block.index, predictor.columns, dtype)
    return pd.Series(answers, block.index, dtype, "prediction")


def predict_lazily(model: Any, X: Any, method: str) -> Any:
    model = snapshot(model)
    require_table(X)
    predictor = _Predictor(model, method)
    # Wrong columns are refused now, and not in the midst of some later computation.
    no_rows = np.empty((0, X.shape[1])) if is_array(X) else X._meta
    match_columns(model._fitted.schema, open_table(no_rows), type(model).__name__)
    # Under one key, the model goes to each worker once.
    shared = dask.delayed(predictor, name=f"bagwood-model-{uuid.uuid4().hex}", traverse=False)
    if not is_array(X):
        return X.map_partitions(_as_frame, shared, meta=_as_frame(no_rows, predictor), enforce_metadata=False)
    X = whole_rows(X)
    shape = {"chunks": (X.chunks[0], (len(predictor.columns),))} if predictor.columns else {"drop_axis": 1}
    return X.map_blocks(_as_array, shared, meta=predictor.empty(), **shape)
