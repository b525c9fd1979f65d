"""What backward elimination keeps where the answer is known, and what it costs on a wide table."""

from sklearn import ensemble
from sklearn.datasets import make_friedman1

import bagwood
from benchmarks.measuring import THREADS, print_table, warm_race
from benchmarks.tables import Tables


def run(tables: Tables) -> None:
    rows = []
    for seed in range(3):
        kept = (
            bagwood.OOBFeatureSelector(cv=None, random_state=seed)
            .fit(*make_friedman1(1000, 200, noise=1, random_state=seed))
            .support_
        )
        rows.append(
            {
                "Friedman, seed": seed,
                "informative kept, of 5": kept[:5].sum(),
                "others kept, of 195": kept[5:].sum(),
            }
        )
    print_table(rows)
    for table in tables.each(["gene_leukemia"]):
        X, y = table.coded(), table.y
        calls = {
            "selection with nested error, s": lambda X=X, y=y: bagwood.OOBFeatureSelector(
                n_jobs=THREADS, random_state=0
            ).fit(X, y)
        }
        for n_jobs in 1, THREADS:
            forest = ensemble.RandomForestClassifier(300, n_jobs=n_jobs)
            calls[f"10 scikit-learn fits, n_jobs={n_jobs}, s"] = lambda forest=forest, X=X, y=y: [
                forest.fit(X, y) for _ in range(10)
            ]
        print_table([{"table": table.name} | warm_race(calls)])
