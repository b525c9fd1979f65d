"""The time to export a forest, beside scikit-learn's exporters; and one row, beside ONNX Runtime.

All on one thread. scikit-learn's forest is grown in the same way as ours, so it has about as many nodes.
"""

import functools
import timeit

import numpy as np
import onnxruntime
import skl2onnx
import treelite
from sklearn import ensemble

import bagwood
from bagwood.models.params.resolve import count_features
from benchmarks.measuring import print_table, race
from benchmarks.tables import Table, Tables

TABLES = ["sonar", "adult", "california_housing", "letter"]
# skl2onnx takes too long over many.
_FEW_TREES, _MANY_TREES = 10, 100


def _fit(library: object, table: Table, n_trees: int) -> object:
    X = table.coded()
    return getattr(library, "RandomForestClassifier" if table.has_classes else "RandomForestRegressor")(
        n_trees,
        max_features=count_features("sqrt" if table.has_classes else "third", X.shape[1]),
        oob_score=False,
        n_jobs=1,
        random_state=0,
    ).fit(X, table.y)


def _export_times(table: Table, n_trees: int) -> dict[str, object]:
    ours, theirs = (_fit(library, table, n_trees) for library in (bagwood, ensemble))
    row = table.coded()[:1].astype(np.float32)
    times = race(
        {
            "to_onnx": lambda: bagwood.to_onnx(ours),
            "to_treelite": lambda: bagwood.to_treelite(ours),
            "Treelite's importer": lambda: treelite.sklearn.import_model(theirs),
        },
        turns=5,
    )
    if n_trees == _FEW_TREES:
        times |= race(
            {"skl2onnx": lambda: skl2onnx.to_onnx(theirs, row)}, turns=3 if len(table.y) < 1000 else 1
        )
    nodes = sum(2 * tree.get_n_leaves() - 1 for tree in ours.estimators_)
    return {"table": table.name, "trees": n_trees, "nodes": nodes} | {
        f"{name}, ms": 1e3 * time for name, time in times.items()
    }


def _row_times(table: Table) -> dict[str, object]:
    model, rows = _fit(bagwood, table, _MANY_TREES), table.coded()[:1000, None]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(bagwood.to_onnx(model).SerializeToString(), options)
    predictors = {"bagwood": model.predict, "ONNX Runtime": lambda row: session.run(None, {"X": row})}
    times = race({name: lambda call=call: list(map(call, rows)) for name, call in predictors.items()})
    return {
        "table": table.name,
        "nodes": sum(2 * tree.get_n_leaves() - 1 for tree in model.estimators_),
        **{
            f"{export.__name__}, ms": 1e3
            * min(timeit.repeat(functools.partial(export, model), number=1, repeat=2))
            for export in (bagwood.to_onnx, bagwood.to_treelite)
        },
        **{f"a row in {name}, µs": 1e6 * time / len(rows) for name, time in times.items()},
    }


def run(tables: Tables) -> None:
    print_table([_export_times(table, n) for table in tables.each(TABLES) for n in (_FEW_TREES, _MANY_TREES)])
    print_table([_row_times(table) for table in tables.each(TABLES)])
