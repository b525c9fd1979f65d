"""A short job on ONNX Runtime, Treelite and Dask. `main-job` runs it beside the files that it has made."""

import dask.dataframe as dd
import numpy as np
import onnxruntime
import treelite
from distributed import Client, LocalCluster

import bagwood


def check_onnx(forest, X):
    levels = forest.schema_.levels
    inputs = {
        name: cells.astype(object).fillna("").to_numpy() if column in levels else cells.to_numpy(float)
        for column, (name, cells) in enumerate(X.items())
    }
    session = onnxruntime.InferenceSession("penguins.onnx")
    _, shares = session.run(None, {name: cells[:, None] for name, cells in inputs.items()})
    np.testing.assert_allclose(shares, forest.predict_proba(X), atol=1e-9)


def check_treelite(forest, X):
    model, rows = treelite.Model.deserialize("penguins.tl"), X.copy()
    for name, levels in model.attributes["levels"].items():
        rows[name] = X[name].map({level: place for place, level in enumerate(levels)})
    shares = treelite.gtil.predict(model, rows.to_numpy(float))[:, 0]
    np.testing.assert_allclose(shares, forest.predict_proba(X), atol=1e-9)


def check_dask(X, y):
    forest = bagwood.RandomForestClassifier(40, random_state=0)
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **on_loopback) as cluster, Client(cluster):
        on_cluster = bagwood.distributed.fit(forest, X, y).predict_proba(X)
        np.testing.assert_array_equal(on_cluster, forest.fit(X, y).predict_proba(X))
        rows = dd.from_pandas(X.assign(species=y), npartitions=2)
        assert bagwood.distributed.fit(forest, rows, "species").oob_error_ < 0.1
        assert bagwood.distributed.predict(forest, rows).compute().tolist() == forest.predict(X).tolist()


if __name__ == "__main__":
    table, saved = bagwood.read_table("penguins.csv").to_pandas(), bagwood.load("penguins.bagwood")
    features = table[saved.schema_.names]
    check_onnx(saved, features)
    check_treelite(saved, features)
    check_dask(features, table["species"])
