"""A saved forest beside scikit-learn's pickle of 30 trees grown in the same way."""

import pickle
import tempfile
from pathlib import Path

import bagwood
from bagwood.models.params.resolve import count_features
from benchmarks.measuring import print_table, with_means
from benchmarks.peers import Estimator
from benchmarks.tables import Tables

TABLES = [
    "sonar",
    "magic_gamma",
    "letter",
    "california_housing",
    "adult",
    "diamonds",
    "covertype",
    "friedman_20000",
]


def run(tables: Tables) -> None:
    rows = []
    for table in tables.each(TABLES):
        X = table.coded()
        settings = table.has_classes, 30, count_features("sqrt" if table.has_classes else "third", X.shape[1])
        ours = Estimator("bagwood", *settings, oob_score=True).model.fit(X, table.y)
        pickled = len(pickle.dumps(Estimator("sklearn.ensemble", *settings).model.fit(X, table.y))) / 1e6
        with tempfile.TemporaryDirectory() as folder:
            bagwood.save(ours, path := Path(folder, "model"))
            saved = path.stat().st_size / 1e6
        rows.append(
            {"table": table.name, "file, MB": saved, "pickle, MB": pickled, "times smaller": pickled / saved}
        )
    print_table(with_means(rows, "times smaller"))
