"""Use an estimator from another library as a member: seed it, and line up its predictions."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from bagwood.models.tree.decision_tree import is_cart
from bagwood.models.tree.id3_c45 import C45Classifier, ID3Classifier
from bagwood.runtime.arrays import Array
from bagwood.tables.training.columns import read_numbers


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


def drop_absent_class_weights(member: Any, present: Array) -> None:
    """scikit-learn refuses a weight for a class that the member's bag missed."""
    for name, weights in member.get_params().items():
        if name.split("__")[-1] == "class_weight" and isinstance(weights, dict):
            member.set_params(**{name: {label: weights.get(label, 1.0) for label in present.tolist()}})


def class_positions(labels: Array, classes: Array, member: Any) -> Array:
    if labels.dtype.kind == "U" and isinstance(classes[0], str):
        classes = classes.astype(str)
    if len(classes) == 2:
        is_second = labels == classes[1]
        if (is_second | (labels == classes[0])).all():
            return is_second.astype(np.intp)
    positions = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
    strays = labels[classes[positions] != labels]
    if strays.size:
        raise ValueError(
            f"The prediction of {type(member).__name__} holds {strays[0]}, which is not a class. estimator "
            "must be a classifier."
        )
    return positions


def hard_predictions_of(member: Any, X: Any, classes: Array | None, /, **params: Any) -> Array:
    """For each row the position of a class, or a number, or a number for each output."""
    found = member.predict(X, **params)
    n_rows = len(found)
    predictions = np.ravel(found)
    if classes is not None:
        return class_positions(predictions, classes, member)
    if predictions.dtype != np.float64 or not np.isfinite(predictions).all():
        predictions = read_numbers(
            predictions, len(predictions), f"The prediction of {type(member).__name__}"
        )
    return predictions if len(predictions) == n_rows else predictions.reshape(n_rows, -1)


def votes_of(member: Any, X: Any, classes: Array | None, hard: bool, /, **params: Any) -> Array:
    """Numbers, or a probability for each of `classes`, also for those that the member's bag missed."""
    if classes is None:
        return hard_predictions_of(member, X, None, **params)
    if hard:
        return one_vote_each(hard_predictions_of(member, X, classes, **params), len(classes))
    own = member.predict_proba(X, **params)
    if np.array_equal(member.classes_, classes):
        return np.asarray(own, np.float64)
    probabilities = np.zeros((len(own), len(classes)))
    probabilities[:, class_positions(np.asarray(member.classes_), classes, member)] = own
    return probabilities


def one_vote_each(positions: Array, n_classes: int) -> Array:
    votes = np.zeros((len(positions), n_classes))
    votes.ravel()[np.arange(0, votes.size, n_classes) + positions] = 1
    return votes


def is_own_tree(estimator: Any) -> bool:
    """Whether it can be grown on a bag's own reading of the table. A subclass may fit in its own way."""
    return is_cart(estimator) or type(estimator) in (ID3Classifier, C45Classifier)
