"""The first fit with an empty cache, and the same fit in a later process."""

import os
import subprocess
import sys
import tempfile

from benchmarks.measuring import print_table
from benchmarks.tables import Tables

FIT = """
import time, numpy as np
from bagwood import RandomForestClassifier
X = np.random.default_rng(0).normal(size=(1000, 5))
start = time.perf_counter()
RandomForestClassifier().fit(X, X[:, 0] > 0)
print(time.perf_counter() - start)
"""


def run(_: Tables) -> None:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        first, later = (
            float(subprocess.check_output([sys.executable, "-c", FIT], env=environment)) for _ in range(2)
        )
    print_table([{"first fit, s": first, "in a later process, s": later}])
