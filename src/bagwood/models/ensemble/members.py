"""An ensemble's members as a sequence."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Ensemble = TypeVar("Ensemble", bound=type[Any])


class LazySequence(Sequence[Item]):
    """An item for each member, which is made only when it is asked for."""

    def __init__(self, length: int, make: Callable[[int], Item]) -> None:
        self._numbers = range(length)
        self._make = make

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        numbers = self._numbers[index]
        return list(map(self._make, numbers)) if isinstance(numbers, range) else self._make(numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<sequence of {len(self)}, one for each member>"


def acts_as_its_members(ensemble_class: Ensemble) -> Ensemble:
    """Let an ensemble be measured, indexed and iterated as its `estimators_` are, as in scikit-learn."""
    ensemble_class.__len__ = lambda self: len(self.estimators_)
    ensemble_class.__getitem__ = lambda self, index: self.estimators_[index]
    ensemble_class.__iter__ = lambda self: iter(self.estimators_)
    # Python would otherwise ask for the length, which an unfitted ensemble does not have.
    ensemble_class.__bool__ = lambda self: True
    return ensemble_class
