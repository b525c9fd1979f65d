"""Fit and predict beside the fastest peer: 100 full trees on two thirds of a table, then the other third."""

import sys
from functools import partial

from bagwood.models.params.resolve import count_features
from benchmarks.measuring import print_table, race, seconds, warm_race, with_means
from benchmarks.peers import Estimator, installed_peers
from benchmarks.tables import SPEED_TABLES, Table, Tables

N_TREES = 100
# The warm-up grows this many trees. A peer more than FAR_BEHIND times as slow there as the
# fastest peer cannot be the fastest, and would take hours over its full turns.
WARM_UP_TREES, FAR_BEHIND = 10, 2
LARGE_ROWS = 30_000


def _contenders(times: dict[str, float]) -> set[str]:
    return {name for name, time in times.items() if time <= FAR_BEHIND * min(times.values())}


def measure(table: Table, peers: dict) -> tuple[dict, dict, dict]:
    held_out, coded = table.folds() == 0, table.coded()
    X, y, fresh = coded[~held_out], table.y[~held_out], coded[held_out]
    frame, fresh_frame = table.frame[~held_out], table.frame[held_out]
    max_features = count_features("sqrt" if table.has_classes else "third", X.shape[1])
    is_large = len(X) >= LARGE_ROWS

    def ours(n_trees: int = N_TREES, **arguments: object) -> Estimator:
        return Estimator("bagwood", table.has_classes, n_trees, max_features, **arguments)

    for data in X, frame:
        (warm := ours(WARM_UP_TREES, oob_score=True)).fit(data, y)
        warm.predict(data)
    trials = {name: make(table.has_classes, WARM_UP_TREES, max_features) for name, make in peers.items()}
    trial_fits = {name: seconds(partial(peer.fit, X, y)) for name, peer in trials.items()}
    trial_predictions = race({name: partial(peer.predict, fresh) for name, peer in trials.items()}, turns=2)
    kept = _contenders(trial_fits) | _contenders(trial_predictions) if len(X) > 1000 else set(peers)
    forests = {name: peers[name](table.has_classes, N_TREES, max_features) for name in sorted(kept)}
    racing = _contenders(trial_fits) if len(X) > 1000 else kept
    for name in kept - racing:
        forests[name].fit(X, y)

    array_forest, frame_forest = ours(), ours()
    calls = {name: partial(forests[name].fit, X, y) for name in racing}
    calls |= {"array": partial(array_forest.fit, X, y), "frame": partial(frame_forest.fit, frame, y)}
    calls["oob"] = lambda: ours(oob_score=True).fit(X, y)
    if is_large:
        calls["one thread"] = lambda: ours(n_jobs=1).fit(X, y)
    fits = race(calls)
    calls = {name: partial(forest.predict, fresh) for name, forest in forests.items()}
    predictions = warm_race(
        calls
        | {"array": partial(array_forest.predict, fresh), "frame": partial(frame_forest.predict, fresh_frame)}
    )
    fitter, predictor = min(racing, key=fits.get), min(kept, key=predictions.get)
    ours_loss, peer_loss = (
        table.loss(forest.answers(fresh), held_out) for forest in (array_forest, forests[fitter])
    )
    name = {"table": table.name}
    fit_row = name | {
        "bagwood, s": fits["array"],
        "fastest peer": fitter,
        "peer, s": fits[fitter],
        "times as fast": fits[fitter] / fits["array"],
        "loss": ours_loss,
        "peer's loss": peer_loss,
    }
    predict_row = name | {
        "bagwood, ms": 1e3 * predictions["array"],
        "fastest peer": predictor,
        "peer, ms": 1e3 * predictions[predictor],
        "times as fast": predictions[predictor] / predictions["array"],
    }
    cost_row = name | {
        "fit with OOB": fits["oob"] / fits["array"],
        "fit on a raw frame": fits["frame"] / fits["array"],
        "predict on a raw frame": predictions["frame"] / predictions["array"],
    }
    return (
        fit_row,
        predict_row,
        cost_row | ({"fit on one thread": fits["one thread"] / fits["array"]} if is_large else {}),
    )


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
    print_table(with_means(fits, "times as fast"))
    print_table(with_means(predictions, "times as fast"))
    print_table(
        with_means(costs, "fit with OOB", "fit on a raw frame", "predict on a raw frame", "fit on one thread")
    )
    print_table(
        [
            one_row(table)
            for table in tables.each(["adult", "letter", "california_housing", "friedman_100000"])
        ]
    )
