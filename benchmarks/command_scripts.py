"""Each command's job as a user of pandas, scikit-learn and SciPy would script it.

Run as `python command_scripts.py JOB DATA MODEL OUTPUT TREES`. A job imports only what it needs.
"""

import sys


def read(data):
    import pandas as pd

    X = pd.read_csv(data)
    return X, X.pop("target")


def as_numbers(X):
    for name in X.select_dtypes(exclude="number"):
        X[name] = X[name].astype("category").cat.codes
    return X.astype(float)


def new_forest(trees, **settings):
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(trees, n_jobs=-1, random_state=0, **settings)


def load(model):
    import joblib

    return joblib.load(model)


def fit(data, model, output, trees):
    import joblib

    X, y = read(data)
    forest = new_forest(trees, oob_score=True).fit(as_numbers(X), y)
    print(forest.oob_score_, forest.feature_importances_)
    joblib.dump(forest, model)


def report(data, model, output, trees):
    from matplotlib.figure import Figure
    from sklearn.inspection import PartialDependenceDisplay
    from sklearn.metrics import ConfusionMatrixDisplay

    X, y = read(data)
    forest = new_forest(trees, oob_score=True).fit(X := as_numbers(X), y)
    figure = Figure((8, 12))
    bars, confusion, *curves = figure.subplots(3, 2).flat
    bars.barh(X.columns, forest.feature_importances_)
    predicted = forest.classes_[forest.oob_decision_function_.argmax(axis=1)]
    ConfusionMatrixDisplay.from_predictions(y, predicted, ax=confusion)
    leading = forest.feature_importances_.argsort()[-4:]
    PartialDependenceDisplay.from_estimator(
        forest.set_params(n_jobs=1), X[:300], leading, grid_resolution=40, ax=curves
    )
    figure.savefig(output, format="svg")


def predict(data, model, output, trees):
    import pandas as pd

    forest = load(model)
    shares = pd.DataFrame(forest.predict_proba(as_numbers(read(data)[0])), columns=forest.classes_)
    shares.assign(prediction=shares.idxmax(axis=1)).to_csv(output, index=False)


def evaluate(data, model, output, trees):
    from sklearn.metrics import accuracy_score, roc_auc_score

    forest, (X, y) = load(model), read(data)
    shares = forest.predict_proba(as_numbers(X))
    print(accuracy_score(y, forest.classes_[shares.argmax(axis=1)]), roc_auc_score(y, shares[:, 1]))


def show(data, model, output, trees):
    forest = load(model)
    print(forest, forest.classes_, forest.feature_names_in_, forest.oob_score_)


def export(data, model, output, trees):
    import numpy as np
    from skl2onnx import to_onnx

    forest = load(model)
    with open(output, "wb") as file:
        file.write(to_onnx(forest, np.zeros((1, forest.n_features_in_), np.float32)).SerializeToString())


def compare(data, model, output, trees):
    from sklearn import dummy, ensemble, model_selection, tree

    X, y = read(data)
    for method in (
        dummy.DummyClassifier(),
        tree.DecisionTreeClassifier(),
        ensemble.BaggingClassifier(n_estimators=trees),
        new_forest(trees),
        ensemble.AdaBoostClassifier(n_estimators=trees),
        ensemble.HistGradientBoostingClassifier(max_iter=trees),
    ):
        print(model_selection.cross_val_score(method, as_numbers(X), y).mean())


def select(data, model, output, trees):
    from sklearn.feature_selection import RFECV

    X, y = read(data)
    print(RFECV(new_forest(trees), step=0.2).fit(as_numbers(X), y).get_feature_names_out())


def outliers(data, model, output, trees):
    from sklearn.ensemble import IsolationForest

    X = as_numbers(read(data)[0])
    X["score"] = IsolationForest(n_estimators=trees, random_state=0).fit(X).score_samples(X)
    X[["score"]].assign(outlier=X["score"] < -0.5).to_csv(output, index=False)


def bootstrap(data, model, output, trees):
    import numpy as np
    import scipy.stats

    result = scipy.stats.bootstrap([read(data)[0]["x0"]], np.mean, batch=200, rng=0)
    print(result.confidence_interval, result.standard_error)


if __name__ == "__main__":
    job, *paths, trees = sys.argv[1:]
    globals()[job](*paths, int(trees))
