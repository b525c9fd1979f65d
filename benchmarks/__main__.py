"""Run benchmarks, and print their tables as Markdown."""

import argparse
import importlib
import warnings
from pathlib import Path

from benchmarks.tables import Tables

SUITES = ["forest_speed", "forest_accuracy", "gradient_boosting", "model_size", "compile_time"]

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
    importlib.import_module(f"benchmarks.{suite}").run(Tables(options.data, options.tables))
