"""What is known of scikit-learn's own learners, and lets a bag spare each the same checks and conversions.

None of it changes a prediction. Only exact classes count, since a subclass may read its table in its own way.
"""

import copy
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.utils import check_array

from bagwood.runtime.arrays import Array
from bagwood.tables.sources import open_table

_NUMERIC_FAMILIES = {
    "discriminant_analysis",
    "linear_model",
    "naive_bayes",
    "neighbors",
    "neural_network",
    "svm",
    "tree",
}
_NUMERIC_STEPS = {
    "MaxAbsScaler",
    "MinMaxScaler",
    "Normalizer",
    "PCA",
    "PolynomialFeatures",
    "RobustScaler",
    "SimpleImputer",
    "StandardScaler",
}
_LIBSVM = {"SVC", "SVR", "NuSVC", "NuSVR"}
_TREES = {"DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier", "ExtraTreeRegressor"}
# With fewer, a fit is mostly Python, and threads only get in each other's way.
_ROWS_FOR_THREADS = 500
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def _known_name(estimator: Any) -> str | None:
    return type(estimator).__name__ if type(estimator).__module__.startswith("sklearn.") else None


def _is_numeric(estimator: Any) -> bool:
    name = _known_name(estimator)
    return bool(name) and (
        name in _NUMERIC_STEPS or type(estimator).__module__.split(".")[1] in _NUMERIC_FAMILIES
    )


def _steps(estimator: Any) -> list[Any]:
    return [step for _, step in estimator.steps] if _known_name(estimator) == "Pipeline" else [estimator]


def reads_only_numbers(template: Any) -> bool:
    """Whether it would turn a frame into an array at once. A user's kernel or inner estimator might not."""
    return get_config()["transform_output"] == "default" and all(
        _is_numeric(step)
        and "_sklearn_output_config" not in vars(step)
        and not any(callable(value) or hasattr(value, "fit") for value in vars(step).values())
        for step in _steps(template)
    )


def has_only_numbers(X: Any) -> bool:
    return isinstance(X, np.ndarray) or issparse(X) or set(open_table(X).kinds()) == {"number"}


def as_numbers(X: Any) -> Any:
    """A frame as the array that each member would make of it."""
    if isinstance(X, np.ndarray) or issparse(X):
        return X
    numbers = np.asarray(X)
    if numbers.dtype.kind != "f":
        numbers = check_array(X, ensure_all_finite=False)
    return np.ascontiguousarray(numbers)


def with_feature_names(member: Any, names: Array) -> Any:
    """A copy of a member that was fitted on `as_numbers` of a frame, which takes that frame too."""
    first = copy.copy(_steps(member)[0])
    first.feature_names_in_ = names
    if _known_name(member) != "Pipeline":
        return first
    return copy.copy(member).set_params(steps=[(member.steps[0][0], first), *member.steps[1:]])


def drop_feature_names(member: Any) -> Any:
    vars(_steps(member)[0]).pop("feature_names_in_", None)
    return member


def quick_labels(classes: Array | None) -> Array | None:
    """Each member sorts its labels several times, and NumPy sorts its own text far faster than Python's."""
    if classes is None or classes.dtype != object:
        return classes
    text = classes.astype(str)
    return text if text.tolist() == classes.tolist() else classes


def frees_the_gil(template: Any, n_rows: int) -> bool:
    """Whether its fits can share threads. For its probabilities libsvm draws from one global generator."""
    name = _known_name(template)
    is_safe = name in _TREES or (name in _LIBSVM and getattr(template, "probability", None) is not True)
    return is_safe and n_rows >= _ROWS_FOR_THREADS and reads_only_numbers(template)


def _is_floats(X: Any) -> bool:
    return type(X) is np.ndarray and X.dtype in (np.float64, np.float32) and X.ndim == 2 and X.size > 0


def is_checked_for(templates: list[Any], X: Any) -> bool:
    """Whether X is sure to pass every member's check of its values, and goes to no step after that."""
    if not (_is_floats(X) and all(map(_is_numeric, templates))):
        return False
    return bool(-_LARGEST_FLOAT32 < X.min() <= X.max() < _LARGEST_FLOAT32)


def is_tree(member: Any) -> bool:
    """Such a one takes `check_input=False`, with float32."""
    return _known_name(member) in _TREES
