"""What a bagging fit leaves behind, and its form in a model file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwood.models.bagging.base_estimators import is_plain_cart
from bagwood.models.params.multi_output import Outputs
from bagwood.models.tree.fit import (
    Fitted,
    OutOfBag,
    State,
    Training,
    classes_from_json,
    classes_to_json,
    outputs_from_json,
    outputs_to_json,
    unpack_cart,
    with_parts,
)
from bagwood.models.tree.id3_c45 import MultiwayFit
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.schema import Schema
from bagwood.trees.format.serialize import pack_trees
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.multiway.tree import MultiwayTree


@dataclasses.dataclass(frozen=True)
class BaggingFit:
    """The fit of a bag."""

    schema: Schema
    classes: Array | None
    training: Training
    templates: list[Any]  # the estimators that the members cycle through
    trees: Trees | None  # the members, if they were grown as a forest's are
    members: list[Any]  # or else, each on its own
    columns: list[Array | None]  # by member of that list; None for all
    n_features: int  # for each member
    hard_votes: bool
    member_weights: Array
    out_of_bag: OutOfBag | None = None
    bootstrap_features: bool = False
    outputs: Outputs | None = None  # if there are several

    @property
    def width(self) -> int:
        """The numbers in a member's answer for one row."""
        return len(self.classes) if self.classes is not None else self.outputs.count if self.outputs else 1

    @property
    def kind_of_members(self) -> tuple[Any, ...]:
        """What must stay the same for members to be added, or to be read back from a file."""
        as_forest = is_plain_cart(self.templates, self.bootstrap_features)
        return *map(type, self.templates), as_forest, self.n_features, self.bootstrap_features

    def to_state(self) -> State:
        header = {
            "schema": self.schema.to_json(),
            "classes": classes_to_json(self.classes),
            "n_features": self.n_features,
            "hard_votes": self.hard_votes,
            "bootstrap_features": self.bootstrap_features,
            "outputs": outputs_to_json(self.outputs),
        }
        arrays = {"member_weights": self.member_weights} | (
            {} if self.trees is None else pack_trees(self.trees)
        )
        for number, member in enumerate(self.members):
            fit = member._fitted
            packed = fit.tree.pack() if isinstance(fit, MultiwayFit) else pack_trees(fit.trees)
            arrays |= {f"{number}/{name}": array for name, array in packed.items()}
        return with_parts(header, arrays, training=self.training, out_of_bag=self.out_of_bag)

    @classmethod
    def from_state(
        cls, header: dict[str, Any], arrays: Mapping[str, Array], templates: list[Any]
    ) -> "BaggingFit":
        schema, classes = Schema.from_json(header["schema"]), classes_from_json(header["classes"])
        training = Training.from_state(header["training"], arrays)
        n_classes = 0 if classes is None else len(classes)
        weights = stored_array(arrays, "member_weights", np.float64, (None,), 0, 1)
        n_features = header["n_features"]
        require(weights.any(), "no member has any weight")
        require(
            type(n_features) is int and 0 < n_features <= len(schema.kinds),
            "its members' number of features is wrong",
        )
        outputs = outputs_from_json(header)
        require(outputs is None or outputs.classes is None, "a bag of classifiers has one output")
        bootstrap_features = bool(header.get("bootstrap_features"))
        as_forest = is_plain_cart(templates, bootstrap_features)
        trees = unpack_cart(arrays, schema, n_classes, outputs) if as_forest else None
        require(trees is None or count_trees(trees) == len(weights), "its weights do not fit its members")
        members = (
            []
            if as_forest
            else [
                _unpack_member(
                    templates[number % len(templates)], _Part(arrays, number), schema, classes, outputs
                )
                for number in range(len(weights))
            ]
        )
        out_of_bag = (
            OutOfBag.from_state(header["out_of_bag"], arrays, training.n_rows, n_classes, False, outputs)
            if "out_of_bag" in header
            else None
        )
        return cls(
            schema,
            classes,
            training,
            templates,
            trees,
            members,
            [None] * len(members),
            n_features,
            bool(header["hard_votes"]),
            weights,
            out_of_bag,
            bootstrap_features,
            outputs,
        )


class _Part(dict[str, Array]):
    """One member's arrays among those of the file."""

    def __init__(self, arrays: Mapping[str, Array], number: int) -> None:
        self._arrays, self._prefix = arrays, f"{number}/"

    def __contains__(self, name: object) -> bool:
        return f"{self._prefix}{name}" in self._arrays

    def __missing__(self, name: str) -> Array:
        return self._arrays[self._prefix + name]


def cart_member(
    template: Any, schema: Schema, classes: Array | None, outputs: Outputs | None, tree: Trees
) -> Any:
    member = type(template)(**template.get_params())
    member._fit_result = Fitted(
        schema, classes, tree, template.criterion not in ("gini", "squared_error"), outputs=outputs
    )
    return member


def _unpack_member(
    template: Any, arrays: Mapping[str, Array], schema: Schema, classes: Array | None, outputs: Outputs | None
) -> Any:
    n_classes = 0 if classes is None else len(classes)
    if template._FITTED is Fitted:
        tree = unpack_cart(arrays, schema, n_classes, outputs)
        require(count_trees(tree) == 1, "a member is not one tree")
        return cart_member(template, schema, classes, outputs, tree).set_params(n_jobs=1)
    member = type(template)(**template.get_params() | {"n_jobs": 1})
    member._fit_result = MultiwayFit(
        schema, classes, MultiwayTree.unpack(arrays, schema.level_counts, n_classes)
    )
    return member
