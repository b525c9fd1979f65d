"""Check the estimators' arguments, each against the values that it may take."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

# A bag larger than this many times the table changes nothing but the time that it takes.
MAX_DRAWS_FOR_A_ROW = 100


class Allowed(NamedTuple):
    """The values that an argument may take, as a test and in words."""

    test: Callable[[Any], Any]
    words: str

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(lambda value: self.test(value) or other.test(value), f"{self.words}, or {other.words}")


def is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def one_of(*choices: str | None) -> Allowed:
    return Allowed(
        lambda value: isinstance(value, str | None) and value in choices, " or ".join(map(repr, choices))
    )


def whole_from(least: int) -> Allowed:
    return Allowed(
        lambda value: is_whole(value) and least <= value < 2**63, f"a whole number of at least {least}"
    )


def fraction(most: float = 1.0) -> Allowed:
    return Allowed(
        lambda value: isinstance(value, float | np.floating) and 0 < value <= most,
        f"a fraction above 0 and up to {most}",
    )


def number_between(least: float, most: float) -> Allowed:
    return Allowed(
        lambda value: isinstance(value, numbers.Real) and least <= float(value) <= most,
        f"a number from {least} to {most}",
    )


def _are_dicts(value: Any) -> bool:
    return all(isinstance(item, Mapping) for item in (value if isinstance(value, list) else [value]))


BOOLEAN = Allowed(lambda value: isinstance(value, bool | np.bool_), "True or False")
NONE = one_of(None)

ARGUMENTS = {
    "n_estimators": whole_from(1),
    "splitter": one_of("best", "random"),
    "max_features": one_of("sqrt", "log2", "third", None) | whole_from(1) | fraction(),
    "feature_sampling": one_of("node", "tree"),
    "max_depth": NONE | whole_from(1),
    "min_samples_split": whole_from(2) | fraction(),
    "min_samples_leaf": whole_from(1) | fraction(),
    "min_weight_fraction_leaf": number_between(0, 0.5),
    "max_leaf_nodes": NONE | whole_from(2),
    "min_impurity_decrease": number_between(0, math.inf),
    "ccp_alpha": number_between(0, math.inf),
    "bootstrap": BOOLEAN,
    "bootstrap_features": BOOLEAN,
    "warm_start": BOOLEAN,
    "max_samples": NONE | whole_from(1) | fraction(MAX_DRAWS_FOR_A_ROW),
    "oob_score": one_of("auto")
    | BOOLEAN
    | Allowed(callable, "a function of the targets and the predictions"),
    "class_weight": one_of(None, "balanced", "balanced_subsample")
    | Allowed(_are_dicts, "a dict from class to weight, or a list with one for each output"),
    "voting": one_of("soft", "hard"),
    "n_jobs": NONE | Allowed(lambda value: is_whole(value) and value != 0, "a whole number other than 0"),
    "random_state": NONE
    | whole_from(0)
    | Allowed(
        lambda value: isinstance(value, np.random.RandomState | np.random.Generator), "a NumPy generator"
    ),
    "verbose": BOOLEAN | whole_from(0),
}


def check_argument(name: str, value: Any, allowed: Allowed) -> None:
    if not allowed.test(value):
        raise ValueError(f"{name} must be {allowed.words}, but is {value!r}.")


def check_arguments(estimator: Any, /, **own: Allowed) -> None:
    """Check those of the usual arguments that an estimator has, and those that are its `own`."""
    for name, allowed in (ARGUMENTS | own).items():
        if name in vars(estimator):
            check_argument(name, getattr(estimator, name), allowed)
