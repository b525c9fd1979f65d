"""bagwood's forest as processors with narrower vectors would run it, each in a process of its own."""

import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from llvmlite import binding

from benchmarks.measuring import Reported, seconds
from benchmarks.peers import Estimator

# By name: the feature that this machine must have, and the processor and features to compile for.
_TARGETS = {
    "AVX-512": ("avx512vl", None, None),
    "AVX2": ("avx2", "haswell", "+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt"),
    "128 bits": ("sse4.2", "nehalem", "+sse4.2,+popcnt"),
}
# The forest of a worker process.
_held: dict[str, Estimator] = {}


def available_widths() -> list[str]:
    features = binding.get_host_cpu_features()
    return [name for name, (needed, _, _) in _TARGETS.items() if features.get(needed)] or ["native"]


@functools.cache
def _worker(width: str) -> ProcessPoolExecutor:
    _, processor, features = _TARGETS.get(width, (None, None, None))
    settings = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features} if processor else {}
    worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with mock.patch.dict(os.environ, settings):
        worker.submit(int).result()  # The process starts with its first task.
    return worker


def _create(settings: tuple, arguments: dict) -> None:
    _held["forest"] = Estimator("bagwood", *settings, **arguments)


def _time(method: str, *data: object) -> float:
    return seconds(lambda: getattr(_held["forest"], method)(*data))


def _answers(X):
    return _held["forest"].answers(X)


class ForestOn:
    """An `Estimator` for one width of vectors. It is timed in its process, so moving data is not counted."""

    def __init__(self, width: str, *settings: object, **arguments: object) -> None:
        self._submit = _worker(width).submit
        self._submit(_create, settings, arguments).result()

    def fit(self, X, y):
        return Reported(self._submit(_time, "fit", X, y).result())

    def predict(self, X):
        return Reported(self._submit(_time, "predict", X).result())

    def answers(self, X):
        return self._submit(_answers, X).result()
