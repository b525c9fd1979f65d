"""A folder of Parquet files as partitions.

How to read the columns, which to drop and what the task is are decided once, from a sample of every file.
The workers then read each file as `bagwood predict` would.
"""

import dataclasses
import tempfile
import types
from pathlib import Path
from typing import Any, NamedTuple

import dask
import numpy as np
import polars as pl
from sklearn.base import clone

from bagwood.analysis.diagnostics.warnings import evaluate_estimate
from bagwood.analysis.evaluation.error_estimate import Measurement
from bagwood.analysis.evaluation.metrics import Evaluation
from bagwood.analysis.evaluation.oob import estimate_out_of_bag
from bagwood.analysis.importance.oob import Importance, oob_importance
from bagwood.distributed.cluster import send
from bagwood.distributed.partitioned import fit_partitions
from bagwood.distributed.partitions import Partition
from bagwood.distributed.schema import blaming, one_kind, require_same_columns
from bagwood.models.held_out import HeldOut
from bagwood.tables.files.dataset import Dataset, read_dataset
from bagwood.tables.files.infer.drop_columns import ROW_NUMBER, STORED_INDEXES
from bagwood.tables.files.options import FileOptions, Notes, Roles, counted, listed, quoted
from bagwood.tables.files.parse.columns import is_single
from bagwood.tables.files.read.opening import open_file
from bagwood.tables.files.with_schema import FileWithSchema
from bagwood.tables.schema import learn_schema
from bagwood.tables.training.table import read_labels

_CELLS_IN_THE_SAMPLE, _LEAST_ROWS_IN_THE_SAMPLE = 2_000_000, 2000
_MEMBERS_FOR_THE_SAMPLE = 50
# A target with more values than this is no set of numbered classes.
_TARGETS_IN_THE_SAMPLE = 101
_SPANS_OF_TIME: dict[Any, str] = {pl.Duration: "duration", pl.Time: "time of day"}


class _Glimpse(NamedTuple):
    sample: pl.DataFrame
    n_rows: int
    n_without_target: int


@dataclasses.dataclass(frozen=True)
class Folder:
    files: dict[str, Path]  # by their names within the folder
    sample: Dataset
    options: FileOptions

    def fit(self, model: Any, client: Any, n_partitions: int | None) -> tuple[int, Evaluation, Importance]:
        """Fit the model. Gives the number of rows, the evaluation, and the importances in the sample."""
        if not (model.oob_score and (model.bootstrap or model.max_samples not in (None, 1.0))):
            raise ValueError(
                "A folder's only honest error is out of bag. Leave bootstrap and oob_score out of --set."
            )
        n_rows, judged = fit_partitions(model, self._partitions(client), client, n_partitions, [*self.files])
        if judged is None:
            raise ValueError(
                "Every bag holds all its partition's rows, so there is no out-of-bag error. Lower "
                "max_samples."
            )
        # The checks and the importances need a training table, which a merged model has not.
        X, y = self.sample.features, self.sample.target
        n_members = min(model.n_estimators, _MEMBERS_FOR_THE_SAMPLE)
        small = clone(model).set_params(n_estimators=n_members, oob_score=False, verbose=0)
        estimate = estimate_out_of_bag(small.fit(X, y, self.sample.weights, self.sample.groups), X, y)
        method = "permutation" if small._fitted.trees is None else "impurity"
        importance = oob_importance(estimate.of_all_rows.result.model, X, y, method=method, random_state=0)
        if estimate.believed.source == "oob":
            merged = Measurement(
                "oob", estimate.believed.result, HeldOut.of(judged, model._out_of_bag.answers)
            )
            estimate = dataclasses.replace(estimate, believed=merged)
        return n_rows, evaluate_estimate(estimate, model.n_jobs), importance

    def _partitions(self, client: Any) -> list[Any]:
        sample = self.sample
        schema, _ = learn_schema(sample.features)
        schema.remember(reading=sample.reading)
        has_classes = sample.task == "classification"
        classes = read_labels(sample.target, sample.features.height, "y")[0] if has_classes else None
        like = send(client, types.SimpleNamespace(schema_=schema, classes_=classes, options=self.options))
        return [dask.delayed(_read_partition)(path, name, like) for name, path in self.files.items()]


def _read_partition(path: Path, name: str, like: Any) -> Partition:
    reading = like.schema_.reading
    with blaming(name):
        roles = {"weights": reading.weights, "groups": reading.groups}
        rows = FileWithSchema(path, like, like.options, target=True, stream=False, **roles).whole()
    return Partition(rows.features, rows.target, rows.weights, rows.groups)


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


