"""A folder of Parquet files as partitions.

How to read the columns, which to drop and what the task is are decided once, from a sample of every file.
The workers then read each file as `bagwood predict` would.
"""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import dask
import numpy as np
import polars as pl
from dask.delayed import Delayed
from distributed import Client
from sklearn.base import clone

from bagwood.analysis.evaluation.error_estimate import Measurement
from bagwood.analysis.evaluation.metrics import Evaluation
from bagwood.analysis.evaluation.oob_evaluation import estimate_own_rows
from bagwood.analysis.evaluation.warnings import evaluate_estimate
from bagwood.analysis.importance.oob_importance import oob_importance
from bagwood.analysis.importance.result import Importance
from bagwood.distributed.cluster import send
from bagwood.distributed.folder_sample import sample_files
from bagwood.distributed.partitioned import fit_partitions
from bagwood.distributed.partitions import Partition, naming_errors
from bagwood.models.access import fit_of
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.held_out import HeldOut
from bagwood.runtime.arrays import Array
from bagwood.tables.files.dataset import Dataset, read_dataset
from bagwood.tables.files.infer.drop_columns import ROW_NUMBER
from bagwood.tables.files.options import FileOptions, Roles, counted, listed, quoted
from bagwood.tables.files.with_schema import FileWithSchema
from bagwood.tables.schema import Schema, learn_schema
from bagwood.tables.training.columns import read_labels
from bagwood.tables.training.table import TrainingTable

_MEMBERS_FOR_THE_SAMPLE = 50


@dataclasses.dataclass(frozen=True)
class Folder:
    files: dict[str, Path]  # by their names within the folder
    sample: Dataset
    options: FileOptions

    def fit(
        self, model: BaggedEnsemble[Any], client: Client, n_partitions: int | None
    ) -> tuple[int, Evaluation, Importance]:
        """Fit the model. Gives the number of rows, the evaluation, and the importances in the sample."""
        leaves_rows_out = model.bootstrap or model.max_samples not in (None, 1.0)
        if not (model.oob_score and leaves_rows_out):
            raise ValueError(
                "A folder's only honest error is out of bag. Leave bootstrap and oob_score out of --set."
            )
        n_rows, scored = fit_partitions(model, self._partitions(client), client, n_partitions)
        if scored is None:
            raise ValueError(
                "Every bag holds all its partition's rows, so there is no out-of-bag error. Lower "
                "max_samples."
            )
        return n_rows, *self._evaluate(model, scored)

    def _partitions(self, client: Client) -> dict[str, Delayed]:
        sample = self.sample
        schema, _ = learn_schema(sample.features)
        has_classes = sample.task == "classification"
        reader = _FileReader(
            schema_=dataclasses.replace(schema, reading=sample.reading),
            classes_=read_labels(sample.target, sample.features.height, "y")[0] if has_classes else None,
            options=self.options,
            weights=sample.reading.weights,
            groups=sample.reading.groups,
        )
        sent_reader = send(client, reader)
        read = dask.delayed(_FileReader.read)
        return {name: read(sent_reader, path, name) for name, path in self.files.items()}

    def _evaluate(self, model: BaggedEnsemble[Any], scored: TrainingTable) -> tuple[Evaluation, Importance]:
        """The checks and importances need a training table, so they come from a small fit to the sample."""
        X, y = self.sample.features, self.sample.target
        n_members = min(model.n_estimators, _MEMBERS_FOR_THE_SAMPLE)
        small = clone(model).set_params(n_estimators=n_members, oob_score=False, verbose=0)
        estimate = estimate_own_rows(small.fit(X, y, self.sample.weights, self.sample.groups), X, y)
        method = "permutation" if fit_of(small).cart_trees is None else "impurity"
        importance = oob_importance(estimate.of_all_rows.result.model, X, y, method=method, random_state=0)
        if estimate.believed.source == "oob":
            held_out = HeldOut.of(scored, fit_of(model).oob_scores().predictions)
            merged = Measurement("oob", estimate.believed.result, held_out)
            estimate = dataclasses.replace(estimate, believed=merged)
        return evaluate_estimate(estimate, model.n_jobs), importance


@dataclasses.dataclass(frozen=True, kw_only=True)
class _FileReader:
    """Reads a file as the sample was read. To `FileWithSchema` it stands for a fitted model."""

    schema_: Schema
    classes_: Array | None
    options: FileOptions
    weights: str | None
    groups: str | None

    def read(self, path: Path, name: str) -> Partition:
        with naming_errors(name):
            rows = FileWithSchema(
                path, self, self.options, target=True, weights=self.weights, groups=self.groups, stream=False
            ).whole()
        return Partition(X=rows.features, y=rows.target, sample_weight=rows.weights, groups=rows.groups)


def read_folder(folder: Path, roles: Roles, options: FileOptions, client: Client) -> Folder:
    assert roles.target is not None
    files = _list_files(folder)
    table, n_rows, n_without_target = sample_files(files, roles.target, client)
    if table.is_empty():
        raise ValueError(f"No row in {folder} has a value for the target {quoted(roles.target)}.")
    with tempfile.TemporaryDirectory() as scratch, naming_errors(f"a sample of {folder}"):
        path = Path(scratch, "sample.parquet")
        table.write_parquet(path)
        sample = read_dataset(path, roles, options)

    notices = []
    if n_without_target:
        notices.append(f"Left out {counted(n_without_target, 'row')} with no {quoted(roles.target)}.")
    if any("=" in name.rpartition("/")[0] for name in files):
        notices.append("The names of inner folders, such as year=2020, are not read as columns.")
    row_numbers = _find_row_numbers(sample.features, n_rows, declared={*roles.numeric, *roles.categorical})
    if 0 < len(row_numbers) < sample.features.width:
        notices.append(f"Dropped {listed(row_numbers)}: {ROW_NUMBER}.")
        dropped = sample.dropped | dict.fromkeys(row_numbers, ROW_NUMBER)
        reading = dataclasses.replace(sample.reading, dropped=dropped)
        sample = dataclasses.replace(sample, features=sample.features.drop(row_numbers), reading=reading)
    return Folder(files, dataclasses.replace(sample, notices=notices + sample.notices), options)


def _list_files(folder: Path) -> dict[str, Path]:
    """Names that begin with a point or an underscore are a writer's own records."""
    found = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    files = {
        path.as_posix(): folder.resolve() / path
        for path in found
        if path.suffix.lower() in (".parquet", ".pq") and not any(part[0] in "._" for part in path.parts)
    }
    if not files:
        raise ValueError(f"{folder} holds no file that ends in .parquet.")
    return files


def _find_row_numbers(sample: pl.DataFrame, n_rows: int, declared: set[str]) -> list[str]:
    """A sample skips some row numbers, but it has the least and the greatest."""
    return [
        column.name
        for column in sample
        if column.name not in declared
        and column.dtype.is_integer()
        and column.n_unique() == len(column) < n_rows
        and np.ptp(column.to_numpy()) == n_rows - 1
    ]
