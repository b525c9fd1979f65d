import functools

import numpy as np
import pytest

from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.work_stealing import claim_task, finish_task, post_tasks, run_team


@kernel
def count_tasks(sizes, step, times_done, board, thread, stop):
    n_done = 0
    while not stop[0]:
        task = claim_task(board, thread)
        if task < 0:
            break
        times_done[step[0], task] += 1
        n_done += 1
        if finish_task(board):
            step[0] += 1
            stop[0] = step[0] == len(sizes)
            if not stop[0]:
                post_tasks(board, sizes[step[0]])
    return n_done


@pytest.mark.parametrize("n_threads", [1, 2, 9])
def test_each_task_of_each_step_is_done_once(n_threads):
    sizes = np.append(1, np.random.default_rng(0).integers(1, 13, size=20_000))
    times_done = np.zeros((len(sizes), 12), np.int64)
    run_team(functools.partial(count_tasks, sizes, np.zeros(1, np.int64), times_done), n_threads, 1e7)
    np.testing.assert_array_equal(times_done, np.arange(12) < sizes[:, None])


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_on_one_thread_releases_the_others(failing):
    with pytest.raises(ZeroDivisionError):
        run_team(lambda board, thread, stop: 0 // (thread != failing), 2, 1e7)
