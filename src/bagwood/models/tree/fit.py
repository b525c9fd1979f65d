"""All that a fit leaves behind, and its form in a model file."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwood.models.forest.forecasting import Forecasts
from bagwood.models.params.multi_output import Outputs
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.sampling import Bags, plan_bags
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import MAX_ROWS
from bagwood.trees.cart.params import Criterion
from bagwood.trees.format.serialize import pack_trees, unpack_trees
from bagwood.trees.format.trees import Trees

State = tuple[dict[str, Any], dict[str, Array]]


@dataclasses.dataclass(frozen=True)
class Training:
    """What regenerates the bags, and tells the training table from any other."""

    seed: int
    n_rows: int
    share: float | None  # of the rows or groups that a bag draws; None: no drawing
    weights: Array | None
    groups: Array | None
    fingerprint: str
    replace: bool = True
    is_mixed: bool = False  # a warm start added members from another table, or from other bags
    # If not 0, the members come from so many partitions. The rows are then only those that were scored.
    n_partitions: int = 0

    def bags(self) -> Bags:
        return plan_bags(self.seed, self.n_rows, self.share, self.weights, self.groups, self.replace)

    def is_same(self, other: "Training") -> bool:
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))

    def to_state(self) -> State:
        header = {
            "seed": self.seed,
            "n_rows": self.n_rows,
            "share": self.share,
            "fingerprint": self.fingerprint,
            "replace": self.replace,
            "is_mixed": self.is_mixed,
        } | ({"n_partitions": self.n_partitions} if self.n_partitions else {})
        arrays = {"weights": self.weights, "groups": self.groups}
        return header, {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Mapping[str, Array]) -> "Training":
        seed, n_rows, share = header["seed"], header["n_rows"], header["share"]
        require(
            type(seed) is type(n_rows) is int and 0 <= seed < 2**64 and 0 < n_rows <= MAX_ROWS,
            "its seed or number of rows is wrong",
        )
        replace = bool(header.get("replace", True))
        require(share is None or 0 < share <= (100 if replace else 1), "its bags' size is wrong")
        n_partitions = header.get("n_partitions", 0)
        require(type(n_partitions) is int and n_partitions >= 0, "its number of partitions is wrong")
        weights = groups = None
        if "weights" in arrays:
            weights = stored_array(arrays, "weights", np.float64, (n_rows,), 0, np.finfo(np.float64).max)
            require(weights.any(), "its weights are all zero")
        if "groups" in arrays:
            groups = stored_array(arrays, "groups", np.intp, (n_rows,), 0, n_rows - 1)
        return cls(
            seed,
            n_rows,
            share,
            weights,
            groups,
            str(header["fingerprint"]),
            replace,
            bool(header.get("is_mixed")),
            n_partitions,
        )


@dataclasses.dataclass(frozen=True)
class OutOfBag:
    """Each training row as the members that left it out see it. NaN where there are none."""

    answers: Array  # class shares, or predictions
    fit: Array  # the share of the row's own class, or its target less its prediction
    spread: Array | None  # for numbers, the standard deviation of a forest's trees
    error: float
    score: float
    own_classes: Array | None = None  # by row, the position of its class; format version 1 lacks them
    # The model's columns were chosen on its training rows, so `answers` flatter it.
    is_selected: bool = False
    # Those of selections that each missed a fold; or with copies, of the trees that missed all of a row's.
    independent_answers: Array | None = None

    @functools.cached_property
    def bounds(self) -> dict[tuple[str, float], Any]:
        """By kind and coverage, what `uncertainty.py` has worked out from these rows."""
        return {}

    def to_state(self) -> State:
        arrays = {
            "oob_answers": self.answers,
            "oob_fit": self.fit,
            "oob_error_and_score": np.array([self.error, self.score]),
            "oob_spread": self.spread,
            "oob_classes": None if self.own_classes is None else self.own_classes.astype(np.uint16),
            "independent_answers": self.independent_answers,
        }
        header = {"is_selected": True} if self.is_selected else {}
        return header, {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def from_state(
        cls,
        header: dict[str, Any],
        arrays: Mapping[str, Array],
        n_rows: int,
        n_classes: int,
        has_spread: bool,
        outputs: Outputs | None = None,
    ) -> "OutOfBag":
        shape: tuple[int, ...] = (n_classes,) if n_classes else ()
        if outputs is not None:
            shape = (outputs.sizes.max(), outputs.count) if outputs.classes else (outputs.count,)
            has_spread = False
        are_shares = bool(n_classes or (outputs and outputs.classes))
        error, score = stored_array(arrays, "oob_error_and_score", np.float64, (2,)).tolist()
        own_classes = independent_answers = None
        if "oob_classes" in arrays:
            own_classes = stored_array(arrays, "oob_classes", np.int32, (n_rows,), 0, n_classes - 1)
        if "independent_answers" in arrays:
            require(own_classes is not None or not are_shares, "its independent answers have no classes")
            independent_answers = _stored_answers(arrays, "independent_answers", (n_rows, *shape), are_shares)
        return cls(
            answers=_stored_answers(arrays, "oob_answers", (n_rows, *shape), are_shares),
            fit=stored_array(arrays, "oob_fit", np.float64, (n_rows,)),
            spread=stored_array(arrays, "oob_spread", np.float64, (n_rows,)) if has_spread else None,
            error=error,
            score=score,
            own_classes=own_classes,
            is_selected=bool(header.get("is_selected")),
            independent_answers=independent_answers,
        )


def _stored_answers(
    arrays: Mapping[str, Array], name: str, shape: tuple[int, ...], are_shares: bool
) -> Array:
    answers = stored_array(arrays, name, np.float64, shape)
    if are_shares:
        scored = answers[~np.isnan(answers.reshape(len(answers), -1)[:, 0])]
        require(_are_shares(scored), "its out-of-bag shares do not sum to one")
    return answers


def _are_shares(rows: Array) -> bool:
    return bool(((rows >= 0) & (rows < 2)).all()) and np.allclose(rows.sum(axis=1), 1)


@dataclasses.dataclass
class Fitted:
    """The fit of a CART tree or a forest."""

    schema: Schema
    classes: Array | None
    trees: Trees
    by_entropy: bool
    hard_votes: bool = False
    class_weights: Array | None = None  # multiply the averaged shares
    training: Training | None = None
    out_of_bag: OutOfBag | None = None
    importances: Array | None = None  # worked out when first asked for
    outputs: Outputs | None = None  # if there are several; `classes` is then None
    forecasts: Forecasts | None = None  # for numbers, if the table had dates

    @property
    def criterion(self) -> Criterion:
        return Criterion.ENTROPY if self.by_entropy else Criterion.GINI

    def to_state(self) -> State:
        header = {
            "schema": self.schema.to_json(),
            "classes": classes_to_json(self.classes),
            "by_entropy": self.by_entropy,
            "hard_votes": self.hard_votes,
            "outputs": outputs_to_json(self.outputs),
        }
        arrays = pack_trees(self.trees)
        for name, array in ("class_weights", self.class_weights), ("importances", self.importances):
            if array is not None:
                arrays[name] = array
        return with_parts(
            header, arrays, training=self.training, out_of_bag=self.out_of_bag, forecasts=self.forecasts
        )

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Mapping[str, Array]) -> "Fitted":
        schema, classes = Schema.from_json(header["schema"]), classes_from_json(header["classes"])
        n_classes, outputs = 0 if classes is None else len(classes), outputs_from_json(header)
        fitted = cls(
            schema,
            classes,
            unpack_cart(arrays, schema, n_classes, outputs),
            bool(header["by_entropy"]),
            bool(header["hard_votes"]),
            outputs=outputs,
        )
        fitted.importances = stored_array(arrays, "importances", np.float64, (len(schema.kinds),), 0, 1)
        if "class_weights" in arrays:
            n_weights = n_classes if outputs is None else outputs.sizes.sum()
            fitted.class_weights = stored_array(arrays, "class_weights", np.float64, (n_weights,), 0, 1)
            by_output = outputs.split(fitted.class_weights) if outputs else [fitted.class_weights]
            require(all(map(np.any, by_output)), "no class has any weight")
        if "training" in header:
            fitted.training = Training.from_state(header["training"], arrays)
            if "out_of_bag" in header:
                fitted.out_of_bag = OutOfBag.from_state(
                    header["out_of_bag"], arrays, fitted.training.n_rows, n_classes, not n_classes, outputs
                )
        if "forecasts" in header:
            fitted.forecasts = Forecasts.from_state(header["forecasts"], arrays, schema)
        return fitted


def with_parts(
    header: dict[str, Any], arrays: dict[str, Array], **parts: Training | OutOfBag | Forecasts | None
) -> State:
    """A record's state, with that of each part that it has under the part's name."""
    for name, part in parts.items():
        if part is not None:
            header[name], its_arrays = part.to_state()
            arrays |= its_arrays
    return header, arrays


def unpack_cart(
    arrays: Mapping[str, Array], schema: Schema, n_classes: int, outputs: Outputs | None
) -> Trees:
    if outputs is None:
        return unpack_trees(arrays, schema.level_counts, n_classes)
    if outputs.classes is None:
        return unpack_trees(arrays, schema.level_counts, outputs.width, holds_numbers=True)
    return unpack_trees(arrays, schema.level_counts, outputs.width, output_sizes=outputs.sizes)


def outputs_to_json(outputs: Outputs | None) -> dict[str, Any] | None:
    if outputs is None:
        return None
    classes = None if outputs.classes is None else list(map(classes_to_json, outputs.classes))
    return {"count": outputs.count, "classes": classes, "unit": outputs.scale}


def outputs_from_json(header: dict[str, Any]) -> Outputs | None:
    if (stored := header.get("outputs")) is None:
        return None
    count, scale = stored["count"], float(stored["unit"])
    classes: Any = None if stored["classes"] is None else list(map(classes_from_json, stored["classes"]))
    require(
        type(count) is int
        and 1 < count < 2**20
        and 0 < scale < np.inf
        and (classes is None or [*map(np.ndim, classes)] == [1] * count)
        and header["classes"] is None
        and not header["hard_votes"],
        "its outputs are wrong",
    )
    return Outputs(count, classes, scale)


def classes_to_json(classes: Array | None) -> dict[str, Any] | None:
    if classes is None:
        return None
    labels = classes.astype(np.int64).tolist() if classes.dtype.kind in "Mm" else classes.tolist()
    for label in labels:
        if not isinstance(label, str | int | float):
            raise ValueError(
                f"A model file cannot hold the class {label!r}. Fit with text or numbers as classes, or use "
                "pickle."
            )
    return {"dtype": "U" if classes.dtype.kind == "U" else classes.dtype.str, "labels": labels}


def classes_from_json(stored: dict[str, Any] | None) -> Array | None:
    if stored is None:
        return None
    dtype = np.dtype(stored["dtype"])
    require(dtype.kind in "biufMmOU" and dtype.itemsize <= 16, "its classes have an unknown type")
    labels = stored["labels"]
    require(all(isinstance(label, str | int | float) for label in labels), "a class is not a plain value")
    # NumPy pads all text to the longest.
    padded = len(labels) * max((len(str(label)) for label in labels), default=0)
    require(dtype.kind != "U" or padded < 2**28, "its classes would take over a gigabyte")
    classes = np.array(labels, dtype)
    require(
        classes.ndim == 1 and len(classes) == len(set(classes.tolist())) > 0,
        "its classes are not a list of distinct labels",
    )
    return classes
