"""Boosting's further losses, monotone constraints and sparse input, each beside a peer."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import ensemble, metrics
from sklearn.preprocessing import OneHotEncoder

import bagwood
from benchmarks.measuring import THREADS, print_table, race
from benchmarks.tables import Table, Tables

EQUAL = {"n_estimators": 100, "learning_rate": 0.1, "random_state": 0}
CONSTRAINED_TABLES = "bank_marketing", "magic_gamma", "ames", "nyc_flights"
N_CONSTRAINTS = 3


def compare(job: str, table: Table, X, score, peer, **arguments) -> dict[str, object]:
    """`score(model, fresh rows, their mask)` gives the loss. Our default settings are fitted once."""
    held_out = table.folds() == 0
    ours = bagwood.GradientBoostingClassifier if table.has_classes else bagwood.GradientBoostingRegressor
    models = {"bagwood": ours(early_stopping=False, n_jobs=THREADS, **EQUAL, **arguments), "peer": peer}
    training = X[~held_out], table.y[~held_out]
    default = ours(n_jobs=THREADS, random_state=0, **arguments).fit(*training)
    times = race({name: partial(model.fit, *training) for name, model in models.items()}, turns=2)
    loss, peer_loss, default_loss = (
        score(model, X[held_out], held_out) for model in (*models.values(), default)
    )
    return {
        "job": job,
        "table": table.name,
        "times as fast": times["peer"] / times["bagwood"],
        "loss ratio": loss / peer_loss,
        "at our defaults": default_loss / peer_loss,
    }


def light(table: Table, **arguments):
    peer = lightgbm.LGBMClassifier if table.has_classes else lightgbm.LGBMRegressor
    return peer(n_jobs=THREADS, verbose=-1, **EQUAL, **arguments)


def squared_loss(table: Table, model, fresh, held_out: np.ndarray) -> float:
    return table.loss(model.predict_proba(fresh) if table.has_classes else model.predict(fresh), held_out)


def with_categories(table: Table) -> pd.DataFrame:
    return table.frame.astype(dict.fromkeys(table.frame.select_dtypes(exclude="number"), "category"))


def losses(tables: Tables):
    """On prices, and on generated claims, most of which are 0."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(45_000, 12))
    n_claims = rng.poisson(0.1 * np.exp(0.6 * X[:, 0] + 0.5 * (X[:, 1] > 1) + 0.3 * X[:, 2] * X[:, 3]))
    claims = Table("claims", pd.DataFrame(X).add_prefix("x"), rng.gamma(2.0 * n_claims, 400))
    prices = list(tables.each(["ames", "diamonds"]))
    for loss, power, its_tables in ("gamma", 2, prices), ("tweedie", 1.5, [*prices, claims]):
        for table in its_tables:

            def deviance(model, fresh, held_out, y=table.y, power=power):
                return metrics.mean_tweedie_deviance(y[held_out], model.predict(fresh), power=power)

            yield compare(loss, table, table.coded(), deviance, light(table, objective=loss), loss=loss)
    for table in prices:

        def mean_miss(model, fresh, held_out, y=table.y):
            return metrics.mean_absolute_error(y[held_out], model.predict(fresh))

        trees = {"max_leaf_nodes": 31, "max_depth": None, "min_samples_leaf": 20}
        peer = ensemble.GradientBoostingRegressor(loss="huber", **trees, **EQUAL)
        yield compare("huber", table, table.coded(), mean_miss, peer, loss="huber")


def constraints(tables: Tables):
    """The numeric columns that correlate most with the target must go the way of that correlation."""
    for table in tables.each(CONSTRAINED_TABLES):
        correlations = table.frame.select_dtypes("number").corrwith(pd.Series(table.y))
        leading = correlations.abs().nlargest(N_CONSTRAINTS).index
        signs = [int(np.sign(correlations[name])) if name in leading else 0 for name in table.frame]
        peer = light(table, monotone_constraints=signs)
        score = partial(squared_loss, table)
        yield compare("monotone", table, with_categories(table), score, peer, monotonic_cst=signs)


def one_hot(tables: Tables):
    for table in tables.each(["amazon_access", "bank_marketing"]):
        levels = OneHotEncoder().fit_transform(table.frame.select_dtypes(exclude="number"))
        numbers = sparse.csr_matrix(table.frame.select_dtypes("number").to_numpy(float))
        X = sparse.hstack([levels, numbers], format="csr")
        yield compare("sparse", table, X, partial(squared_loss, table), light(table))


def run(tables: Tables) -> None:
    print_table([*losses(tables), *constraints(tables), *one_hot(tables)])
