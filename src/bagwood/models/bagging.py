"""Bagging (Breiman 1996): any learner, fitted on many bags of the rows, and then a vote or a mean."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from bagwood.models.arguments import NONE, Allowed, count_features, one_of
from bagwood.models.bag_members import (
    Recipe,
    Rows,
    as_it_came,
    fit_members,
    grow_cart,
    is_own_tree,
    is_plain_cart,
    member_answers,
)
from bagwood.models.bag_record import BagRecord, cart_member
from bagwood.models.bagged import Bagged, BaggedClassifier, BaggedRegressor
from bagwood.models.cart import rank_table
from bagwood.models.fitted import State
from bagwood.models.members import HasMembers, Members
from bagwood.models.out_of_bag import baseline_error, score_out_of_bag
from bagwood.models.single_trees import DecisionTreeClassifier, DecisionTreeRegressor
from bagwood.runtime.compiling import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.threads import count_threads, run_tasks, spans
from bagwood.sampling import draw_member, mark_left_out, unpack_marks
from bagwood.tables.stored import require
from bagwood.tables.training import TrainingTable
from bagwood.trees.ballots import Ballots, ballots_of_answers, ballots_of_trees, replay
from bagwood.trees.nodes import slice_trees
from bagwood.trees.ranking import Ranks
from bagwood.trees.votes import mean_vote

_WORK_FOR_AN_ANSWER = 100
_ANSWERS_IN_MEMORY = 1 << 24


def _are_estimators(value: Any) -> bool:
    listed = value if isinstance(value, list | tuple) else [value]
    return bool(listed) and all(
        hasattr(item, "get_params") and hasattr(item, "predict") and not isinstance(item, type)
        for item in listed
    )


class Bagging(HasMembers, Bagged):
    """Many members, each fitted on its own bag of rows."""

    _TAKES_SPARSE = True
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "estimator": NONE | Allowed(_are_estimators, "a scikit-learn estimator or a list of them"),
        "weighting": one_of("uniform", "oob"),
    }
    estimator: Any
    n_estimators: int
    max_features: Any
    weighting: str
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the members, and score them on the rows that they left out. The arguments are a forest's."""
        return self._fit_table(self._read(X, y, sample_weight, groups), None, X)._warn_of_unscored_rows()

    def _templates(self) -> list[Any]:
        if self.estimator is None:
            return [DecisionTreeClassifier() if is_classifier(self) else DecisionTreeRegressor()]
        return list(self.estimator) if isinstance(self.estimator, list | tuple) else [self.estimator]

    def _trees_read_for(self) -> list[Any]:
        return list(filter(is_own_tree, self._templates()))

    def _check_arguments(self) -> None:
        super()._check_arguments()
        for template in self._templates():
            name = type(template).__name__
            if is_own_tree(template):
                template._check_arguments()
            if hasattr(template, "__sklearn_tags__") and (
                is_regressor if is_classifier(self) else is_classifier
            )(template):
                raise ValueError(
                    f"estimator is a {name}, which {type(self).__name__} cannot use. Match a classifier with "
                    "classes, and a regressor with numbers."
                )
            if getattr(self, "voting", None) == "soft" and not hasattr(template, "predict_proba"):
                raise ValueError(
                    f"voting='soft' needs probabilities, but this {name} has no predict_proba. Use "
                    "voting='hard'."
                )

    def _rank(self, table: TrainingTable) -> Ranks | None:
        return rank_table(table, True, self.n_jobs) if any(map(is_own_tree, self._templates())) else None

    def _fit_table(self, table: TrainingTable, ranks: Ranks | None = None, X: Any = None) -> Self:
        templates, training = (
            [clone(template) for template in self._templates()],
            self._plan_training(table, can_paste=True),
        )
        if self.weighting == "oob" and training.share is None:
            raise ValueError(
                "weighting='oob' needs bootstrap=True or max_samples. Without them no row is left out of bag."
            )
        _refuse_unusable_weights(templates, table)
        recipe = Recipe(
            templates,
            table,
            training.bags(),
            int(self.n_estimators),
            count_features(self.max_features, len(table.features)),
        )
        X = None if all(map(is_own_tree, templates)) else as_it_came(self, table.schema, X)
        members: list[Any]
        columns: list[Array | None]
        if is_plain_cart(templates):
            trees, members, columns = grow_cart(recipe, ranks, self.n_jobs, bool(self.verbose)), [], []
        else:
            with progress_bar("Fitting members", recipe.n_members, bool(self.verbose)) as advance:
                trees, (members, columns) = None, fit_members(recipe, ranks, X, self.n_jobs, advance)
        hard_votes = getattr(self, "voting", None) == "hard"
        record = BagRecord(
            table.schema,
            table.classes,
            training,
            templates,
            trees,
            members,
            columns,
            recipe.n_features,
            hard_votes,
            np.ones(recipe.n_members),
        )
        if training.share is not None and (self.oob_score or self.weighting == "oob"):
            record = self._with_out_of_bag(record, table, Rows(table.values, X))
        self._fit_result = record
        return self

    def _with_out_of_bag(self, record: BagRecord, table: TrainingTable, rows: Rows) -> BagRecord:
        marks = mark_left_out(record.training.bags(), len(record.member_weights), self.n_jobs)
        ballots = self._collect_ballots(record, rows, marks)
        votes = replay(ballots, table.target, table.unit_weights, self.n_jobs)
        if self.weighting == "oob":
            with np.errstate(divide="ignore", invalid="ignore"):
                skills = np.fmax(
                    1
                    - votes.member_errors / baseline_error(table.target, table.unit_weights, table.n_classes),
                    0,
                )
            if skills.any():  # Where no member beats the baseline, none is better than another.
                record = dataclasses.replace(record, member_weights=skills)
                votes = replay(_weighted(ballots, record), table.target, table.unit_weights, self.n_jobs)
        return dataclasses.replace(
            record, out_of_bag=score_out_of_bag(table, votes.means, None) if self.oob_score else None
        )

    def _collect_ballots(self, record: BagRecord, rows: Rows, marks: Array) -> Ballots:
        if record.trees is not None:
            return ballots_of_trees(record.trees, rows.values, marks, record.hard_votes, None)
        n_rows, n_classes = record.training.n_rows, 0 if record.classes is None else len(record.classes)

        def ask(number: int) -> Array:
            left_out = unpack_marks(marks[number], n_rows)
            if not len(left_out):
                return np.empty((0, n_classes) if n_classes else 0)
            return member_answers(
                record.members[number],
                record.columns[number],
                rows.for_member(record.members[number]).take(left_out),
                record.classes,
                record.hard_votes,
            )

        answers = run_tasks(ask, range(len(marks)), self.n_jobs, _WORK_FOR_AN_ANSWER * n_rows * len(marks))
        return ballots_of_answers(answers, marks, n_rows, n_classes, record.hard_votes)

    def _ballots(self, table: TrainingTable, marks: Array, X: Any) -> Ballots:
        return _weighted(
            self._collect_ballots(self._fitted, self._rows(X, table.values), marks), self._fitted
        )

    def _rows(self, X: Any, values: Array | None = None) -> Rows:
        are_own = [is_own_tree(template) for template in self._fitted.templates]
        if values is None and any(are_own):
            values = self._align(X)
        return Rows(values, None if all(are_own) else as_it_came(self, self.schema_, X))

    def _mean_answers(self, X: Any) -> Array:
        record, rows = self._fitted, self._rows(X)
        weights, members = record.member_weights, self.estimators_
        if record.trees is not None and (weights == 1).all():
            return mean_vote(record.trees, rows.values, record.hard_votes, self.n_jobs)
        n_rows, voters = (
            (rows.table if rows.values is None else rows.values).shape[0],
            np.flatnonzero(weights).tolist(),
        )

        def ask(number: int) -> Array:
            columns = record.columns[number] if record.trees is None else None
            return member_answers(members[number], columns, rows, record.classes, record.hard_votes)

        # A few members at a time, to bound the memory, and added in their order, to keep the bits.
        width, total = n_rows * (1 if record.classes is None else len(record.classes)), np.zeros(1)
        for start, stop in spans(len(voters), max(_ANSWERS_IN_MEMORY // width, count_threads(self.n_jobs))):
            answers = run_tasks(
                ask, voters[start:stop], self.n_jobs, _WORK_FOR_AN_ANSWER * n_rows * (stop - start)
            )
            for number, found in zip(voters[start:stop], answers, strict=True):
                total = total + found * weights[number]
        return total / weights.sum()

    @property
    def _n_members(self) -> int:
        return len(self._fitted.member_weights)

    @property
    def estimators_(self) -> Sequence[Any]:
        """The members. bagwood's own trees take the whole table, and any other only its own columns."""
        record = self._fitted
        if record.trees is None:
            return record.members
        return Members(
            self._n_members,
            lambda number: cart_member(
                record.templates[0],
                record.schema,
                record.classes,
                slice_trees(record.trees, number, number + 1),
            ).set_params(n_jobs=1),
        )

    @property
    def estimators_features_(self) -> Sequence[Array]:
        """Each member's columns."""
        record, columns = self._fitted, np.arange(self.n_features_in_)
        bags = record.training.bags()
        return Members(
            self._n_members, lambda number: draw_member(bags, number, columns, record.n_features)[1]
        )

    @property
    def estimator_weights_(self) -> Array:
        """By member 1, or with `weighting="oob"` the share of the baseline's error that it removes."""
        return self._fitted.member_weights.copy()

    def _to_state(self) -> State:
        templates = self._fitted.templates
        for template in templates:
            if not is_own_tree(template):
                raise TypeError(
                    "A model file can hold a bag only of bagwood's single trees, not of "
                    f"{type(template).__name__}. Use pickle."
                )
        if list(map(type, templates)) != list(map(type, self._templates())) or is_plain_cart(
            templates
        ) != is_plain_cart(self._templates()):
            raise ValueError("estimator was changed after the fit. Fit again before saving.")
        return super()._to_state()

    def _from_state(self, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
        self._check_arguments()
        templates = [clone(template) for template in self._templates()]
        require(all(map(is_own_tree, templates)), "its members are not single trees")
        require(
            (header["classes"] is not None) == is_classifier(self), "its classes do not fit its kind of model"
        )
        self._fit_result = BagRecord.from_state(header, arrays, templates, is_plain_cart(templates))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        listed = self.estimator if isinstance(self.estimator, list | tuple) else [self.estimator]
        for member in (
            get_tags(template).input_tags for template in listed if hasattr(template, "__sklearn_tags__")
        ):
            tags.input_tags.allow_nan &= member.allow_nan
            tags.input_tags.string &= member.string
            tags.input_tags.sparse &= member.sparse
        return tags


def _weighted(ballots: Ballots, record: BagRecord) -> Ballots:
    """A row that only members of no weight left out is still scored, by them."""
    return ballots._replace(
        voting=ballots.voting._replace(member_weights=np.maximum(record.member_weights, 2.0**-60))
    )


def _refuse_unusable_weights(templates: list[Any], table: TrainingTable) -> None:
    if table.weights is not None and np.ptp(table.weights[table.weights > 0]):
        for template in templates:
            if not has_fit_parameter(template, "sample_weight"):
                raise ValueError(
                    f"sample_weight cannot be used, since the fit of {type(template).__name__} does not "
                    "support sample weights. Drop it, or choose another estimator."
                )


class BaggingClassifier(BaggedClassifier, Bagging):
    """A vote among classifiers, each fitted on its own bag of rows.

    Args:
        estimator: any scikit-learn classifier or pipeline, a list of them to cycle through, or None for CART.
        n_estimators: the number of members.
        max_samples: the draws in a bag, as a number or a share of the rows.
        max_features: the columns that each member gets, as a number or a share.
        bootstrap: whether rows are drawn with replacement.
        voting: "hard" gives each member one vote. "soft" averages their probabilities.
        weighting: "uniform", or "oob" to weigh each member by its out-of-bag skill.

    The other arguments are those of `RandomForestClassifier`.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        max_samples: float | None = None,
        max_features: Any = 1.0,
        bootstrap: bool = True,
        oob_score: bool | str = "auto",
        voting: str = "hard",
        weighting: str = "uniform",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def predict_proba(self, X: Any) -> Array:
        """The shares of the votes, or the mean probabilities, as rows by classes."""
        return self._mean_answers(X)


class BaggingRegressor(BaggedRegressor, Bagging):
    """The mean of regressors, each fitted on its own bag. Its arguments are `BaggingClassifier`'s."""

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        max_samples: float | None = None,
        max_features: Any = 1.0,
        bootstrap: bool = True,
        oob_score: bool | str = "auto",
        weighting: str = "uniform",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def predict(self, X: Any) -> Array:
        """The members' mean prediction for each row."""
        return self._mean_answers(X)
