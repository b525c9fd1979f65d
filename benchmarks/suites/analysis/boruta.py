"""What Boruta keeps where the answer is known, and its time beside BorutaPy's."""

from functools import partial

import numpy as np
from sklearn import ensemble
from sklearn.datasets import make_friedman1

import bagwood
from benchmarks.measuring import THREADS, print_table, seconds, with_means
from benchmarks.tables import Tables

N_PLANTED = 8


def planted(n_rows: int, n_columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's five columns, and noisy copies of three of them."""
    X, y = make_friedman1(n_rows, n_columns, noise=1, random_state=seed)
    X[:, 5:N_PLANTED] = X[:, [0, 2, 3]] + np.random.default_rng(seed).normal(scale=0.1, size=(n_rows, 3))
    return X, y


def kept(X: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    return bagwood.BorutaSelector(n_jobs=THREADS, random_state=seed).fit(X, y).support_


def known_answers() -> dict[str, object]:
    supports = np.array([kept(*planted(1000, 40, seed), seed) for seed in range(1000, 1020)])
    noise = []
    for seed in range(1000, 1100):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=200)
        noise.append(kept(rng.normal(size=(200, 20)), y > 0 if seed % 2 else y, seed).any())
    return {
        "planted columns kept, of 160": supports[:, :N_PLANTED].sum(),
        "others kept, of 640": supports[:, N_PLANTED:].sum(),
        "tables of noise that kept any, of 100": sum(noise),
    }


def beside_borutapy(name: str, X: np.ndarray, y: np.ndarray) -> dict[str, object]:
    """It has the settings of its own README."""
    from boruta import BorutaPy

    forest = ensemble.RandomForestRegressor if y.dtype.kind == "f" else ensemble.RandomForestClassifier
    peer = BorutaPy(forest(max_depth=5, n_jobs=THREADS), n_estimators="auto", random_state=0)
    ours = bagwood.BorutaSelector(n_jobs=THREADS, random_state=0)
    own_time, peer_time = (seconds(partial(selector.fit, X, y)) for selector in (ours, peer))
    return {
        "table": name,
        "kept": ours.support_.sum(),
        "BorutaPy kept": peer.support_.sum(),
        "seconds": own_time,
        "times as fast": peer_time / own_time,
    }


def run(tables: Tables) -> None:
    print_table([known_answers()])
    rows = [beside_borutapy("planted, 1,000 by 40", *planted(1000, 40, 0))]
    for table in tables.each(["sonar", "diabetes", "vehicle", "spam"]):
        rows.append(beside_borutapy(table.name, table.coded(), table.y))
    print_table(with_means(rows, "times as fast"))
