"""Forests and extra trees on shapes to which nothing was tuned, beside oneDAL."""

from functools import partial
from importlib.util import find_spec

from bagwood.models.params.resolve import count_features
from benchmarks.measuring import print_table, warm_race, with_means
from benchmarks.peers import Estimator
from benchmarks.shapes import each_shape
from benchmarks.tables import Table, Tables

FAMILIES = {"RandomForest": "forest", "ExtraTrees": "extra trees"}


def measure(table: Table) -> dict:
    held_out, coded = table.folds() == 0, table.coded()
    X, y, fresh = coded[~held_out], table.y[~held_out], coded[held_out]
    settings = table.has_classes, 100 if len(X) < 100_000 else 20
    max_features = count_features("sqrt" if table.has_classes else "third", X.shape[1])
    row: dict = {"table": f"{table.name}, {'classes' if table.has_classes else 'numbers'}"}
    for family, name in FAMILIES.items():
        ours, theirs = (
            Estimator(module, *settings, max_features, family=family, bootstrap=True)
            for module in ("bagwood", "sklearnex.ensemble")
        )
        fits = warm_race({model: partial(model.fit, X, y) for model in (ours, theirs)})
        predictions = warm_race({model: partial(model.predict, fresh) for model in (ours, theirs)})
        row[f"{name}: fit"] = fits[theirs] / fits[ours]
        row[f"{name}: predict"] = predictions[theirs] / predictions[ours]
        losses = [table.loss(model.answers(fresh), held_out) for model in (ours, theirs)]
        row[f"{name}: loss"] = losses[0] / losses[1]
    return row


def run(tables: Tables) -> None:
    if not find_spec("sklearnex"):
        return print("(oneDAL was not found)")
    rows = [measure(table) for has_classes in (True, False) for table in each_shape(tables, has_classes)]
    if rows:
        print_table(with_means(rows, *list(rows[0])[1:]))
