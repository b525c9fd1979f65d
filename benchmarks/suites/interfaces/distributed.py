"""Dask on one machine: two one-thread workers beside one, and what partitions cost in accuracy."""

from functools import partial

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster

import bagwood
from benchmarks.measuring import print_table, race
from benchmarks.tables import Table, Tables

N_TREES = 100
PARTITIONS = 4, 16


def new_cluster(n_workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


def new_forest(table: Table, n_trees: int = N_TREES, **arguments: object):
    kind = bagwood.RandomForestClassifier if table.has_classes else bagwood.RandomForestRegressor
    return kind(n_trees, random_state=0, n_jobs=1, **arguments)


def speed(table: Table, n_trees: int, one: Client, two: Client) -> dict[str, object]:
    def contestants(n_trees: int) -> dict:
        return {
            name: partial(bagwood.distributed.fit, new_forest(table, n_trees), table.frame, table.y, client)
            for name, client in {"one worker, s": one, "two workers, s": two}.items()
        }

    race(contestants(8), turns=1)  # The workers load their compiled code.
    times = race(contestants(n_trees), turns=3 if n_trees == N_TREES else 1)
    return {
        "table": table.name,
        "trees": n_trees,
        **times,
        "times as fast": times["one worker, s"] / times["two workers, s"],
    }


def accuracy(table: Table, client: Client) -> list[dict[str, object]]:
    """The training rows are sorted by their target, which is the worst order for partitions."""
    is_fresh = table.folds() == 0
    rows = np.flatnonzero(~is_fresh)
    rows = rows[np.argsort(table.y[rows], kind="stable")]
    X, y = table.frame.iloc[rows].reset_index(drop=True), table.y[rows]

    def error(model) -> float:
        found, truth = model.predict(table.frame[is_fresh]), table.y[is_fresh]
        return float(100 * np.mean(found != truth) if table.has_classes else np.mean((found - truth) ** 2))

    def local_error(share: float) -> float:
        return error(new_forest(table, max_samples=share, oob_score=False).fit(X, y))

    results, whole = [], local_error(1.0)
    for n_partitions in PARTITIONS:
        lazy = dd.from_pandas(X.assign(target=y), n_partitions)
        merged = bagwood.distributed.fit(new_forest(table), lazy, "target", client)
        results.append(
            {
                "table": table.name,
                "error": "% misclassified" if table.has_classes else "mean squared",
                "partitions": n_partitions,
                "merged": error(merged),
                "its OOB": merged.oob_error_ * (100 if table.has_classes else 1),
                "local, bags of one partition's size": local_error(1 / n_partitions),
                "local": whole,
            }
        )
    return results


def run(tables: Tables) -> None:
    with new_cluster(2) as cluster, Client(cluster) as two:
        for table in tables.each(["nyc_flights"]):
            with new_cluster(1) as small_cluster, Client(small_cluster) as one:
                print_table([speed(table, n_trees, one, two) for n_trees in (N_TREES, 300)])
        names = ["covertype", "adult", "letter", "california_housing"]
        if rows := [row for table in tables.each(names) for row in accuracy(table, two)]:
            print_table(rows)
