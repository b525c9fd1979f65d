"""What a new process pays: compiling after an install, and starting up ever after."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import print_table, race, seconds
from benchmarks.tables import Tables

TABLE = "import numpy as np; X = np.random.default_rng(0).normal(size=(1000, 5)); "
FOREST = "RandomForestClassifier(100).fit(X, X[:, 0] + X[:, 1] > 0)"
SMALL_JOB = TABLE + "from {} import RandomForestClassifier; " + FOREST + ".predict(X)"
SAVE = (
    TABLE + "import sys; from bagwood import RandomForestClassifier, save; save(" + FOREST + ", sys.argv[1])"
)
LOAD = TABLE + "import sys, bagwood; bagwood.load(sys.argv[1]).predict(X)"
PENGUINS = Path(__file__).parents[3] / "examples" / "penguins.csv"


def _python(words: list[str], cache: str) -> None:
    # As after `pip install`, modules are read as bytecode.
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, *words], env=environment, check=True, capture_output=True)


def _times(job: str, words: list[str], peer: list[str] | None = None) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as cache:
        first = seconds(lambda: _python(words, cache))
        contestants = {"later, s": lambda: _python(words, cache)}
        if peer:
            contestants["scikit-learn, s"] = lambda: _python(peer, cache)
        times = race(contestants, turns=5)
    return {"job": job, "first run, s": first, "compiling, s": first - times["later, s"]} | times


def run(_: Tables) -> None:
    demo = ["-m", "bagwood", "fit", str(PENGUINS), "--target", "species"]
    ours, peer = (["-c", SMALL_JOB.format(module)] for module in ("bagwood", "sklearn.ensemble"))
    with tempfile.TemporaryDirectory() as folder:
        model = str(Path(folder, "forest.bagwood"))
        _python(["-c", SAVE, model], cache=folder)
        rows = [
            _times("`make demo`", demo),
            _times("a small fit and prediction", ours, peer),
            _times("loading that model and predicting", ["-c", LOAD, model]),
        ]
    print_table(rows)
