"""From the words of `--method`, `--learner`, `--trees` and `--set` to an estimator."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import bagwood
from bagwood.cli.terminal import notice, shows_progress
from bagwood.tables.files.options import listed, quoted


class Method(NamedTuple):
    family: str  # how the names of its classes begin
    title: str
    member: str | None  # what `--trees` counts


METHODS = {
    "forest": Method("RandomForest", "Random forest", "tree"),
    "tuned": Method("TunedForest", "Tuned forest", "tree"),
    "extra-trees": Method("ExtraTrees", "Extra-trees forest", "tree"),
    "bagging": Method("Bagging", "Bag", "member"),
    "cart": Method("DecisionTree", "CART tree", None),
    "id3": Method("ID3", "ID3 tree", None),
    "c45": Method("C45", "C4.5 tree", None),
    "adaboost": Method("AdaBoost", "AdaBoost", "round"),
    "boosting": Method("GradientBoosting", "Gradient boosting", "round"),
}
LEARNERS = "cart", "id3", "c45", "logistic", "svm", "mlp"

_ONLY_FOR_CLASSES = "id3", "c45", "logistic"
_TO_LEARNER = "estimator__"
# Each of these takes hundreds of times as long as a tree. With 30 members nearly every row is left out once.
_SLOW_LEARNERS, _SLOW_MEMBERS = {"svm", "mlp"}, 30


def choose_method(method: str | None, learners: Sequence[str], is_saved: bool) -> str:
    """Refuse what the options alone show to be impossible."""
    method = method or ("bagging" if learners else "forest")
    if learners and method != "bagging":
        raise ValueError(f"--learner goes with --method bagging, not with --method {method}.")
    if is_saved and (foreign := [name for name in learners if name not in METHODS]):
        raise ValueError(
            f"A bag of {foreign[0]} members cannot be saved, since a model file holds only trees. Leave out "
            "--model, or use --learner cart, id3 or c45."
        )
    return method


def new_model(
    method: str,
    task: str | None,
    trees: int | None,
    seed: int,
    jobs: int | None,
    settings: Mapping[str, Any] | None = None,
    learners: Sequence[str] = (),
) -> Any:
    _require_task(f"--method {method}", method, task)
    model, own = _new_estimator(method, task), dict(settings or {})
    if hasattr(model, "estimator"):
        of_learner = {
            name.removeprefix(_TO_LEARNER): own.pop(name)
            for name in list(own)
            if name.startswith(_TO_LEARNER)
        }
        if learners or of_learner:
            model.estimator = _new_members(model, learners, task, of_learner)
    if trees and not METHODS[method].member:
        notice(f"--method {method} grows one tree, so --trees has no effect.")
    return configure(
        model, trees or (_SLOW_MEMBERS if _SLOW_LEARNERS & set(learners) else None), seed, jobs, own
    )


def configure(model: Any, trees: int | None, seed: int, jobs: int | None, settings: Mapping[str, Any]) -> Any:
    known = model.get_params(deep=False)
    _refuse_unknown(settings, known, type(model).__name__, "")
    usual = {"n_estimators": trees, "random_state": seed, "n_jobs": jobs, "verbose": shows_progress() or None}
    model.set_params(**{name: value for name, value in usual.items() if name in known and value is not None})
    model.set_params(**settings)._check_arguments()
    return model


def _require_task(option: str, name: str, task: str | None) -> None:
    if name in _ONLY_FOR_CLASSES and task != "classification":
        raise ValueError(
            f"{option} predicts only classes, but the task is regression. Choose another, or give --task "
            "classification."
        )


def _new_estimator(method: str, task: str | None) -> Any:
    return getattr(
        bagwood, METHODS[method].family + ("Classifier" if task == "classification" else "Regressor")
    )()


def _new_members(model: Any, learners: Sequence[str], task: str | None, settings: Mapping[str, Any]) -> Any:
    """Each setting goes to those of the learners that have it."""
    from sklearn.base import clone

    from bagwood.workflows.preprocessed_learners import PreparedClassifier, PreparedRegressor, plain_learner

    classify = task == "classification"
    for name in learners:
        _require_task(f"--learner {name}", name, task)
    members = [
        _new_estimator(name, task) if name in METHODS else plain_learner(name, classify) for name in learners
    ] or [clone(model._template) if hasattr(model, "_template") else _new_estimator("cart", task)]
    known = {name for member in members for name in member.get_params()}
    _refuse_unknown(settings, known, " or ".join(type(member).__name__ for member in members), _TO_LEARNER)
    for place, member in enumerate(members):
        member.set_params(**{name: value for name, value in settings.items() if name in member.get_params()})
        if learners and learners[place] not in METHODS:
            members[place] = (PreparedClassifier if classify else PreparedRegressor)(member)
    return members if len(members) > 1 else members[0]


def _refuse_unknown(settings: Mapping[str, Any], known: Collection[str], owner: str, prefix: str) -> None:
    for name in settings:
        if name not in known:
            near = [prefix + match for match in difflib.get_close_matches(name, known)]
            hint = (
                f"Did you mean {' or '.join(map(quoted, near))}?"
                if near
                else f"It has {listed(sorted(known), 30)}."
            )
            if "estimator" in known:
                hint += f" For an argument of its learner, write {_TO_LEARNER}{name}."
            raise ValueError(f"--set names {quoted(prefix + name)}, which is no argument of {owner}. {hint}")
