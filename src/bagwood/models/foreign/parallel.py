"""Fit many members from another library at once: on threads, or in joblib's worker processes."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import joblib
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from bagwood.runtime.threads import count_threads, run_tasks, spans

# Worker processes take a few seconds to start, and some time to be handed a table once they have.
_SECONDS_FOR_NEW_WORKERS, _SECONDS_FOR_RUNNING_WORKERS = 4.0, 0.1
_SECONDS_FOR_A_BATCH = 1.0
_WORK_FOR_A_FIT = 10_000_000
_workers_have_started = False


@functools.cache
def _numeric_libraries() -> Any:
    return ThreadpoolController()


def one_thread() -> Any:
    """Threaded linear algebra sums in another order, and the bits must not depend on where a task ran."""
    return _numeric_libraries().limit(limits=1)


def _run_batch(run: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    with one_thread():
        return [run(task) for task in tasks]


def run_on_threads(
    run: Callable[[Any], Any], tasks: Sequence[Any], n_jobs: int | None, advance: Callable[[int], None]
) -> list[Any]:
    """Run tasks that let go of the GIL. No process is started, and no table is copied."""
    settings = get_config()  # scikit-learn keeps them by thread.

    def run_one(place: int) -> Any:
        with config_context(**settings):
            result = run(tasks[place])
        advance(1)
        return result

    with one_thread():
        return run_tasks(run_one, range(len(tasks)), n_jobs, _WORK_FOR_A_FIT * len(tasks))


def run_in_workers(
    run: Callable[[Any], Any], tasks: Sequence[Any], n_jobs: int | None, advance: Callable[[int], None]
) -> list[Any]:
    """Run tasks that may hold the GIL. They go to joblib once the first show that it will pay."""
    global _workers_have_started
    results: list[Any] = []
    n_workers, start, still_to_take = count_threads(n_jobs), time.perf_counter(), 0.0
    are_wanted = _workers_have_started or n_jobs is not None
    patience = _SECONDS_FOR_RUNNING_WORKERS if are_wanted else _SECONDS_FOR_NEW_WORKERS
    with one_thread():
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
