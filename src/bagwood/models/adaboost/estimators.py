"""The AdaBoost estimators: their arguments, and how their members' verdicts become an answer."""

import collections
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from bagwood.models.adaboost.algorithm import LEAST_SHARE, R2, Samme, boost
from bagwood.models.adaboost.fit import AdaBoostFit
from bagwood.models.adaboost.weak_learners import EstimatorLearner, TreeLearner, is_cart
from bagwood.models.base import Classifier, Model, Regressor
from bagwood.models.ensemble.members import HasMembers, Members
from bagwood.models.foreign.adapter import estimator_verdicts, holds_own_reader
from bagwood.models.params.constraints import NONE, Allowed, number_between, one_of
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from bagwood.models.tree.fit import Fitted
from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.simd import LANES
from bagwood.runtime.progress import progress_bar
from bagwood.tables.columns import names_columns
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.cart.params import uses_logarithms
from bagwood.trees.format.trees import Trees, count_trees, join_trees, slice_trees
from bagwood.trees.predict.weighted import fill_medians, hard_predictions, weighted_medians, weighted_votes

_LEARNING_RATE = number_between(1e-100, 1e100)


def _members_of_kind(kind: str) -> Allowed:
    def is_member(value: Any) -> bool:
        if isinstance(value, type) or not all(
            hasattr(value, name) for name in ("get_params", "fit", "predict")
        ):
            return False
        return not isinstance(value, BaseEstimator) or get_tags(value).estimator_type in (kind, None)

    return NONE | Allowed(is_member, f"an instance of a scikit-learn {kind}")


class _AdaBoost(HasMembers, Model):
    _FITTED = AdaBoostFit
    _TAKES_SPARSE = True
    _DEFAULT_MEMBER: ClassVar[Any]
    estimator: Any
    n_estimators: int
    learning_rate: float
    n_jobs: int | None
    random_state: Any
    verbose: int

    def _method(self) -> Samme | R2:
        raise NotImplementedError

    @property
    def _template(self) -> Any:
        return self._DEFAULT_MEMBER if self.estimator is None else self.estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit up to `n_estimators` members. `sample_weight` gives the rows' weights in the first round."""
        return self._fit_table(self._read(X, y, sample_weight), X)

    def _trees_read_for(self) -> list[Any]:
        return [self._template] if is_cart(self._template) else []

    def _reads_text(self) -> bool:
        return holds_own_reader(self._template)

    def _check_arguments(self) -> None:
        super()._check_arguments()
        template, name = self._template, type(self._template).__name__
        if is_cart(template):
            template._check_arguments()
        elif names_columns(self.categorical_features):
            raise ValueError(
                f"categorical_features has no effect on {name}, which gets the table as it came. Tell the "
                "estimator itself which columns are categories."
            )
        elif is_classifier(self) and not has_fit_parameter(template, "sample_weight"):
            raise ValueError(
                f"AdaBoost needs an estimator whose fit takes sample_weight, and that of {name} does not."
            )

    def _fit_table(self, table: TrainingTable, X: Any = None) -> Self:
        """`X` is the table as it came, which only members other than CART trees need."""
        learner: TreeLearner | EstimatorLearner
        if is_cart(self._template):
            learner = TreeLearner(self._template, table, self.n_jobs)
        else:
            learner = EstimatorLearner(self._template, table, table.values if X is None else X)
        every_round = boost(
            self._method(), table, learner, float(self.learning_rate), draw_seed(self.random_state)
        )
        n_rounds, rounds = int(self.n_estimators), []
        with progress_bar("Boosting", n_rounds, bool(self.verbose)) as advance:
            for done in itertools.islice(every_round, n_rounds):
                rounds.append(done)
                advance(1)
        members, weights, errors = map(list, zip(*rounds, strict=True))
        self._fit_result = AdaBoostFit(
            table.schema,
            table.classes,
            join_trees(members) if isinstance(learner, TreeLearner) else members,
            np.array(weights),
            np.array(errors),
            n_rounds,
            isinstance(learner, TreeLearner) and uses_logarithms(learner.params.criterion),
        )
        return self

    def _each_verdict(self, X: Any) -> Iterator[Array]:
        """Member by member, its verdict on each row."""
        fitted = self._fitted
        if fitted.voters is None:
            return (estimator_verdicts(member, X, fitted.classes) for member in fitted.members)
        values = self._align(X)
        trees = (slice_trees(fitted.voters, i, i + 1) for i in range(len(fitted.weights)))
        return (hard_predictions(tree, values, self.n_jobs) for tree in trees)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            takes = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.string = takes.allow_nan, takes.string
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
        fitted = self._fitted
        if not isinstance(fitted.members, Trees):
            return fitted.members
        template = self._template if is_cart(self._template) else self._DEFAULT_MEMBER

        def view(number: int) -> Any:
            tree, nodes = clone(template), slice_trees(fitted.members, number, number + 1)
            tree._fit_result = Fitted(fitted.schema, fitted.classes, nodes, fitted.by_entropy)
            return tree

        return Members(count_trees(fitted.members), view)

    @property
    @reads_one_fit
    def estimator_weights_(self) -> Array:
        """By round, its member's weight. Rounds after an early end have 0."""
        return np.pad(self._fitted.weights, (0, self._fitted.n_rounds - len(self)))

    @property
    @reads_one_fit
    def estimator_errors_(self) -> Array:
        """By round, its member's weighted error in that round. Rounds after an early end have 1."""
        return np.pad(self._fitted.errors, (0, self._fitted.n_rounds - len(self)), constant_values=1)

    @property
    @reads_one_fit
    def feature_importances_(self) -> Array:
        """The weighted mean of the members' own. It favours many-valued features."""
        weights = self._fitted.weights
        pairs = zip(weights / weights.sum(), self, strict=True)
        means = sum((share * member.feature_importances_ for share, member in pairs), np.zeros(1))
        return means / (means.sum() or 1.0)  # A member with no split has no importance to share out.


