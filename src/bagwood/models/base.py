"""What every estimator shares: how it reads tables, holds its fit, and hands it to a model file."""

import contextlib
import types
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

from bagwood.models.params.constraints import Allowed, check_arguments
from bagwood.models.params.multi_output import Outputs, likeliest_labels
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.fit import State
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require
from bagwood.tables.columns import names_columns
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import Schema, align
from bagwood.tables.sparse import refuse_sparse
from bagwood.tables.training.table import TrainingTable, read_training_table


class Model(BaseEstimator):
    """An estimator whose whole fit is one record, which has at least `schema` and `classes`.

    The record is set in one assignment, so a failed fit leaves the estimator as it was.
    """

    _FITTED: ClassVar[Any]  # the record's class, with `to_state` and `from_state`
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {}  # beside, or in place of, the usual ones
    _TAKES_SPARSE: ClassVar[bool] = False
    _SEVERAL_OUTPUTS: ClassVar[bool] = False  # whether `fit` takes a y of several columns
    _fit_result: Any
    categorical_features: Any

    def __init_subclass__(cls, **options: Any) -> None:
        if has_fit_parameter(cls, "groups"):
            # A search's groups are for its splitter, so scikit-learn routes them here only on request.
            cls.__metadata_request__fit = {"groups": False}
        super().__init_subclass__(**options)
        # Copy an inherited constructor, so that the error for a misspelt argument names this class.
        inherited = cls.__init__
        is_ours = cls.__module__.startswith("bagwood.") and isinstance(inherited, types.FunctionType)
        if is_ours and "__init__" not in vars(cls):
            own = types.FunctionType(
                inherited.__code__, inherited.__globals__, None, inherited.__defaults__, inherited.__closure__
            )
            own.__kwdefaults__, own.__annotations__ = inherited.__kwdefaults__, inherited.__annotations__
            own.__qualname__ = f"{cls.__qualname__}.__init__"
            cls.__init__ = own  # type: ignore[method-assign]

    def _fit_table(self, table: TrainingTable) -> Self:
        """Fit a table that is already read."""
        raise NotImplementedError

    def _answers(self, values: Array) -> Array:
        """Class shares or predictions, for a table that is already aligned."""
        raise NotImplementedError

    def _take_arguments(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` as they came, which is all that scikit-learn allows it."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _check_arguments(self) -> None:
        check_arguments(self, **self._OWN_ARGUMENTS)

    def _read(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, several_outputs: bool = False
    ) -> TrainingTable:
        self._check_arguments()
        self._refuse_sparse(X)
        adds_members = getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()
        with Rereading(self._fitted.schema) if adds_members else contextlib.nullcontext():
            return read_training_table(
                X,
                y,
                sample_weight,
                groups,
                classify=is_classifier(self),
                categorical_features=self._named_categories(),
                several_outputs=several_outputs,
                reads_text=self._reads_text(),
            )

    def _named_categories(self) -> Any:
        choices = (model.categorical_features for model in (self, *self._trees_read_for()))
        return next(filter(names_columns, choices), None)

    def _reads_text(self) -> bool:
        """False if only members from other libraries learn from the table, and text is theirs to read."""
        return True

    def _trees_read_for(self) -> list[Any]:
        """Members that share this model's reading of the table, and so may name its categories."""
        return []

    def _refuse_sparse(self, X: Any) -> None:
        """Members from other libraries are left to speak for themselves."""
        if issparse(X):
            for model in self, *self._trees_read_for():
                if not model._TAKES_SPARSE:
                    refuse_sparse(X, type(model).__name__)

    def _align(self, X: Any) -> Array:
        if type(X) is not np.ndarray:
            self._refuse_sparse(X)
        return align(self._fitted.schema, X, type(self).__name__, getattr(self, "n_jobs", 1))

    @property
    def _fitted(self) -> Any:
        try:
            return self._fit_result
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.") from None

    @property
    def _outputs(self) -> Outputs | None:
        """None if there is only one."""
        fitted = self._fitted
        return fitted.outputs if self._SEVERAL_OUTPUTS else None

    def _require_one_output(self, purpose: str) -> None:
        if self._outputs is not None:
            raise ValueError(
                f"This {type(self).__name__} has several outputs, but {purpose} needs a model of one. "
                "Fit a model for each column of y."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit_result")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.input_tags.sparse = self._TAKES_SPARSE
        tags.target_tags.multi_output = self._SEVERAL_OUTPUTS
        return tags

    @property
    def schema_(self) -> Schema:
        """Each training column's name, kind and levels."""
        return self._fitted.schema.copy()

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        return len(self._fitted.schema.kinds)

    @property
    @reads_one_fit
    def n_outputs_(self) -> int:
        """The number of columns of y."""
        return 1 if self._outputs is None else self._outputs.count

    @property
    @reads_one_fit
    def feature_names_in_(self) -> Array:
        """The columns' names, if the training table had names that were all text."""
        if not self._fitted.schema.names_are_text:
            raise AttributeError(
                "feature_names_in_ is not set, since the training table had no column names."
            )
        return np.array(self._fitted.schema.names, object)

    def _to_state(self) -> State:
        """The fit, as JSON and arrays."""
        return self._fitted.to_state()

    def _from_state(self, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
        self._check_arguments()
        require(header.get("outputs") is None or self._SEVERAL_OUTPUTS, "its kind of model has one output")
        fitted = self._FITTED.from_state(header, arrays)
        outputs = fitted.outputs if self._SEVERAL_OUTPUTS else None
        require(
            ((outputs or fitted).classes is not None) == is_classifier(self),
            "its classes do not fit its kind of model",
        )
        self._fit_result = fitted


def log_shares(shares: Array | list[Array]) -> Any:
    with np.errstate(divide="ignore"):
        return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)


class Classifier(ClassifierMixin, Model):
    """A model whose answers are shares of classes."""

    @property
    @reads_one_fit
    def classes_(self) -> Any:
        """The classes, sorted. They are the columns of `predict_proba`. Several outputs give a list."""
        outputs = self._outputs
        return self._fitted.classes.copy() if outputs is None else deepcopy(outputs.classes)

    @property
    @reads_one_fit
    def n_classes_(self) -> Any:
        """The number of classes. Several outputs give a list."""
        return len(self.classes_) if self._outputs is None else self._outputs.sizes.tolist()

    @reads_one_fit
    def predict_proba(self, X: Any) -> Any:
        """The probability of each class.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix
            Rows with the training table's columns. They are matched by name if both tables have names.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`. Several outputs give a list of these.
        """
        return self._answers(self._align(X))

    @reads_one_fit
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return log_shares(self.predict_proba(X))

    @reads_one_fit
    def predict(self, X: Any) -> Array:
        """The most probable class of each row of `X`, which is as in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs)
        """
        shares = self.predict_proba(X)
        return (
            self._fitted.classes[shares.argmax(axis=1)]
            if self._outputs is None
            else likeliest_labels(self.classes_, shares)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._SEVERAL_OUTPUTS
        return tags


class Regressor(RegressorMixin, Model):
    """A model whose answers are numbers."""

    @reads_one_fit
    def predict(self, X: Any) -> Array:
        """The predicted number for each row.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix
            Rows with the training table's columns. They are matched by name if both tables have names.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs)
        """
        return self._answers(self._align(X))
