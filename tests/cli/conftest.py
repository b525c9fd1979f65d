import numpy as np
import polars as pl
import pytest


@pytest.fixture
def write_rows(tmp_path):
    """Writes a table in which `x` and `kind` decide the `amount` or the `label`, and `noise` does not."""

    def write(target, n_rows=300, seed=0, **more):
        rng = np.random.default_rng(seed)
        x, kind = rng.normal(size=n_rows).round(3), rng.choice(["a", "b", "c"], n_rows)
        amount = 2 * x + 2 * (kind == "b") + rng.normal(size=n_rows) / 2
        targets = {"amount": amount.round(3), "label": np.where(amount > 0.7, "high", "low")}
        table = {"noise": rng.normal(size=n_rows).round(3), "x": x, "kind": kind, target: targets[target]}
        pl.DataFrame(table | more).write_csv(path := tmp_path / f"{target}{seed}.csv")
        return path

    return write
