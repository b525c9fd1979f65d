"""Several outputs at once. Trees see them as the columns of one vector, which each leaf holds."""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np

from bagwood.models.state import Header, restore_classes, store_classes
from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.runtime.stored_checks import require
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.cart.targets import Targets, make_output_targets

_MOST_OUTPUTS = 2**20


@dataclasses.dataclass(frozen=True)
class Outputs:
    """In the vector, a numeric output has one column, and an output of classes has one for each class."""

    count: int
    classes: list[Array] | None
    scale: float  # a power of two, by which the numbers are divided

    @classmethod
    def of(cls, table: TrainingTable) -> "Outputs | None":
        """None if the table has one output."""
        if table.target.ndim == 1 or table.is_survival:
            return None
        scale = 1.0 if table.output_classes else power_of_two_scale(table.target)
        return cls(table.target.shape[1], table.output_classes, scale)

    @property
    def sizes(self) -> Array:
        """By output, its number of columns."""
        return np.array([len(classes) for classes in self.classes] if self.classes else [1] * self.count)

    @property
    def width(self) -> int:
        """The number of columns in the vector."""
        return int(self.sizes.sum())

    def targets(self, target: Array) -> Targets:
        columns = target + starts_of(self.sizes)[:-1] if self.classes else target / self.scale
        output_of_column = np.arange(self.count).repeat(self.sizes)
        return make_output_targets(columns, output_of_column, are_classes=bool(self.classes))

    def numbers(self, vectors: Array) -> Array:
        """Numeric outputs, in the target's units."""
        return vectors * self.scale

    def split(self, vectors: Array) -> list[Array]:
        """Each output's own columns."""
        return [vectors[..., start:stop] for start, stop in itertools.pairwise(starts_of(self.sizes))]

    def to_header(self, for_file: bool) -> Header:
        classes = self.classes and [store_classes(its_classes, for_file) for its_classes in self.classes]
        return {"count": self.count, "classes": classes, "unit": self.scale}

    @classmethod
    def from_header(cls, header: Header | None) -> "Outputs | None":
        if header is None:
            return None
        count = header["count"]
        scale = float(header["unit"])
        require(type(count) is int and 1 < count < _MOST_OUTPUTS, "its number of outputs is wrong")
        require(0 < scale < math.inf, "the scale of its outputs is wrong")
        if header["classes"] is None:
            return cls(count, None, scale)
        classes: list[Any] = list(map(restore_classes, header["classes"]))
        require(list(map(np.ndim, classes)) == [1] * count, "the classes of its outputs are wrong")
        return cls(count, classes, scale)


def likeliest_labels(classes: list[Array], probabilities: list[Array]) -> Array:
    """Of shape (n_rows, n_outputs). Labels of unlike types stay as they are."""
    by_output = zip(classes, probabilities, strict=True)
    labels = [its_classes[its_probabilities.argmax(axis=1)] for its_classes, its_probabilities in by_output]
    are_alike = len({column.dtype.kind for column in labels}) == 1
    return np.stack(labels, axis=1, dtype=None if are_alike else object)
