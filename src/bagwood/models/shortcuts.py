"""What is known of scikit-learn's own learners, and lets a bag spare each the same checks and conversions.

None of it changes an answer. Only exact classes count, since a subclass may read its table in its own way.
"""

import copy
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from bagwood.runtime.compiling import Array
from bagwood.tables.sources import open_table

_READ_ONLY_NUMBERS = tuple(
    f"sklearn.{family}"
    for family in (
        "discriminant_analysis",
        "linear_model",
        "naive_bayes",
        "neighbors",
        "neural_network",
        "svm",
        "tree",
    )
)
_LINEAR_CLASSIFIERS = {"LinearSVC", "LogisticRegression", "Perceptron", "SGDClassifier"}
_LINEAR_REGRESSORS = {"ElasticNet", "HuberRegressor", "Lasso", "LinearRegression", "LinearSVR", "Ridge"}
_LIBSVM = {"SVC", "SVR", "NuSVC", "NuSVR"}
_TREES = {"DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier", "ExtraTreeRegressor"}
# With fewer, a fit is mostly Python, and threads only get in each other's way.
_ROWS_FOR_THREADS = 500


def _known_name(estimator: Any) -> str | None:
    kind = type(estimator)
    return kind.__name__ if kind.__module__.startswith(_READ_ONLY_NUMBERS) else None


def reads_only_numbers(estimator: Any) -> bool:
    """Whether it would turn a frame into an array at once. A user's kernel or inner estimator might not."""
    return bool(_known_name(estimator)) and not any(
        callable(value) or hasattr(value, "fit") for value in vars(estimator).values()
    )


def as_numbers(X: Any) -> Any:
    """A frame of numbers as the array that each member would make of it. Any other table stays as it is."""
    if isinstance(X, np.ndarray) or issparse(X) or set(open_table(X).kinds()) != {"number"}:
        return X
    return check_array(X, order="C", ensure_all_finite=False)


def for_table(member: Any, X: Any) -> Any:
    """The member, or a view of it that will not miss the names which `as_numbers` took away."""
    if type(X) is np.ndarray and _known_name(member) and "feature_names_in_" in vars(member):
        member = copy.copy(member)
        del member.feature_names_in_
    return member


def quick_labels(classes: Array | None) -> Array | None:
    """Each member sorts its labels several times, and NumPy sorts its own text far faster than Python's."""
    if classes is None or classes.dtype != object:
        return classes
    text = classes.astype(str)
    return text if text.tolist() == classes.tolist() else classes


def frees_the_gil(estimator: Any, n_rows: int) -> bool:
    """Whether its fits can share threads. For its probabilities libsvm draws from one global generator."""
    name = _known_name(estimator)
    is_safe = name in _TREES or (
        name in _LIBSVM and getattr(estimator, "probability", None) in (False, "deprecated")
    )
    return is_safe and n_rows >= _ROWS_FOR_THREADS and reads_only_numbers(estimator)


def is_plain_array(X: Any) -> bool:
    """Whether a linear model's checks would pass it on as it is."""
    return (
        type(X) is np.ndarray
        and X.dtype in (np.float64, np.float32)
        and len(X) > 0
        and bool(np.isfinite(X).all())
    )


def is_linear(member: Any, hard_votes: bool) -> bool:
    """Whether `linear_prediction` gives all that the bag wants of it."""
    name = _known_name(member)
    is_enough = name in _LINEAR_REGRESSORS or (hard_votes and name in _LINEAR_CLASSIFIERS)
    return is_enough and type(member.coef_) is np.ndarray


def linear_prediction(member: Any, X: Array) -> Array:
    """`member.predict(X)` for a plain array. On a small table its checks take thirty times as long."""
    scores = X @ member.coef_.T + member.intercept_
    if not hasattr(member, "classes_"):
        return scores
    return member.classes_[
        scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.intp)
    ]
