"""What only another process can show: start-up, forks, signals and joblib's workers."""

import signal

import joblib
import pytest
from processes import POSIX, python, start

pytestmark = pytest.mark.process

FIT = """
import numpy as np, bagwood
X = np.random.default_rng(0).normal(size=(3000, 4))
forest = bagwood.RandomForestRegressor(50, random_state=0, n_jobs=2).fit(X, X[:, 0])
"""


def test_a_later_process_compiles_nothing_and_loads_no_compiler():
    python(FIT, "forest.predict(X)")
    recorded = f"""
        from numba.core import event
        with event.install_recorder("numba:compile") as recorder:
            exec({FIT!r})
            forest.predict(X)
        import sys
        print(len(recorder.buffer), "numba.np.linalg" in sys.modules)
    """
    assert python(recorded) == "0 False"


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
    # Alternating targets make the single tree a chain that would take many minutes to grow.
    endless = f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        before = forest.oob_error_
        x = np.arange(2e6)
        threading.Timer(1, os.kill, [os.getpid(), {signal.SIGINT}]).start()
        tree = bagwood.DecisionTreeRegressor(n_jobs={n_jobs})
        try:
            (tree if {n_jobs} == 1 else forest.set_params(n_estimators=50)).fit(x[:, None], x % 2)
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


@POSIX
@pytest.mark.parametrize(
    "model",
    [
        "bagwood.DecisionTreeClassifier()",
        "bagwood.ID3Classifier()",
        "bagwood.AdaBoostClassifier(bagwood.DecisionTreeClassifier(), n_estimators=1)",
    ],
)
def test_ctrl_c_stops_a_chain_on_a_table_that_looks_quick_to_fit(model):
    # A signal is handled only once the main thread leaves compiled code, and then the tree is whole.
    script = f"""
        import os, signal, sys, threading, numpy as np, bagwood
        from bagwood.runtime import threads
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = np.arange(120_000.0)
        {model}.fit(x[:500, None], x[:500] % 2)
        stop = threads.new_stop_flag()
        for name, module in sys.modules.items():
            if name.startswith("bagwood.trees.") and "new_stop_flag" in vars(module):
                module.new_stop_flag = lambda: stop
        threading.Timer(1, os.kill, [os.getpid(), {signal.SIGINT}]).start()
        try:
            {model}.fit(x[:, None], x % 2)
        except KeyboardInterrupt:
            print("told to stop:", bool(stop[0]))
    """
    assert python(script) == "told to stop: True"


@pytest.mark.parametrize(
    "use",
    [
        "from bagwood import RandomForestClassifier",
        "from bagwood.cli.main import main; main(['fit', 'examples/penguins.csv', '--target', 'species'])",
    ],
)
def test_running_without_the_compiler_is_refused_by_name(use):
    process = start(use, NUMBA_DISABLE_JIT="1")
    errors = process.communicate(timeout=200)[1]
    assert process.returncode == 1
    assert "Unset NUMBA_DISABLE_JIT" in errors.splitlines()[-1]
    assert ("Traceback" in errors) == use.startswith("from bagwood import")
