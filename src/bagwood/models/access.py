"""What the rest of the package may ask of an estimator, beside its public methods.

These are functions so that users do not find them among the estimators' methods. Whatever is asked of a
fitted model is a method of its record: see `fit.py`.
"""

from typing import TYPE_CHECKING, Any, TypeVar

from bagwood.models.base import Model
from bagwood.models.executor import THIS_PROCESS, Executor
from bagwood.models.fit import AnyFit, Fit, FitContext
from bagwood.models.state import State
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.ranks.table import Ranks

if TYPE_CHECKING:
    from bagwood.models.boosting.algorithm import Boosted
    from bagwood.models.boosting.base import GradientBoosting
    from bagwood.models.ensemble.bags import BagSettings
    from bagwood.models.ensemble.base import BaggedEnsemble

AnyModel = TypeVar("AnyModel", bound=Model[Any])


def fit_of(model: Model[AnyFit]) -> AnyFit:
    """The record of the fit. Raises `NotFittedError` if there is none."""
    return model._fitted


def set_fit(model: AnyModel, fit: Fit) -> AnyModel:
    model._fit_result = fit
    return model


def predicts_survival(model: Any) -> bool:
    """It need not be fitted, nor one of bagwood's."""
    return isinstance(model, Model) and model._FIT.is_survival


def check_model(model: Model[Any]) -> None:
    """Raise the error that `fit` would for a wrong argument."""
    model._check_arguments()


def read_for(
    model: Model[Any], X: Any, y: Any, sample_weight: Any, groups: Any, **options: Any
) -> TrainingTable:
    """Read and check a table as the model's `fit` would. By default y must be one output."""
    return model._read(X, y, sample_weight, groups, **options)


def rank_for(model: Model[Any], table: TrainingTable) -> Ranks | None:
    """Ranks that serve every fit of this model to the table's features. None if it takes none."""
    return model._rank(table)


def fit_table(
    model: Model[AnyFit],
    table: TrainingTable,
    *,
    X: Any = None,
    ranks: Ranks | None = None,
    earlier: AnyFit | None = None,
    executor: Executor = THIS_PROCESS,
) -> AnyFit:
    """Fit a table that is already read, and leave the model as it was. The rest is as in `FitContext`."""
    return model._fit_table(table, FitContext(X=X, ranks=ranks, earlier=earlier, executor=executor))


def align_rows(model: Model[Any], X: Any) -> Array:
    """A later table as numbers, with the training table's columns and levels."""
    return model._align(X)


def member_templates(model: Model[Any]) -> list[Any]:
    """The unfitted estimators that a bag or AdaBoost copies. Empty for any other model."""
    return [*model._own_members(), *model._foreign_members()]


def has_foreign_members(model: Model[Any]) -> bool:
    """Whether a fit needs the table as it came."""
    return bool(model._foreign_members())


def reads_text(model: Model[Any]) -> bool:
    """False if only members of other libraries learn from the table, and text is theirs to read."""
    return model._reads_text()


def named_categories(model: Model[Any]) -> Any:
    """The `categorical_features` of the model or of its members. None if they name no column."""
    return model._named_categories()


def bag_settings(model: "BaggedEnsemble[Any]") -> "BagSettings":
    return model._bag_settings()


def boosters_of_folds(model: "GradientBoosting", table: TrainingTable) -> "Boosted":
    """Boosters with the model's arguments, which each miss a fold of the table."""
    return model._boost_on_folds(table)


def state_for_file(model: Model[Any]) -> State:
    fit_of(model).prepare_for_file(model.n_jobs)
    return model._to_state(for_file=True)


def restore_fit(model: AnyModel, state: State) -> AnyModel:
    model._restore_fit(state)
    return model


def require_one_output(model: Model[Any], purpose: str) -> None:
    if fit_of(model).outputs is not None:
        raise ValueError(
            f"This {type(model).__name__} has several outputs, but {purpose} needs a model of one. "
            "Fit a model for each column of y."
        )
