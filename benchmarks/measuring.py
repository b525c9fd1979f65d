"""Time contestants fairly, and print what was found."""

import math
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable

THREADS = 2


class Reported(float):
    """Seconds by a contestant's own clock, for one that runs in another program."""


def seconds(call: Callable[[], object]) -> float:
    time.sleep(0.02)  # The last contestant's idle threads may still be spinning.
    start = time.perf_counter()
    result = call()
    return result if isinstance(result, Reported) else time.perf_counter() - start


def race(contestants: dict[str, Callable[[], object]], turns: int = 3) -> dict[str, float]:
    """Each one's best time. Turns are interleaved, so that a noisy spell hits all alike."""
    times = [{name: seconds(call) for name, call in contestants.items()} for _ in range(turns)]
    return {name: min(turn[name] for turn in times) for name in contestants}


def warm_race(contestants: dict[str, Callable[[], object]]) -> dict[str, float]:
    race(contestants, turns=1)
    return race(contestants)


def in_new_process(measure: Callable, *arguments: object) -> object:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, arguments)


def geometric_mean(values: Iterable[float]) -> float:
    values = list(values)
    return statistics.geometric_mean(values) if values else math.nan


def print_table(rows: list[dict[str, object]]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([_cell(row.get(name, "")) for name in names] for row in rows)]
    print("", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


def with_means(rows: list[dict[str, object]], *names: str) -> list[dict[str, object]]:
    """The rows, and a last one of some columns' geometric means."""
    return [
        *rows,
        {"table": "geometric mean"}
        | {name: geometric_mean(row[name] for row in rows if name in row) for name in names},
    ]


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:#.3g}".rstrip(".")
