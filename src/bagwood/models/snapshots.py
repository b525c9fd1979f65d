"""Let a call read one fit, even while another thread refits the estimator.

A fit is one record, which a refit replaces and never changes. So a shallow copy of the estimator keeps it.
Without that, a call could align its rows for one fit and walk the trees of the next, outside their arrays.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn.base import BaseEstimator

Estimator = TypeVar("Estimator")
Method = TypeVar("Method", bound=Callable[..., Any])


def snapshot(model: Estimator) -> Estimator:
    """A copy with the same arguments and fit. Anything but an estimator is left for the caller to refuse."""
    if not isinstance(model, BaseEstimator):
        return model
    return _shallow_copy(model)


def _shallow_copy(model: Estimator) -> Estimator:
    # `copy.copy` takes as long as predicting a row.
    copy = object.__new__(type(model))
    copy.__dict__ = model.__dict__.copy()
    return copy


def reads_one_fit(method: Method) -> Method:
    """Run a method on a snapshot. A generator keeps the fit that it was called on."""

    @functools.wraps(method)
    def on_snapshot(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return method(_shallow_copy(self), *arguments, **keywords)

    return cast(Method, on_snapshot)