class AdaBoostClassifier(Classifier, _AdaBoost):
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

    def _staged_votes(self, X: Any) -> Iterator[Array]:
        """By row and class, the weight of the members so far that vote for it. One array is reused."""
        votes = None
        for weight, verdicts in zip(self._fitted.weights, self._each_verdict(X), strict=True):
            votes = np.zeros((len(verdicts), self.n_classes_)) if votes is None else votes
            votes[np.arange(len(verdicts)), verdicts.astype(np.intp)] += weight
            yield votes

    def _votes(self, X: Any) -> Array:
        fitted = self._fitted
        if fitted.voters is None:
            return collections.deque(self._staged_votes(X), maxlen=1).pop()
        return weighted_votes(fitted.voters, fitted.weights, self._align(X), self.n_jobs)

    def _decisions(self, votes: Array) -> Array:
        """A vote is 1 for its class, and -1 shared among the others."""
        shares, n_classes = votes / votes.sum(axis=1, keepdims=True), self.n_classes_
        if n_classes == 2:
            return 2 * (shares[:, 1] - shares[:, 0])
        return (n_classes * shares - 1) / max(n_classes - 1, 1)

    def _log_probabilities(self, votes: Array, last_error: float) -> Array:
        """The exponential loss is least where a class's probability goes as exp(its votes).

        A perfect member leads by 1 or more, which stands for the odds of the least error there can be.
        """
        return log_softmax(votes if last_error else votes * -math.log(LEAST_SHARE), axis=1)

    def _answers(self, values: Array) -> Array:
        fitted = self._fitted
        if fitted.voters is None:
            return self.predict_proba(values)
        votes = weighted_votes(fitted.voters, fitted.weights, values, self.n_jobs)
        return np.exp(self._log_probabilities(votes, fitted.errors[-1]))

    @reads_one_fit
    def predict(self, X: Any) -> Array:
        """The class with the most weight of votes."""
        chosen = self._votes(X).argmax(axis=1)
        return self.classes_[chosen]

    @reads_one_fit
    def decision_function(self, X: Any) -> Array:
        """The weighted mean vote, as rows by classes. With two classes, the second's less the first's."""
        return self._decisions(self._votes(X))

    @reads_one_fit
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`. It stays finite where a probability rounds to 0."""
        return self._log_probabilities(self._votes(X), self._fitted.errors[-1])

    @reads_one_fit
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, as rows by classes."""
        return np.exp(self.predict_log_proba(X))

    @reads_one_fit
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return (self.classes_[votes.argmax(axis=1)] for votes in self._staged_votes(X))

    @reads_one_fit
    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        return map(self._decisions, self._staged_votes(X))

    @reads_one_fit
    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        return map(np.exp, map(self._log_probabilities, self._staged_votes(X), self._fitted.errors))

    @reads_one_fit
    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The accuracy after each round."""
        return (accuracy_score(y, stage, sample_weight=sample_weight) for stage in self.staged_predict(X))


class AdaBoostRegressor(Regressor, _AdaBoost):
    """AdaBoost for numbers (AdaBoost.R2): a weighted median of members fitted in turn.

    Its other arguments are those of `AdaBoostClassifier`.

    Parameters
    ----------
    estimator : regressor or None
        Any will do, since each is fitted on rows drawn by their weights. None is a tree of depth 3.
    loss : {"linear", "square", "exponential"}
        A function of a row's error as a share of the largest.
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

    def _answers(self, values: Array) -> Array:
        fitted = self._fitted
        if fitted.voters is None:
            return self.predict(values)
        return weighted_medians(fitted.voters, fitted.weights, values, self.n_jobs)

    def _median_of_first(self, verdicts: Array, n_members: int) -> Array:
        medians = np.empty(verdicts.shape[1] - LANES)
        fill_medians(verdicts, self._fitted.weights[:n_members], medians)
        return medians

    def _all_verdicts(self, X: Any) -> Array:
        return np.pad(list(self._each_verdict(X)), [(0, 0), (0, LANES)])

    @reads_one_fit
    def predict(self, X: Any) -> Array:
        """The weighted median of the members' predictions."""
        if self._fitted.voters is None:
            return self._median_of_first(self._all_verdicts(X), len(self))
        return super().predict(X)

    @reads_one_fit
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        verdicts = self._all_verdicts(X)
        return (self._median_of_first(verdicts, n_members) for n_members in range(1, len(self) + 1))

    @reads_one_fit
    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """R² after each round."""
        return (r2_score(y, stage, sample_weight=sample_weight) for stage in self.staged_predict(X))
