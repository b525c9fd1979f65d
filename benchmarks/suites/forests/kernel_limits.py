"""What one elementary step of fitting and of predicting takes, on one thread."""

from functools import partial

import numpy as np

from bagwood.models.params.resolve import count_features
from benchmarks.measuring import print_table, warm_race
from benchmarks.peers import Estimator
from benchmarks.processors import ForestOn, available_widths
from benchmarks.tables import Table, Tables

TABLES = ["magic_gamma", "letter", "adult", "classes_100000", "california_housing", "friedman_100000"]
N_TREES = 30


def count_steps(tree, X) -> int:
    """The splits that these rows pass."""
    return tree.decision_path(X).nnz - len(X)


def measure(table: Table) -> dict:
    held_out = table.folds() == 0
    coded = table.coded()
    X, y, fresh = coded[~held_out], table.y[~held_out], coded[held_out]
    max_features = count_features("sqrt" if table.has_classes else "third", X.shape[1])
    settings = table.has_classes, N_TREES, max_features
    model = Estimator("bagwood", *settings).model.fit(X, y)
    bags = map(np.unique, model.estimators_samples_)
    cells_read = max_features * sum(count_steps(tree, X[bag]) for tree, bag in zip(model, bags, strict=True))
    steps = sum(count_steps(tree, fresh) for tree in model)

    forests = {width: ForestOn(width, *settings, n_jobs=1) for width in available_widths()}
    fits = warm_race({width: partial(forest.fit, X, y) for width, forest in forests.items()})
    predictions = warm_race({width: partial(forest.predict, fresh) for width, forest in forests.items()})
    return (
        {"table": table.name}
        | {f"fit: {width}": 1e9 * time / cells_read for width, time in fits.items()}
        | {f"predict: {width}": 1e9 * time / steps for width, time in predictions.items()}
    )


def run(tables: Tables) -> None:
    print_table([measure(table) for table in tables.each(TABLES)])
