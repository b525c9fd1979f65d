"""Each library's forest behind the same three calls, set to do the same work."""

import importlib.util

import numpy as np
import polars as pl

from benchmarks.measuring import THREADS, Reported, seconds
from benchmarks.r_process import RProcess, has_r_package


class Estimator:
    """A forest with scikit-learn's interface."""

    def __init__(
        self,
        module: str,
        has_classes: bool,
        n_trees: int,
        max_features: int,
        family: str = "RandomForest",
        **arguments: object,
    ) -> None:
        name = family + ("Classifier" if has_classes else "Regressor")
        usual = {"max_features": max_features, "oob_score": False, "n_jobs": THREADS, "random_state": 0}
        self.model = getattr(importlib.import_module(module), name)(n_trees, **usual | arguments)

    def fit(self, X, y):
        self.model.fit(X, y)

    def predict(self, X):
        self.model.predict(X)

    def answers(self, X):
        return self.model.predict_proba(X) if hasattr(self.model, "classes_") else self.model.predict(X)


class Ydf:
    def __init__(self, has_classes: bool, n_trees: int, max_features: int, **arguments: object) -> None:
        import ydf

        ydf.verbose(0)
        usual = {
            "max_depth": -1,
            "min_examples": 1,
            "compute_oob_performances": False,
            "num_threads": THREADS,
        }
        task = ydf.Task.CLASSIFICATION if has_classes else ydf.Task.REGRESSION
        self.learner = ydf.RandomForestLearner(
            label="y",
            task=task,
            num_trees=n_trees,
            num_candidate_attributes=max_features,
            **usual | arguments,
        )

    def fit(self, X, y):
        self.model = self.learner.train({"x": X, "y": y})

    def predict(self, X):
        try:
            return self.model.predict({"x": X}, num_threads=THREADS)
        except ValueError:  # Its fast engine refuses large trees.
            return self.model.predict({"x": X}, use_slow_engine=True)

    def answers(self, X):
        answers = self.predict(X)
        if self.model.task().name == "REGRESSION":
            return answers
        shares = np.c_[1 - answers, answers] if answers.ndim == 1 else answers
        return shares[:, np.argsort(np.array(self.model.label_classes(), int))]


class SnapML(Estimator):
    """With its exact splits. Its histograms are several times slower on full trees."""

    def __init__(self, has_classes: bool, n_trees: int, max_features: int) -> None:
        import snapml

        forest = snapml.RandomForestClassifier if has_classes else snapml.RandomForestRegressor
        self._has_classes = has_classes
        self.model = forest(n_trees, max_features=max_features, n_jobs=THREADS, random_state=0)

    def answers(self, X):
        return self.model.predict_proba(X) if self._has_classes else self.model.predict(X)


class Pyfru:
    """It takes only frames, and making them is not counted."""

    def __init__(self, has_classes: bool, n_trees: int, max_features: int) -> None:
        import pyfru

        forest = pyfru.RandomForestClassifier if has_classes else pyfru.RandomForestRegressor
        self._has_classes = has_classes
        self.model = forest(n_trees, max_features, oob=False, seed=0, threads=THREADS)

    def fit(self, X, y):
        frame = pl.DataFrame(X, orient="row")
        target = pl.Series(y)
        if self._has_classes:
            target = target.cast(pl.String).cast(pl.Enum(list(map(str, range(y.max() + 1)))))
        return Reported(seconds(lambda: self.model.fit(frame, target)))

    def predict(self, X):
        frame = pl.DataFrame(X, orient="row")
        return Reported(seconds(lambda: self.model.predict(frame)))

    def answers(self, X):
        frame = pl.DataFrame(X, orient="row")
        if not self._has_classes:
            return np.asarray(self.model.predict(frame))
        votes = np.asarray(self.model.predict(frame, votes=True))
        return votes / votes.sum(axis=1, keepdims=True)


class Ranger:
    """ranger in an R process of its own. It is timed there, so moving the data is not counted."""

    def __init__(self, has_classes: bool, n_trees: int, max_features: int, importance: str = "none") -> None:
        self._target = "factor(y)" if has_classes else "y"
        self._arguments = (
            f"num.trees={n_trees}, mtry={max_features}, min.node.size=1, num.threads={THREADS}, "
            f"verbose=FALSE, importance='{importance}', oob.error={'F' if importance == 'none' else 'T'}"
        )
        self._r = RProcess("ranger")

    def fit(self, X, y):
        return self._r.run(f"model <- ranger(x=x, y={self._target}, {self._arguments})", x=X, y=y)

    def predict(self, X):
        return self._r.run(f"answers <- predict(model, x, num.threads={THREADS})", x=X)

    def answers(self, X):
        votes = self._r.numbers("predict(model, x, predict.all=TRUE)$predictions", x=X).reshape(-1, len(X))
        return (
            votes.mean(axis=0)
            if self._target == "y"
            else np.transpose([(votes == code).mean(axis=0) for code in range(1, int(votes.max()) + 1)])
        )


def installed_peers() -> dict:
    """By name, a function of (has_classes, n_trees, max_features) that makes the peer."""
    peers = {"scikit-learn": lambda *settings: Estimator("sklearn.ensemble", *settings)}
    if importlib.util.find_spec("sklearnex"):
        peers["oneDAL"] = lambda *settings: Estimator("sklearnex.ensemble", *settings)
    if importlib.util.find_spec("ydf"):
        peers["YDF"] = Ydf
    if importlib.util.find_spec("snapml"):
        peers["Snap ML"] = SnapML
    if importlib.util.find_spec("pyfru"):
        peers["pyfru"] = Pyfru
    if has_r_package("ranger"):
        peers["ranger"] = Ranger
    return peers
