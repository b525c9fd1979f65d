"""The time to save and load a forest, beside pickle and joblib on scikit-learn's, grown in the same way.

Only `save` uses a second thread, and only it waits until its bytes are on the disk.
"""

import pickle
import tempfile
from pathlib import Path

import joblib

import bagwood
from bagwood.models.params.resolve import count_features
from benchmarks.measuring import print_table, race
from benchmarks.peers import Estimator
from benchmarks.tables import Table, Tables

TREES = {"sonar": [10, 300], "adult": [100], "letter": [100], "california_housing": [100]}


def _dump(model: object, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)


def _undump(path: Path) -> object:
    with path.open("rb") as file:
        return pickle.load(file)


def _times(table: Table, n_trees: int, folder: Path) -> dict[str, object]:
    X = table.coded()
    settings = (
        table.has_classes,
        n_trees,
        count_features("sqrt" if table.has_classes else "third", X.shape[1]),
    )
    ours, theirs = (
        Estimator(name, *settings).model.fit(X, table.y) for name in ("bagwood", "sklearn.ensemble")
    )
    contestants = {
        "save": lambda: bagwood.save(ours, folder / "bagwood"),
        "pickle.dump": lambda: _dump(theirs, folder / "pickle"),
        "joblib.dump": lambda: joblib.dump(theirs, folder / "joblib"),
        "load": lambda: bagwood.load(folder / "bagwood"),
        "pickle.load": lambda: _undump(folder / "pickle"),
        "joblib.load": lambda: joblib.load(folder / "joblib"),
    }
    times = {f"{name}, ms": 1e3 * time for name, time in race(contestants, turns=4).items()}
    sizes = {f"{name}, MB": (folder / name).stat().st_size / 1e6 for name in ("bagwood", "pickle")}
    return {"table": table.name, "trees": n_trees} | times | sizes


def run(tables: Tables) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            [_times(table, n, Path(folder)) for table in tables.each(list(TREES)) for n in TREES[table.name]]
        )
