"""What a fit is given, and the record that it leaves. Each kind of model extends the record."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, Generic, Self, TypeVar

from bagwood.models.additive import Additive
from bagwood.models.executor import THIS_PROCESS, Executor
from bagwood.models.params.decision import Decision, threshold_of
from bagwood.models.params.multi_output import Outputs
from bagwood.models.probabilities import choose_classes
from bagwood.models.state import State, restore_classes, store_classes
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.ranks.table import Ranks

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    """All that a model has learnt. A refit replaces the record, and never changes it."""

    # False if members of another library need the table as it came, and not as aligned numbers.
    reads_numbers: ClassVar[bool] = True
    # True for a `BlendFit`. Asking this does not load the code of its members.
    is_blend: ClassVar[bool] = False
    is_survival: ClassVar[bool] = False

    schema: Schema
    classes: Array | None = None  # None for a numeric target, and for several outputs
    outputs: Outputs | None = None  # None for one output
    decision: Decision | None = None  # set by `with_threshold`, and stored by `Classifier`

    @staticmethod
    def shared_fields(table: TrainingTable) -> dict[str, Any]:
        """The first three fields above, for a fit to this table."""
        return {"schema": table.schema, "classes": table.classes, "outputs": Outputs.of(table)}

    @property
    def n_classes(self) -> int:
        """0 if `classes` is None."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def task(self) -> str:
        """Of a model that has a target."""
        if self.is_survival:
            return "survival"
        return "regression" if (self.outputs or self).classes is None else "classification"

    @property
    def n_features(self) -> int:
        return len(self.schema.kinds)

    def predict(self, values: Array, n_jobs: int | None) -> Any:
        """Numbers, or probabilities as (n_rows, n_classes), or a list of those for several outputs."""
        raise NotImplementedError

    def choose_classes(self, probabilities: Array) -> Array:
        """Each row's predicted class, as its position."""
        return choose_classes(probabilities, threshold_of(self.decision))

    def additive(self) -> Additive | None:
        """The model as a weighted sum of CART trees, if it is one."""
        return None

    def require_no_offset(self) -> None:
        """For whatever measures the error from the features alone."""

    def cached(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """What follows from the fit alone is worked out once. It is not stored."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    @functools.cached_property
    def _cache(self) -> dict[Hashable, Any]:
        return {}

    def prepare_for_file(self, n_jobs: int | None) -> None:
        """Work out on several threads whatever `to_state` would work out on one."""

    def to_state(self, for_file: bool) -> State:
        """`for_file` allows only JSON in the header, and raises an error if the fit needs more."""
        header = {
            "schema": self.schema.to_json(),
            "classes": store_classes(self.classes, for_file),
            "outputs": self.outputs and self.outputs.to_header(for_file),
        }
        return State(header, {})

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Whatever compiled code will use as an index is checked, since the state may be damaged."""
        shared = Fit(
            schema=Schema.from_json(state.header["schema"]),
            classes=restore_classes(state.header.get("classes")),
            outputs=Outputs.from_header(state.header.get("outputs")),
        )
        require(shared.classes is None or shared.outputs is None, "it has classes beside its outputs")
        return cls.from_shared(state, shared)

    @classmethod
    def from_shared(cls, state: State, shared: "Fit") -> Self:
        """For a part of a model, whose state lacks the `shared` fields."""
        return cls(**fields_of(shared), **cls._restore_fields(state, shared))

    @classmethod
    def _restore_fields(cls, state: State, shared: "Fit") -> dict[str, Any]:
        """The fields that a subclass adds to the `shared` ones."""
        return {}


def fields_of(fit: Fit) -> dict[str, Any]:
    """For a record that extends this one."""
    return {field.name: getattr(fit, field.name) for field in dataclasses.fields(fit)}


AnyFit = TypeVar("AnyFit", bound=Fit)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitContext(Generic[AnyFit]):
    """What a fit may be given beside its table. A model reads only what it has a use for."""

    X: Any = None  # the table as it came, for members of other libraries
    ranks: Ranks | None = None  # spares a caller that fits one table many times from ranking it again
    earlier: AnyFit | None = None  # the fit to which a warm start adds
    executor: Executor = THIS_PROCESS
