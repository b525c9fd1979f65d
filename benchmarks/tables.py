"""The benchmark tables: files from a folder, Fashion-MNIST where Debian installs it, and generated ones."""

import gzip
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

SPEED_TABLES = [
    "sonar",
    "gene_leukemia",
    "magic_gamma",
    "letter",
    "california_housing",
    "credit_default",
    "adult",
    "diamonds",
    "covertype",
    "nyc_flights",
    "fashion_mnist",
    "classes_100000",
    "friedman_100000",
    "classes_1000000",
]
# The rules for boosting's defaults and for the blend were chosen without these tables, and on the others.
SET_ASIDE = [
    "ames",
    "bank_marketing",
    "covertype",
    "diabetes",
    "gene_colon",
    "gene_leukemia",
    "ionosphere",
    "magic_gamma",
    "nyc_flights",
    "soybean",
    "weather_numeric",
]
TUNED_ON = [
    "adult",
    "amazon_access",
    "breast_cancer",
    "california_housing",
    "contact_lenses",
    "credit_default",
    "diamonds",
    "ecoli",
    "glass",
    "iris",
    "labor",
    "letter",
    "servo",
    "sonar",
    "spam",
    "vehicle",
    "weather_nominal",
]
# A smaller table is scored on each of its thirds, and a larger one on the first.
ROWS_FOR_ONE_FOLD = 12_000
# CatBoost takes a quarter of an hour on each third of this small table.
SCORED_ONCE = ("soybean",)
_FASHION = Path("/usr/share/datasets/fashion-mnist")


@dataclass
class Table:
    name: str
    frame: pd.DataFrame
    y: np.ndarray  # whole numbers for classes

    @property
    def has_classes(self) -> bool:
        return self.y.dtype.kind == "i"

    def coded(self) -> np.ndarray:
        """Levels as numbers and gaps as the median: the one form that every peer takes natively."""
        text = self.frame.select_dtypes(exclude="number")
        numbers = self.frame.assign(**{name: text[name].rank(method="dense") for name in text}).astype(float)
        return np.ascontiguousarray(
            numbers.fillna(numbers.median()) if numbers.isna().any(axis=None) else numbers
        )

    def folds(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.y)) % 3

    def loss(self, answers: np.ndarray, rows: np.ndarray) -> float:
        """The Brier score summed over classes, or the mean squared error."""
        if self.has_classes:
            return float(((answers - np.eye(answers.shape[1])[self.y[rows]]) ** 2).sum(axis=1).mean())
        return float(((answers - self.y[rows]) ** 2).mean())


@dataclass
class Tables:
    folder: Path | None
    only: list[str] | None

    def each(self, names: Iterable[str]) -> Iterator[Table]:
        for name in names:
            if self.only is None or name in self.only:
                if table := self._load(name):
                    yield table
                else:
                    print(f"({name} was not found)")

    def _load(self, name: str) -> Table | None:
        kind, _, size = name.partition("_")
        if size.isdigit():
            return _table(
                name,
                *(
                    _classes(int(size))
                    if kind == "classes"
                    else make_friedman1(int(size), 20, noise=1, random_state=0)
                ),
            )
        if name == "fashion_mnist" and _FASHION.exists():
            pixels, labels = (
                gzip.decompress((_FASHION / f"train-{part}-ubyte.gz").read_bytes())
                for part in ("images-idx3", "labels-idx1")
            )
            return _table(
                name,
                np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784),
                np.frombuffer(labels, np.uint8, offset=8).astype(int),
            )
        if self.folder and (path := self.folder / f"{name}.parquet").exists():
            frame = pd.read_parquet(path)
            y = frame.pop("target")
            # These files hold codes as text, which bagwood would read as numbers.
            for column, cells in frame.select_dtypes(exclude="number").items():
                if cells.dropna().astype(str).str.isdigit().all():
                    frame[column] = pd.Categorical(cells, ordered=True)
            return Table(
                name, frame, y.to_numpy(copy=True) if y.dtype.kind == "f" else pd.factorize(y, sort=True)[0]
            )
        return None


def held_out_thirds(table: Table) -> list[np.ndarray]:
    is_scored_once = len(table.y) >= ROWS_FOR_ONE_FOLD or table.name in SCORED_ONCE
    return [table.folds() == fold for fold in range(1 if is_scored_once else 3)]


def _table(name: str, X: np.ndarray, y: np.ndarray) -> Table:
    return Table(name, pd.DataFrame(X).add_prefix("x"), y)


def _classes(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 28))
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:10] @ np.linspace(0.5, 0.1, 7)
    return X, (signal + rng.normal(size=n_rows) > 0).astype(int)
