"""Check the arguments that the explanations share."""

from typing import Any

from sklearn.base import is_outlier_detector

from bagwood.models.access import predicts_survival, require_one_output
from bagwood.models.base import Classifier, Model, Regressor
from bagwood.runtime.arrays import Array
from bagwood.views.text import with_article


def require_model(model: Any, function: str) -> None:
    """One of bagwood's that predicts one output."""
    name = type(model).__name__
    if not isinstance(model, Model):
        raise TypeError(f"{function} takes one of bagwood's estimators, not {with_article(name)}.")
    if not (
        isinstance(model, Classifier | Regressor) or is_outlier_detector(model) or predicts_survival(model)
    ):
        from sklearn.feature_selection import SelectorMixin  # It is slow to import.

        hint = " Pass its estimator_." if isinstance(model, SelectorMixin) else ""
        raise ValueError(f"{name} predicts nothing for {function} to explain.{hint}")
    require_one_output(model, function)


def find_class(classes: Array | None, of_class: Any) -> int | None:
    """The position of the class that was asked for."""
    if of_class is None:
        return None
    if classes is None:
        raise ValueError(f"of_class is {of_class!r}, but this model has no classes. Leave it out.")
    labels = list(classes)
    if of_class not in labels:
        raise ValueError(
            f"of_class is {of_class!r}, which is not one of the classes {classes.tolist()[:20]}."
        )
    return labels.index(of_class)
