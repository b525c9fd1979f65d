"""Bagging (Breiman 1996): any learner, fitted on many bags of the rows, and then a vote or a mean."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from bagwood.models.bagging.aggregate import mean_decision
from bagwood.models.bagging.algorithm import MemberFitter
from bagwood.models.bagging.base_estimators import (
    ESTIMATOR,
    check_table_suits,
    check_templates,
    grow_as_forest,
    narrow_tags,
    new_router,
    route,
    templates_of,
)
from bagwood.models.bagging.fit import BaggingFit, CartBagFit, EstimatorBagFit
from bagwood.models.bagging.job import draw_columns
from bagwood.models.base import Classifier, Model, Regressor, log_probabilities
from bagwood.models.ensemble.bags import BagSettings
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.ensemble.members import LazySequence
from bagwood.models.fit import Fit, FitContext
from bagwood.models.foreign.adapter import is_own_tree
from bagwood.models.foreign.inputs import MemberInputs
from bagwood.models.foreign.samples import as_samples, stand_in
from bagwood.models.params.constraints import Allowed, one_of
from bagwood.models.params.monotonic import require_same_directions
from bagwood.models.params.resolve import count_features
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.state import State
from bagwood.models.tree.cart import rank_table
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require
from bagwood.sampling import draw_member
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.ranks.table import Ranks


class Bagging(BaggedEnsemble[BaggingFit]):
    """Many members, each fitted on its own bag of rows."""

    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "estimator": ESTIMATOR,
        "weighting": one_of("uniform", "oob"),
    }
    estimator: Any
    max_features: Any
    bootstrap_features: bool
    weighting: str

    def _fit_table(self, table: TrainingTable, context: FitContext[BaggingFit]) -> BaggingFit:
        earlier = context.earlier
        bag_plan = self._plan_bags(table, earlier)
        if earlier and self._adds_nothing(bag_plan, earlier):
            return earlier
        self._check_weighting(table, bag_plan.has_bags)
        without_members = BaggingFit(
            **Fit.shared_fields(table),
            bag_plan=bag_plan,
            templates=clone(templates_of(self)),
            features_per_member=count_features(self.max_features, len(table.features)),
            bootstrap_features=bool(self.bootstrap_features),
            hard_votes=self._voting() == "hard",
            member_weights=np.ones(self.n_estimators),
        )
        check_table_suits(without_members.templates, table)
        if earlier and earlier.kind_of_members() != without_members.kind_of_members():
            raise ValueError(
                "warm_start=True cannot add members of another kind. Put estimator, max_features and "
                "bootstrap_features back, or set warm_start=False."
            )
        if earlier:
            require_same_directions(earlier.directions(), without_members.directions())
        fitter = MemberFitter(
            table=table,
            context=context,
            settings=self._bag_settings(),
            n_jobs=self.n_jobs,
            verbose=bool(self.verbose),
        )
        return fitter.complete(without_members)

    def _voting(self) -> str | None:
        return None

    def _bag_settings(self) -> BagSettings:
        settings = super()._bag_settings()
        return dataclasses.replace(settings, can_paste=True, weighs_by_oob=self.weighting == "oob")

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if self.warm_start and self.oob_score is True:
            raise ValueError(
                "A bag takes warm_start=True only with oob_score='auto' or False. 'auto' scores it as long "
                "as the table stays the same."
            )
        check_templates(self, needs_probabilities=self._voting() == "soft")

    def _check_weighting(self, table: TrainingTable, has_bags: bool) -> None:
        if self.weighting == "oob" and not has_bags:
            raise ValueError(
                "weighting='oob' needs bootstrap=True or max_samples. Without them no row is left out of bag."
            )
        if self.weighting == "oob" and table.target.ndim > 1:
            raise ValueError("weighting='oob' needs one output, but y has several. Use weighting='uniform'.")

    def _own_members(self) -> list[Model[Any]]:
        return [template for template in templates_of(self) if is_own_tree(template)]

    def _foreign_members(self) -> list[Any]:
        return [template for template in templates_of(self) if not is_own_tree(template)]

    def _as_table(self, X: Any) -> Any:
        """Only members of other libraries take texts and images. The bag reads their checksums."""
        samples = None if self._own_members() else as_samples(X)
        if samples is None:
            return X
        if self.bootstrap_features or self.max_features not in (1.0, None) or type(self.max_features) is int:
            raise ValueError(
                "max_features and bootstrap_features need a table of rows and columns. Leave them out."
            )
        return stand_in(samples)

    def _rank(self, table: TrainingTable) -> Ranks | None:
        return rank_table(table, keeps_values=True, n_jobs=self.n_jobs) if self._own_members() else None

    def _inputs(self, X: Any) -> MemberInputs:
        fit = self._fitted
        values = self._align(X) if any(map(is_own_tree, fit.templates)) else None
        return fit.inputs(values, X, type(self).__name__)

    def _mean_vote(self, X: Any, method: str, params: dict[str, Any]) -> Array:
        routed = route(self, method, params)
        return self._fitted.mean_vote(self._inputs(X), routed, self.n_jobs)

    def get_metadata_routing(self) -> Any:
        """`fit` uses `sample_weight` and `groups` itself. What a prediction is given goes to the members."""
        return new_router(self, needs_probabilities=self._voting() == "soft")

    @property
    def estimator_(self) -> Any:
        """The unfitted estimator of which each member is a copy, or a list of them."""
        templates = clone(self._fitted.templates)
        return templates if len(templates) > 1 else templates[0]

    @property
    def estimators_(self) -> Sequence[Any]:
        """The members. bagwood's own trees take the whole table, and any other only its own columns."""
        return self._fitted.estimators()

    @property
    def estimators_features_(self) -> Sequence[Array]:
        """Each member's columns."""
        fit = self._fitted
        bags = fit.bags()
        columns = np.arange(fit.n_features)

        def draw(number: int) -> Array:
            if fit.bootstrap_features:
                return draw_columns(bags, number, columns, fit.features_per_member, bool(fit.schema.names))
            return draw_member(bags, number, columns, fit.features_per_member)[1]

        return LazySequence(fit.n_members, draw)

    @property
    def estimator_weights_(self) -> Array:
        """By member 1, or with `weighting="oob"` the fraction of the baseline's error that it removes."""
        return self._fitted.member_weights.copy()

    def _to_state(self, for_file: bool) -> State:
        if for_file:
            self._require_file_can_hold(self._fitted)
        return super()._to_state(for_file)

    def _require_file_can_hold(self, fit: BaggingFit) -> None:
        for template in fit.templates:
            if not is_own_tree(template):
                raise TypeError(
                    "A model file can hold a bag only of bagwood's single trees, not of "
                    f"{type(template).__name__}. Use pickle."
                )
        as_loaded = dataclasses.replace(fit, templates=templates_of(self))
        if as_loaded.kind_of_members() != fit.kind_of_members():
            raise ValueError("estimator was changed after the fit. Fit again before saving.")

    def _fit_from_state(self, state: State) -> BaggingFit:
        if "templates" not in state.header:
            require(not self._foreign_members(), "its members are not single trees")
            state = state.plus({"templates": clone(templates_of(self))}, {})
        as_forest = grow_as_forest(state.header["templates"], bool(state.header.get("bootstrap_features")))
        return CartBagFit.from_state(state) if as_forest else EstimatorBagFit.from_state(state)

    def __sklearn_tags__(self) -> Any:
        return narrow_tags(super().__sklearn_tags__(), self.estimator)


