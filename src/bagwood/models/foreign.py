"""Use an estimator from another library as a member: seed it, fit it, and line up its answers."""

import copy
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from threadpoolctl import ThreadpoolController

from bagwood.runtime.compiling import Array
from bagwood.runtime.threads import count_threads, spans
from bagwood.tables.training import read_numbers

# Worker processes take a few seconds to start, and some time to be handed a table once they have.
_SECONDS_FOR_NEW_WORKERS, _SECONDS_FOR_RUNNING_WORKERS = 4.0, 0.1
_SECONDS_FOR_A_BATCH = 1.0
_workers_have_started = False


class Copier:
    """Makes seeded copies of an estimator. `clone` and `set_params` can cost as much as a small fit."""

    def __init__(self, template: Any) -> None:
        self._template = clone(template)
        # Its own `random_state`, and those of the steps inside it.
        self._seeded = sorted(
            name for name in template.get_params() if name.split("__")[-1] == "random_state"
        )
        self.n_seeds = len(self._seeded)

    def copy(self, seeds: Sequence[int]) -> Any:
        member = copy.deepcopy(self._template)
        for name, seed in zip(self._seeded, seeds, strict=True):
            if name == "random_state":
                member.random_state = seed
            else:
                member.set_params(**{name: seed})
        return member


def drop_absent_class_weights(member: Any, present: Array) -> None:
    """scikit-learn refuses a weight for a class that the member's bag missed."""
    for name, weights in member.get_params().items():
        if name.split("__")[-1] == "class_weight" and isinstance(weights, dict):
            member.set_params(**{name: {label: weights.get(label, 1.0) for label in present.tolist()}})


def class_positions(labels: Array, classes: Array, member: Any) -> Array:
    positions = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
    if (strays := labels[classes[positions] != labels]).size:
        raise ValueError(
            f"The prediction of {type(member).__name__} holds {strays[0]}, which is not a class. estimator "
            "must be a classifier."
        )
    return positions


def estimator_verdicts(member: Any, X: Any, classes: Array | None, /, **params: Any) -> Array:
    """For each row a number, or the position of a class."""
    predictions = np.ravel(member.predict(X, **params))
    if classes is None:
        return read_numbers(predictions, len(predictions), f"The prediction of {type(member).__name__}")
    return class_positions(predictions, classes, member)


def estimator_answers(member: Any, X: Any, classes: Array | None, hard: bool, /, **params: Any) -> Array:
    """Numbers, or a share for each of `classes`, also for those that the member's bag missed."""
    if classes is None:
        numbers = estimator_verdicts(member, X, None, **params)
        n_rows = X.shape[0]
        return numbers if len(numbers) == n_rows else numbers.reshape(n_rows, -1)
    if hard:
        return one_vote_each(estimator_verdicts(member, X, classes, **params), len(classes))
    own_shares = member.predict_proba(X, **params)
    shares = np.zeros((len(own_shares), len(classes)))
    shares[:, class_positions(np.asarray(member.classes_), classes, member)] = own_shares
    return shares


def one_vote_each(positions: Array, n_classes: int) -> Array:
    return (positions[:, None] == np.arange(n_classes)).astype(np.float64)


@functools.cache
def _numeric_libraries() -> Any:
    return ThreadpoolController()


def _one_thread() -> Any:
    """Threaded linear algebra sums in another order, and the bits must not depend on where a task ran."""
    return _numeric_libraries().limit(limits=1)


def _run_batch(run: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    with _one_thread():
        return [run(task) for task in tasks]


def run_in_workers(
    run: Callable[[Any], Any], tasks: Sequence[Any], n_jobs: int | None, advance: Callable[[int], None]
) -> list[Any]:
    """Run tasks that may hold the GIL. They go to joblib once the first show that it will pay."""
    global _workers_have_started
    results: list[Any] = []
    n_workers, start, still_to_take = count_threads(n_jobs), time.perf_counter(), 0.0
    are_wanted = _workers_have_started or n_jobs is not None
    patience = _SECONDS_FOR_RUNNING_WORKERS if are_wanted else _SECONDS_FOR_NEW_WORKERS
    with _one_thread():
        while len(results) < len(tasks) and (n_workers == 1 or still_to_take <= patience):
            results.append(run(tasks[len(results)]))
            advance(1)
            still_to_take = (time.perf_counter() - start) / len(results) * (len(tasks) - len(results))
    if n_left := len(tasks) - len(results):
        _workers_have_started, first = True, len(results)
        n_batches = n_workers * math.ceil(still_to_take / n_workers / _SECONDS_FOR_A_BATCH)
        batches = (
            tasks[first + start : first + stop] for start, stop in spans(n_left, -(-n_left // n_batches))
        )
        calls = (joblib.delayed(_run_batch)(run, batch) for batch in batches)
        for batch in joblib.Parallel(n_workers, return_as="generator", batch_size=1)(calls):
            results += batch
            advance(len(batch))
    return results
