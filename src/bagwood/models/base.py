"""What every estimator shares: how it reads tables, holds its fit, and is pickled."""

import contextlib
import dataclasses
import functools
import inspect
from copy import deepcopy
from typing import Any, ClassVar, Generic, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError

from bagwood import _unpickle_model
from bagwood.models.fit import AnyFit, Fit, FitContext
from bagwood.models.params.constraints import Allowed, check_arguments
from bagwood.models.params.decision import Decision, restore_decision, store_decision
from bagwood.models.params.multi_output import likeliest_labels
from bagwood.models.snapshots import reads_one_fit, snapshot
from bagwood.models.state import FORMAT_VERSION, State
from bagwood.runtime.arrays import Array
from bagwood.runtime.pickling import reduce_by_public_name
from bagwood.runtime.stored_checks import require
from bagwood.tables.columns import names_columns
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import Schema, align
from bagwood.tables.sparse import refuse_sparse
from bagwood.tables.training.table import TrainingTable, read_training_table
from bagwood.trees.ranks.table import Ranks

_PROBABILITIES_IN_A_BLOCK = 1 << 23


class Model(BaseEstimator, Generic[AnyFit]):
    """An estimator whose whole fit is one record.

    The record is set in one assignment, so a failed fit leaves the estimator as it was. The private methods
    are for subclasses. Other code reaches them through `access.py`.
    """

    _FIT: ClassVar[Any] = Fit  # the record's class
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {}  # beside, or in place of, the usual ones
    _TAKES_SPARSE: ClassVar[bool] = False
    _SEVERAL_OUTPUTS: ClassVar[bool] = False  # whether `fit` takes a y of several columns
    _fit_result: AnyFit
    categorical_features: Any
    n_jobs: int | None
    random_state: Any

    # Fitting.

    def _take_arguments(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` as they came, which is all that scikit-learn allows it."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _check_arguments(self) -> None:
        check_arguments(self, **self._OWN_ARGUMENTS)

    def _read(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        several_outputs: bool = False,
        earlier: AnyFit | None = None,
    ) -> TrainingTable:
        """`several_outputs` allows them if the model takes them. A warm start reads as `earlier` did."""
        self._check_arguments()
        X = self._as_table(X)
        self._refuse_sparse(X)
        with Rereading(earlier.schema) if earlier else contextlib.nullcontext():
            return read_training_table(
                X,
                y,
                sample_weight,
                groups,
                classify=is_classifier(self),
                categorical_features=self._named_categories(),
                several_outputs=several_outputs and self._SEVERAL_OUTPUTS,
                is_survival=self._FIT.is_survival,
                reads_text=self._reads_text(),
            )

    def _rank(self, table: TrainingTable) -> Ranks | None:
        """Ranks that serve every fit of this model to the table's features. None if it takes none."""
        return None

    def _fit_table(self, table: TrainingTable, context: FitContext[AnyFit]) -> AnyFit:
        """Fit a table that is already read. The estimator itself is not changed."""
        raise NotImplementedError

    # Reading tables.

    def _own_members(self) -> list["Model[Any]"]:
        """The unfitted members that learn from this model's reading of the table."""
        return []

    def _foreign_members(self) -> list[Any]:
        """The unfitted members that get the table as it came."""
        return []

    def _named_categories(self) -> Any:
        choices = (model.categorical_features for model in (self, *self._own_members()))
        return next(filter(names_columns, choices), None)

    def _reads_text(self) -> bool:
        """False if only members of other libraries learn from the table, and text is theirs to read."""
        foreign = self._foreign_members()
        if self._own_members() or not foreign:
            return True
        return any(map(_holds_own_reader, foreign))

    def _as_table(self, X: Any) -> Any:
        """The table that stands for `X`, which a bag lets be texts or images."""
        return X

    def _refuse_sparse(self, X: Any) -> None:
        """Members of other libraries are left to speak for themselves."""
        if issparse(X):
            for model in self, *self._own_members():
                if not model._TAKES_SPARSE:
                    refuse_sparse(X, type(model).__name__)

    def _align(self, X: Any) -> Array:
        """A later table as numbers, with the training table's columns and levels."""
        X = self._as_table(X)
        if type(X) is not np.ndarray:
            self._refuse_sparse(X)
        return align(self._fitted.schema, X, type(self).__name__, self.n_jobs)

    def _inputs(self, X: Any) -> Any:
        """What the fit predicts from."""
        return self._align(X) if self._fitted.reads_numbers else X

    # The fit.

    @property
    def _fitted(self) -> AnyFit:
        try:
            return self._fit_result
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.") from None

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit_result" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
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
        return self._fitted.n_features

    @property
    def n_outputs_(self) -> int:
        """The number of columns of y."""
        outputs = self._fitted.outputs
        return 1 if outputs is None else outputs.count

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names, if the training table had names that were all text."""
        schema = self._fitted.schema
        if not schema.names_are_text:
            raise AttributeError(
                "feature_names_in_ is not set, since the training table had no column names."
            )
        return np.array(schema.names, object)

    # Storing.

    def _to_state(self, for_file: bool) -> State:
        return self._fitted.to_state(for_file)

    def _restore_fit(self, state: State) -> None:
        outputs = state.header.get("outputs")
        require(outputs is None or self._SEVERAL_OUTPUTS, "its kind of model has one output")
        if is_classifier(self) or is_regressor(self):
            has_classes = (outputs or state.header)["classes"] is not None
            require(has_classes == is_classifier(self), "its classes do not fit its kind of model")
        self._fit_result = self._fit_from_state(state)

    def _fit_from_state(self, state: State) -> AnyFit:
        return self._FIT.from_state(state)

    def __copy__(self) -> Self:
        return snapshot(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copy = memo[id(self)] = object.__new__(type(self))
        copy.__setstate__(deepcopy(self.__getstate__(), memo))
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        """The fit goes in its stored form, so no internal name is in a pickle.

        A subclass's `__getstate__` and `__setstate__` see the record itself, as one of the attributes.
        """
        model = snapshot(self)
        create, arguments, attributes = reduce_by_public_name(model)
        stored_fit = None
        if isinstance(attributes, dict) and "_fit_result" in attributes:
            attributes = {name: value for name, value in attributes.items() if name != "_fit_result"}
            stored_fit = tuple(model._to_state(for_file=False))
        return create, arguments, (FORMAT_VERSION, attributes, stored_fit), None, None, _unpickle_model

    # scikit-learn's own hooks warn whenever its version differs, which the stored form does not depend on.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self).copy()

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)


def unpickle_model(model: Model[Any], version: int, attributes: Any, stored_fit: Any) -> None:
    """Fill a blank estimator with what `Model.__reduce__` gave."""
    if version > FORMAT_VERSION:
        raise ValueError("This pickle was written by a newer bagwood than this one. Upgrade bagwood.")
    if isinstance(attributes, dict):
        # An argument that is newer than the pickle gets its default.
        model_class: Any = type(model)
        attributes = _default_arguments(model_class) | attributes
    if stored_fit is not None:
        reader = object.__new__(type(model))
        vars(reader).update(attributes)
        reader._restore_fit(State(*stored_fit))
        attributes["_fit_result"] = reader._fit_result
    model.__setstate__(attributes)


@functools.cache
def _default_arguments(model_class: type[Any]) -> dict[str, Any]:
    parameters = inspect.signature(model_class).parameters.values()
    return {one.name: one.default for one in parameters if one.default is not one.empty}


def _holds_own_reader(template: Any) -> bool:
    """Whether an estimator, or one inside it, reads tables as bagwood does."""
    parts = template, *template.get_params().values()
    return any(part._reads_text() for part in parts if hasattr(type(part), "_reads_text"))


def log_probabilities(probabilities: Array | list[Array]) -> Any:
    with np.errstate(divide="ignore"):
        return list(map(np.log, probabilities)) if isinstance(probabilities, list) else np.log(probabilities)


class Classifier(ClassifierMixin, Model[AnyFit]):
    """A model that predicts the probabilities of classes."""

    @property
    def classes_(self) -> Any:
        """The classes, sorted. They are the columns of `predict_proba`. Several outputs give a list."""
        fit = self._fitted
        return deepcopy((fit.outputs or fit).classes)

    @property
    def n_classes_(self) -> Any:
        """The number of classes. Several outputs give a list."""
        fit = self._fitted
        return fit.n_classes if fit.outputs is None else fit.outputs.sizes.tolist()

    @property
    def decision_(self) -> Decision:
        """After `with_threshold`: the positive class, and what the threshold catches and costs."""
        decision = self._fitted.decision
        if decision is None:
            raise AttributeError(
                "This model predicts the likeliest class. with_threshold gives it a threshold."
            )
        return decision

    @property
    def threshold_(self) -> float:
        """After `with_threshold`: the probability of the positive class from which `predict` gives it."""
        return self.decision_.threshold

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
        return self._fitted.predict(self._inputs(X), self.n_jobs)

    @reads_one_fit
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        return log_probabilities(self.predict_proba(X))

    @reads_one_fit
    def predict(self, X: Any) -> Array:
        """The most probable class of each row of `X`, which is as in `predict_proba`.

        After `with_threshold` it is the positive class wherever that one's probability reaches `threshold_`.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs)
        """
        fit = self._fitted
        if fit.classes is None:
            return likeliest_labels(self.classes_, self.predict_proba(X))
        if self._has_own_probabilities():
            return fit.classes[fit.choose_classes(self.predict_proba(X))]
        return fit.classes[predicted_classes(fit, self._align(X), self.n_jobs)]

    def _has_own_probabilities(self) -> bool:
        """Whether a subclass's `predict_proba` may differ from the fit's."""
        return type(self).predict_proba is not Classifier.predict_proba

    def _to_state(self, for_file: bool) -> State:
        state = super()._to_state(for_file)
        decision = self._fitted.decision
        return state if decision is None else state.plus({"decision": store_decision(decision)}, {})

    def _restore_fit(self, state: State) -> None:
        super()._restore_fit(state)
        if "decision" in state.header:
            fit = self._fitted
            decision = restore_decision(state.header["decision"], fit.classes)
            self._fit_result = dataclasses.replace(fit, decision=decision)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._SEVERAL_OUTPUTS
        return tags


def predicted_classes(fit: AnyFit, values: Array, n_jobs: int | None) -> Array:
    """Each row's predicted class, as its position.

    The rows go in blocks, since the probabilities of all could take far more memory than the table.
    """
    n_rows = _PROBABILITIES_IN_A_BLOCK // fit.n_classes
    if len(values) <= n_rows:
        return fit.choose_classes(fit.predict(values, n_jobs))
    blocks = (values[start : start + n_rows] for start in range(0, len(values), n_rows))
    return np.concatenate([fit.choose_classes(fit.predict(block, n_jobs)) for block in blocks])


class Regressor(RegressorMixin, Model[AnyFit]):
    """A model that predicts numbers."""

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
        return self._fitted.predict(self._inputs(X), self.n_jobs)
