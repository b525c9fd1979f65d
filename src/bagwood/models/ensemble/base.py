"""What every ensemble of bags offers: its bags, and its figures from the rows that they left out."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from bagwood.models.base import Classifier, Model, Regressor
from bagwood.models.ensemble.executor import THIS_PROCESS, Executor
from bagwood.models.ensemble.members import HasMembers, Members
from bagwood.models.ensemble.oob_error import score_out_of_bag, with_own_score
from bagwood.models.ensemble.warm_start import MIXED, earlier_fit, require_same_form
from bagwood.models.held_out import HeldOut
from bagwood.models.params.multi_output import Outputs
from bagwood.models.params.resolve import draw_seed, share_drawn
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.cart import count_taking_part
from bagwood.models.tree.fit import OutOfBag, Training
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentWarning, argument
from bagwood.sampling import Bags, drawn_rows
from bagwood.tables.training.fingerprint import fingerprint
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.error_curve import MemberVotes
from bagwood.trees.ranks.table import Ranks


class Bagged(Model):
    """An estimator whose fitted record has `training` and `out_of_bag`."""

    bootstrap: bool
    max_samples: float | None
    n_estimators: int
    oob_score: Any
    n_jobs: int | None
    random_state: Any

    @property
    def _n_members(self) -> int:
        raise NotImplementedError

    def _rank(self, table: TrainingTable) -> Ranks | None:
        """Ranks that serve every fit of this model to the table's features."""
        raise NotImplementedError

    def _fit_table(self, table: TrainingTable, ranks: Ranks | None = None, X: Any = None) -> Self:
        """`X` is the table as it came, which only members from other libraries need."""
        raise NotImplementedError

    def _ballots(self, table: TrainingTable, marks: Array, X: Any) -> MemberVotes:
        """Each member's answers for the training rows that `marks` gives it. `X` is the table as it came."""
        raise NotImplementedError

    def _finish(self, mean_votes: Array) -> Array:
        """From the mean of some members' ballots to the answers that the model would give."""
        return mean_votes

    def _score_answers(self, table: TrainingTable, answers: Any, spread: Array | None) -> OutOfBag:
        scores = score_out_of_bag(table, answers, spread)
        return with_own_score(scores, table, self.oob_score) if callable(self.oob_score) else scores

    def _warn_of_unscored_rows(self, stacklevel: int = 3) -> Self:
        scores = self._fitted.out_of_bag
        if scores is not None and (n_unscored := np.count_nonzero(np.isnan(scores.fit))):
            warnings.warn(
                ArgumentWarning(
                    f"{n_unscored} of {len(scores.fit)} rows were in every bag, so they have no out-of-bag "
                    "answer and are left out of the out-of-bag error. Raise "
                    + argument("n_estimators")
                    + " to give them one."
                ),
                stacklevel=stacklevel,
            )
        return self

    @property
    def _why_no_bags(self) -> str | None:
        """Why the bags cannot be drawn again, so that no table is the training table. None if they can."""
        if self._fitted.training.n_partitions:
            return (
                "This model was fitted on Dask, partition by partition, so it has no one training table: no "
                "bags to regenerate, and no out-of-bag answers by row. Use its oob_error_, score it on new "
                "rows, or fit it on a table in memory."
            )
        return MIXED if self._fitted.training.is_mixed else None

    @property
    def _bags(self) -> Bags:
        if reason := self._why_no_bags:
            raise AttributeError(reason)
        return self._fitted.training.bags()

    @property
    @reads_one_fit
    def estimators_samples_(self) -> Sequence[Array]:
        """Each member's bag: the rows that it drew, repeats included."""
        bags = self._bags
        return Members(self._n_members, lambda number: drawn_rows(bags, number))

    @property
    def _out_of_bag(self) -> OutOfBag:
        if self._fitted.training.is_mixed:
            raise AttributeError(MIXED)
        if self._fitted.out_of_bag is None:
            raise AttributeError(
                "This model has no out-of-bag figures. Fit it with bootstrap=True and oob_score left on."
            )
        return self._fitted.out_of_bag

    @property
    def _held_out(self) -> HeldOut:
        """The out-of-bag answers, unless a selection or copies make those flatter the model."""
        scores, training, classes = self._out_of_bag, self._fitted.training, self._fitted.classes
        target: Any = scores.answers + scores.fit if classes is None else scores.own_classes
        answers = scores.answers
        if scores.independent_answers is not None:
            answers = scores.independent_answers.copy()
            answers[np.isnan(scores.fit)] = np.nan  # A row that was in every bag has no stored target.
        return HeldOut(
            answers=answers, target=target, classes=classes, weights=training.weights, groups=training.groups
        )

    @property
    def _answers_by_row(self) -> Array:
        if reason := self._why_no_bags:
            raise AttributeError(reason)
        return self._out_of_bag.answers.copy()

    @property
    @reads_one_fit
    def oob_error_(self) -> float:
        """The share of rows misclassified, or the mean squared error, out of bag."""
        return self._out_of_bag.error

    @property
    @reads_one_fit
    def oob_score_(self) -> float:
        """The accuracy, or R², out of bag."""
        return self._out_of_bag.score


