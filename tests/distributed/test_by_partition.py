"""Fitting and predicting a Dask DataFrame or array."""

import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from samples import answers, as_classes, mixed, numbers, small
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import bagwood
from bagwood.distributed import fit, predict
from bagwood.models.access import fit_of

pytestmark = pytest.mark.process


def in_parts(*frames):
    return dd.from_delayed(list(map(dask.delayed, frames)), meta=frames[0][:0], verify_meta=False)


def sorted_by_class(n_rows, seed=0):
    X, y = numbers(n_rows, seed=seed)
    order = np.argsort(y)
    return X[order], as_classes(y, 4)[order]


@pytest.fixture(scope="module")
def merged(client):
    X, y = mixed(1500)
    table = dd.from_pandas(X.assign(y=y).sort_values("y", ignore_index=True), 3)
    return fit(small(bagwood.QuantileForestRegressor), table, "y", client)


@pytest.mark.parametrize("model_class", [bagwood.RandomForestClassifier, bagwood.BaggingClassifier])
def test_a_table_sorted_by_class_is_learnt_and_its_oob_error_is_honest(client, model_class):
    (X, y), fresh = sorted_by_class(6000), sorted_by_class(20_000, seed=1)
    # With four trees to a partition, its own would score few of its rows, and those badly.
    model = fit(
        small(model_class, n_estimators=24), da.from_array(X, (1000, 2)), da.from_array(y, 1000), client
    )
    local = small(model_class, n_estimators=24, max_samples=1 / 6).fit(X, y)
    assert len(model) == 24
    assert model.score(*fresh) == pytest.approx(local.score(*fresh), abs=0.015)
    assert model.oob_score_ == pytest.approx(model.score(*fresh), abs=0.015)


def test_no_row_is_scored_by_a_tree_that_saw_it_or_its_group(client):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(500, 4))).add_prefix("x").assign(y=rng.integers(2, size=500))
    copies = dd.from_pandas(pd.concat([noise.assign(who=noise.index.astype(str))] * 3, ignore_index=True), 3)
    model = small(bagwood.RandomForestClassifier)
    assert fit(model, copies, "y", client, groups="who").oob_error_ > 0.42
    assert fit(model, copies.drop(columns="who"), "y", client).oob_error_ < 0.3


def test_the_bits_depend_on_neither_the_workers_nor_the_form_of_y(client):
    X, y = numbers()
    model, lazy = small(bagwood.RandomForestRegressor), da.from_array(X, (100, 5))
    first = fit(clone(model), lazy, da.from_array(y, 100), client)
    unknown = dd.from_array(X, 100).values
    with dask.annotate(workers=list(client.nthreads())[:1]):
        others = [fit(clone(model), lazy, y, client)]
    others += [
        fit(clone(model), lazy, da.from_array(y, 70), client),
        fit(clone(model), unknown, dd.from_array(y, 100), client),
        fit(clone(model), unknown, dd.from_array(y, 40), client),
        fit(clone(model), lazy, dd.from_array(y, 120), client),  # as many partitions, of other lengths
    ]
    for other in others:
        assert other.oob_error_ == first.oob_error_
        np.testing.assert_array_equal(other.predict(X), first.predict(X))
    assert fit(model.set_params(random_state=1), lazy, y, client).oob_error_ != first.oob_error_


def test_a_column_that_from_pandas_left_out_of_step_is_warned_of(client):
    table = pd.DataFrame({"x": np.arange(200.0)}).sample(frac=1, random_state=0)
    model, y = small(bagwood.RandomForestClassifier), table["x"] > 99
    with pytest.warns(UserWarning, match="out of step"):
        assert fit(model, dd.from_pandas(table, 2), y, client).oob_error_ > 0.3
    assert fit(model, dd.from_pandas(table, 2), y.sort_index(), client).oob_error_ < 0.05
    assert fit(model, dd.from_pandas(table, 2, sort=False), y, client).oob_error_ < 0.05