def _members_decide(bag: Bagging) -> bool:
    return all(hasattr(template, "decision_function") for template in templates_of(bag))


class BaggingClassifier(Classifier[BaggingFit], Bagging):
    """A vote among classifiers, each fitted on its own bag of rows.

    The arguments and attributes not listed here are those of `RandomForestClassifier`.

    Parameters
    ----------
    estimator : estimator or list of estimators, optional
        Any scikit-learn classifier or pipeline, a list of them to cycle through, or None for CART.
    n_estimators : int, default 100
        The number of members.
    max_samples : int or float, optional
        The draws in a bag, as a number or a fraction of the rows.
    max_features : int or float, default 1.0
        The columns that each member gets, as a number or a fraction.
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

    voting: str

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

    def _voting(self) -> str:
        return self.voting

    @reads_one_fit
    def predict(self, X: Any, **params: Any) -> Array:
        """The class with the most votes. With metadata routing, `params` go to the members."""
        chosen = self._fitted.choose_classes(self._mean_vote(X, "predict", params))
        return self.classes_[chosen]

    @reads_one_fit
    def predict_proba(self, X: Any, **params: Any) -> Array:
        """The fractions of the votes, or the mean probabilities, as (n_rows, n_classes)."""
        return self._mean_vote(X, "predict_proba", params)

    @reads_one_fit
    def predict_log_proba(self, X: Any, **params: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return log_probabilities(self._mean_vote(X, "predict_log_proba", params))

    @available_if(_members_decide)
    @reads_one_fit
    def decision_function(self, X: Any, **params: Any) -> Array:
        """The mean of the members' own, without those whose bag missed a class."""
        fit = self._fitted
        routed = route(self, "decision_function", params)
        return mean_decision(fit.members, fit.member_weights, fit.n_classes, self._inputs(X), routed)

    @property
    def oob_decision_function_(self) -> Array:
        """Each training row's class probabilities out of bag. NaN if it was in every bag."""
        return self._fitted.predictions_by_row()


class BaggingRegressor(Regressor[BaggingFit], Bagging):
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
        return self._mean_vote(X, "predict", params)

    @property
    def oob_prediction_(self) -> Array:
        """Each training row's prediction out of bag. NaN if it was in every bag."""
        return self._fitted.predictions_by_row()
