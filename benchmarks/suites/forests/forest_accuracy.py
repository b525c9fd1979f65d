"""Held-out loss at the defaults, beside the peers' recorded losses and Breiman's errors."""

import json
import math
from collections.abc import Callable

import numpy as np
from sklearn.metrics import roc_auc_score

import bagwood
from benchmarks.measuring import print_table, with_means
from benchmarks.tables import Table, Tables

# Test error in percent of Forest-RI, as quoted from Table 2 of Breiman, "Random Forests" (2001).
BREIMAN = {
    "glass": 20.6,
    "breast_cancer": 2.9,
    "diabetes": 24.2,
    "sonar": 15.9,
    "ionosphere": 7.1,
    "vehicle": 25.8,
    "ecoli": 12.8,
}


def peer_losses(tables: Tables) -> dict[str, dict[str, float]]:
    path = tables.folder and tables.folder.parent / "reference" / "peer_loss.json"
    return json.loads(path.read_text()) if path and path.exists() else {}


def default_forest(table: Table):
    return (bagwood.RandomForestClassifier if table.has_classes else bagwood.RandomForestRegressor)(
        random_state=0
    )


def held_out_loss(table: Table, make: Callable) -> float:
    """The mean over three folds, or the first fold alone from 12,000 rows."""
    losses = []
    for fold in range(3 if len(table.y) < 12_000 else 1):
        rows = table.folds() == fold
        model = make(table).fit(table.frame[~rows], table.y[~rows])
        losses.append(
            table.loss((model.predict_proba if table.has_classes else model.predict)(table.frame[rows]), rows)
        )
    return float(np.mean(losses))


def breiman_error(table: Table) -> float:
    """Hold out a tenth, keep the better of two values of m by OOB error, and repeat 100 times."""
    X, y, errors = table.frame.to_numpy(float), table.y, []
    for seed in range(100):
        test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [round(len(y) / 10)])
        forests = [
            bagwood.RandomForestClassifier(100, max_features=m, random_state=seed).fit(X[train], y[train])
            for m in (1, int(math.log2(X.shape[1]) + 1))
        ]
        errors.append(1 - min(forests, key=lambda forest: forest.oob_error_).score(X[test], y[test]))
    return 100 * float(np.mean(errors))


def run(tables: Tables) -> None:
    recorded, rows = peer_losses(tables), []
    for table in tables.each(recorded):
        loss = held_out_loss(table, default_forest)
        rows.append(
            {"table": table.name, "loss": loss}
            | {f"over {peer}'s": loss / theirs for peer, theirs in recorded[table.name].items()}
        )
    print_table(with_means(rows, "over scikit-learn's", "over ydf's", "over ranger's"))
    for table in tables.each(["amazon_access"]):
        test = table.folds() == 0
        shares = (
            default_forest(table).fit(table.frame[~test], table.y[~test]).predict_proba(table.frame[test])
        )
        print(f"amazon_access, held-out AUC: {roc_auc_score(table.y[test], shares[:, 1]):.3f}")
    rows = [
        {"table": table.name, "error, %": breiman_error(table), "Breiman's": BREIMAN[table.name]}
        for table in tables.each(BREIMAN)
    ]
    print_table(
        [
            *rows,
            {"table": "mean"}
            | {name: float(np.mean([row[name] for row in rows])) for name in ("error, %", "Breiman's")},
        ]
    )
