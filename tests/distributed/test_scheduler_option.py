"""`bagwood fit --scheduler`."""

import sys

import numpy as np
import polars as pl
import pytest
from running import as_json, as_table, refusal, succeed

import bagwood

pytestmark = pytest.mark.process


@pytest.fixture
def on_cluster(client):
    return "--scheduler", client.scheduler.address, "--trees", 40


def rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    x, kind = rng.normal(size=n_rows), rng.choice(["north", "south", "east"], n_rows)
    label = np.searchsorted([-0.5, 1], x + (kind == "south") + rng.normal(size=n_rows) / 2)
    table = pl.DataFrame({"noise": rng.normal(size=n_rows), "x": x, "kind": kind, "same": 1, "label": label})
    return table.sort("label").with_row_index("place")


@pytest.fixture
def folder(tmp_path):
    """Sorted by class. Only the last file has `rare`, in one row, and it spells its levels in capitals."""
    (folder := tmp_path / "rows").mkdir()
    table = rows(6000, 0).with_columns(rare=pl.col("place") == 5000)
    table[:0].write_parquet(folder / "0.parquet")
    table[:2000].with_columns(pl.col("label").cast(pl.Int32)).write_parquet(folder / "1.parquet")
    pl.concat([table[2000:4000], table.clear(1)]).write_parquet(folder / "2.parquet")
    table[4000:].with_columns(pl.col("kind").str.to_uppercase()).write_parquet(folder / "3.parquet")
    (folder / "_SUCCESS").touch()
    return folder


def test_a_file_gives_the_output_of_a_local_run(on_cluster, penguins_csv):
    words = "fit", penguins_csv, "--target", "species"
    assert as_json(*words, *on_cluster) == as_json(*words, "--trees", 40)


def test_a_folder_is_fitted_by_partition(on_cluster, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("bagwood.distributed.folder_sample._CELLS_IN_THE_SAMPLE", 1)
    path = tmp_path / "model.bagwood"
    found = as_json("fit", folder, "--target", "label", "--model", path, *on_cluster)
    assert (found["rows"], found["partitions"], found["classes"]) == (6000, 3, [0, 1, 2])
    assert found["features"] == ["noise", "x", "kind", "rare"]
    assert found["dropped"] == {"same": "constant", "place": "a row number"}
    assert "Left out 1 row with no 'label'." in found["notices"]
    assert found["importance"] is None
    model = bagwood.load(path)
    assert found["error"] == model.oob_error_
    assert len(model.schema_.levels[2]) == 3
    rows(6000, 1).with_columns(rare=False).write_csv(fresh := tmp_path / "fresh.csv")
    assert as_json("evaluate", path, fresh)["error"] == pytest.approx(found["error"], abs=0.025)
    assert as_table("predict", path, fresh).height == 6000
    assert as_json("show", path)["error"] == found["error"]


def test_the_summary_says_how_a_folder_was_fitted(on_cluster, folder):
    text = succeed("fit", folder, "--target", "x", "--partitions", 2, *on_cluster).stdout
    assert "from 6,000 rows" in text
    assert "shuffled into 2 partitions" in text
    assert "decrease in impurity" in text


def test_the_training_rows_of_a_folder_are_not_taken_for_new_ones(on_cluster, tmp_path):
    (folder := tmp_path / "rows").mkdir()
    table = rows(300, 0).drop("place")
    for number, part in enumerate(table.iter_slices(100)):
        part.write_parquet(folder / f"{number}.parquet")
    table.write_parquet(tmp_path / "all.parquet")
    succeed("fit", folder, "--target", "label", "--model", tmp_path / "model", *on_cluster)
    assert "training rows" in refusal("evaluate", tmp_path / "model", tmp_path / "all.parquet")


def test_files_that_type_a_column_differently_are_joined_or_refused_by_name(on_cluster, tmp_path):
    def write(*dtypes):
        for number, dtype in enumerate(dtypes):
            table = rows(100, number).with_columns(place=(pl.col("place") % 7).cast(pl.Int64).cast(dtype))
            table.write_parquet(tmp_path / f"{number}.parquet")
        return "fit", tmp_path, "--target", "label", *on_cluster

    assert "place" in as_json(*write(pl.Int64, pl.UInt64))["features"]
    assert "place" in as_json(*write(pl.Date, pl.Datetime))["features"]
    assert "time in UTC in 1.parquet" in refusal(*write(pl.Datetime, pl.Datetime(time_zone="UTC")))
    assert "duration in 1.parquet" in refusal(*write(pl.Datetime, pl.Duration))


def test_a_target_in_the_names_of_folders_is_refused(on_cluster, tmp_path):
    rows(100, 0).to_pandas().to_parquet(tmp_path, partition_cols=["label"])
    assert "names of folders" in refusal("fit", tmp_path, "--target", "label", *on_cluster)


def test_refusals(on_cluster, folder, penguins_csv, tmp_path, monkeypatch):
    words = "fit", folder, "--target", "label"
    assert "--scheduler" in refusal(*words)
    assert "not with boosting" in refusal(*words, *on_cluster, "--method", "boosting")
    assert "--report needs" in refusal(*words, *on_cluster, "--report", tmp_path / "page.html")
    assert "out of bag" in refusal(*words, *on_cluster, "--set", "bootstrap=false")
    assert "--partitions goes" in refusal("fit", penguins_csv, "--target", "species", "--partitions", 2)
    rows(50, 0).with_columns(rare=pl.lit("yes")).write_parquet(folder / "4.parquet")
    assert "'rare' is a text in 4.parquet" in refusal(*words, *on_cluster)
    rows(50, 0).write_parquet(folder / "4.parquet")
    assert "4.parquet lacks 'rare'" in refusal(*words, *on_cluster)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "bagwood[dask]" in refusal(*words, *on_cluster)
