"""Check the estimators' arguments, and turn them into plain numbers for a given table."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.compiling import Array

# A bag larger than this many times the table changes nothing but the time that it takes.
_MAX_DRAWS_FOR_A_ROW = 100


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
    "max_samples": NONE | whole_from(1) | fraction(_MAX_DRAWS_FOR_A_ROW),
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


def draw_seed(random_state: Any) -> int:
    """A whole number is its own seed. None draws from NumPy's global generator, as in scikit-learn."""
    if is_whole(random_state):
        return int(random_state)
    from sklearn.utils import check_random_state  # Slow to import, and a bootstrap needs nothing else of it.

    generator = (
        random_state if isinstance(random_state, np.random.Generator) else check_random_state(random_state)
    )
    return int.from_bytes(generator.bytes(8), "little") >> 1


def count_features(max_features: Any, n_features: int) -> int:
    if max_features is None or isinstance(max_features, str):
        named = {
            None: n_features,
            "sqrt": math.isqrt(n_features),
            "log2": int(math.log2(n_features)),
            "third": max(5, n_features // 3),
        }
        count = named[max_features]
    else:
        count = int(max_features if is_whole(max_features) else max_features * n_features)
    return min(max(count, 1), n_features)


def count_rows(size: Any, n_rows: int) -> int:
    """A number of rows that may be given as a fraction of them. More than all is as good as all."""
    return min(int(size), n_rows + 1) if is_whole(size) else math.ceil(size * n_rows)


def share_drawn(max_samples: Any, n_rows: int) -> float:
    """A bag's draws for each row."""
    share = 1.0 if max_samples is None else max_samples / n_rows if is_whole(max_samples) else max_samples
    if share > _MAX_DRAWS_FOR_A_ROW:
        raise ValueError(
            f"max_samples is {max_samples}, but the limit is {_MAX_DRAWS_FOR_A_ROW} draws for each of the "
            f"{n_rows} rows."
        )
    return float(share)


def by_output(class_weight: Any, n_outputs: int) -> list[Any]:
    if isinstance(class_weight, str):
        return [class_weight] * n_outputs
    listed = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(listed) != n_outputs:
        raise ValueError(
            f"class_weight must hold a dict for each column of y, but it has {len(listed)} and y has "
            f"{n_outputs}."
        )
    return listed


def weigh_classes(class_weight: Any, classes: Array, target: Array, weights: Array | None) -> Array | None:
    """A weight for each class, the largest being 1."""
    if class_weight is None:
        return None
    [class_weight] = by_output(class_weight, 1)
    if isinstance(class_weight, str):
        totals = np.bincount(target, None if weights is None else weights / weights.max(), len(classes))
        return np.divide(totals[totals > 0].min(), totals, out=np.zeros(len(classes)), where=totals > 0)
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class. But a stray key beside a class with no weight is a slip.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not one of the classes {labels[:20]}.")
    given = [class_weight.get(label, 1.0) for label in labels]
    if not all(
        isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf for weight in given
    ) or not any(given):
        raise ValueError(
            f"class_weight must hold finite weights of zero or more, not all zero, but is {class_weight!r}."
        )
    return np.array(given, np.float64) / float(max(given))
