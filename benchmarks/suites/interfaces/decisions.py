"""How well a threshold keeps its promise on new rows, and its time and a workbook's beside their peers'."""

import io
from functools import partial

import numpy as np
import polars as pl
from sklearn import ensemble, metrics
from sklearn.model_selection import TunedThresholdClassifierCV

import bagwood
from bagwood.tables.files.write_workbook import write_workbook
from benchmarks.measuring import THREADS, print_table, race
from benchmarks.tables import Table, Tables

TABLES = ["bank_marketing", "adult", "credit_default", "magic_gamma", "spam", "diabetes"]
METHODS = ["RandomForest", "GradientBoosting"]
SPLITS = 5
WORKBOOK_ROWS = 100_000


def on_new_rows(table: Table, method: str) -> dict[str, object]:
    found = {"recall": [], "precision": []}
    for seed in range(SPLITS):
        is_new = np.random.default_rng(seed).random(len(table.y)) < 1 / 3
        X, y = table.frame[~is_new], table.y[~is_new]
        model = getattr(bagwood, method + "Classifier")(random_state=seed, n_jobs=THREADS).fit(X, y)
        for name, asked in ("recall", 0.8), ("precision", 0.6):
            decided = bagwood.with_threshold(model, X, y, **{name: asked})
            score = partial(getattr(metrics, f"{name}_score"), pos_label=decided.decision_.positive)
            found[name].append(score(table.y[is_new], decided.predict(table.frame[is_new])))
    means = {"recall, for 0.8": np.mean(found["recall"]), "precision, for 0.6": np.mean(found["precision"])}
    return {"table": table.name, "method": method} | {name: float(mean) for name, mean in means.items()}


def beside_scikit_learn(table: Table) -> dict[str, object]:
    """Each fits a forest of 100 trees, and chooses its threshold."""
    X, y = table.coded(), table.y
    ours = bagwood.RandomForestClassifier(100, n_jobs=THREADS)
    peer = TunedThresholdClassifierCV(ensemble.RandomForestClassifier(100, n_jobs=THREADS))
    calls = {
        "ours": lambda: bagwood.with_threshold(ours.fit(X, y), X, y, cost=5),
        "peer": partial(peer.fit, X, y),
    }
    times = race(calls, turns=1)
    return {"table": table.name, "seconds": times["ours"], "times as fast": times["peer"] / times["ours"]}


def workbook() -> dict[str, object]:
    rng = np.random.default_rng(0)
    numbers = {f"number {place}": rng.random(WORKBOOK_ROWS) for place in range(6)}
    words = {f"word {place}": rng.choice(["north", "south", "east"], WORKBOOK_ROWS) for place in range(4)}
    table = pl.DataFrame(numbers | words)
    frame = table.to_pandas()
    calls = {"bagwood, s": lambda: write_workbook([table], io.BytesIO(), lambda table: {})}
    for engine in "xlsxwriter", "openpyxl":
        calls[f"pandas with {engine}, s"] = lambda engine=engine: frame.to_excel(
            io.BytesIO(), index=False, engine=engine
        )
    return race(calls, turns=1)


def run(tables: Tables) -> None:
    print_table([on_new_rows(table, method) for table in tables.each(TABLES) for method in METHODS])
    print_table([beside_scikit_learn(table) for table in tables.each(["diabetes", "spam", "adult"])])
    print_table([workbook()])
