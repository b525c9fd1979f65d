"""A fit's stored form: a header and named arrays. Model files and pickles both hold it.

In a file the header is JSON. In a pickle it may also hold Python objects, such as another library's members.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require

FORMAT_VERSION = 2

_MOST_CHARACTERS_IN_CLASSES = 2**28

Header = dict[str, Any]


class State(NamedTuple):
    header: Header
    arrays: Mapping[str, Array]

    def plus(self, header: Header, arrays: Mapping[str, Array | None]) -> "State":
        """With further entries. An array that is None is left out."""
        present = {name: array for name, array in arrays.items() if array is not None}
        return State(self.header | header, {**self.arrays, **present})

    def with_part(self, name: str, part: "State") -> "State":
        """With the part's header under `name`, and its arrays among the others."""
        return self.plus({name: part.header}, part.arrays)

    def part(self, name: str) -> "State":
        return State(self.header[name], self.arrays)


EMPTY_STATE = State({}, {})


def with_prefix(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


class ArraysUnderPrefix(Mapping[str, Array]):
    """The reverse of `with_prefix`. An array is read only when it is asked for."""

    def __init__(self, prefix: str, arrays: Mapping[str, Array]) -> None:
        self._prefix = prefix
        self._arrays = arrays

    def __contains__(self, name: object) -> bool:
        return f"{self._prefix}{name}" in self._arrays

    def __getitem__(self, name: str) -> Array:
        return self._arrays[self._prefix + name]

    def __iter__(self) -> Iterator[str]:
        return (name.removeprefix(self._prefix) for name in self._arrays if name.startswith(self._prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def store_classes(classes: Array | None, for_file: bool) -> Any:
    if classes is None or not for_file:
        return classes
    are_times = classes.dtype.kind in "Mm"
    labels = (classes.astype(np.int64) if are_times else classes).tolist()
    for label in labels:
        if not isinstance(label, str | int | float):
            raise ValueError(
                f"A model file cannot hold the class {label!r}. Fit with text or numbers as classes, or use "
                "pickle."
            )
    return {"dtype": "U" if classes.dtype.kind == "U" else classes.dtype.str, "labels": labels}


def restore_classes(stored: Any) -> Array | None:
    if stored is None or isinstance(stored, np.ndarray):
        return stored
    dtype = np.dtype(stored["dtype"])
    require(dtype.kind in "biufMmOU" and dtype.itemsize <= 16, "its classes have an unknown type")
    labels = stored["labels"]
    require(all(isinstance(label, str | int | float) for label in labels), "a class is not a plain value")
    if dtype.kind == "U":
        # NumPy pads all text to the longest.
        longest = max((len(str(label)) for label in labels), default=0)
        require(len(labels) * longest < _MOST_CHARACTERS_IN_CLASSES, "its classes would take over a gigabyte")
    classes = np.array(labels, dtype)
    are_distinct = classes.ndim == 1 and len(classes) == len(set(classes.tolist())) > 0
    require(are_distinct, "its classes are not a list of distinct labels")
    return classes
