"""With a table in memory, a cluster gives the bits of a local fit."""

import os
import socket
import sys
import time
import zipfile

import numpy as np
import pytest
import scipy.sparse
from distributed import Client
from samples import answers, as_classes, mixed, numbers, small, target_for
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier

import bagwood
from bagwood.distributed.cluster import connect
from bagwood.distributed.executor import plan_batches
from bagwood.models.forest.job import ForestJob

pytestmark = pytest.mark.process

WEIGHTS, GROUPS = np.arange(300) % 4 / 2, np.arange(300) // 3


def contents(model, path):
    bagwood.save(model, path)
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


@pytest.mark.parametrize(
    ("model_class", "arguments", "columns"),
    [
        (bagwood.RandomForestClassifier, {"class_weight": "balanced"}, {"sample_weight": WEIGHTS}),
        (bagwood.RandomForestClassifier, {"voting": "hard", "feature_sampling": "tree"}, {}),
        (bagwood.RandomForestRegressor, {"max_leaf_nodes": 9, "max_samples": 0.5}, {"groups": GROUPS}),
        (bagwood.RandomForestRegressor, {"oob_score": lambda y, found: np.abs(y - found).max()}, {}),
        (bagwood.ExtraTreesClassifier, {"bootstrap": False}, {}),
        (bagwood.ExtraTreesRegressor, {}, {"sample_weight": WEIGHTS, "groups": GROUPS}),
        (bagwood.QuantileForestRegressor, {"min_samples_leaf": 3}, {}),
        (bagwood.BaggingRegressor, {"max_features": 3, "weighting": "oob"}, {}),
        (bagwood.BaggingClassifier, {"bootstrap_features": True}, {"groups": GROUPS}),
    ],
)
def test_the_saved_file_is_that_of_a_local_fit(client, tmp_path, model_class, arguments, columns):
    X, y = mixed()
    y, model = target_for(model_class, y), small(model_class, **arguments)
    local = clone(model).fit(X, y, **columns)
    assert bagwood.distributed.fit(model, X, y, client, **columns) is model
    assert contents(model, tmp_path / "shared") == contents(local, tmp_path / "local")
    np.testing.assert_array_equal(answers(model, X), answers(local, X))


def test_a_sparse_table_and_several_outputs(client):
    X, y = numbers()
    model = small(bagwood.RandomForestRegressor)
    for table, target in (scipy.sparse.csr_array(X * (X > 0.3)), y), (X, np.c_[y, X[:, 2]]):
        local = clone(model).fit(table, target)
        bagwood.distributed.fit(model, table, target, client)
        np.testing.assert_array_equal(model.oob_prediction_, local.oob_prediction_)


def test_members_from_another_library(client):
    X, y = numbers()
    members = [LogisticRegression(), KNeighborsClassifier(), bagwood.DecisionTreeClassifier()]
    model, y = small(bagwood.BaggingClassifier, estimator=members, voting="soft"), as_classes(y, 3)
    local = clone(model).fit(X, y)
    bagwood.distributed.fit(model, X, y, client)
    np.testing.assert_array_equal(model.oob_decision_function_, local.oob_decision_function_)
    np.testing.assert_array_equal(model.predict_proba(X), local.predict_proba(X))


@pytest.mark.parametrize(
    "model", [small(bagwood.RandomForestRegressor), small(bagwood.BaggingRegressor, estimator=Ridge())]
)
def test_a_warm_start_adds_members_on_the_current_client(client, model):
    X, y = numbers()
    local = clone(model).set_params(n_estimators=55).fit(X, y)
    model = clone(model).set_params(warm_start=True).fit(X, y).set_params(n_estimators=55)
    with client.as_current():
        bagwood.distributed.fit(model, X, y)
    np.testing.assert_array_equal(model.oob_prediction_, local.oob_prediction_)


