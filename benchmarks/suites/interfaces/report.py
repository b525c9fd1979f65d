"""What the honest error and the page cost, beside the fit."""

import bagwood
from bagwood.report.pages import fit_page
from bagwood.workflows.assess import assess
from benchmarks.measuring import THREADS, print_table, seconds
from benchmarks.tables import Table, Tables

TABLES = ["sonar", "gene_leukemia", "letter", "adult", "diamonds", "friedman_100000"]
METHODS = ["RandomForest", "GradientBoosting", "DecisionTree"]


def measure(table: Table, method: str) -> dict[str, object]:
    kind = getattr(bagwood, method + ("Classifier" if table.has_classes else "Regressor"))
    model, X, y, found = kind(random_state=0, n_jobs=THREADS), table.frame, table.y, []
    return {
        "table": table.name,
        "method": method,
        "fit, s": seconds(lambda: model.fit(X, y)),
        "assess, s": seconds(lambda: found.append(assess(model, X, y))),
        "page, s": seconds(lambda: found.append(fit_page(model, X, y, found[0]))),
        "page, kB": len(found[1].encode()) // 1000,
    }


def run(tables: Tables) -> None:
    rows = []
    for table in tables.each(TABLES):
        for method in METHODS:
            measure(Table(table.name, table.frame[::20], table.y[::20]), method)  # To compile.
            rows.append(measure(table, method))
    print_table(rows)
