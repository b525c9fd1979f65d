"""What a new process pays: compiling after an install, and starting up ever after."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import print_table, race, seconds
from benchmarks.tables import Tables

SMALL_JOB = """
import numpy as np
from {} import RandomForestClassifier
X = np.random.default_rng(0).normal(size=(1000, 5))
RandomForestClassifier(100).fit(X, X[:, 0] + X[:, 1] > 0).predict(X)
"""
PENGUINS = Path(__file__).parents[3] / "examples" / "penguins.csv"
JOBS = {
    "`make demo`": ["-m", "bagwood", "fit", str(PENGUINS), "--target", "species"],
    "a small fit and prediction": ["-c", SMALL_JOB.format("bagwood")],
}


def _python(words: list[str], cache: str) -> None:
    # As after `pip install`, modules are read as bytecode.
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, *words], env=environment, check=True, capture_output=True)


def _times(job: str, words: list[str], peer: list[str] | None) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as cache:
        first = seconds(lambda: _python(words, cache))
        contestants = {"later, s": lambda: _python(words, cache)}
        if peer:
            contestants["scikit-learn, s"] = lambda: _python(peer, cache)
        times = race(contestants, turns=5)
    return {"job": job, "first run, s": first, "compiling, s": first - times["later, s"]} | times


def run(_: Tables) -> None:
    peers = None, ["-c", SMALL_JOB.format("sklearn.ensemble")]
    print_table([_times(*job, peer) for job, peer in zip(JOBS.items(), peers, strict=True)])