def forest_with(job_class, n_estimators):
    """A forest whose job is of a subclass. Classes that are local to a test reach the workers by value."""

    class Forest(bagwood.RandomForestRegressor):
        def _plan_trees(self, table, bag_plan, context):
            job = super()._plan_trees(table, bag_plan, context)
            assert job.ranks is None  # The client leaves the ranking to the workers.
            return job_class(**vars(job))

    return Forest(n_estimators, random_state=0)


def test_each_worker_ranks_the_table_once(client, tmp_path):
    class NotingJob(ForestJob):
        def ranked(self):
            with open(tmp_path / "ranked", "a") as file:
                print(os.getpid(), file=file)
            return super().ranked()

        def fit(self, members):
            assert self.ranks is not None
            return super().fit(members)

    bagwood.distributed.fit(forest_with(NotingJob, 100), *numbers(3000), client)
    processes = (tmp_path / "ranked").read_text().split()
    assert len(processes) == len(set(processes)) > 0
    assert str(os.getpid()) not in processes


@pytest.mark.parametrize(("n_members", "n_threads"), [(1, 8), (300, 2), (5000, 3)])
def test_batches_hold_each_member_once_and_shrink(n_members, n_threads):
    batches = plan_batches(range(7, 7 + n_members), n_threads, 100)
    assert [member for batch in batches for member in batch] == list(range(7, 7 + n_members))
    assert sorted(map(len, batches), reverse=True) == list(map(len, batches))


def test_a_failed_fit_leaves_the_model_as_it_was(client):
    X, y = numbers()
    model = small(bagwood.BaggingRegressor, estimator=Ridge()).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        bagwood.distributed.fit(model, X * np.nan, y, client)
    np.testing.assert_array_equal(model.predict(X), before)


def test_what_is_refused_before_any_work(client, monkeypatch):
    X, y = numbers()
    model = bagwood.RandomForestRegressor()
    with pytest.raises(TypeError, match="GradientBoostingRegressor cannot be fitted on Dask"):
        bagwood.distributed.fit(bagwood.GradientBoostingRegressor(), X, y, client)
    with pytest.raises(ValueError, match="no Dask client"):
        bagwood.distributed.fit(model, X, y)
    with pytest.raises(TypeError, match="client must be"):
        bagwood.distributed.fit(model, X, y, client.scheduler.address)
    with pytest.raises(ValueError, match="n_partitions needs a Dask"):
        bagwood.distributed.fit(model, X, y, client, n_partitions=2)
    with Client(client.scheduler.address, set_as_default=False) as closed:
        pass
    with pytest.raises(ConnectionError, match="client is closed"):
        bagwood.distributed.fit(model, X, y, closed)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ModuleNotFoundError, match=r"bagwood\[dask\]"):
        bagwood.distributed.fit(model, X, y, client)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_an_unreachable_scheduler_fails_soon(monkeypatch):
    monkeypatch.setattr("bagwood.distributed.cluster._SECONDS_TO_CONNECT", 0.5)
    with socket.socket() as held:  # It is bound and never listens, so nothing else can answer there.
        held.bind(("127.0.0.1", 0))
        start = time.monotonic()
        with pytest.raises(ConnectionError, match="cannot be reached"):
            connect(f"tcp://127.0.0.1:{held.getsockname()[1]}")
    assert time.monotonic() - start < 10


def test_killing_the_workers_gives_the_same_model(client, tmp_path):
    class DyingJob(ForestJob):
        """Ends every worker that lived when the fit began, and with them every copy of the table."""

        def fit(self, members):
            if members.start > 10 and os.getpid() in doomed:
                (tmp_path / str(os.getpid())).touch()
                os._exit(1)
            return super().fit(members)

    doomed = set(client.run(os.getpid).values())
    X, y = numbers()
    model = bagwood.distributed.fit(forest_with(DyingJob, 60), X, y, client)
    local = bagwood.RandomForestRegressor(60, random_state=0).fit(X, y)
    assert list(tmp_path.iterdir())
    np.testing.assert_array_equal(model.predict_interval(X), local.predict_interval(X))
    np.testing.assert_array_equal(model.oob_prediction_, local.oob_prediction_)
    client.wait_for_workers(2, timeout=60)
