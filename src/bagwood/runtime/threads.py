"""The thread runner: short tasks for kernels that release the GIL."""

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import joblib
import numba
import numpy as np

Task = TypeVar("Task")
Result = TypeVar("Result")

# Work is counted in steps of about a nanosecond. A thread must earn the cost of starting it.
_WORK_FOR_A_THREAD = 700_000
# Past this much work the caller's thread only waits, so that it notices Ctrl-C.
_LONG_WORK = 100_000_000


def usable_cores() -> int:
    """The cores left to this process by its affinity, its container and joblib."""
    return int(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS))


def count_threads(n_jobs: int | None, work: float = _LONG_WORK * 1e3) -> int:
    """The threads to use. As in joblib, -1 is every core and -2 all but one."""
    worthwhile = int(work // _WORK_FOR_A_THREAD)
    if worthwhile < 2:
        return 1
    if n_jobs is None or n_jobs < 0:
        n_jobs = max(1, usable_cores() + 1 + (n_jobs or -1))
    return min(n_jobs, worthwhile)


def spans(length: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into even pieces of at most `size`, as (start, stop)."""
    pieces = -(-length // max(1, size))
    return [(length * i // pieces, length * (i + 1) // pieces) for i in range(pieces)]


def per_thread(make: Callable[[], Result]) -> Callable[[], Result]:
    """Wrap `make` so that each thread calls it once and then keeps the result."""
    local = threading.local()

    def get() -> Result:
        if not hasattr(local, "value"):
            local.value = make()
        return local.value

    return get


def new_stop_flag() -> Any:
    """A one-item array that the runner sets when it gives up. A long kernel polls it."""
    return np.zeros(1, np.uint8)


def run_tasks(
    run: Callable[[Task], Result],
    tasks: Sequence[Task],
    n_jobs: int | None,
    work: float,
    stop: Any = None,
    worst_work: float = 0,
) -> list[Result]:
    """Run every task, and give the results in the tasks' order whichever thread ran them.

    The threads live only as long as the call, so a forked child inherits no broken pool.
    `worst_work` is that of one task on an unlucky table, if it could be far more than expected.
    """
    threads = min(count_threads(n_jobs, work), len(tasks))
    caller_works = max(work, worst_work) < _LONG_WORK
    if not tasks or (threads == 1 and caller_works):
        return [run(task) for task in tasks]
    stop = new_stop_flag() if stop is None else stop
    results: list[Any] = [None] * len(tasks)
    tickets = itertools.count()

    def take_tasks() -> None:
        while (ticket := next(tickets)) < len(tasks) and not stop[0]:
            results[ticket] = run(tasks[ticket])

    with ThreadPoolExecutor(threads, thread_name_prefix="bagwood") as pool:
        try:
            pending = {pool.submit(take_tasks) for _ in range(threads - caller_works)}
            if caller_works:
                take_tasks()
            while pending:
                # An endless wait cannot be interrupted on Windows.
                done, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in done:
                    future.result()
        except BaseException:
            stop[0] = 1
            raise
    return results
