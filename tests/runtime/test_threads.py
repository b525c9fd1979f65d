import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numba
import numpy as np
import pytest
from samples import numbers, small

from bagwood import RandomForestRegressor
from bagwood.runtime.threads import count_threads, run_tasks, spans


@pytest.mark.parametrize("work", [1e7, 1e12])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_n_jobs_threads_run_and_results_keep_their_order(n_jobs, work):
    def run(task):
        time.sleep(0.01)
        return task, threading.get_ident()

    tasks, threads = zip(*run_tasks(run, range(12), n_jobs, work), strict=True)
    assert tasks == tuple(range(12))
    assert len(set(threads)) == n_jobs


def test_a_failure_stops_the_other_tasks():
    started = []

    def run(task):
        started.append(task)
        time.sleep(0.01)
        return 1 / task

    with pytest.raises(ZeroDivisionError):
        run_tasks(run, range(1000), 2, 1e12)
    assert len(started) < 500


@pytest.mark.parametrize(
    ("quota", "numba_threads", "n_jobs", "expected"),
    [(3, 16, None, 3), (16, 4, None, 4), (8, 8, -1, 8), (8, 8, -2, 7), (2, 2, 7, 7)],
)
def test_threads_follow_the_quota_and_joblib(monkeypatch, quota, numba_threads, n_jobs, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: quota)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", numba_threads)
    assert count_threads(n_jobs, 1e12) == expected
    assert count_threads(n_jobs, 100) == 1


def test_spans_cover_the_range_evenly():
    assert spans(10, 4) == [(0, 3), (3, 6), (6, 10)]


def test_eight_threads_can_predict_at_once():
    X, y = numbers(4000)
    forest = small(RandomForestRegressor).fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda start: forest.predict(X[start:]), range(32)))
    for start, result in enumerate(results):
        np.testing.assert_array_equal(result, results[0][start:])
