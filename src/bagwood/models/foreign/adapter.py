"""Use an estimator from another library as a member: seed it, and line up its answers."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import read_numbers


class Copier:
    """Makes seeded copies of an estimator. `clone` and `set_params` can cost as much as a small fit."""

    def __init__(self, template: Any) -> None:
        self._template = clone(template)
        # Its own `random_state`, and those of the steps inside it.
        self._seeded = sorted(
            name for name in template.get_params() if name.split("__")[-1] == "random_state"
        )
        self.n_seeds = len(self._seeded)
        self.takes_weights = has_fit_parameter(template, "sample_weight")

    def copy(self, seeds: Sequence[int]) -> Any:
        member = copy.deepcopy(self._template)
        for name, seed in zip(self._seeded, seeds, strict=True):
            if name == "random_state":
                member.random_state = seed
            else:
                member.set_params(**{name: seed})
        return member


def holds_own_reader(template: Any) -> bool:
    """Whether an estimator, or one inside it, reads tables as bagwood does."""
    parts = template, *template.get_params().values()
    return any(part._reads_text() for part in parts if hasattr(type(part), "_reads_text"))


def drop_absent_class_weights(member: Any, present: Array) -> None:
    """scikit-learn refuses a weight for a class that the member's bag missed."""
    for name, weights in member.get_params().items():
        if name.split("__")[-1] == "class_weight" and isinstance(weights, dict):
            member.set_params(**{name: {label: weights.get(label, 1.0) for label in present.tolist()}})


def class_positions(labels: Array, classes: Array, member: Any) -> Array:
    if labels.dtype.kind == "U" and isinstance(classes[0], str):
        classes = classes.astype(str)
    if len(classes) == 2 and ((is_second := labels == classes[1]) | (labels == classes[0])).all():
        return is_second.astype(np.intp)
    positions = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
    if (strays := labels[classes[positions] != labels]).size:
        raise ValueError(
            f"The prediction of {type(member).__name__} holds {strays[0]}, which is not a class. estimator "
            "must be a classifier."
        )
    return positions


def _as_verdicts(predictions: Any, member: Any, classes: Array | None) -> Array:
    predictions = np.ravel(predictions)
    if classes is not None:
        return class_positions(predictions, classes, member)
    if predictions.dtype == np.float64 and np.isfinite(predictions).all():
        return predictions
    return read_numbers(predictions, len(predictions), f"The prediction of {type(member).__name__}")


def estimator_verdicts(member: Any, X: Any, classes: Array | None, /, **params: Any) -> Array:
    """For each row a number, or the position of a class."""
    return _as_verdicts(member.predict(X, **params), member, classes)


def as_answers(predictions: Any, member: Any, classes: Array | None) -> Array:
    """From a member's predictions to a number or several for each row, or to its vote."""
    verdicts, n_rows = _as_verdicts(predictions, member, classes), len(predictions)
    if classes is not None:
        return one_vote_each(verdicts, len(classes))
    return verdicts if len(verdicts) == n_rows else verdicts.reshape(n_rows, -1)


def estimator_answers(member: Any, X: Any, classes: Array | None, hard: bool, /, **params: Any) -> Array:
    """Numbers, or a share for each of `classes`, also for those that the member's bag missed."""
    if classes is None or hard:
        return as_answers(member.predict(X, **params), member, classes)
    own_shares = member.predict_proba(X, **params)
    if np.array_equal(member.classes_, classes):
        return np.asarray(own_shares, np.float64)
    shares = np.zeros((len(own_shares), len(classes)))
    shares[:, class_positions(np.asarray(member.classes_), classes, member)] = own_shares
    return shares


def one_vote_each(positions: Array, n_classes: int) -> Array:
    votes = np.zeros((len(positions), n_classes))
    votes.ravel()[np.arange(0, votes.size, n_classes) + positions] = 1
    return votes
