"""From the words of `--method`, `--learner`, `--trees` and `--set` to an estimator."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import bagwood
from bagwood.cli.terminal import notice, shows_progress
from bagwood.tables.files.options import Task, listed, quoted

if TYPE_CHECKING:
    from bagwood.models.base import Model


class FitMethod(NamedTuple):
    family: str  # how the names of its classes begin
    title: str
    member: str | None  # what it is made of


METHODS = {
    "forest": FitMethod("RandomForest", "Random forest", "tree"),
    "tuned": FitMethod("TunedForest", "Tuned forest", "tree"),
    "extra-trees": FitMethod("ExtraTrees", "Extra-trees forest", "tree"),
    "bagging": FitMethod("Bagging", "Bag", "member"),
    "cart": FitMethod("DecisionTree", "CART tree", None),
    "id3": FitMethod("ID3", "ID3 tree", None),
    "c45": FitMethod("C45", "C4.5 tree", None),
    "adaboost": FitMethod("AdaBoost", "AdaBoost", "round"),
    "boosting": FitMethod("GradientBoosting", "Gradient boosting", "round"),
    "auto": FitMethod("Auto", "Blend", "member"),
}
LEARNERS = "cart", "id3", "c45", "logistic", "svm", "mlp"

_ONLY_FOR_CLASSES = "id3", "c45", "logistic"
_LEARNER_PREFIX = "estimator__"
# Each of these takes hundreds of times as long as a tree, so a bag of them has fewer members by default.
_SLOW_LEARNERS = {"svm", "mlp"}
_MEMBERS_OF_A_SLOW_BAG = 30  # enough for nearly every row to be out of bag once


def takes_trees(method: str) -> bool:
    return METHODS[method].member is not None and method != "auto"


def choose_method(method: str | None, learners: Sequence[str], is_saved: bool) -> str:
    """Refuse what the options alone show to be impossible."""
    if method is None:
        method = "bagging" if learners else "forest"
    if learners and method != "bagging":
        raise ValueError(f"--learner goes with --method bagging, not with --method {method}.")
    foreign_learners = [name for name in learners if name not in METHODS]
    if is_saved and foreign_learners:
        raise ValueError(
            f"A bag of {foreign_learners[0]} members cannot be saved, since a model file holds only trees. "
            "Leave out --model, or use --learner cart, id3 or c45."
        )
    return method


def new_model(
    method: str,
    task: Task | None,
    trees: int | None,
    seed: int,
    jobs: int | None,
    settings: Mapping[str, Any] | None = None,
    learners: Sequence[str] = (),
) -> "Model[Any]":
    _require_task("--method", method, task)
    model = _new_estimator(method, task)
    settings = settings or {}
    if "estimator" in model.get_params(deep=False):
        settings, learner_settings = _split_settings(settings)
        if learners or learner_settings:
            model.estimator = _new_base_estimators(model, learners, task, learner_settings)
        lacks_probabilities = "svm" in learners and not learner_settings.get("probability")
        if lacks_probabilities and task == "classification" and settings.get("voting") == "soft":
            raise ValueError(
                "voting='soft' needs probabilities, but an SVM gives none. Leave voting out of --set."
            )
    if trees and not takes_trees(method):
        reason = "finds its members' sizes" if method == "auto" else "grows one tree"
        notice(f"--method {method} {reason}, so --trees has no effect.")
    if not trees and _SLOW_LEARNERS.intersection(learners):
        trees = _MEMBERS_OF_A_SLOW_BAG
    return configure(model, trees, seed, jobs, settings)


def configure(
    model: "Model[Any]", trees: int | None, seed: int, jobs: int | None, settings: Mapping[str, Any]
) -> "Model[Any]":
    """Set those of the shared options that the model has arguments for, and then `settings`."""
    from bagwood.models.access import check_model

    known = model.get_params(deep=False)
    _refuse_unknown(settings, known, type(model).__name__)
    shared = {"n_estimators": trees, "random_state": seed, "n_jobs": jobs}
    if shows_progress():
        shared["verbose"] = True
    model.set_params(**{name: value for name, value in shared.items() if name in known and value is not None})
    model.set_params(**settings)
    check_model(model)
    return model


def _require_task(option: str, name: str, task: Task | None) -> None:
    if task == "survival" and name != "forest":
        raise ValueError(f"--event goes with --method forest, not with {option} {name}.")
    if name in _ONLY_FOR_CLASSES and task != "classification":
        raise ValueError(
            f"{option} {name} predicts only classes, but the task is regression. Choose another, or give "
            "--task classification."
        )


def _new_estimator(method: str, task: Task | None) -> "Model[Any]":
    """Looking the class up by name imports only that method's code."""
    if task == "survival":
        return bagwood.RandomSurvivalForest()
    suffix = "Classifier" if task == "classification" else "Regressor"
    return getattr(bagwood, METHODS[method].family + suffix)()


def _split_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The ensemble's own settings, and its learner's without their prefix."""
    own = {}
    of_learner = {}
    for name, value in settings.items():
        if name.startswith(_LEARNER_PREFIX):
            of_learner[name.removeprefix(_LEARNER_PREFIX)] = value
        else:
            own[name] = value
    return own, of_learner


def _new_base_estimators(
    model: "Model[Any]", learners: Sequence[str], task: Task | None, settings: Mapping[str, Any]
) -> Any:
    """The value of an ensemble's `estimator`: one estimator, or a list of them."""
    from bagwood.workflows.preprocessed_learners import PreparedClassifier, PreparedRegressor

    if not learners:
        estimator = default_learner(model)
        _apply_settings([estimator], settings)
        return estimator
    estimators = [_new_learner(name, task) for name in learners]
    _apply_settings(estimators, settings)
    # Only bagwood's own trees take categories and missing values as they are.
    prepared = PreparedClassifier if task == "classification" else PreparedRegressor
    estimators = [
        estimator if name in METHODS else prepared(estimator)
        for name, estimator in zip(learners, estimators, strict=True)
    ]
    return estimators if len(estimators) > 1 else estimators[0]


def default_learner(model: "Model[Any]") -> Any:
    from sklearn.base import clone

    from bagwood.models.access import member_templates

    return clone(member_templates(model)[0])


def _new_learner(name: str, task: Task | None) -> Any:
    from bagwood.workflows.preprocessed_learners import plain_learner

    _require_task("--learner", name, task)
    return _new_estimator(name, task) if name in METHODS else plain_learner(name, task == "classification")


def _apply_settings(estimators: Sequence[Any], settings: Mapping[str, Any]) -> None:
    """Each setting goes to those of the estimators that have it."""
    known = {name for estimator in estimators for name in estimator.get_params()}
    owners = " or ".join(type(estimator).__name__ for estimator in estimators)
    _refuse_unknown(settings, known, owners, _LEARNER_PREFIX)
    for estimator in estimators:
        own = estimator.get_params()
        estimator.set_params(**{name: value for name, value in settings.items() if name in own})


def _refuse_unknown(
    settings: Mapping[str, Any], known: Collection[str], owner: str, prefix: str = ""
) -> None:
    for name in settings:
        if name in known:
            continue
        similar = [quoted(prefix + match) for match in difflib.get_close_matches(name, known)]
        hint = f"Did you mean {' or '.join(similar)}?" if similar else f"It has {listed(sorted(known), 30)}."
        if "estimator" in known:
            hint += f" For an argument of its learner, write {_LEARNER_PREFIX}{name}."
        raise ValueError(f"--set names {quoted(prefix + name)}, which is no argument of {owner}. {hint}")
