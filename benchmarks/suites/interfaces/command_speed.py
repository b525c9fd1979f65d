"""Each command from process start, beside a script that does its job with pandas and scikit-learn."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import command_scripts
from benchmarks.measuring import print_table, race
from benchmarks.suites.interfaces.command_scale import mixed_table
from benchmarks.tables import Tables

# Rows, and turns. A tiny file comes first, and its first turn fills every cache.
SIZES = {"tiny": (200, 3), "mid": (20_000, 1)}
# Few trees favour the script, whose start is all that it then pays for.
TREES, TREES_FOR_FOLDS = 100, 10
# In the order in which they need each other's files.
COMMANDS = {
    "fit": "fit fit.csv --target target --model model.bagwood --trees {trees}",
    "report": "fit fit.csv --target target --report out.html --trees {trees}",
    "predict": "predict model.bagwood new.csv --output out.csv",
    "evaluate": "evaluate model.bagwood new.csv",
    "show": "show model.bagwood",
    "export": "export model.bagwood out.onnx",
    "compare": "compare fit.csv --target target --trees {trees}",
    "select": "select fit.csv --target target --trees {trees}",
    "outliers": "outliers fit.csv --drop target --output out.csv --trees {trees}",
    "bootstrap": "bootstrap fit.csv --column x0",
}


def _run(folder: str, *words: str) -> None:
    # Both sides keep their bytecode, as they do after an install by pip.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, *words], cwd=folder, env=environment, check=True, capture_output=True)


def measure(job: str, folder: str, turns: int) -> dict[str, float]:
    trees = str(TREES_FOR_FOLDS if job in ("compare", "select") else TREES)
    data = "new.csv" if "new.csv" in COMMANDS[job] else "fit.csv"
    times = race(
        {
            "bagwood": partial(_run, folder, "-m", "bagwood", *COMMANDS[job].format(trees=trees).split()),
            "script": partial(
                _run, folder, command_scripts.__file__, job, data, "model.joblib", "out", trees
            ),
        },
        turns,
    )
    return times | {"ratio": times["script"] / times["bagwood"]}


def run(tables: Tables) -> None:
    rows: dict[str, dict[str, object]] = {job: {"job": job} for job in COMMANDS}
    for size, (n_rows, turns) in SIZES.items():
        if tables.only is None or size in tables.only:
            with tempfile.TemporaryDirectory() as folder:
                table = mixed_table(2 * n_rows)
                table[:n_rows].write_csv(Path(folder, "fit.csv"))
                table[n_rows:].write_csv(Path(folder, "new.csv"))
                for job, row in rows.items():
                    row |= {f"{size}: {name}": value for name, value in measure(job, folder, turns).items()}
    print_table(list(rows.values()))
