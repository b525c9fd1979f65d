"""Intervals, sets and quantiles on held-out rows, beside the quantile-forest package."""

import numpy as np
from quantile_forest import RandomForestQuantileRegressor
from sklearn.metrics import mean_pinball_loss

import bagwood
from benchmarks.measuring import THREADS, print_table, race
from benchmarks.tables import Table, Tables

COVERAGE, LEVELS = 0.9, [0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95]
# For the times, both sides grow the same forest. For all else, each has its defaults.
SAME_WORK = {
    "n_estimators": 100,
    "max_features": 1.0,
    "min_samples_leaf": 1,
    "n_jobs": THREADS,
    "random_state": 0,
}
# A table with fewer rows has each of its thirds held out in turn, and any other only the first.
FEW_ROWS = 5000


def splits(table: Table) -> list[np.ndarray]:
    return [table.folds() == fold for fold in range(3 if len(table.y) < FEW_ROWS else 1)]


def answer(table: Table, held_out: np.ndarray) -> tuple[np.ndarray, ...]:
    frame, X, y = table.frame, table.coded(), table.y
    ours = bagwood.QuantileForestRegressor(n_jobs=THREADS, random_state=0).fit(frame[~held_out], y[~held_out])
    theirs = RandomForestQuantileRegressor(n_jobs=THREADS, random_state=0).fit(X[~held_out], y[~held_out])
    return (
        y[held_out],
        ours.predict_interval(frame[held_out], COVERAGE),
        ours.predict_quantiles(frame[held_out], LEVELS),
        theirs.predict(X[held_out], quantiles=LEVELS),
    )


def pinball_losses(y: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    return np.array([mean_pinball_loss(y, quantiles[:, i], alpha=level) for i, level in enumerate(LEVELS)])


def measure_quality(table: Table) -> dict:
    answers = [answer(table, held_out) for held_out in splits(table)]
    y, bounds, ours, theirs = map(np.concatenate, zip(*answers, strict=True))
    inside = (bounds[:, 0] <= y) & (y <= bounds[:, 1])
    fifths = np.array_split(inside[np.argsort(bounds.mean(axis=1))], 5)
    our_losses, their_losses = pinball_losses(y, ours), pinball_losses(y, theirs)
    return {
        "table": table.name,
        "covered": inside.mean(),
        "in the worst fifth": min(fifth.mean() for fifth in fifths),
        "peer covered": ((theirs[:, 0] <= y) & (y <= theirs[:, -1])).mean(),
        "width over peer's": np.diff(bounds).mean() / (theirs[:, -1] - theirs[:, 0]).mean(),
        "pinball loss over peer's": our_losses.sum() / their_losses.sum(),
        "at the worst level": (our_losses / their_losses).max(),
        "crossings": int((np.diff(ours) < 0).sum()),
    }


def measure_speed(table: Table) -> dict:
    held_out, X = splits(table)[0], table.coded()
    training, new = (X[~held_out], table.y[~held_out]), X[held_out]
    plain, quantile = bagwood.RandomForestRegressor(**SAME_WORK), bagwood.QuantileForestRegressor(**SAME_WORK)
    theirs, ends = RandomForestQuantileRegressor(**SAME_WORK), [LEVELS[0], LEVELS[-1]]
    times = race(
        {
            "fit plain": lambda: plain.fit(*training),
            "fit quantile": lambda: quantile.fit(*training),
            "fit theirs": lambda: theirs.fit(*training),
            "plain": lambda: plain.predict_interval(new, COVERAGE),
            "quantile": lambda: quantile.predict_quantiles(new, ends),
            "theirs": lambda: theirs.predict(new, quantiles=ends),
        }
    )
    whole = {name: times[f"fit {name}"] + times[name] for name in ("plain", "quantile", "theirs")}
    return {
        "table": table.name,
        "fit and intervals, s": whole["plain"],
        "peer, s": whole["theirs"],
        "times as fast": whole["theirs"] / whole["plain"],
        "intervals alone": times["theirs"] / times["plain"],
        "fit and quantiles": whole["theirs"] / whole["quantile"],
        "quantiles alone": times["theirs"] / times["quantile"],
    }


def measure_sets(table: Table) -> dict:
    held_out, forest = splits(table)[0], bagwood.RandomForestClassifier(n_jobs=THREADS, random_state=0)
    sets = forest.fit(table.frame[~held_out], table.y[~held_out]).predict_set(table.frame[held_out], COVERAGE)
    y = table.y[held_out]
    is_held = sets[np.arange(len(sets)), y]
    return {
        "table": table.name,
        "covered": is_held.mean(),
        "in the worst class": (np.bincount(y, is_held) / np.bincount(y)).min(),
        "classes in a set": sets.sum(axis=1).mean(),
    }


def run(tables: Tables) -> None:
    numeric = list(tables.each(["ames", "california_housing", "diamonds"]))
    print_table([measure_quality(table) for table in numeric])
    print_table([measure_speed(table) for table in numeric])
    print_table([measure_sets(table) for table in tables.each(["letter", "adult"])])
