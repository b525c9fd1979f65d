"""Predict lazily, partition by partition."""

import copy
import uuid
from typing import Any

import dask
import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import is_outlier_detector

from bagwood.distributed.partitions import is_array, require_table, whole_rows
from bagwood.models.access import fit_of, require_one_output
from bagwood.models.base import Model
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.tables.schema import match_columns
from bagwood.tables.sources import open_table


class _Predictor:
    """A model as it was when the prediction was asked for, and the form of its predictions."""

    def __init__(self, model: Model[Any], method: str) -> None:
        self._model = copy.copy(model).set_params(n_jobs=1)
        self._method = method
        fit = fit_of(model)
        self.columns: list[Any] | None  # None for one value in each row
        if method == "predict_proba":
            require_one_output(model, "predict_proba on Dask")
            self.columns = fit.classes.tolist()
            self.dtype: DTypeLike = np.float64
        else:
            self.columns = list(range(model.n_outputs_)) if model.n_outputs_ > 1 else None
            self.dtype = _prediction_dtype(model)

    def empty(self) -> Array:
        return np.empty((0, len(self.columns)) if self.columns else 0, self.dtype)

    def predict(self, block: Any) -> Array:
        return getattr(self._model, self._method)(block) if block.shape[0] else self.empty()


def _prediction_dtype(model: Model[Any]) -> DTypeLike:
    if is_outlier_detector(model):
        return np.int64
    fit = fit_of(model)
    classes = (fit.outputs or fit).classes
    if classes is None:
        return np.float64
    if fit.outputs is None:
        return classes.dtype
    are_alike = len({own.dtype.kind for own in classes}) == 1
    return np.hstack(classes).dtype if are_alike else object


def _as_array(block: Any, predictor: _Predictor) -> Array:
    return predictor.predict(block)


def _as_frame(block: Any, predictor: _Predictor) -> Any:
    import pandas as pd

    predictions = predictor.predict(block)
    dtype = object if predictions.dtype.kind == "U" else predictions.dtype
    if predictor.columns:
        return pd.DataFrame(predictions, block.index, predictor.columns, dtype)
    return pd.Series(predictions, block.index, dtype, "prediction")


def predict_lazily(model: Model[Any], X: Any, method: str) -> Any:
    model = snapshot(model)
    require_table(X)
    predictor = _Predictor(model, method)
    # Wrong columns are refused now, and not in the midst of some later computation.
    no_rows = np.empty((0, X.shape[1])) if is_array(X) else X._meta  # noqa: SLF001
    match_columns(fit_of(model).schema, open_table(no_rows), type(model).__name__)
    # Under one key, the model goes to each worker once.
    sent = dask.delayed(predictor, name=f"bagwood-model-{uuid.uuid4().hex}", traverse=False)
    if not is_array(X):
        return X.map_partitions(_as_frame, sent, meta=_as_frame(no_rows, predictor), enforce_metadata=False)
    X = whole_rows(X)
    shape = {"chunks": (X.chunks[0], (len(predictor.columns),))} if predictor.columns else {"drop_axis": 1}
    return X.map_blocks(_as_array, sent, meta=predictor.empty(), **shape)
