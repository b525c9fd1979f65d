"""What only another process can show: the cache, forks, signals and joblib's workers."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import joblib
import pytest

import bagwood

pytestmark = pytest.mark.process
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

FIT = """
import numpy as np, bagwood
X = np.random.default_rng(0).normal(size=(3000, 4))
forest = bagwood.RandomForestRegressor(50, random_state=0, n_jobs=2).fit(X, X[:, 0])
"""
# Prints a small kernel's answer, and whether it had to be compiled.
USE_A_KERNEL = """
from bagwood import sampling
rows = sampling.drawn_rows(sampling.plan_bags(0, 5, 1.0, None, None), 0)
print(rows.tolist(), len(sampling._count_rows.stats.cache_misses))
"""


def python(*parts, **environment):
    script = "\n".join(map(textwrap.dedent, parts))
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def install(tmp_path):
    """A copy of the package with nothing compiled."""
    shutil.copytree(
        Path(bagwood.__file__).parent, tmp_path / "bagwood", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path


def test_a_later_process_compiles_nothing():
    python(FIT, "forest.predict(X)")
    recorded = f"""
        from numba.core import event
        with event.install_recorder("numba:compile") as recorder:
            exec({FIT!r})
            forest.predict(X)
        print(len(recorder.buffer))
    """
    assert python(recorded) == "0"


def test_a_kernel_goes_stale_when_one_that_it_calls_changes(install):
    first, second = (python(USE_A_KERNEL, PYTHONPATH=str(install)) for _ in range(2))
    assert (first[-1], second[-1], first[:-1]) == ("1", "0", second[:-1])
    source = install / "bagwood" / "runtime" / "random_bits.py"
    source.write_text(source.read_text().replace("unsigned(27)", "unsigned(9)"))
    assert python(USE_A_KERNEL, PYTHONPATH=str(install))[:-1] != first[:-1]


@POSIX
def test_with_nowhere_to_write_it_compiles_in_memory(install):
    # Even root cannot make a folder where a file stands.
    for folder in [path for path in install.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    nowhere = str(install / "bagwood" / "__pycache__")
    output = python(
        USE_A_KERNEL, PYTHONPATH=str(install), HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR=""
    )
    assert output == python(USE_A_KERNEL)[:-1] + "1"
    assert not list(install.rglob("*.nbc"))


@POSIX
def test_a_forked_child_can_fit():
    child = """
        import multiprocessing
        def refit(_):
            return forest.fit(X, X[:, 0]).oob_error_
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map(refit, [0]) == [forest.oob_error_])
    """
    assert python(FIT, child) == "True"


@POSIX
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_fit_inside_a_tree_and_leaves_the_estimator_as_it_was(n_jobs):
    # Alternating targets make each tree a chain that would take many minutes to grow.
    endless = f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        before, x = forest.oob_error_, np.arange(2e6)
        threading.Timer(1, os.kill, [os.getpid(), {signal.SIGINT}]).start()
        tree = bagwood.DecisionTreeRegressor(n_jobs={n_jobs})
        try:
            (tree if {n_jobs} == 1 else forest.set_params(n_estimators=10**5)).fit(x[:, None], x % 2)
        except KeyboardInterrupt:
            print(forest.oob_error_ == before, hasattr(tree, "schema_"))
    """
    assert python(FIT, endless) == "True False"


def test_joblibs_workers_share_the_cores():
    in_workers = """
        import joblib
        from bagwood.runtime.threads import usable_cores
        print(max(joblib.Parallel(2)(joblib.delayed(usable_cores)() for _ in range(2))))
    """
    assert int(python(in_workers)) == max(1, joblib.cpu_count() // 2)


def test_help_loads_no_heavy_library():
    loaded = python("import sys, bagwood.cli.main; print(*sys.modules)").split()
    assert not {"numba", "numpy", "polars", "sklearn"} & set(loaded)
