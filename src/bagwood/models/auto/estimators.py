"""The blends' arguments and attributes. `algorithm.py` has the steps of a fit."""

import math
import numbers
from typing import Any, ClassVar, Self

from bagwood.models.auto.algorithm import Search, members_for, plan_stages
from bagwood.models.auto.fit import AutoFit
from bagwood.models.auto.member import AutoJob
from bagwood.models.base import Classifier, Model, Regressor
from bagwood.models.ensemble.bags import BagPlan
from bagwood.models.ensemble.oob_error import score_out_of_bag
from bagwood.models.fit import FitContext, fields_of
from bagwood.models.held_out import HeldOut, no_predictions
from bagwood.models.held_out_bounds import intervals_around, sets_from
from bagwood.models.params.constraints import NONE, Allowed
from bagwood.models.params.monotonic import read_directions
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.runtime.arrays import Array
from bagwood.runtime.deadline import Deadline
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.threads import count_threads
from bagwood.tables.training.duplicates import with_duplicates_grouped
from bagwood.tables.training.fingerprint import fingerprint
from bagwood.tables.training.table import TrainingTable
from bagwood.views import charts

_SECONDS = Allowed(
    lambda value: isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value) > 0,
    "a number of seconds above 0",
)
# The rest of a time limit is for the blend's own error, and for dates its forecasts.
_SHARE_FOR_MEMBERS = 0.9


class AutoModel(Model[AutoFit]):
    """A weighted blend of boosters, forests and a linear model."""

    # A search's groups are for its splitter, so scikit-learn routes them here only on request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    _FIT = AutoFit
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {"time_limit": NONE | _SECONDS}
    time_limit: float | None
    monotonic_cst: Any
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Try the members, weigh them on held-out rows, and keep those that earn a weight.

        Parameters
        ----------
        X : array, or pandas, Polars or Arrow table
            The features. Text and categorical columns are categories, and values may be missing.
        y : array or series
            The class or number to predict for each row.
        sample_weight : array or series, optional
            How much each row counts. A row of weight 0 takes no part.
        groups : array or series, optional
            A label for each row. Rows that share one are held out together.

        Returns
        -------
        self
        """
        deadline = self._start_clock()
        self._fit_result = self._fit_by(self._read(X, y, sample_weight, groups), deadline)
        return self

    def _fit_table(self, table: TrainingTable, context: FitContext[AutoFit]) -> AutoFit:
        return self._fit_by(table, self._start_clock())

    def _start_clock(self) -> Deadline:
        self._check_arguments()
        return Deadline(math.inf if self.time_limit is None else float(self.time_limit))

    def _fit_by(self, table: TrainingTable, deadline: Deadline) -> AutoFit:
        directions = read_directions(self.monotonic_cst, table)
        # A held-out row whose copy is learnt would favour the member that remembers most.
        table = with_duplicates_grouped(table) or table
        job = AutoJob.of(table, directions, draw_seed(self.random_state), count_threads(self.n_jobs))
        members = members_for(job)
        stages = plan_stages(job)
        with progress_bar("Blending", len(members) * (len(stages) + 1), bool(self.verbose)) as advance:
            search = Search(job, deadline.share(_SHARE_FOR_MEMBERS), advance)
            blend = search.run(members, stages)
        predictions = no_predictions(table)
        predictions[table.relative_weights > 0] = search.held_out_predictions()
        plan = BagPlan(
            seed=job.seed,
            n_rows=len(table.target),
            draws_per_row=None,
            weights=table.weights,
            groups=table.groups,
            fingerprint=fingerprint(table.values, table.target, job.n_jobs),
        )
        return AutoFit(
            **fields_of(blend),
            bag_plan=plan,
            out_of_bag=score_out_of_bag(table, predictions, None, True),
            members=search.results(),
            directions=directions,
            forecasts=search.forecasts(deadline),
        )

    def _held_out(self) -> HeldOut:
        fit = self._fitted
        return fit.cached("held out", lambda: fit.held_out().of_scored_rows())

    @property
    def oob_error_(self) -> float:
        """The fraction of held-out rows misclassified, or their mean squared error."""
        return self._fitted.oob_scores().error

    @property
    def oob_score_(self) -> float:
        """The accuracy, or R², on held-out rows."""
        return self._fitted.oob_scores().score

    @property
    def feature_importances_(self) -> Array:
        """Each feature's fraction of the members' gain in training. It favours many-valued features."""
        return self._fitted.importances().copy()

    @property
    def results_(self) -> dict[str, list[Any]]:
        """A dict of columns, with a row for each `member` that was tried.

        `loss` is its Brier score or squared error alone, on so many held-out `rows`. `weight` is its
        fraction of the blend, and `seconds` the time that it took.
        """
        fit = self._fitted
        return {
            "member": [one.name for one in fit.members],
            "loss": [one.loss * fit.scale * fit.scale for one in fit.members],
            "rows": [one.n_rows for one in fit.members],
            "weight": [one.share for one in fit.members],
            "seconds": [one.seconds for one in fit.members],
        }

    @reads_one_fit
    def plot(self, ax: Any = None) -> Any:
        """Each member's weight, with its own held-out loss and its time."""
        return charts.blend_members(ax, self.results_, has_classes=self._fitted.classes is not None)


class AutoClassifier(Classifier[AutoFit], AutoModel):
    """The most accurate model for classes, with nothing to tune: a weighted blend of unlike members.

    It tries two boosters, two forests and a linear model, and weighs them on rows that they did not learn.

    Parameters
    ----------
    time_limit : float, optional
        The seconds that a fit may take. It then gives the best blend that it has reached.
    monotonic_cst : list by position, or dict by name
        1 if the prediction may only rise with a column, -1 if it may only fall, and else 0. For classes
        that is the probability of the second of two.
    categorical_features : names, positions or a mask
        Further columns to take as categories. Text, categorical and enum columns always are.
    n_jobs : int or None
        The threads to use. None is every usable core.
    random_state : int or None
        The seed. With no `time_limit`, it gives the same bits on any number of threads.
    verbose : int
        Whether to show a progress bar on standard error.
    """

    def __init__(
        self,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        *,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._take_arguments(locals())

    @property
    def oob_decision_function_(self) -> Array:
        """Each training row's class probabilities while it was held out. NaN if it never was."""
        return self._fitted.predictions_by_row()

    @reads_one_fit
    def decision_function(self, X: Any) -> Array:
        """The raw scores: the log odds of the second of two classes, or else (n_rows, n_classes)."""
        scores = self._fitted.raw_scores(self._align(X), self.n_jobs)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @reads_one_fit
    def predict_set(self, X: Any, coverage: float = 0.9, by_class: bool = True) -> Array:
        """Classes that include a new row's own with a given probability, as a forest's do."""
        probabilities = self.predict_proba(X)
        return sets_from(probabilities, self._fitted, self._held_out(), coverage, by_class)


class AutoRegressor(Regressor[AutoFit], AutoModel):
    """The most accurate model for numbers. Its arguments are those of `AutoClassifier`."""

    def __init__(
        self,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        *,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._take_arguments(locals())

    @property
    def oob_prediction_(self) -> Array:
        """Each training row's prediction while it was held out. NaN if it never was."""
        return self._fitted.predictions_by_row()

    @reads_one_fit
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bounds that hold a new row's target with a given probability, as (n_rows, 2).

        An interval is wider where predictions of its size missed by more, and for a row that is past the
        training dates.
        """
        fit = self._fitted
        values = self._align(X)
        predictions = fit.predict(values, self.n_jobs)
        return intervals_around(predictions, values, fit, self._held_out(), fit.forecasts, coverage)
