"""A list of an ensemble's members, or of their bags, that makes each only when it is asked for."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")


class Members(Sequence[Item]):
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


class HasMembers:
    """Lets an ensemble be measured, indexed and iterated as the list of its members."""

    @property
    def estimators_(self) -> Sequence[Any]:
        raise NotImplementedError

    def __bool__(self) -> bool:
        """Python would otherwise ask for the length, which an unfitted ensemble does not have."""
        return True

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)
