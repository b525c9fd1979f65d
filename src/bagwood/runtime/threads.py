"""The thread runner: short tasks for kernels that release the GIL.

*Work* is an estimate of time, in nanoseconds on one core. A caller counts what it is about to do, such as
cells to rank or walks of a row down a tree, and multiplies that by a `_WORK_FOR_*` constant of its own.
Work decides how many threads start, how large their tasks are, and who waits for Ctrl-C. It never changes
a result, so an estimate within a factor of two or three will do.

The constants are rough estimates, set by hand. To measure one, make the call once so that it is compiled,
time it with `n_jobs=1` on an input that takes 0.1 s or more, and divide the nanoseconds by the count. To
measure `_WORK_FOR_A_THREAD`, set it to 1 and find the smallest call that is faster with `n_jobs=2` than
with `n_jobs=1`. It is half of that call's work.
"""

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import joblib
import numba
import numpy as np

from bagwood.runtime.arrays import Array

Task = TypeVar("Task")
Result = TypeVar("Result")

# A thread with less work than this saves less time than it takes to start.
_WORK_FOR_A_THREAD = 700_000
# Past this much work the caller's thread only waits, so that it notices Ctrl-C.
_LONG_WORK = 100_000_000
# The default of `count_threads`: so much that only `n_jobs` limits the threads.
_WORK_FOR_EVERY_CORE = 1e11


def usable_cores() -> int:
    """The cores left to this process by its affinity, its container and joblib."""
    return int(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS))


def count_threads(n_jobs: int | None, work: float = _WORK_FOR_EVERY_CORE) -> int:
    """The threads to use. None is every core. As in joblib, so is -1, and -2 is all but one."""
    n_worthwhile = int(work // _WORK_FOR_A_THREAD)
    if n_worthwhile < 2:
        return 1
    if n_jobs is None:
        n_jobs = -1
    if n_jobs < 0:
        n_jobs = max(1, usable_cores() + 1 + n_jobs)
    return min(n_jobs, n_worthwhile)


def spans(length: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into even pieces of at most `size`, as (start, stop)."""
    n_pieces = -(-length // max(1, size))
    return [(length * i // n_pieces, length * (i + 1) // n_pieces) for i in range(n_pieces)]


def per_thread(make: Callable[[], Result]) -> Callable[[], Result]:
    """Wrap `make` so that each thread calls it once and then keeps the result."""
    local = threading.local()

    def get() -> Result:
        if not hasattr(local, "value"):
            local.value = make()
        return local.value

    return get


def new_stop_flag() -> Array:
    """A one-item array that the runner sets when it gives up. A long kernel polls it."""
    return np.zeros(1, np.uint8)


def run_tasks(
    run: Callable[[Task], Result],
    tasks: Sequence[Task],
    n_jobs: int | None,
    work: float,
    stop: Array | None = None,
    worst_work: float = 0,
) -> list[Result]:
    """Run every task, and give the results in the tasks' order whichever thread ran them.

    The threads live only as long as the call, so a forked child inherits no broken pool.
    `worst_work` is that of one task on an unlucky table, if it could be far more than expected.
    """
    n_threads = min(count_threads(n_jobs, work), len(tasks))
    caller_works = max(work, worst_work) < _LONG_WORK
    n_started = n_threads - 1 if caller_works else n_threads
    if n_started <= 0:
        return [run(task) for task in tasks]
    if stop is None:
        stop = new_stop_flag()
    results: list[Any] = [None] * len(tasks)
    indices = itertools.count()  # The threads all draw from it, so each task is taken once.

    def take_tasks() -> None:
        for index in indices:
            if index >= len(tasks) or stop[0]:
                return
            results[index] = run(tasks[index])

    with ThreadPoolExecutor(n_started, thread_name_prefix="bagwood") as pool:
        try:
            futures = {pool.submit(take_tasks) for _ in range(n_started)}
            if caller_works:
                take_tasks()
            _wait_for_all(futures)
        except BaseException:
            stop[0] = 1
            raise
    return results


def _wait_for_all(pending: set[Future[None]]) -> None:
    """The first failure is raised at once."""
    while pending:
        # An endless wait cannot be interrupted on Windows.
        done, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
        for future in done:
            future.result()
