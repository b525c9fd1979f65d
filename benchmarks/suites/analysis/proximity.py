"""The time and memory of proximity on large tables. Each is measured in a process of its own."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import bagwood
from benchmarks.measuring import THREADS, print_table, seconds
from benchmarks.tables import Table, Tables


def measure(table: Table) -> dict:
    forest_class = bagwood.RandomForestClassifier if table.has_classes else bagwood.RandomForestRegressor
    forest = forest_class(n_jobs=THREADS, random_state=0).fit(table.frame, table.y)
    bagwood.proximity(forest, table.frame[:100])
    time = seconds(lambda: bagwood.proximity(forest, table.frame))
    # Linux keeps the peak here. The one in `resource` would be inherited from the parent.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return {
        "table": table.name,
        "rows": len(table.y),
        "seconds": time,
        "peak with the fit, GB": peak * 1024e-9,
    }


def run(tables: Tables) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        print_table(list(pool.map(measure, tables.each(["adult", "classes_100000", "friedman_100000"]))))