class DrawsBags(HasMembers, Bagged):
    """A forest or a bag. It draws its own bags, and a crew fits a member to each."""

    _CAN_PASTE: ClassVar[bool] = False  # whether bags may be drawn without replacement

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the members, and score them on the rows that each left out.

        Parameters
        ----------
        X : array, sparse matrix, or pandas, Polars or Arrow table
            The features. Text and categorical columns are categories, and gaps are allowed.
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
        return self._fit_with(THIS_PROCESS, X, y, sample_weight, groups)

    def _fit_with(self, crew: Executor, X: Any, y: Any, sample_weight: Any, groups: Any) -> Self:
        table = self._read(X, y, sample_weight, groups, self._SEVERAL_OUTPUTS)
        earlier = earlier_fit(self, stacklevel=4)
        return self._fit_table(table, None, X, earlier, crew)._warn_of_unscored_rows(stacklevel=4)

    def _fit_table(
        self,
        table: TrainingTable,
        ranks: Ranks | None = None,
        X: Any = None,
        earlier: Any = None,
        crew: Executor = THIS_PROCESS,
    ) -> Self:
        """`earlier` is a record to add to."""
        raise NotImplementedError

    def _answer_marked(self, table: TrainingTable, marks: Array, X: Any) -> tuple[Array, Array | None]:
        """By row, the answer of the members that have marked it, and for a forest their spread."""
        raise NotImplementedError

    def _bag_share(self, n_rows: int) -> float | None:
        """A bag's draws for each row, or None if every member gets all the rows."""
        share = share_drawn(self.max_samples, n_rows)
        if not self.bootstrap and self.max_samples is not None and (share > 1 or not self._CAN_PASTE):
            raise ValueError(
                f"max_samples={self.max_samples} needs bootstrap=True. Without it no row is drawn twice, and "
                "a forest's trees get all the rows."
            )
        if self.bootstrap or share < 1:
            return share
        if self.oob_score and self.oob_score != "auto":
            raise ValueError("oob_score=True needs bootstrap=True. Without it no row is left out of bag.")
        return None

    def _wants_scores(self, share: float | None) -> bool:
        return share is not None and bool(self.oob_score or getattr(self, "weighting", None) == "oob")

    def _plan_training(self, table: TrainingTable, earlier: Any) -> Training | None:
        """The bags of a fit that may add to an `earlier` record. None: it has nothing to add or to score."""
        share = self._bag_share(count_taking_part(table))
        training = Training(
            earlier.training.seed if earlier else draw_seed(self.random_state),
            len(table.values),
            share,
            table.weights,
            table.groups,
            fingerprint(table.values, table.target, self.n_jobs),
            bool(self.bootstrap),
        )
        if earlier is None:
            return training
        is_same = training.is_same(earlier.training)
        if not is_same and self.n_estimators == self._n_members:
            return None
        require_same_form(earlier, table.schema, table.classes, Outputs.of(table))
        if not is_same and self._wants_scores(share):
            raise ValueError(
                "warm_start=True would mix members from different rows, weights or bags, which have no "
                "out-of-bag error. Set warm_start=False to start afresh, or oob_score=False to add them "
                "anyway."
            )
        return dataclasses.replace(training, is_mixed=not is_same)


class BaggedClassifier(Classifier, Bagged):
    @property
    @reads_one_fit
    def oob_decision_function_(self) -> Array:
        """Each training row's class probabilities out of bag. NaN if it was in every bag."""
        return self._answers_by_row


class BaggedRegressor(Regressor, Bagged):
    @property
    @reads_one_fit
    def oob_prediction_(self) -> Array:
        """Each training row's prediction out of bag. NaN if it was in every bag."""
        return self._answers_by_row
