"""Bagging (Breiman 1996): any learner, fitted on many bags of the rows, and then a vote or a mean."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.metaestimators import available_if

from bagwood.models.bagging.aggregate import (
    collect_ballots,
    mean_answers,
    mean_decision,
    mean_left_out,
    skills,
    weighted,
)
from bagwood.models.bagging.base_estimators import (
    ESTIMATOR,
    check_table_suits,
    check_templates,
    is_own_tree,
    is_plain_cart,
    narrow_tags,
    new_router,
    route,
    templates_of,
)
from bagwood.models.bagging.fit import BaggingFit, cart_member
from bagwood.models.bagging.job import BaggingJob, draw_columns
from bagwood.models.base import log_shares
from bagwood.models.ensemble.base import BaggedClassifier, BaggedRegressor, DrawsBags
from bagwood.models.ensemble.executor import THIS_PROCESS, Executor
from bagwood.models.ensemble.members import Members
from bagwood.models.foreign.adapter import holds_own_reader
from bagwood.models.foreign.inputs import MemberInputs, foreign_table
from bagwood.models.foreign.samples import as_samples, stand_in
from bagwood.models.params.constraints import Allowed, one_of
from bagwood.models.params.multi_output import Outputs
from bagwood.models.params.resolve import count_features
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.cart import rank_table
from bagwood.models.tree.fit import State, Training
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require
from bagwood.sampling import draw_member, draw_oob_mask
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.format.trees import join_trees, slice_trees
from bagwood.trees.oob.error_curve import MemberVotes, oob_statistics
from bagwood.trees.ranks.table import Ranks


class Bagging(DrawsBags):
    """Many members, each fitted on its own bag of rows."""

    _TAKES_SPARSE = True
    _CAN_PASTE = True
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "estimator": ESTIMATOR,
        "weighting": one_of("uniform", "oob"),
    }
    estimator: Any
    n_estimators: int
    max_features: Any
    bootstrap_features: bool
    warm_start: bool
    weighting: str
    verbose: int

    def _templates(self) -> list[Any]:
        return templates_of(self)

    def _trees_read_for(self) -> list[Any]:
        return list(filter(is_own_tree, self._templates()))

    def _reads_text(self) -> bool:
        return any(map(holds_own_reader, self._templates()))

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if self.warm_start and self.oob_score is True:
            raise ValueError(
                "A bag takes warm_start=True only with oob_score='auto' or False. 'auto' scores it as long "
                "as the table stays the same."
            )
        check_templates(self)

    def _as_table(self, X: Any) -> Any:
        """Only members from other libraries take texts and images. The bag reads their checksums."""
        if any(map(is_own_tree, self._templates())) or (samples := as_samples(X)) is None:
            return X
        if self.bootstrap_features or self.max_features not in (1.0, None) or type(self.max_features) is int:
            raise ValueError(
                "max_features and bootstrap_features need a table of rows and columns. Leave them out."
            )
        return stand_in(samples)

    def _read(self, X: Any, *columns: Any, **options: Any) -> TrainingTable:
        return super()._read(self._as_table(X), *columns, **options)

    def _align(self, X: Any) -> Array:
        return super()._align(self._as_table(X))

    def _rank(self, table: TrainingTable) -> Ranks | None:
        return rank_table(table, True, self.n_jobs) if any(map(is_own_tree, self._templates())) else None

    def _fit_table(
        self,
        table: TrainingTable,
        ranks: Ranks | None = None,
        X: Any = None,
        earlier: BaggingFit | None = None,
        crew: Executor = THIS_PROCESS,
    ) -> Self:
        if (training := self._plan_training(table, earlier)) is None:
            return self
        record = self._start_record(table, training, earlier)
        templates, is_scored = record.templates, self._wants_scores(training.share)
        X = foreign_table(self, templates, table.schema, X)
        recipe = BaggingJob(
            self, table, ranks, training.bags(), templates, X, record.n_features, record.hard_votes, is_scored
        )
        batches: list[Any] = []
        crew.run(recipe, range(self._n_members if earlier else 0, self.n_estimators), batches.append)
        answers: list[Array] = []
        if is_plain_cart(templates, record.bootstrap_features):
            trees = join_trees([record.trees, *batches] if record.trees else batches)
            record = dataclasses.replace(record, trees=trees)
        else:
            kept = recipe.with_answers(record.members, record.columns, 0)
            members, columns, answers = ([*chain(*parts)] for parts in zip(kept, *batches, strict=True))
            record = dataclasses.replace(record, members=members, columns=columns)
        self._fit_result = self._with_out_of_bag(record, recipe, answers) if is_scored else record
        return self

    def _start_record(
        self, table: TrainingTable, training: Training, earlier: BaggingFit | None
    ) -> BaggingFit:
        """The record of a fit that has only the `earlier` members so far."""
        if self.weighting == "oob" and training.share is None:
            raise ValueError(
                "weighting='oob' needs bootstrap=True or max_samples. Without them no row is left out of bag."
            )
        if self.weighting == "oob" and table.target.ndim > 1:
            raise ValueError("weighting='oob' needs one output, but y has several. Use weighting='uniform'.")
        templates = clone(self._templates())
        check_table_suits(templates, table)
        record = BaggingFit(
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
        if earlier and earlier.kind_of_members != record.kind_of_members:
            raise ValueError(
                "warm_start=True cannot add members of another kind. Put estimator, max_features and "
                "bootstrap_features back, or set warm_start=False."
            )
        return record

    def _with_out_of_bag(self, record: BaggingFit, recipe: BaggingJob, answers: list[Array]) -> BaggingFit:
        table, rows = recipe.table, MemberInputs(recipe.table.values, recipe.X)
        marks = draw_oob_mask(recipe.bags, self.n_estimators, self.n_jobs)
        if record.outputs is not None:
            means = mean_left_out(record, record.outputs, rows, marks, self.n_jobs, answers)
            return dataclasses.replace(record, out_of_bag=self._score_answers(table, means, None))
        ballots = collect_ballots(record, rows, marks, self.n_jobs, answers)
        votes = oob_statistics(ballots, table.target, table.relative_weights, self.n_jobs)
        if self.weighting == "oob":
            record = dataclasses.replace(record, member_weights=skills(votes.member_errors, table))
            votes = oob_statistics(
                weighted(ballots, record.member_weights), table.target, table.relative_weights, self.n_jobs
            )
        scores = self._score_answers(table, votes.means, None) if self.oob_score else None
        return dataclasses.replace(record, out_of_bag=scores)

    def _ballots(self, table: TrainingTable, marks: Array, X: Any) -> MemberVotes:
        ballots = collect_ballots(self._fitted, self._rows(X, table.values), marks, self.n_jobs)
        return weighted(ballots, self._fitted.member_weights)

    def _answer_marked(self, table: TrainingTable, marks: Array, X: Any) -> tuple[Array, Array | None]:
        return oob_statistics(
            self._ballots(table, marks, X), table.target, table.relative_weights, self.n_jobs
        ).means, None

    def _rows(self, X: Any, values: Array | None = None) -> MemberInputs:
        templates = self._fitted.templates
        if values is None and any(map(is_own_tree, templates)):
            values = self._align(X)
        return MemberInputs(values, foreign_table(self, templates, self._fitted.schema, X))

    def _mean_answers(self, X: Any, method: str, params: dict[str, Any]) -> Array:
        routed = route(self, method, params)
        return mean_answers(self._fitted, self.estimators_, self._rows(X), routed, self.n_jobs)

    def get_metadata_routing(self) -> Any:
        """`fit` uses `sample_weight` and `groups` itself. What a prediction is given goes to the members."""
        return new_router(self)

    @property
    def _n_members(self) -> int:
        return len(self._fitted.member_weights)

    @property
    def estimator_(self) -> Any:
        """The unfitted estimator of which each member is a copy, or a list of them."""
        templates = clone(self._fitted.templates)
        return templates if len(templates) > 1 else templates[0]

    @property
    @reads_one_fit
    def estimators_(self) -> Sequence[Any]:
        """The members. bagwood's own trees take the whole table, and any other only its own columns."""
        record = self._fitted
        if record.trees is None:
            return list(record.members)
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
    @reads_one_fit
    def estimators_features_(self) -> Sequence[Array]:
        """Each member's columns."""
        record, columns = self._fitted, np.arange(self.n_features_in_)
        bags, are_named = self._bags, bool(record.schema.names)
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
        as_loaded = dataclasses.replace(self._fitted, templates=self._templates())
        if as_loaded.kind_of_members != self._fitted.kind_of_members:
            raise ValueError("estimator was changed after the fit. Fit again before saving.")
        return super()._to_state()

    def _from_state(self, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
        self._check_arguments()
        templates = clone(self._templates())
        require(all(map(is_own_tree, templates)), "its members are not single trees")
        require(
            (header["classes"] is not None) == is_classifier(self), "its classes do not fit its kind of model"
        )
        self._fit_result = BaggingFit.from_state(header, arrays, templates)

    def __sklearn_tags__(self) -> Any:
        return narrow_tags(super().__sklearn_tags__(), self.estimator)


def _members_decide(bag: Bagging) -> bool:
    return all(hasattr(template, "decision_function") for template in bag._templates())


class BaggingClassifier(BaggedClassifier, Bagging):
    """A vote among classifiers, each fitted on its own bag of rows.

    The arguments and attributes not listed here are those of `RandomForestClassifier`.

    Parameters
    ----------
    estimator : estimator or list of estimators, optional
        Any scikit-learn classifier or pipeline, a list of them to cycle through, or None for CART.
    n_estimators : int, default 100
        The number of members.
    max_samples : int or float, optional
        The draws in a bag, as a number or a share of the rows.
    max_features : int or float, default 1.0
        The columns that each member gets, as a number or a share.
    bootstrap, bootstrap_features : bool, default True and False
        Whether rows, and columns, are drawn with replacement.
    voting : {"hard", "soft"}, default "hard"
        "hard" gives each member one vote. "soft" averages their probabilities.
    weighting : {"uniform", "oob"}, default "uniform"
        "oob" weighs each member by its out-of-bag skill.

    Attributes
    ----------
    estimators_, estimators_features_ : sequence
        The members, and each one's columns.
    estimator_weights_ : array
        Each member's weight in the vote.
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

    @reads_one_fit
    def predict(self, X: Any, **params: Any) -> Array:
        """The class with the most votes. With metadata routing, `params` go to the members."""
        chosen = self._mean_answers(X, "predict", params).argmax(axis=1)
        return self.classes_[chosen]

    @reads_one_fit
    def predict_proba(self, X: Any, **params: Any) -> Array:
        """The shares of the votes, or the mean probabilities, as rows by classes."""
        return self._mean_answers(X, "predict_proba", params)

    @reads_one_fit
    def predict_log_proba(self, X: Any, **params: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return log_shares(self._mean_answers(X, "predict_log_proba", params))

    @available_if(_members_decide)
    @reads_one_fit
    def decision_function(self, X: Any, **params: Any) -> Array:
        """The mean of the members' own, without those whose bag missed a class."""
        return mean_decision(self._fitted, self._rows(X), route(self, "decision_function", params))


class BaggingRegressor(BaggedRegressor, Bagging):
    """The mean of regressors, each fitted on its own bag. It is a `BaggingClassifier` without `voting`."""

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

    @reads_one_fit
    def predict(self, X: Any, **params: Any) -> Array:
        """The members' mean prediction for each row. With metadata routing, `params` go to the members."""
        return self._mean_answers(X, "predict", params)
