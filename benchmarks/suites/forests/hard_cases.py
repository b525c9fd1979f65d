"""By simulation: do the defaults hold with rare events, drifting dates, few features and clean tables?"""

import numpy as np
import polars as pl
from sklearn.metrics import log_loss

import bagwood
from benchmarks.measuring import print_table
from benchmarks.tables import Tables

SEEDS = range(1000, 1020)
N_SHOPS, N_DAYS, N_LATER_DAYS = 10, 730, 180


def share_inside(bounds: np.ndarray, y: np.ndarray) -> float:
    return float(np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1])))


def summary(name: str, figures: list[float]) -> dict:
    return {"figure": name, "mean": float(np.mean(figures)), "least": min(figures), "most": max(figures)}


def rare_event(seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    late = rng.poisson(0.4, 40_000)
    X = np.c_[rng.normal(size=(40_000, 1)) + rng.normal(scale=0.1, size=(40_000, 5)), late]
    y = rng.random(40_000) < 1 / (1 + np.exp(4.5 - late))
    training, new, truth = (X[:8000], y[:8000]), X[8000:], y[8000:]
    forest = bagwood.RandomForestClassifier(random_state=seed).fit(*training)
    tuned = bagwood.TunedForestClassifier(random_state=seed).fit(*training)
    large_leaves = bagwood.RandomForestClassifier(min_samples_leaf=20, random_state=seed).fit(*training)
    chances = tuned.predict_proba(new)[:, 1]
    figures = {
        f"the signal ranks first, {method}": float(
            bagwood.oob_importance(forest, *training, method=method, random_state=seed).mean.argmax() == 5
        )
        for method in ("permutation", "breiman")
    }
    return figures | {
        "tuned: mean probability over the training rate": float(chances.mean() / y[:8000].mean()),
        "tuned: log loss over that of leaves of 20": log_loss(truth, chances)
        / log_loss(truth, large_leaves.predict_proba(new)),
        "tuned: rare rows that a 90% set holds": float(tuned.predict_set(new)[truth, 1].mean()),
    }


def later_coverage(drift: str, seed: int) -> float:
    rng, n_days = np.random.default_rng(seed), N_DAYS + N_LATER_DAYS
    day, shop = np.tile(np.arange(n_days), N_SHOPS), np.repeat(np.arange(N_SHOPS), n_days)
    level = {"no drift": 0, "a trend": 0.05 * day, "a random walk": rng.normal(size=n_days).cumsum()[day]}
    offer, noise = rng.random(len(day)) < 0.2, rng.normal(scale=3, size=len(day))
    y = rng.normal(scale=10, size=N_SHOPS)[shop] + 8 * offer + level[drift] + noise
    X = pl.DataFrame(
        {"date": day.astype("M8[D]"), "shop": np.char.add("s", shop.astype(str)), "offer": offer}
    )
    is_past = day < N_DAYS
    forest = bagwood.RandomForestRegressor(random_state=seed).fit(X.filter(is_past), y[is_past])
    return share_inside(forest.predict_interval(X.filter(~is_past)), y[~is_past])


def quantile_coverage(n_features: int, seed: int) -> float:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(7000, n_features))
    y = X.sum(axis=1) + rng.normal(size=7000)
    forest = bagwood.QuantileForestRegressor(random_state=seed).fit(X[:2000], y[:2000])
    return share_inside(forest.predict_quantiles(X[2000:], [0.05, 0.95]), y[2000:])


def share_of_outliers(n_features: int, seed: int) -> float:
    X = np.random.default_rng(seed).normal(size=(1000, n_features))
    return float(np.mean(bagwood.IsolationForest(random_state=seed).fit_predict(X) == -1))


def run(_: Tables) -> None:
    runs = [rare_event(seed) for seed in SEEDS]
    rows = [summary(name, [figures[name] for figures in runs]) for name in runs[0]]
    for title, measure, cases in [
        ("later rows in a 90% interval, with {}", later_coverage, ["no drift", "a trend", "a random walk"]),
        ("rows between the 5% and 95% quantiles, p = {}", quantile_coverage, [1, 3, 10]),
        ("normal rows marked as outliers, p = {}", share_of_outliers, [1, 3, 10]),
    ]:
        rows += [summary(title.format(case), [measure(case, seed) for seed in SEEDS]) for case in cases]
    print_table(rows)