def _glimpse(path: Path, name: str, target: str, n_files: int) -> _Glimpse:
    """Random rows, with those that keep a rare value or class from passing unseen."""
    if not path.is_file():
        raise FileNotFoundError(
            f"A worker cannot find {path}. Every worker must see the folder at that path."
        )
    if any(part.startswith(f"{target}=") for part in name.split("/")[:-1]):
        raise ValueError(
            f"The target {quoted(target)} is in the names of folders, as in {name}, and those are not read "
            "as "
            "columns. Write the table without partitioning it by the target."
        )
    with blaming(name):
        file = open_file(path, FileOptions(), Notes())
        [target], cells = file.find([target]), file.whole().cells
    n_rows = cells.height
    cells = cells.drop(name for name in cells.columns if name.startswith(STORED_INDEXES)).drop_nulls(target)
    cells = cells.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    n_wanted = -(-max(_CELLS_IN_THE_SAMPLE // cells.width, _LEAST_ROWS_IN_THE_SAMPLE) // n_files)
    rows = set(np.random.default_rng(0).permutation(cells.height)[:n_wanted].tolist())
    for column in cells:
        if is_single(column.dtype) and column.null_count() < len(column):
            rows |= {column.arg_min(), column.arg_max(), *column.is_null().arg_true()[:1]}
    if is_single(cells[target].dtype):
        rows |= {*cells[target].arg_unique()[:_TARGETS_IN_THE_SAMPLE]}
    return _Glimpse(cells[np.array(sorted(rows - {None}), np.intp)], n_rows, n_rows - cells.height)


def _kind(column: pl.Series) -> str | None:
    if column.null_count() == len(column):
        return None
    dtype = column.dtype
    if dtype.is_temporal():
        zone = getattr(dtype, "time_zone", None)
        return _SPANS_OF_TIME.get(dtype.base_type(), f"time in {zone}" if zone else "time with no zone")
    return "number" if dtype.is_numeric() or dtype == pl.Boolean else "text"


def _join_samples(samples: dict[str, pl.DataFrame]) -> pl.DataFrame:
    require_same_columns({name: sample.columns for name, sample in samples.items()})
    columns = next(iter(samples.values())).columns
    for column in columns:
        one_kind(f"Column {quoted(column)}", {name: _kind(one[column]) for name, one in samples.items()})
    # A file may give any type to a column that it has no values for.
    typed = (
        sample.select(
            name if _kind(sample[name]) else pl.repeat(None, sample.height).alias(name) for name in columns
        )
        for sample in samples.values()
    )
    # Signed and unsigned numbers join as 128-bit ones, which NumPy lacks.
    return pl.concat(typed, how="vertical_relaxed").cast({pl.Int128: pl.Float64})


def _row_numbers(sample: pl.DataFrame, n_rows: int, kept: set[str | None]) -> list[str]:
    """A sample breaks the run of a row number, but has both its ends."""
    return [
        column.name
        for column in sample
        if column.name not in kept
        and column.dtype.is_integer()
        and column.n_unique() == len(column) < n_rows
        and np.ptp(column.to_numpy()) == n_rows - 1
    ]


def read_folder(folder: Path, roles: Roles, options: FileOptions, client: Any) -> Folder:
    files = _list_files(folder)
    tasks = [dask.delayed(_glimpse)(path, name, roles.target, len(files)) for name, path in files.items()]
    samples, sizes, gaps = zip(*client.compute(tasks, sync=True), strict=True)
    table = _join_samples(dict(zip(files, samples, strict=True)))
    if table.is_empty():
        raise ValueError(f"No row in {folder} has a value for the target {quoted(roles.target)}.")
    with tempfile.TemporaryDirectory() as scratch, blaming(f"a sample of {folder}"):
        table.write_parquet(path := Path(scratch, "sample.parquet"))
        sample = read_dataset(path, roles, options)
    notices = [f"Left out {counted(sum(gaps), 'row')} with no {quoted(roles.target)}."] * any(gaps)
    if any("=" in name.rpartition("/")[0] for name in files):
        notices.append("The names of inner folders, such as year=2020, are not read as columns.")
    numbers = _row_numbers(sample.features, sum(sizes), {*roles.numeric, *roles.categorical})
    if 0 < len(numbers) < sample.features.width:
        notices.append(f"Dropped {listed(numbers)}: {ROW_NUMBER}.")
        reading = dataclasses.replace(
            sample.reading, dropped=sample.dropped | dict.fromkeys(numbers, ROW_NUMBER)
        )
        sample = dataclasses.replace(sample, features=sample.features.drop(numbers), reading=reading)
    return Folder(files, dataclasses.replace(sample, notices=notices + sample.notices), options)
