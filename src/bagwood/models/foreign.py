"""Use an estimator from another library as a member: seed it, fit it, and line up its answers."""

import functools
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
_TASKS_FOR_A_WORKER = 4
_workers_have_started = False


def seed_arguments(template: Any) -> list[str]:
    """The names of its `random_state`, and of those of the steps inside it."""
    return sorted(name for name in template.get_params() if name.split("__")[-1] == "random_state")


def seeded_clone(template: Any, seeds: Sequence[int]) -> Any:
    return clone(template).set_params(**dict(zip(seed_arguments(template), seeds, strict=False)))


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


def _run_on_one_thread(run: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    """Threaded linear algebra sums in another order, and the bits must not depend on where a task ran."""
    with _numeric_libraries().limit(limits=1):
        return [run(task) for task in tasks]


def run_in_workers(
    run: Callable[[Any], Any], tasks: Sequence[Any], n_jobs: int | None, advance: Callable[[int], None]
) -> list[Any]:
    """Run tasks that may hold the GIL. They go to joblib once the first show that it will pay."""
    global _workers_have_started
    results: list[Any] = []
    n_workers, start = count_threads(n_jobs), time.perf_counter()
    are_wanted = _workers_have_started or n_jobs is not None
    while len(results) < len(tasks):
        results += _run_on_one_thread(run, tasks[len(results) : len(results) + 1])
        advance(1)
        still_to_take = (time.perf_counter() - start) / len(results) * (len(tasks) - len(results))
        if n_workers > 1 and still_to_take > (
            _SECONDS_FOR_RUNNING_WORKERS if are_wanted else _SECONDS_FOR_NEW_WORKERS
        ):
            _workers_have_started, rest = True, tasks[len(results) :]
            size = -(-len(rest) // (n_workers * _TASKS_FOR_A_WORKER))
            calls = (
                joblib.delayed(_run_on_one_thread)(run, rest[slice(*span)]) for span in spans(len(rest), size)
            )
            for batch in joblib.Parallel(n_workers, return_as="generator")(calls):
                results += batch
                advance(len(batch))
    return results
