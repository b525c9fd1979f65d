"""The AdaBoost estimators: their arguments and methods. The rounds are in `algorithm.py`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from bagwood.models.access import check_model
from bagwood.models.adaboost.algorithm import R2, Samme, boost
from bagwood.models.adaboost.fit import AdaBoostFit, CartAdaBoostFit, EstimatorAdaBoostFit
from bagwood.models.adaboost.weak_learners import EstimatorLearner, TreeLearner
from bagwood.models.base import Classifier, Model, Regressor
from bagwood.models.ensemble.members import acts_as_its_members
from bagwood.models.fit import FitContext
from bagwood.models.params.constraints import NONE, Allowed, number_between, one_of
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.state import State
from bagwood.models.tree.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor, is_cart
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.tables.columns import names_columns
from bagwood.tables.training.table import TrainingTable

_LEARNING_RATE = number_between(1e-100, 1e100)


def _members_of_kind(kind: str) -> Allowed:
    def is_member(value: Any) -> bool:
        has_methods = all(hasattr(value, name) for name in ("get_params", "fit", "predict"))
        if isinstance(value, type) or not has_methods:
            return False
        return not isinstance(value, BaseEstimator) or get_tags(value).estimator_type in (kind, None)

    return NONE | Allowed(is_member, f"an instance of a scikit-learn {kind}")


@acts_as_its_members
class AdaBoost(Model[AdaBoostFit]):
    _TAKES_SPARSE = True
    _DEFAULT_MEMBER: ClassVar[Any]
    estimator: Any
    n_estimators: int
    learning_rate: float
    verbose: int

    def _method(self) -> Samme | R2:
        raise NotImplementedError

    @property
    def _template(self) -> Any:
        return self._DEFAULT_MEMBER if self.estimator is None else self.estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit up to `n_estimators` members. `sample_weight` gives the rows' weights in the first round."""
        self._fit_result = self._fit_table(self._read(X, y, sample_weight), FitContext(X=X))
        return self

    def _own_members(self) -> list[Model[Any]]:
        return [self._template] if is_cart(self._template) else []

    def _foreign_members(self) -> list[Any]:
        return [] if is_cart(self._template) else [self._template]

    def _check_arguments(self) -> None:
        super()._check_arguments()
        template = self._template
        name = type(template).__name__
        if is_cart(template):
            check_model(template)
        elif names_columns(self.categorical_features):
            raise ValueError(
                f"categorical_features has no effect on {name}, which gets the table as it came. Tell the "
                "estimator itself which columns are categories."
            )
        elif is_classifier(self) and not has_fit_parameter(template, "sample_weight"):
            raise ValueError(
                f"AdaBoost needs an estimator whose fit takes sample_weight, and that of {name} does not."
            )

    def _fit_table(self, table: TrainingTable, context: FitContext[AdaBoostFit]) -> AdaBoostFit:
        learner: TreeLearner | EstimatorLearner
        if is_cart(self._template):
            learner = TreeLearner(self._template, table, self.n_jobs)
        else:
            learner = EstimatorLearner(self._template, table, context.X)
        seed = draw_seed(self.random_state)
        n_rounds = int(self.n_estimators)
        rounds = []
        with progress_bar("Boosting", n_rounds, bool(self.verbose)) as advance:
            every_round = boost(self._method(), table, learner, float(self.learning_rate), seed)
            for done in itertools.islice(every_round, n_rounds):
                rounds.append(done)
                advance(1)
        fit = AdaBoostFit(
            schema=table.schema,
            classes=table.classes,
            weights=np.array([done.weight for done in rounds]),
            errors=np.array([done.error for done in rounds]),
            n_rounds=n_rounds,
        )
        return learner.with_members(fit, [done.member for done in rounds])

    def _fit_from_state(self, state: State) -> AdaBoostFit:
        if "members" in state.header:
            return EstimatorAdaBoostFit.from_state(state)
        return CartAdaBoostFit.from_state(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            takes = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan = takes.allow_nan
            tags.input_tags.string = takes.string
            tags.input_tags.sparse = takes.sparse
        return tags

    @property
    def estimator_(self) -> Any:
        """The unfitted estimator of which each member is a copy."""
        return clone(self.estimators_[0])

    @property
    @reads_one_fit
    def estimators_(self) -> Sequence[Any]:
        """The members. They take the same tables as the ensemble, and give the same classes."""
        cart_template = self._template if is_cart(self._template) else self._DEFAULT_MEMBER
        return self._fitted.estimators(clone(cart_template))

    @property
    def estimator_weights_(self) -> Array:
        """By round, its member's weight. Rounds after an early end have 0."""
        fit = self._fitted
        return np.pad(fit.weights, (0, fit.n_rounds - fit.n_members))

    @property
    def estimator_errors_(self) -> Array:
        """By round, its member's weighted error in that round. Rounds after an early end have 1."""
        fit = self._fitted
        return np.pad(fit.errors, (0, fit.n_rounds - fit.n_members), constant_values=1)

    @property
    @reads_one_fit
    def feature_importances_(self) -> Array:
        """The weighted mean of the members' own. It favours many-valued features."""
        weights = self._fitted.weights
        pairs = zip(weights / weights.sum(), self.estimators_, strict=True)
        means = sum((weight * member.feature_importances_ for weight, member in pairs), np.zeros(1))
        return means / (means.sum() or 1.0)  # A member with no split has importances of 0.


class AdaBoostClassifier(Classifier[AdaBoostFit], AdaBoost):
    """AdaBoost for two or more classes (SAMME): a weighted vote of members fitted in turn.

    Parameters
    ----------
    estimator : classifier or None
        The kind of member: any whose `fit` takes `sample_weight`. None is a stump. A bagwood
        `DecisionTreeClassifier` is the fast way to deeper trees.
    n_estimators : int
        The most members. A perfect one, or one no better than guessing, ends the fit.
    learning_rate : float
        Multiplies each member's weight, and so how far it moves the rows' weights.
    categorical_features : names, positions or a mask
        Further columns to take as categories. Text, categorical and enum columns always are.
    n_jobs : int or None
        The threads that rank the table and predict. None is every usable core.
    random_state : int or None
        The seed, which takes the place of the estimator's own.
    verbose : int
        Whether to show a progress bar on standard error.
    """

    _DEFAULT_MEMBER = DecisionTreeClassifier(max_depth=1)
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "estimator": _members_of_kind("classifier"),
        "learning_rate": _LEARNING_RATE,
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def _method(self) -> Samme:
        return Samme()

    def _votes(self, X: Any) -> Array:
        return self._fitted.votes(self._inputs(X), self.n_jobs)

    def _staged_votes(self, X: Any) -> Iterator[Array]:
        return self._fitted.staged_votes(self._inputs(X), self.n_jobs)

    def _decisions(self, votes: Array) -> Array:
        """A vote is 1 for its class, and -1 / (n_classes - 1) for each of the others."""
        fractions = votes / votes.sum(axis=1, keepdims=True)
        n_classes = self.n_classes_
        if n_classes == 2:
            return 2 * (fractions[:, 1] - fractions[:, 0])
        return (n_classes * fractions - 1) / max(n_classes - 1, 1)

    @reads_one_fit
    def predict(self, X: Any) -> Array:
        """The class with the most weight of votes, unless there is a `threshold_`."""
        if self._fitted.decision is not None:
            return super().predict(X)
        chosen = self._votes(X).argmax(axis=1)
        return self.classes_[chosen]

    @reads_one_fit
    def decision_function(self, X: Any) -> Array:
        """The weighted mean vote, as (n_rows, n_classes). With two classes, the second's less the first's."""
        return self._decisions(self._votes(X))

    @reads_one_fit
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`. It stays finite where a probability rounds to 0."""
        return self._fitted.log_probabilities(self._votes(X), self._fitted.errors[-1])

    @reads_one_fit
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        fit = self._fitted
        if fit.decision is not None:
            return (self.classes_[fit.choose_classes(stage)] for stage in self.staged_predict_proba(X))
        return (self.classes_[votes.argmax(axis=1)] for votes in self._staged_votes(X))

    @reads_one_fit
    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        return map(self._decisions, self._staged_votes(X))

    @reads_one_fit
    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        fit = self._fitted
        return map(np.exp, map(fit.log_probabilities, self._staged_votes(X), fit.errors))

    @reads_one_fit
    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The accuracy after each round."""
        return (accuracy_score(y, stage, sample_weight=sample_weight) for stage in self.staged_predict(X))


class AdaBoostRegressor(Regressor[AdaBoostFit], AdaBoost):
    """AdaBoost for numbers (AdaBoost.R2): a weighted median of members fitted in turn.

    Its other arguments are those of `AdaBoostClassifier`.

    Parameters
    ----------
    estimator : regressor or None
        Any will do, since each is fitted on rows drawn by their weights. None is a tree of depth 3.
    loss : {"linear", "square", "exponential"}
        A function of a row's error as a fraction of the largest.
    """

    _DEFAULT_MEMBER = DecisionTreeRegressor(max_depth=3)
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "estimator": _members_of_kind("regressor"),
        "learning_rate": _LEARNING_RATE,
        "loss": one_of("linear", "square", "exponential"),
    }
    loss: str

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def _method(self) -> R2:
        return R2(self.loss)

    @reads_one_fit
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return self._fitted.staged_medians(self._inputs(X), self.n_jobs)

    @reads_one_fit
    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """R² after each round."""
        return (r2_score(y, stage, sample_weight=sample_weight) for stage in self.staged_predict(X))
