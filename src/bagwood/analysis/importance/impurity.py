"""The decrease in impurity on the training rows. It is biased but quick, so it screens a wide table."""

from typing import Any

from bagwood.models.access import fit_of
from bagwood.models.adaboost.fit import AdaBoostFit
from bagwood.models.boosting.fit import BoostingFit
from bagwood.models.tree.fit import CartFit, SingleTreeFit
from bagwood.runtime.arrays import Array


def impurity_importances(model: Any) -> Array | None:
    """The model's `feature_importances_`, or None if it has none."""
    fit = fit_of(model)
    if isinstance(fit, CartFit | SingleTreeFit | BoostingFit):
        return model.feature_importances_
    if isinstance(fit, AdaBoostFit):
        try:
            return model.feature_importances_
        except AttributeError:  # Its members are another library's, and have none.
            return None
    return None
