"""A bag's `estimator`: the templates that its members copy, and what they can and cannot do."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import has_fit_parameter

from bagwood.models.access import check_model
from bagwood.models.foreign.adapter import is_own_tree
from bagwood.models.params.constraints import NONE, Allowed
from bagwood.models.tree.decision_tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    cart_settings,
    has_class_weights,
    is_cart,
)
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.training.table import TrainingTable
from bagwood.views.text import with_article


def _as_list(estimator: Any) -> list[Any]:
    return list(estimator) if isinstance(estimator, list | tuple) else [estimator]


def _are_estimators(value: Any) -> bool:
    listed = _as_list(value)
    return bool(listed) and all(
        hasattr(item, "get_params") and hasattr(item, "predict") and not isinstance(item, type)
        for item in listed
    )


ESTIMATOR = NONE | Allowed(_are_estimators, "a scikit-learn estimator or a list of them")


def templates_of(bag: Any) -> list[Any]:
    """The estimators that the members cycle through."""
    if bag.estimator is None:
        return [DecisionTreeClassifier() if is_classifier(bag) else DecisionTreeRegressor()]
    return _as_list(bag.estimator)


def grow_as_forest(templates: list[Any], bootstrap_features: bool) -> bool:
    """Whether the members can be grown together, as a forest's trees are."""
    is_one_cart = len(templates) == 1 and is_cart(templates[0])
    return is_one_cart and not has_class_weights(templates[0]) and not bootstrap_features


def check_templates(bag: Any, needs_probabilities: bool) -> None:
    is_misfit = is_regressor if is_classifier(bag) else is_classifier
    for template in templates_of(bag):
        name = type(template).__name__
        if is_own_tree(template):
            check_model(template)
        if hasattr(template, "__sklearn_tags__") and is_misfit(template):
            raise ValueError(
                f"estimator is {with_article(name)}, which {type(bag).__name__} cannot use. Match a "
                "classifier with classes, and a regressor with numbers."
            )
        if needs_probabilities and not hasattr(template, "predict_proba"):
            raise ArgumentError(
                argument("voting", "soft"),
                f" needs probabilities, but this {name} has no predict_proba. Use ",
                argument("voting", "hard"),
                ".",
            )


def check_table_suits(templates: list[Any], table: TrainingTable) -> None:
    are_uneven = table.weights is not None and np.ptp(table.weights[table.weights > 0])
    for template in templates:
        if are_uneven and not has_fit_parameter(template, "sample_weight"):
            raise ArgumentError(
                argument("sample_weight"),
                f" cannot be used, since the fit of {type(template).__name__} does not support sample "
                "weights. Drop it, or choose another estimator.",
            )
        if is_cart(template):
            cart_settings(template).check_target(table)


def narrow_tags(tags: Any, estimator: Any) -> Any:
    """A bag takes only what all its members take."""
    for template in _as_list(estimator):
        if hasattr(template, "__sklearn_tags__"):
            own = get_tags(template)
            tags.input_tags.allow_nan &= own.input_tags.allow_nan
            tags.input_tags.string &= own.input_tags.string
            tags.input_tags.sparse &= own.input_tags.sparse
            tags.target_tags.multi_output &= own.target_tags.multi_output
    return tags


def new_router(bag: Any, needs_probabilities: bool) -> Any:
    asked = "predict_proba" if needs_probabilities else "predict"
    mapping = MethodMapping().add(caller="decision_function", callee="decision_function")
    for caller in "predict", "predict_proba", "predict_log_proba":
        mapping.add(caller=caller, callee=asked)
    router = MetadataRouter(owner=type(bag).__name__).add_self_request(bag)
    members = {f"estimator_{place}": template for place, template in enumerate(templates_of(bag))}
    return router.add(method_mapping=mapping, **members)


def route(bag: Any, method: str, params: dict[str, Any]) -> list[dict[str, Any]]:
    """For each template in turn, the `params` that it has asked for."""
    if not params:
        return [{}]
    if not get_config()["enable_metadata_routing"]:
        raise ValueError(
            f"{method} can pass {', '.join(params)} on to the members only after "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    routes = process_routing(bag, method, **params).values()
    return [routed for by_method in routes for routed in by_method.values()]