def test_the_partitions_agree_on_levels_classes_and_kinds(client):
    def part(level, label, when):
        return pd.DataFrame({"kind": pd.Categorical([level] * 40), "when": when, "y": label})

    day = pd.Timestamp("2020-01-01")
    parts = [part("c", "one", None), part("a", "two", day)[:0], part("b", "two", day), part("a", "six", day)]
    parts[3] = parts[3][["y", "when", "kind"]]
    for estimator in None, [bagwood.DecisionTreeClassifier(), bagwood.DecisionTreeClassifier(max_depth=3)]:
        model = fit(small(bagwood.BaggingClassifier, estimator=estimator), in_parts(*parts), "y", client)
        assert (model.schema_.kinds, model.schema_.levels) == (["category", "date"], {0: ["a", "b", "c"]})
        assert model.classes_.tolist() == ["one", "six", "two"]
        assert model.oob_error_ == 0
        assert model.predict(parts[3]).tolist() == ["six"] * 40


def test_a_merged_forest_is_an_ordinary_one(merged, tmp_path):
    X, y = mixed(3000, seed=1)
    bagwood.save(merged, tmp_path / "model")
    loaded = bagwood.load(tmp_path / "model")
    assert (
        loaded.oob_error_
        == merged.oob_error_
        == pytest.approx(np.mean((loaded.predict(X) - y) ** 2), rel=0.2)
    )
    low, high = loaded.predict_interval(X, 0.8).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.8, abs=0.04)
    assert np.mean(y <= loaded.predict_quantiles(X, 0.5)) == pytest.approx(0.5, abs=0.06)
    assert np.mean((loaded.predict_quantiles(X, 0.5) - y) ** 2) < 1.5 * loaded.oob_error_
    assert bagwood.to_treelite(loaded).num_tree == 40
    with pytest.raises(ValueError, match="partition by partition"):
        bagwood.oob_evaluation(loaded, X, y)


def test_what_needs_the_training_table_is_refused_by_name(merged, tmp_path):
    X, y = mixed(1500)
    for call in bagwood.oob_importance, lambda *given: bagwood.write_report(*given, tmp_path / "page.html"):
        with pytest.raises(ValueError, match="no one training table"):
            call(merged, X, y)
    for name in "oob_prediction_", "estimators_samples_":
        with pytest.raises(AttributeError, match="no one training table"):
            getattr(merged, name)


def test_weights_and_class_weights_count_over_the_whole_table(client):
    X, y = numbers(900)
    y, weights = (y > 2).astype(int), np.repeat([0.0, 1.0, 3.0], 300)
    y[:300] = 1 - y[:300]
    model = small(bagwood.RandomForestClassifier, class_weight="balanced")
    local = clone(model).fit(X, y, weights)
    fit(model, da.from_array(X, (300, 5)), y, client, sample_weight=weights)
    np.testing.assert_allclose(fit_of(model).class_weights, fit_of(local).class_weights)
    assert model.score(X[:300], y[:300]) < 0.2
    assert model.predict_set(X[:5]).any(axis=1).all()


def test_there_are_never_more_partitions_than_members_and_can_be_fewer(client):
    X, y = numbers()
    lazy = da.from_array(X, (30, 5))
    for n_partitions, rows_for_a_tree in (None, 100), (2, 150):
        model = fit(
            bagwood.RandomForestRegressor(3, bootstrap=False), lazy, y, client, n_partitions=n_partitions
        )
        assert [tree.get_n_leaves() for tree in model] == [rows_for_a_tree] * 3
        assert not hasattr(model, "oob_error_")


def test_a_tree_sees_as_many_distinct_rows_as_in_a_local_bag_of_its_partitions_size(client):
    X, y = numbers(4000)
    model = bagwood.RandomForestRegressor(8, oob_score=False, random_state=0)
    local = clone(model).set_params(max_samples=0.25).fit(X, y)
    fit(model, da.from_array(X, (1000, 5)), y, client)
    merged, wanted = (np.mean([tree.get_n_leaves() for tree in forest]) for forest in (model, local))
    assert merged == pytest.approx(wanted, rel=0.02)


def test_a_large_table_is_scored_on_a_sample(client, monkeypatch):
    monkeypatch.setattr("bagwood.distributed.oob.MAX_SCORED_ROWS", 900)
    (X, y), fresh = sorted_by_class(3000), sorted_by_class(5000, seed=1)
    model = fit(small(bagwood.RandomForestClassifier), da.from_array(X, (1000, 5)), y, client)
    assert len(fit_of(model).out_of_bag.predictions) == 900
    assert model.oob_score_ == pytest.approx(model.score(*fresh), abs=0.04)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, scipy.sparse.csr_matrix])
