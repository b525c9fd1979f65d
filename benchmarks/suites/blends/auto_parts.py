"""What each part of the blend gains: the held-out loss without it, over the loss with it."""

import dataclasses
import math
import sys
from unittest import mock

import numpy as np

from bagwood.models.auto import algorithm, weights
from benchmarks.defaults import fit_and_score
from benchmarks.measuring import geometric_mean, print_table
from benchmarks.tables import SET_ASIDE, TUNED_ON, Table, Tables, held_out_thirds


class Remembered:
    """A member that does each piece of work once, for all the variants of one fit."""

    def __init__(self, member) -> None:
        self.name = member.name
        self._member = member
        self._done = {}

    def _once(self, key, work, *arguments):
        if key not in self._done:
            self._done[key] = work(*arguments)
        return self._done[key]

    def try_on(self, job, folds, deadline):
        return self._once((len(folds), folds[0][1][0]), self._member.try_on, job, folds, deadline)

    def fit(self, job, size):
        return self._once(size, self._member.fit, job, size)


def variants() -> dict[str, list]:
    """By name, the patches that leave a part out. The first leaves nothing out."""
    members = {member: Remembered(member) for member in algorithm.PORTFOLIO}

    def portfolio(changed: dict) -> list:
        chosen = [one for one in (members | changed).values() if one is not None]
        return [mock.patch.object(algorithm, "PORTFOLIO", chosen)]

    plain = Remembered(dataclasses.replace(algorithm.DERIVED, derives_columns=False))
    return {
        "nothing": portfolio({}),
        **{member.name: portfolio({member: None}) for member in members},
        "the derived columns alone": portfolio({algorithm.DERIVED: plain}),
        "unequal weights": [*portfolio({}), mock.patch.object(weights, "_EVENNESS_PENALTY", 1e7)],
        "the refit": [*portfolio({}), mock.patch.object(algorithm, "_ROWS_FOR_A_REFIT", math.inf)],
    }


def loss_with(patches: list, table: Table, held_out: np.ndarray) -> float:
    for patch in patches:
        patch.start()
    try:
        return fit_and_score("auto", table, held_out).loss
    finally:
        mock.patch.stopall()


def measure(table: Table, make_variants=variants) -> dict[str, float]:
    thirds = [
        {name: loss_with(patches, table, held_out) for name, patches in make_variants().items()}
        for held_out in held_out_thirds(table)
    ]
    return {name: sum(third[name] for third in thirds) / len(thirds) for name in thirds[0]}


def run(tables: Tables) -> None:
    ratios = {}
    for table in tables.each([*SET_ASIDE, *TUNED_ON]):
        losses = measure(table)
        whole = losses.pop("nothing")
        ratios[table.name] = {part: loss / whole for part, loss in losses.items()}
        print(table.name, whole, ratios[table.name], file=sys.stderr, flush=True)
    rows = []
    for part in next(iter(ratios.values()), []):
        by_table = {name: found[part] for name, found in ratios.items()}
        most = max(by_table, key=by_table.get)
        rows.append(
            {
                "without": part,
                "loss rises, %": 100 * (geometric_mean(by_table.values()) - 1),
                "set aside, %": 100
                * (geometric_mean(by_table[name] for name in by_table if name in SET_ASIDE) - 1),
                "most on": most,
                "there, %": 100 * (by_table[most] - 1),
            }
        )
    print_table(rows)
