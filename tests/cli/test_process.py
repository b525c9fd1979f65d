"""What the command does as a process of its own."""

import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.process


def python(script, *words):
    return subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, check=True)


def modules_after(*words):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import bagwood.__main__"
    return set(python(script, *words).stdout.splitlines()[-1].split())


def test_a_command_imports_only_what_it_needs(penguins_csv):
    fitting = modules_after("fit", penguins_csv, "--target", "species", "--trees", "30")
    assert "sklearn" in fitting
    assert not {"dask", "matplotlib", "jinja2"} & fitting
    assert "sklearn" not in modules_after("bootstrap", penguins_csv, "--column", "body_mass_g")


def test_compiling_is_announced_once():
    script = """
import numba
from bagwood.cli.first_run import announce_compiling
for _ in range(2):
    announce_compiling()
    numba.njit(lambda: 1)()
"""
    assert python(script).stderr.count("Compiling") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot catch its termination")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_stopped_command_leaves_nothing(name, tmp_path, monkeypatch):
    script = """
import os, pathlib, signal, sys
import polars as pl
from bagwood.cli import process, rows

def blocks():
    yield pl.DataFrame({"prediction": [1]})
    print(len(os.listdir(sys.argv[1])), flush=True)
    os.kill(os.getpid(), getattr(signal, sys.argv[2]))
    yield pl.DataFrame({"prediction": [2]})

signal.signal(signal.SIGHUP, signal.SIG_DFL)
process.main = lambda **_: rows.write_rows(blocks(), pathlib.Path(sys.argv[1], "x.parquet"), None, None)
process.run()
"""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with pytest.raises(subprocess.CalledProcessError) as stopped:
        python(script, tmp_path, name)
    assert stopped.value.returncode == -getattr(signal, name)
    assert int(stopped.value.stdout) >= 2  # the draft, and the folder of parts
    assert not list(tmp_path.iterdir())


def test_fit_lists_the_classes(write_rows):
    path = write_rows("label", n_rows=60)
    told = python("import bagwood.__main__", "fit", path, "--target", "label", "--trees", "30").stderr
    for label in "high", "low":
        assert f"'{label}' ({path.read_text().count(label)})" in told
