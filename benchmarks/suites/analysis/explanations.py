"""SHAP beside the `shap` package, and partial dependence beside scikit-learn's, on one thread each.

Each library explains its own forest, grown on the same rows with the same settings.
"""

import numpy as np
import shap
import sklearn.ensemble
import sklearn.inspection
from sklearn.datasets import make_friedman1

import bagwood
from bagwood.models.access import fit_of
from benchmarks.measuring import THREADS, print_table, race, seconds, with_means
from benchmarks.tables import Table, Tables

N_TREES, DEFAULT_TREES = 20, 300
TRAINING_ROWS, EXPLAINED_ROWS, AVERAGED_ROWS = 10_000, 32, 1000
TABLES = ["sonar", "gene_leukemia", "magic_gamma", "letter", "california_housing", "adult", "diamonds"]


def forests(table: Table, X: np.ndarray, y: np.ndarray, n_trees: int) -> list:
    name = "RandomForestClassifier" if table.has_classes else "RandomForestRegressor"
    settings = {"max_features": "sqrt" if table.has_classes else 0.5, "n_jobs": 1, "random_state": 0}
    return [getattr(library, name)(n_trees, **settings).fit(X, y) for library in (bagwood, sklearn.ensemble)]


def compare(table: Table, ours, theirs) -> dict:
    ours()
    times = race({"ours": ours, "theirs": theirs}, turns=2)
    return {
        "table": table.name,
        "bagwood, ms": 1e3 * times["ours"],
        "peer, ms": 1e3 * times["theirs"],
        "times as fast": times["theirs"] / times["ours"],
    }


def time_shap(table: Table, ours, theirs, rows: np.ndarray) -> dict:
    explainer, result = shap.TreeExplainer(theirs), bagwood.shap_values(ours, rows)
    answers = ours.predict_proba(rows) if table.has_classes else ours.predict(rows)
    miss = np.abs(result.values.sum(axis=1) + result.base_values - answers).max() / np.abs(answers).max()
    found, one_row = (
        compare(
            table,
            lambda some=some: bagwood.shap_values(ours, some),
            lambda some=some: explainer.shap_values(some, check_additivity=False),
        )
        for some in (rows, rows[:1])
    )
    size = len(fit_of(ours).trees.nodes) / sum(tree.tree_.node_count for tree in theirs.estimators_)
    return found | {
        "for one row": one_row["times as fast"],
        "nodes, ours / theirs": size,
        "sum's error": miss,
    }


def time_dependence(table: Table, ours, theirs, rows: np.ndarray) -> dict:
    """Every row's curve for the leading feature, and for the leading two, on the same grid."""

    def for_features(features: list[int], n_points: int) -> dict:
        grid = bagwood.partial_dependence(ours, rows, features, grid_resolution=n_points).grid
        grids = dict(zip(features, grid if len(features) == 2 else [grid], strict=True))
        return compare(
            table,
            lambda: bagwood.partial_dependence(ours, rows, features, grid_resolution=n_points),
            lambda: sklearn.inspection.partial_dependence(
                theirs, rows, features, custom_values=grids, kind="both"
            ),
        )

    leading = np.argsort(-ours.feature_importances_)[:2].tolist()
    return for_features(leading[:1], 50) | {"for two features": for_features(leading, 10)["times as fast"]}


def friedman() -> list[dict]:
    X, y = make_friedman1(5000, noise=1, random_state=0)
    additive = y + 10 * (X[:, 0] + X[:, 1] - np.sin(np.pi * X[:, 0] * X[:, 1]))
    rows = []
    for name, target in ("Friedman's first", y), ("additive", additive * y.std() / additive.std()):
        forest = bagwood.RandomForestRegressor(n_jobs=THREADS, random_state=0).fit(X, target)
        result = bagwood.interactions(forest, X)
        rows.append(
            {
                "target": name,
                "strongest pair": ", ".join(result.pairs[0]),
                "its strength": result.strength[0],
                "the next": result.strength[1],
                "seconds": seconds(lambda forest=forest: bagwood.interactions(forest, X)),
            }
        )
    return rows


def run(tables: Tables) -> None:
    shap_rows, dependence_rows = [], []
    for table in tables.each(TABLES):
        rows = np.random.default_rng(0).permutation(len(table.y))[:TRAINING_ROWS]
        X = table.coded()[rows]
        models = forests(table, X, table.y[rows], N_TREES)
        shap_rows.append(time_shap(table, *models, X[:EXPLAINED_ROWS]))
        dependence_rows.append(time_dependence(table, *models, X[:AVERAGED_ROWS]))
        if len(X) < AVERAGED_ROWS:  # So few trees on so few rows take little more than the call itself.
            found = time_shap(table, *forests(table, X, table.y[rows], DEFAULT_TREES), X[:EXPLAINED_ROWS])
            shap_rows.append(found | {"table": f"{table.name}, {DEFAULT_TREES} trees"})
    print_table(with_means(shap_rows, "times as fast", "for one row"))
    print_table(with_means(dependence_rows, "times as fast", "for two features"))
    print_table(friedman())
