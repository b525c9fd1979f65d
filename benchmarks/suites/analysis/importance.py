"""A fit of 100 trees plus permutation importance, beside the peers that measure it out of bag."""

import importlib.util
from functools import partial

from sklearn.inspection import permutation_importance

import bagwood
from bagwood.models.params.resolve import count_features
from benchmarks.measuring import THREADS, print_table, race, seconds, with_means
from benchmarks.peers import Estimator, Ranger, Ydf
from benchmarks.r_process import has_r_package
from benchmarks.tables import Tables


def ours(settings, X, y):
    model = Estimator("bagwood", *settings).model.fit(X, y)
    return bagwood.oob_importance(model, X, y, random_state=0)


def one_dal(settings, X, y):
    import daal4py

    has_classes, n_trees, max_features = settings
    daal4py.daalinit(THREADS)
    shared = {
        "nTrees": n_trees,
        "featuresPerNode": max_features,
        "varImportance": "MDA_Raw",
        "bootstrap": True,
        "method": "hist",
        "minObservationsInLeafNode": 1,
    }
    if has_classes:
        training = daal4py.decision_forest_classification_training(nClasses=int(y.max()) + 1, **shared)
    else:
        training = daal4py.decision_forest_regression_training(**shared)
    return training.compute(X, y[:, None].astype(float)).variableImportance


def peers(settings, X, y):
    found = {}
    if has_r_package("ranger"):
        found["ranger"] = partial(Ranger(*settings, importance="permutation").fit, X, y)
    if importlib.util.find_spec("ydf"):
        found["YDF"] = partial(
            Ydf(*settings, compute_oob_performances=True, compute_oob_variable_importances=True).fit, X, y
        )
    if importlib.util.find_spec("daal4py"):
        found["oneDAL"] = partial(one_dal, settings, X, y)
    return found


def run(tables: Tables) -> None:
    rows = []
    for table in tables.each(["adult", "letter", "california_housing"]):
        X = table.coded()
        settings = (
            table.has_classes,
            100,
            count_features("sqrt" if table.has_classes else "third", X.shape[1]),
        )
        calls = {"bagwood": partial(ours, settings, X, table.y)} | peers(settings, X, table.y)
        first = race(calls, turns=1)
        fastest = min(time for name, time in first.items() if name != "bagwood")
        # A peer twice as slow as another in the warm-up keeps that time.
        times = first | race(
            {name: call for name, call in calls.items() if name == "bagwood" or first[name] < 2 * fastest}
        )
        ratio = min(time for name, time in times.items() if name != "bagwood") / times["bagwood"]
        rows.append(
            {"table": table.name}
            | {f"{name}, s": time for name, time in times.items()}
            | {"times as fast": ratio}
        )
    print_table(with_means(rows, "times as fast"))
    for table in tables.each(["fashion_mnist"]):
        X, y, settings = table.frame[:5000].to_numpy(float), table.y[:5000], (True, 100, 28)
        own = race({"bagwood": partial(ours, settings, X, y)})["bagwood"]
        forest = Estimator("sklearn.ensemble", *settings).model
        theirs = seconds(
            lambda forest=forest, X=X, y=y: permutation_importance(forest.fit(X, y), X, y, n_repeats=1)
        )
        print_table(
            [
                {
                    "table": "fashion_mnist, 5,000 rows",
                    "bagwood, s": own,
                    "scikit-learn, s": theirs,
                    "times as fast": theirs / own,
                }
            ]
        )
