import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import ensemble

import bagwood
from bagwood.runtime import memory
from bagwood.trees.cart.forest import place_thresholds
from bagwood.trees.format.forest_buffer import ForestBuffer
from bagwood.trees.format.nodes import NODE


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return rng.normal(size=(5000, 3)), rng.normal(size=5000)


@pytest.mark.parametrize("arguments", [{}, {"ccp_alpha": 1e-9}])
def test_a_forest_too_large_for_memory_is_refused_from_its_first_trees(monkeypatch, table, arguments):
    grown = []
    monkeypatch.setattr(
        "bagwood.trees.cart.forest.place_thresholds",
        lambda nodes, X: grown.append(len(nodes)) or place_thresholds(nodes, X),
    )
    monkeypatch.setattr(memory, "available_memory", lambda: 2e9)
    forest = bagwood.RandomForestRegressor(100_000, n_jobs=1, **arguments)
    # A full tree has two nodes of 16 bytes for each of 63.2% of the rows.
    with pytest.raises(
        MemoryError, match=r"about (10|20)\.\d GB .* 2\.0 GB is .*n_estimators.*min_samples_leaf"
    ):
        forest.fit(*table)
    assert sum(grown) < 100 * 6400
    assert not hasattr(forest, "n_features_in_")


@pytest.mark.parametrize("n_trees", [10**7, 10**13])
def test_the_real_memory_is_asked_for(table, n_trees):
    X, y = np.tile(table[0], (10, 1)) + np.arange(50_000)[:, None], np.tile(table[1], 10)
    with pytest.raises(MemoryError, match=f"{n_trees:,} such trees"):
        bagwood.RandomForestRegressor(n_trees).fit(X, y)


@pytest.mark.parametrize(
    ("own_groups", "limit_file"),
    [
        ("0::/\n", "memory.max"),
        ("0::/slurm/job_7/step_0\n", "slurm/job_7/step_0/memory.max"),
        ("0::/slurm/job_7/step_0\n", "slurm/job_7/memory.max"),
        ("5:cpu:/\n4:memory:/slurm/job_7/step_0\n0::/\n", "memory/slurm/job_7/memory.limit_in_bytes"),
        ("4:memory:/docker/abc\n", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_a_control_group_or_of_one_above_it_counts(
    monkeypatch, tmp_path, own_groups, limit_file
):
    (tmp_path / "own").write_text(own_groups)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_ALL_GROUPS", tmp_path)
    for other_job in tmp_path / "slurm" / "job_8", tmp_path / "memory" / "slurm" / "job_8":
        other_job.mkdir(parents=True)
        (other_job / "memory.max").write_text("4096\n")
        (other_job / "memory.limit_in_bytes").write_text("4096\n")
    limit = tmp_path / limit_file
    limit.parent.mkdir(parents=True, exist_ok=True)
    limit.write_text("max\n")
    assert memory.available_memory() > 0
    limit.write_text("4096\n")
    assert memory.available_memory() == 0


def test_batches_are_stacked_in_order_however_they_arrive_and_grow():
    rng = np.random.default_rng(0)
    batches = [(rng.random(2 * 3**i).view(NODE), rng.random(i % 3 * i)) for i in range(8)]
    stack = ForestBuffer(8, 0)
    for i in 1, 0, 2, 5, 4, 3, 6, 7:
        stack.tidy()
        stack.put(i, i + 1, *batches[i])
    for stacked, parts in zip(stack.finish(), zip(*batches, strict=True), strict=True):
        assert stacked.tobytes() == b"".join(part.tobytes() for part in parts)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((500_000_001, 2), "limit is 500,000,000"), ((2, 10_000_001), "limit is 10,000,000")],
)
def test_a_table_past_the_limits_is_refused_without_being_read(shape, message):
    with pytest.raises(ValueError, match=message):
        bagwood.RandomForestRegressor().fit(np.broadcast_to(0.0, shape), np.broadcast_to(0.0, shape[0]))


def test_classes_work_up_to_their_limit():
    y = np.arange(2 * 65_536 + 1) // 2
    tree = bagwood.ExtraTreesClassifier(1, bootstrap=False, random_state=0)
    with pytest.raises(ValueError, match=r"65,537 classes\. The limit is 65,536"):
        tree.fit(y[:, None], y)
    tree.fit(y[:-1, None], y[:-1])
    assert tree.predict([[0], [40_000], [65_535]]).tolist() == [0, 40_000, 65_535]


def test_a_node_takes_under_a_quarter_of_scikit_learn_s_memory(table):
    X, y = table
    ours, theirs = (
        library.RandomForestRegressor(5, oob_score=False).fit(X, y) for library in (bagwood, ensemble)
    )
    trees, states = ours._fitted.trees, [tree.tree_.__getstate__() for tree in theirs]
    held = trees.nodes.base.nbytes + trees.leaf_vectors.nbytes
    assert held < sum(state["nodes"].nbytes + state["values"].nbytes for state in states) / 4


def test_out_of_bag_probabilities_too_large_for_memory_are_refused_before_any_tree(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 1e9)
    monkeypatch.setattr("bagwood.trees.cart.forest.grow_trees", None)
    y = np.arange(100_000) % 10_000
    with pytest.raises(MemoryError, match=r"about 8\.0 GB .* oob_score=False"):
        bagwood.RandomForestClassifier().fit(y[:, None], y)


@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, csr_array])
def test_classes_are_predicted_a_block_of_rows_at_a_time(monkeypatch, table, form):
    X, y = form(table[0]), table[1].round()
    forest = bagwood.RandomForestClassifier(5, oob_score=False).fit(X, y)
    monkeypatch.setattr("bagwood.models.base._PROBABILITIES_IN_A_BLOCK", 10_000)
    np.testing.assert_array_equal(forest.predict(X), forest.classes_[forest.predict_proba(X).argmax(axis=1)])
