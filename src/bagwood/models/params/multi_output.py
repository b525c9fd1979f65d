"""Several outputs at once. Trees see them as the columns of one vector, which a leaf stores as a mixture."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from bagwood.models.params.resolve import by_output, weigh_classes
from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.cart.targets import Targets, make_output_targets

# Trees of fewer classes than this have no mixtures.
_LEAST_WIDTH = 3


@dataclasses.dataclass(frozen=True)
class Outputs:
    """A number has one column, and classes have one each."""

    count: int
    classes: list[Array] | None
    scale: float  # a power of two, by which the numbers are divided

    @classmethod
    def of(cls, table: TrainingTable) -> "Outputs | None":
        """None if the table has one output."""
        if table.target.ndim == 1:
            return None
        scale = 1.0 if table.output_classes else power_of_two_scale(table.target)
        return cls(table.target.shape[1], table.output_classes, scale)

    @property
    def sizes(self) -> Array:
        return np.array([len(classes) for classes in self.classes] if self.classes else [1] * self.count)

    @property
    def width(self) -> int:
        """What the trees take for their number of classes."""
        return max(int(self.sizes.sum()), _LEAST_WIDTH)

    def targets(self, target: Array) -> Targets:
        columns = target + starts_of(self.sizes)[:-1] if self.classes else target / self.scale
        output_of_column = np.arange(self.count).repeat(self.sizes)
        return make_output_targets(columns, output_of_column, bool(self.classes), self.width)

    def numbers(self, vectors: Array) -> Array:
        return vectors[..., : self.count] * self.scale

    def split(self, vectors: Array) -> list[Array]:
        """Each output's own columns."""
        return [vectors[..., start:stop] for start, stop in itertools.pairwise(starts_of(self.sizes))]


def weigh_table(class_weight: Any, table: TrainingTable) -> Array | None:
    """A weight for each class of each output, or None if there are none."""
    if class_weight is None:
        return None
    classes: Any = table.output_classes or [table.classes]
    targets = table.target.reshape(len(table.target), -1).T
    outputs: Any = zip(by_output(class_weight, len(classes)), classes, targets, strict=True)
    weights: Any = [weigh_classes(asked, labels, target, table.weights) for asked, labels, target in outputs]
    return np.concatenate(weights)


def likeliest_labels(classes: list[Array], shares: list[Array]) -> Array:
    """Rows by outputs. Labels of unlike types stay as they are."""
    labels = [its_classes[its.argmax(axis=1)] for its_classes, its in zip(classes, shares, strict=True)]
    are_alike = len({column.dtype.kind for column in labels}) == 1
    return np.stack(labels, axis=1, dtype=None if are_alike else object)
