"""Fit and predict beside the fastest peer: 100 full trees on two thirds of a table, then the other third."""

import sys
from functools import partial

import numpy as np

from bagwood.models.params.resolve import count_features
from benchmarks.measuring import print_table, race, seconds, warm_race, with_means
from benchmarks.peers import Estimator, installed_peers
from benchmarks.processors import ForestOn, available_widths
from benchmarks.tables import SPEED_TABLES, Table, Tables

N_TREES = 100
# The warm-up grows this many trees. A peer more than FAR_BEHIND times as slow there as the
# fastest peer cannot be the fastest, and would take hours over its full turns.
WARM_UP_TREES, FAR_BEHIND = 10, 2
LARGE_ROWS = 30_000
CHOICES = "fit with OOB", "fit on one thread"


def _contenders(times: dict[str, float]) -> set[str]:
    return {name for name, time in times.items() if time <= FAR_BEHIND * min(times.values())}


def _race_predictions(forests: dict, fresh: np.ndarray) -> dict[str, float]:
    return warm_race({name: partial(forest.predict, fresh) for name, forest in forests.items()})


def _trial(peers: dict, settings: tuple, X, y, fresh) -> tuple[set[str], set[str]]:
    """The peers that may be the fastest to fit, and those that may be the fastest to predict."""
    trials = {name: make(*settings) for name, make in peers.items()}
    fits = {name: seconds(partial(peer.fit, X, y)) for name, peer in trials.items()}
    predictions = race({name: partial(peer.predict, fresh) for name, peer in trials.items()}, turns=2)
    return _contenders(fits), _contenders(predictions)


def measure(table: Table, peers: dict) -> tuple[dict, dict, dict]:
    held_out = table.folds() == 0
    coded = table.coded()
    X, y, fresh = coded[~held_out], table.y[~held_out], coded[held_out]
    max_features = count_features("sqrt" if table.has_classes else "third", X.shape[1])
    settings = table.has_classes, N_TREES, max_features
    warm_up = table.has_classes, WARM_UP_TREES, max_features
    widths = available_widths()

    Estimator("bagwood", *warm_up, oob_score=True).fit(X, y)
    for width in widths:
        ForestOn(width, *warm_up).fit(X, y)
    fitters, predictors = _trial(peers, warm_up, X, y, fresh) if len(X) > 1000 else (set(peers), set())
    ours = {width: ForestOn(width, *settings) for width in widths}
    forests = {name: peers[name](*settings) for name in sorted(fitters)} | ours

    calls = {name: partial(forest.fit, X, y) for name, forest in forests.items()}
    calls["fit with OOB"] = lambda: Estimator("bagwood", *settings, oob_score=True).fit(X, y)
    if len(X) >= LARGE_ROWS:
        calls["fit on one thread"] = lambda: Estimator("bagwood", *settings, n_jobs=1).fit(X, y)
    fits = race(calls)
    fitter = min(fitters, key=fits.get)
    peer_loss = table.loss(forests[fitter].answers(fresh), held_out)
    predictions = _race_predictions(forests, fresh)
    del calls, forests
    # A peer's forest may take gigabytes, so those that are quick only to predict are held one at a time.
    for name in sorted(predictors - fitters):
        forest = peers[name](*settings)
        forest.fit(X, y)
        times = _race_predictions({name: forest} | ours, fresh)
        del forest
        if times[name] < min(time for other, time in predictions.items() if other not in ours):
            predictions = times
    predictor = min(predictions.keys() - ours.keys(), key=predictions.get)
    answers, *narrower = (forest.answers(fresh) for forest in ours.values())
    if not all(np.array_equal(answers, other) for other in narrower):
        raise AssertionError(f"On {table.name}, the predictions depend on the width of the vectors.")

    name = {"table": table.name}
    fit_row = name | {"fastest peer": fitter, "peer, s": fits[fitter]}
    fit_row |= {width: fits[fitter] / fits[width] for width in widths}
    fit_row["loss"] = table.loss(answers, held_out)
    fit_row["peer's loss"] = peer_loss
    predict_row = name | {"fastest peer": predictor, "peer, ms": 1e3 * predictions[predictor]}
    predict_row |= {width: predictions[predictor] / predictions[width] for width in widths}
    cost_row = name | {choice: fits[choice] / fits[widths[0]] for choice in CHOICES if choice in fits}
    return fit_row, predict_row, cost_row


def one_row(table: Table) -> dict:
    """scikit-learn runs on one thread here, where it is at its fastest."""
    X = table.coded()[:20_000]
    max_features = count_features("sqrt", X.shape[1])
    forests = {
        module: Estimator(module, table.has_classes, N_TREES, max_features)
        for module in ("bagwood", "sklearn.ensemble")
    }
    for forest in forests.values():
        forest.fit(X, table.y[: len(X)])
    forests["sklearn.ensemble"].model.set_params(n_jobs=1)
    times = warm_race(
        {
            name: lambda forest=forest: [forest.predict(X[i : i + 1]) for i in range(100)]
            for name, forest in forests.items()
        }
    )
    ours, theirs = (1e4 * time for time in times.values())
    return {
        "table": table.name,
        "bagwood, µs": ours,
        "scikit-learn, µs": theirs,
        "times as fast": theirs / ours,
    }


def run(tables: Tables) -> None:
    peers, results = installed_peers(), []
    print(f"Peers: {', '.join(peers)}")
    for table in tables.each(SPEED_TABLES):
        results.append(measure(table, peers))
        print(*results[-1], file=sys.stderr, flush=True)
    fits, predictions, costs = ([result[part] for result in results] for part in range(3))
    print_table(with_means(fits, *available_widths()))
    print_table(with_means(predictions, *available_widths()))
    print_table(with_means(costs, *CHOICES))
    print_table(
        [
            one_row(table)
            for table in tables.each(["adult", "letter", "california_housing", "friedman_100000"])
        ]
    )
