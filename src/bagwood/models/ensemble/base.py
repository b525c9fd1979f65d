"""What forests and bags share: each member is fitted on its own bag of rows."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from bagwood.models.base import Model
from bagwood.models.ensemble.bags import BagPlan, BagSettings
from bagwood.models.ensemble.fit import AnyBaggedFit, BaggedFit
from bagwood.models.ensemble.members import acts_as_its_members
from bagwood.models.ensemble.oob_error import warn_of_unscored_rows
from bagwood.models.ensemble.warm_start import earlier_fit, is_same_plan, require_same_form
from bagwood.models.fit import Fit, FitContext
from bagwood.models.params.resolve import draw_seed
from bagwood.runtime.arrays import Array
from bagwood.tables.training.fingerprint import fingerprint
from bagwood.tables.training.table import TrainingTable, count_weighted_rows


@acts_as_its_members
class BaggedEnsemble(Model[AnyBaggedFit]):
    # A search's groups are for its splitter, so scikit-learn routes them here only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _TAKES_SPARSE = True
    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: Any
    verbose: int
    warm_start: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the members, and score them on the rows that each left out.

        Parameters
        ----------
        X : array, sparse matrix, or pandas, Polars or Arrow table
            The features. Text and categorical columns are categories, and values may be missing.
        y : array or series
            The class or number to predict for each row, or a column for each of several outputs.
        sample_weight : array or series, optional
            How much each row counts. A row of weight 0 takes no part.
        groups : array or series, optional
            A label for each row. Rows that share one are drawn or left out together, which keeps
            the out-of-bag error honest for repeated measurements.

        Returns
        -------
        self
        """
        if self.warm_start:  # Else `_read` is the first to need them.
            self._check_arguments()
        earlier = earlier_fit(self)
        table = self._read(X, y, sample_weight, groups, several_outputs=True, earlier=earlier)
        fit = self._fit_table(table, FitContext(X=X, earlier=earlier))
        warn_of_unscored_rows(fit.out_of_bag)
        self._fit_result = fit
        return self

    def _bag_settings(self) -> BagSettings:
        return BagSettings(bootstrap=self.bootstrap, max_samples=self.max_samples, oob_score=self.oob_score)

    def _plan_bags(self, table: TrainingTable, earlier: BaggedFit | None) -> BagPlan:
        plan = BagPlan(
            seed=earlier.bag_plan.seed if earlier else draw_seed(self.random_state),
            n_rows=len(table.values),
            draws_per_row=self._bag_settings().draws_per_row(count_weighted_rows(table)),
            weights=table.weights,
            groups=table.groups,
            fingerprint=fingerprint(table.values, table.target, self.n_jobs),
            replace=bool(self.bootstrap),
        )
        if earlier is None:
            return plan
        plan = dataclasses.replace(plan, is_mixed=not is_same_plan(plan, earlier.bag_plan))
        if not self._adds_nothing(plan, earlier):
            self._require_can_add(plan, table, earlier)
        return plan

    def _scores_oob(self, plan: BagPlan) -> bool:
        return self._bag_settings().scores_oob(plan.draws_per_row)

    def _adds_nothing(self, plan: BagPlan, earlier: BaggedFit) -> bool:
        """Whether a warm start has no member to add, and no rows on which to score the earlier ones."""
        return plan.is_mixed and self.n_estimators == earlier.n_members

    def _require_can_add(self, plan: BagPlan, table: TrainingTable, earlier: BaggedFit) -> None:
        require_same_form(earlier, Fit(**Fit.shared_fields(table)))
        if plan.is_mixed and self._scores_oob(plan):
            raise ValueError(
                "warm_start=True would mix members from different rows, weights or bags, which have no "
                "out-of-bag error. Set warm_start=False to start afresh, or oob_score=False to add them "
                "anyway."
            )

    @property
    def estimators_samples_(self) -> Sequence[Array]:
        """Each member's bag: the rows that it drew, repeats included."""
        return self._fitted.drawn_rows()

    @property
    def oob_error_(self) -> float:
        """The fraction of rows misclassified, or the mean squared error, out of bag."""
        return self._fitted.oob_scores().error

    @property
    def oob_score_(self) -> float:
        """The accuracy, or R², out of bag."""
        return self._fitted.oob_scores().score
