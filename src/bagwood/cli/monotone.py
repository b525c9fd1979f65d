"""`--increasing` and `--decreasing`: give them to a model, and say what they promise."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bagwood.cli.methods import default_learner
from bagwood.cli.terminal import say
from bagwood.tables.files.options import listed, quoted

if TYPE_CHECKING:
    from bagwood.models.base import Model
    from bagwood.tables.files.dataset import Dataset

_COLUMNS_LISTED = 20


def constrain(model: "Model[Any]", dataset: "Dataset", method: str, learners: Sequence[str]) -> None:
    """Set `monotonic_cst` on the model, or on every one of its learners."""
    directions = dataset.directions
    if not directions:
        return
    _refuse_dropped(dataset)
    option = _option_for(next(iter(directions.values())))
    names = [f"--learner {name}" for name in learners] or [f"--method {method}"]
    for name, estimator in zip(names, _tree_growers(model), strict=True):
        if "monotonic_cst" not in estimator.get_params(deep=False):
            raise ValueError(
                f"{option} does not go with {name}, which takes no monotone constraints. Choose another, "
                "such as cart."
            )
        if estimator.monotonic_cst is not None:
            raise ValueError(f"{option} does not go with monotonic_cst in --set. Give only one of them.")
        estimator.set_params(monotonic_cst=dict(directions))


def _option_for(direction: int) -> str:
    return "--increasing" if direction > 0 else "--decreasing"


def _refuse_dropped(dataset: "Dataset") -> None:
    features = set(dataset.features.columns)
    for name, direction in dataset.directions.items():
        if name not in features:
            reason = dataset.dropped.get(name, "it is empty")
            raise ValueError(
                f"{_option_for(direction)} names {quoted(name)}, which was dropped: {reason}. To keep it, "
                "name it in --numeric too."
            )


def _tree_growers(model: "Model[Any]") -> list[Any]:
    """The learners of a bag or of AdaBoost, which is given its default one as its own. Else the model."""
    if "estimator" not in model.get_params(deep=False):
        return [model]
    if model.estimator is None:
        model.estimator = default_learner(model)
    return model.estimator if isinstance(model.estimator, list) else [model.estimator]


def print_constraints(facts: Mapping[str, Any]) -> None:
    """`facts` has the keys of `describe_constraints`."""
    of_class = facts["constrained_class"]
    subject = "The prediction" if of_class is None else f"The probability of class {quoted(of_class)}"
    for key, verb in ("increasing", "falls"), ("decreasing", "rises"):
        if facts[key]:
            any_of = "any of " if len(facts[key]) > 1 else ""
            say(f"{subject} never {verb} as {any_of}{listed(facts[key], _COLUMNS_LISTED)} rises.")
