"""The command on large files: reading, fitting from CSV, and the memory that predicting takes."""

import subprocess
import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl

import bagwood
from benchmarks.measuring import print_table, race, warm_race
from benchmarks.tables import Tables

_SCRIPT = """
import sys, joblib, pandas
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import OrdinalEncoder
X = pandas.read_csv(sys.argv[1])
y = X.pop("target")
text = X.select_dtypes(exclude="number").columns
X[text] = OrdinalEncoder().fit_transform(X[text])
joblib.dump(RandomForestClassifier(300, oob_score=True, n_jobs=-1, random_state=0).fit(X, y), sys.argv[2])
"""
# A child's peak starts at its parent's size, so a small process stands between.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_COMMAND = [sys.executable, "-m", "bagwood"]


def mixed_table(n_rows: int) -> pl.DataFrame:
    """Six fractions, three whole numbers, three categories and a class."""
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(6, n_rows)).round(4), rng.integers(0, 12, (6, n_rows))
    signal = X[0] * X[1] + X[2] + codes[0] / 6 + codes[3] % 2 + rng.normal(size=n_rows) / 2
    levels = pl.Series([f"level {letter}" for letter in "abcdefghijkl"])
    return pl.DataFrame(
        {f"x{i}": X[i] for i in range(6)}
        | {f"n{i}": codes[i] for i in range(3)}
        | {f"c{i}": levels.gather(codes[3 + i]) for i in range(3)}
        | {"target": np.where(signal > 1.4, "yes", "no")}
    )


def _run(*words: object) -> bytes:
    return subprocess.run(list(map(str, words)), check=True, capture_output=True).stdout


def reading(folder: Path) -> None:
    wide = pl.DataFrame(np.random.default_rng(0).normal(size=(72, 7000)).round(3))
    rows = []
    tables = {"1,000 x 13": mixed_table(1000), "300,000 x 13": mixed_table(300_000), "72 x 7,000": wide}
    for name, table in tables.items():
        table.write_csv(path := folder / "read.csv")
        readers = {"read_table": bagwood.read_table, "pandas.read_csv": pd.read_csv}
        rows.append({"CSV": name} | warm_race({key: lambda f=f, p=path: f(p) for key, f in readers.items()}))
    print_table(rows)
    print_table([race({"bagwood --help": lambda: _run(*_COMMAND, "--help")})])


def memory(folder: Path) -> None:
    table, model = mixed_table(250_000), folder / "small.bagwood"
    bagwood.save(
        bagwood.RandomForestClassifier(20).fit(table[:2000].drop("target"), table[:2000]["target"]), model
    )
    rows = []
    for copies in 1, 4, 16:
        rows.append({"rows": f"{copies * len(table):,}"})
        for form in "csv", "parquet":
            getattr(pl.concat([table] * copies), f"write_{form}")(data := folder / f"new.{form}")
            peak = _run(
                sys.executable,
                "-c",
                _PEAK,
                *_COMMAND,
                "predict",
                model,
                data,
                "--output",
                folder / f"out.{form}",
            )
            rows[-1][f"peak MiB, {form}"] = int(peak) >> (20 if sys.platform == "darwin" else 10)
    print_table(rows)


def fitting(folder: Path) -> None:
    mixed_table(1000).write_csv(data := folder / "fit.csv")
    command = *_COMMAND, "fit", data, "--target", "target", "--model", folder / "model.bagwood"
    _run(*command)  # Compiling is timed elsewhere.
    mixed_table(300_000).write_csv(data)
    times = race(
        {
            "bagwood fit": lambda: _run(*command),
            "script": lambda: _run(sys.executable, "-c", _SCRIPT, data, folder / "model.joblib"),
        },
        turns=1,
    )
    print_table([{"threads": joblib.cpu_count()} | times | {"ratio": times["bagwood fit"] / times["script"]}])


def run(tables: Tables) -> None:
    for part in reading, memory, fitting:
        if tables.only is None or part.__name__ in tables.only:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
