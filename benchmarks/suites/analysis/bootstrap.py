"""The bootstrap beside SciPy's: time, the ends of the intervals, and how often they cover the truth."""

import functools
import tracemalloc

import numpy as np
import scipy.stats

import bagwood
from benchmarks.measuring import THREADS, print_table, race
from benchmarks.tables import Tables

RUNS = 2000


def correlation(x, y, axis):
    x, y = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
    return np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))


# SciPy gets each statistic in its fastest form: one call for a batch of resamples.
NAMED = {
    "mean": np.mean,
    "sum": np.sum,
    "var": functools.partial(np.var, ddof=1),
    "std": functools.partial(np.std, ddof=1),
    "median": np.median,
    "corr": correlation,
}
FUNCTIONS = {"numpy.mean": np.mean, "a lambda": lambda x: x.std() / x.mean()}


def run(tables: Tables) -> None:
    time_named()
    time_functions()
    cover()
    weigh()


def time_named() -> None:
    cases = [(name, 10_000, "bca") for name in NAMED]
    cases += [("mean", 10_000, "percentile"), ("mean", 100, "bca")]
    print_table([compare(name, name, NAMED[name], n_rows, method) for name, n_rows, method in cases])


def time_functions() -> None:
    cases = [(100, "bca"), (10_000, "bca"), (10_000, "percentile")]
    print_table([compare(name, call, call, *case) for name, call in FUNCTIONS.items() for case in cases])


def compare(name, statistic, peer_statistic, n_rows, method) -> dict[str, object]:
    x, noise = np.random.default_rng(0).exponential(size=(2, n_rows))
    columns = (x, x + noise) if name == "corr" else (x,)
    data = np.column_stack(columns) if name == "corr" else x
    results = {}

    def ours():
        n_jobs = THREADS if isinstance(statistic, str) else None
        results["ours"] = bagwood.bootstrap(data, statistic, method=method, random_state=0, n_jobs=n_jobs)

    def theirs(batch):
        paired = len(columns) > 1
        # Given a plain seed here, SciPy would use the legacy generator and take several times as long.
        results["theirs"] = scipy.stats.bootstrap(
            columns,
            peer_statistic,
            method=method,
            paired=paired,
            batch=batch,
            random_state=np.random.default_rng(0),
        )

    ours()
    # Batches that fit the cache are SciPy's fastest on long data. Its default takes gigabytes there.
    times = race({"ours": ours, "theirs": lambda: theirs(max(1, 500_000 // n_rows))})
    gap = np.subtract(results["ours"].confidence_interval, tuple(results["theirs"].confidence_interval))
    return {
        "statistic": name,
        "values": f"{n_rows:,}",
        "interval": method,
        "bagwood, s": times["ours"],
        "SciPy, s": times["theirs"],
        "times as fast": times["theirs"] / times["ours"],
        "ends apart, in standard errors": float(np.abs(gap).max() / results["theirs"].standard_error),
    }


def cover() -> None:
    clusters = np.repeat(np.arange(50), 8)

    def clustered(rng):
        return rng.normal(size=50)[clusters] + rng.normal(size=len(clusters))

    settings = {
        "100 exponential values": (lambda rng: rng.exponential(size=100), 1, None),
        "50 clusters of 8 normal rows, with groups": (clustered, 0, clusters),
        "the same, without groups": (clustered, 0, None),
    }
    rows = []
    for name, (generate, truth, groups) in settings.items():
        rng = np.random.default_rng(0)
        results = (
            bagwood.bootstrap(generate(rng), "mean", groups=groups, random_state=run) for run in range(RUNS)
        )
        covered = sum(low <= truth <= high for low, high in (found.confidence_interval for found in results))
        rows.append({"mean of": name, "runs": RUNS, "95% BCa intervals that cover, %": 100 * covered / RUNS})
    print_table(rows)


def weigh() -> None:
    rows = []
    for n_rows in 20_000, 200_000:
        data = np.random.default_rng(0).exponential(size=n_rows)
        call = functools.partial(bagwood.bootstrap, data, "mean", n_jobs=THREADS)
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append(
            {"BCa for the mean of": f"{n_rows:,}", "s": race({"": call}, 1)[""], "peak, MB": peak / 1e6}
        )
    print_table(rows)
