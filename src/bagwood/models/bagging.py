"""Bagging (Breiman 1996): any learner, fitted on many bags of the rows, and then a vote or a mean."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from bagwood.models.arguments import NONE, Allowed, count_features, one_of
from bagwood.models.bag_members import (
    Recipe,
    Rows,
    as_it_came,
    draw_columns,
    fit_members,
    grow_cart,
    is_own_tree,
    is_plain_cart,
    member_answers,
)
from bagwood.models.bag_record import BagRecord, cart_member
from bagwood.models.bagged import Bagged, BaggedClassifier, BaggedRegressor
from bagwood.models.base import log_shares
from bagwood.models.cart import rank_table
from bagwood.models.fitted import State
from bagwood.models.learners import is_cart
from bagwood.models.members import HasMembers, Members
from bagwood.models.out_of_bag import baseline_error
from bagwood.models.outputs import Outputs
from bagwood.models.single_trees import DecisionTreeClassifier, DecisionTreeRegressor
from bagwood.models.warm_start import MIXED, earlier_fit
from bagwood.runtime.compiling import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.threads import count_threads, run_tasks, spans
from bagwood.sampling import draw_member, mark_left_out, unpack_marks
from bagwood.tables.stored import require
from bagwood.tables.training import TrainingTable
from bagwood.trees.ballots import Ballots, ballots_of_answers, ballots_of_trees, replay
from bagwood.trees.nodes import join_trees, slice_trees
from bagwood.trees.ranking import Ranks
from bagwood.trees.votes import count_votes, mean_vote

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
    bootstrap_features: bool
    warm_start: bool
    weighting: str
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the members, and score them on the rows that they left out. The arguments are a forest's."""
        table = self._read(X, y, sample_weight, groups, self._SEVERAL_OUTPUTS)
        return self._fit_table(table, None, X, earlier_fit(self))._warn_of_unscored_rows()

    def _templates(self) -> list[Any]:
        if self.estimator is None:
            return [DecisionTreeClassifier() if is_classifier(self) else DecisionTreeRegressor()]
        return list(self.estimator) if isinstance(self.estimator, list | tuple) else [self.estimator]

    def _trees_read_for(self) -> list[Any]:
        return list(filter(is_own_tree, self._templates()))

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if self.warm_start and self.oob_score is True:
            raise ValueError(
                "A bag takes warm_start=True only with oob_score='auto' or False. 'auto' scores it as long "
                "as "
                "the table stays the same."
            )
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

    def _fit_table(
        self,
        table: TrainingTable,
        ranks: Ranks | None = None,
        X: Any = None,
        earlier: BagRecord | None = None,
    ) -> Self:
        templates = [clone(template) for template in self._templates()]
        if (training := self._resume_training(earlier, table, can_paste=True)) is None:
            return self
        if self.weighting == "oob" and training.share is None:
            raise ValueError(
                "weighting='oob' needs bootstrap=True or max_samples. Without them no row is left out of bag."
            )
        if self.weighting == "oob" and table.target.ndim > 1:
            raise ValueError("weighting='oob' needs one output, but y has several. Use weighting='uniform'.")
        _refuse_unusable_weights(templates, table)
        for template in filter(is_cart, templates):
            template._check_target(table)
        record = BagRecord(
            table.schema,
            table.classes,
            training,
            templates,
            earlier.trees if earlier else None,
            earlier.members if earlier else [],
            earlier.columns if earlier else [],
            count_features(self.max_features, len(table.features)),
            getattr(self, "voting", None) == "hard",
            np.ones(self.n_estimators),
            bootstrap_features=bool(self.bootstrap_features),
            outputs=Outputs.of(table),
        )
        if earlier and _kind_of_members(earlier) != _kind_of_members(record):
            raise ValueError(
                "warm_start=True cannot add members of another kind. Put estimator, max_features and "
                "bootstrap_features back, or set warm_start=False."
            )
        X = None if all(map(is_own_tree, templates)) else as_it_came(self, table.schema, X)
        if new := range(self._n_members if earlier else 0, self.n_estimators):
            record = self._with_members(record, new, table, ranks, X)
        if training.share is not None and (self.oob_score or self.weighting == "oob"):
            record = self._with_out_of_bag(record, table, Rows(table.values, X))
        self._fit_result = record
        return self

    def _with_members(
        self, record: BagRecord, numbers: range, table: TrainingTable, ranks: Ranks | None, X: Any
    ) -> BagRecord:
        bags, verbose = record.training.bags(), bool(self.verbose)
        recipe = Recipe(record.templates, table, bags, numbers, record.n_features, record.bootstrap_features)
        if is_plain_cart(record.templates, record.bootstrap_features):
            new = grow_cart(recipe, ranks, self.n_jobs, verbose)
            return dataclasses.replace(
                record, trees=join_trees([record.trees, new] if record.trees else [new])
            )
        with progress_bar("Fitting members", len(numbers), verbose) as advance:
            members, columns = fit_members(recipe, ranks, X, self.n_jobs, advance)
        return dataclasses.replace(record, members=record.members + members, columns=record.columns + columns)

    def _with_out_of_bag(self, record: BagRecord, table: TrainingTable, rows: Rows) -> BagRecord:
        marks = mark_left_out(record.training.bags(), len(record.member_weights), self.n_jobs)
        if record.outputs is not None:
            means = self._mean_left_out(record, record.outputs, rows, marks)
            return dataclasses.replace(record, out_of_bag=self._score_answers(table, means, None))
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
            record, out_of_bag=self._score_answers(table, votes.means, None) if self.oob_score else None
        )

    def _mean_left_out(self, record: BagRecord, outputs: Outputs, rows: Rows, marks: Array) -> Array:
        """Rows by outputs. A ballot has room for only one."""
        if record.trees is not None:
            return outputs.numbers(count_votes(record.trees, rows.values, marks, False, self.n_jobs).mean)
        n_rows = record.training.n_rows
        sums, counts = np.zeros((n_rows, outputs.count)), np.zeros((n_rows, 1))
        for number, its_marks in enumerate(marks):
            if len(left_out := unpack_marks(its_marks, n_rows)):
                sums[left_out] += _ask_of_rows(record, number, rows, left_out)
                counts[left_out] += 1
        return sums / np.where(counts, counts, np.nan)

    def _collect_ballots(self, record: BagRecord, rows: Rows, marks: Array) -> Ballots:
        if record.trees is not None:
            return ballots_of_trees(record.trees, rows.values, marks, record.hard_votes, None)
        n_rows, n_classes = record.training.n_rows, 0 if record.classes is None else len(record.classes)

        def ask(number: int) -> Array:
            left_out = unpack_marks(marks[number], n_rows)
            if not len(left_out):
                return np.empty((0, n_classes) if n_classes else 0)
            return _ask_of_rows(record, number, rows, left_out)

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

    def get_metadata_routing(self) -> Any:
        """`fit` uses `sample_weight` and `groups` itself. What a prediction is given goes to the members."""
        asked = "predict_proba" if getattr(self, "voting", None) == "soft" else "predict"
        mapping = MethodMapping().add(caller="decision_function", callee="decision_function")
        for caller in "predict", "predict_proba", "predict_log_proba":
            mapping.add(caller=caller, callee=asked)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        members = {f"estimator_{place}": template for place, template in enumerate(self._templates())}
        return router.add(method_mapping=mapping, **members)

    def _route(self, method: str, params: dict[str, Any]) -> list[dict[str, Any]]:
        """For each kind of member in turn, the `params` that it has asked for."""
        if not params:
            return [{}]
        if not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"{method} can pass {', '.join(params)} on to the members only after "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return [
            routed
            for by_method in process_routing(self, method, **params).values()
            for routed in by_method.values()
        ]

    def _mean_answers(self, X: Any, method: str, params: dict[str, Any]) -> Array:
        record, rows, routed = self._fitted, self._rows(X), self._route(method, params)
        weights, members = record.member_weights, self.estimators_
        if record.trees is not None and (weights == 1).all():
            means = mean_vote(record.trees, rows.values, record.hard_votes, self.n_jobs)
            return means if record.outputs is None else record.outputs.numbers(means)
        n_rows, voters = (
            (rows.table if rows.values is None else rows.values).shape[0],
            np.flatnonzero(weights).tolist(),
        )

        def ask(number: int) -> Array:
            columns = record.columns[number] if record.trees is None else None
            return member_answers(
                members[number],
                columns,
                rows,
                record.classes,
                record.hard_votes,
                **routed[number % len(routed)],
            )

        # A few members at a time, to bound the memory, and added in their order, to keep the bits.
        width, total = (
            n_rows * (self.n_outputs_ if record.classes is None else len(record.classes)),
            np.zeros(1),
        )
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
    def estimator_(self) -> Any:
        """The unfitted estimator of which each member is a copy, or a list of them."""
        templates = clone(self._fitted.templates)
        return templates if len(templates) > 1 else templates[0]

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
                record.outputs,
                slice_trees(record.trees, number, number + 1),
            ).set_params(n_jobs=1),
        )

    @property
    def estimators_features_(self) -> Sequence[Array]:
        """Each member's columns."""
        record, columns = self._fitted, np.arange(self.n_features_in_)
        if record.training.is_mixed:
            raise AttributeError(MIXED)
        bags, are_named = record.training.bags(), bool(record.schema.names)
        if record.bootstrap_features:
            return Members(
                self._n_members,
                lambda number: draw_columns(bags, number, columns, record.n_features, are_named),
            )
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
        if _kind_of_members(self._fitted) != _kind_of_members(
            dataclasses.replace(self._fitted, templates=self._templates())
        ):
            raise ValueError("estimator was changed after the fit. Fit again before saving.")
        return super()._to_state()

    def _from_state(self, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
        self._check_arguments()
        templates = [clone(template) for template in self._templates()]
        require(all(map(is_own_tree, templates)), "its members are not single trees")
        require(
            (header["classes"] is not None) == is_classifier(self), "its classes do not fit its kind of model"
        )
        self._fit_result = BagRecord.from_state(
            header, arrays, templates, is_plain_cart(templates, bool(header.get("bootstrap_features")))
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        listed = self.estimator if isinstance(self.estimator, list | tuple) else [self.estimator]
        for member in (
            get_tags(template).input_tags for template in listed if hasattr(template, "__sklearn_tags__")
        ):
            tags.input_tags.allow_nan &= member.allow_nan
            tags.input_tags.string &= member.string
            tags.input_tags.sparse &= member.sparse
        tags.target_tags.multi_output &= all(
            get_tags(template).target_tags.multi_output
            for template in listed
            if hasattr(template, "__sklearn_tags__")
        )
        return tags


def _ask_of_rows(record: BagRecord, number: int, rows: Rows, some: Array) -> Array:
    member = record.members[number]
    return member_answers(
        member, record.columns[number], rows.for_member(member).take(some), record.classes, record.hard_votes
    )


def _kind_of_members(record: BagRecord) -> tuple[Any, ...]:
    as_forest = is_plain_cart(record.templates, record.bootstrap_features)
    return *map(type, record.templates), as_forest, record.n_features, record.bootstrap_features


def _members_decide(bag: Bagging) -> bool:
    return all(hasattr(template, "decision_function") for template in bag._templates())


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
        bootstrap_features: whether columns are drawn with replacement.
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
        bootstrap_features: bool = False,
        oob_score: Any = "auto",
        voting: str = "hard",
        weighting: str = "uniform",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._take_arguments(locals())

    def predict(self, X: Any, **params: Any) -> Array:
        """The class with the most votes. With metadata routing, `params` go to the members."""
        chosen = self._mean_answers(X, "predict", params).argmax(axis=1)
        return self.classes_[chosen]

    def predict_proba(self, X: Any, **params: Any) -> Array:
        """The shares of the votes, or the mean probabilities, as rows by classes."""
        return self._mean_answers(X, "predict_proba", params)

    def predict_log_proba(self, X: Any, **params: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return log_shares(self._mean_answers(X, "predict_log_proba", params))

    @available_if(_members_decide)
    def decision_function(self, X: Any, **params: Any) -> Array:
        """The mean of the members' own, without those whose bag missed a class."""
        record, rows, routed = self._fitted, self._rows(X), self._route("decision_function", params)
        weights = record.member_weights * [len(member.classes_) == self.n_classes_ for member in self]
        if not weights.any():
            raise ValueError(
                "decision_function needs a member whose bag held every class. Use predict_proba, or raise "
                "max_samples."
            )
        total = np.zeros(1)
        for number in np.flatnonzero(weights):
            table = rows.in_columns(record.columns[number])
            total = total + weights[number] * self[number].decision_function(
                table, **routed[number % len(routed)]
            )
        return total / weights.sum()


class BaggingRegressor(BaggedRegressor, Bagging):
    """The mean of regressors, each fitted on its own bag. Its arguments are `BaggingClassifier`'s."""

    _SEVERAL_OUTPUTS = True

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        max_samples: float | None = None,
        max_features: Any = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: Any = "auto",
        weighting: str = "uniform",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._take_arguments(locals())

    def predict(self, X: Any, **params: Any) -> Array:
        """The members' mean prediction for each row. With metadata routing, `params` go to the members."""
        return self._mean_answers(X, "predict", params)
