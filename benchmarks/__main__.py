"""Run benchmarks, and print their tables as Markdown."""

import argparse
import importlib
import pkgutil
import warnings
from pathlib import Path

from benchmarks import suites
from benchmarks.tables import Tables

SUITES = {
    module.name.rpartition(".")[2]: module.name
    for module in pkgutil.walk_packages(suites.__path__, "benchmarks.suites.")
    if not module.ispkg
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "data", nargs="?", type=Path, help="a folder of Parquet tables; without one, only generated tables"
    )
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--tables", nargs="+", help="only these tables")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for suite in options.suite:
        print(f"\n## {suite}", flush=True)
        importlib.import_module(SUITES[suite]).run(Tables(options.data, options.tables))


if __name__ == "__main__":
    main()
