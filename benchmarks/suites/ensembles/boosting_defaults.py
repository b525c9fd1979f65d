"""Gradient boosting at its defaults, beside CatBoost, LightGBM, XGBoost and ChimeraBoost at theirs."""

import sys

from benchmarks.defaults import mean_result, peer_result, warm_up
from benchmarks.measuring import print_table, with_means
from benchmarks.tables import SET_ASIDE, TUNED_ON, Table, Tables

PEERS = "LightGBM", "XGBoost", "ChimeraBoost"


def measure(table: Table) -> dict[str, object]:
    results = {"bagwood": mean_result("bagwood", table)} | {name: peer_result(name, table) for name in PEERS}
    cat = peer_result("CatBoost", table)
    row = {"table": table.name, "CatBoost's loss": cat.loss, "CatBoost, s": cat.seconds}
    row |= {f"loss: {name}": result.loss / cat.loss for name, result in results.items()}
    return row | {f"speed: {name}": cat.seconds / result.seconds for name, result in results.items()}


def run(tables: Tables) -> None:
    warm_up("bagwood", *PEERS)
    ratios = [f"{figure}: {name}" for figure in ("loss", "speed") for name in ("bagwood", *PEERS)]
    every_row = []
    for names in SET_ASIDE, TUNED_ON:
        rows = []
        for table in tables.each(names):
            rows.append(measure(table))
            print(rows[-1], file=sys.stderr, flush=True)
        print_table(with_means(rows, *ratios))
        every_row += rows
    print_table(with_means(every_row, *ratios)[-1:])
