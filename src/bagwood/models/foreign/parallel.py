"""Fit many members from another library at once: on threads, or in joblib's worker processes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import joblib
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from bagwood.runtime.threads import count_threads, run_tasks, spans

# Enough that the workers finish together and the progress bar moves, and few enough that each is handed
# the table only a few times.
_BATCHES_FOR_A_WORKER = 4
_WORK_FOR_A_FIT = 10_000_000


@functools.cache
def _numeric_libraries() -> Any:
    return ThreadpoolController()


def one_thread() -> Any:
    """Threaded linear algebra sums in another order, and the bits must not depend on where a task ran."""
    return _numeric_libraries().limit(limits=1)


def _run_batch(
    run: Callable[[Any], Any], tasks: Sequence[Any], advance: Callable[[int], None] = lambda n_done: None
) -> list[Any]:
    results = []
    with one_thread():
        for task in tasks:
            results.append(run(task))
            advance(1)
    return results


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
    """Run tasks that may hold the GIL.

    Worker processes take seconds to start, and each holds a copy of the table. So they are used only where
    `n_jobs` asks for them.
    """
    n_workers = 1 if n_jobs is None else min(count_threads(n_jobs), len(tasks))
    if n_workers == 1:
        return _run_batch(run, tasks, advance)
    batch_size = math.ceil(len(tasks) / (n_workers * _BATCHES_FOR_A_WORKER))
    calls = (
        joblib.delayed(_run_batch)(run, tasks[start:stop]) for start, stop in spans(len(tasks), batch_size)
    )
    results: list[Any] = []
    for batch in joblib.Parallel(n_workers, return_as="generator", batch_size=1)(calls):
        results += batch
        advance(len(batch))
    return results