def test_a_bag_keeps_its_cycle_of_members_from_another_library(client, form):
    X, y = sorted_by_class(600)
    lazy = dd.from_array(X, 200) if form is pd.DataFrame else da.from_array(X, (200, 5)).map_blocks(form)
    members = [LogisticRegression(), bagwood.DecisionTreeClassifier()]
    model = fit(small(bagwood.BaggingClassifier, estimator=members, n_estimators=9), lazy, y, client)
    assert list(map(type, model)) == list(map(type, members * 5))[:9]
    assert model.oob_error_ < 0.3


def test_faults_are_named_with_their_partition(client):
    good = pd.DataFrame({"a": np.arange(20.0), "b": 1.5, "y": np.arange(20) % 2})
    model = small(bagwood.RandomForestClassifier)
    for bad, message in [
        (good.rename(columns={"b": "c"}), "different columns.*partition 1 lacks 'b' and also has 'c'"),
        (good.assign(b="text"), "Column 'b' is a .* in partition 1"),
        (good.assign(y=np.nan), "In partition 1: y is missing"),
        (good.drop(columns="y"), "In partition 1: .*no column 'y'"),
        (good.assign(y="text"), "y mixes values"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(model, in_parts(good, bad), "y", client)
    two = in_parts(good, good)
    for refused, X, y, message in [
        (model, two, "Y", "no column 'Y'. Did you mean 'y'"),
        (model, good, "y", "names a column, but X is not a Dask DataFrame"),
        (model, in_parts(good[:0]), "y", "empty"),
        (model, two, two[["a", "y"]], "one output"),
        (model, two, np.zeros(39), "inconsistent numbers"),
        (bagwood.RandomForestClassifier(1), two, "y", "too few"),
        (bagwood.BaggingClassifier(weighting="oob"), two, "y", "weighting='oob' needs one table"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(refused, X, y, client)
    assert not model.__sklearn_is_fitted__()


def test_a_member_that_fails_leaves_the_client_connected_and_the_cluster_clear(client):
    X, y = sorted_by_class(300)
    lazy, bad = da.from_array(X, (100, 5)), LogisticRegression(C=-1)
    for _ in range(8):  # What the scheduler does depends on the order of random keys.
        with pytest.raises(ValueError, match="'C' parameter") as failure:
            fit(small(bagwood.BaggingClassifier, estimator=bad), lazy, y, client)
    deadline = time.monotonic() + 10
    while any(
        "_fit_shard" in str(key) or "join_shards" in str(key) for key in client.cluster.scheduler.tasks.copy()
    ):
        assert time.monotonic() < deadline, failure
        time.sleep(0.05)
    assert fit(small(bagwood.RandomForestClassifier), lazy, y, client).oob_error_ < 0.5


def test_predictions_are_lazy_and_keep_the_index(client):
    X, y = mixed()
    X.index += 1000
    model = small(bagwood.RandomForestClassifier).fit(X, np.array(["low", "high"])[as_classes(y)])
    expected_labels = model.predict(X)
    expected_probabilities = model.predict_proba(X)
    lazy = in_parts(X[:100], X[:0], X[100:])
    labels, probabilities = predict(model, lazy), predict(model, lazy, "predict_proba")
    with pytest.raises(ValueError, match="no column 'size'"):
        predict(model, lazy.drop(columns="size"))
    model.fit(X, y > 1)
    assert client.compute(labels).result().to_dict() == dict(zip(X.index, expected_labels, strict=True))
    pd.testing.assert_frame_equal(
        client.compute(probabilities).result(), pd.DataFrame(expected_probabilities, X.index, ["high", "low"])
    )


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_an_array_is_predicted_as_an_array(client, n_outputs):
    X, y = numbers()
    model = small(bagwood.RandomForestRegressor).fit(X, y if n_outputs == 1 else np.c_[y, -y])
    for lazy in da.from_array(X, (70, 2)), dd.from_array(X, 70).values:
        np.testing.assert_array_equal(client.compute(predict(model, lazy)).result(), answers(model, X))
    with pytest.raises(TypeError, match="must be a Dask DataFrame"):
        predict(model, X)


def test_a_plain_fit_points_a_dask_frame_to_the_cluster():
    frame = dd.from_pandas(pd.DataFrame({"x": range(9)}), 2)
    with pytest.raises(TypeError, match=r"bagwood\.distributed"):
        bagwood.RandomForestRegressor().fit(frame, range(9))
