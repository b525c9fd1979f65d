import math

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from model_files import load_with_header
from samples import mixed, numbers
from scipy.stats import kstest, spearmanr

import bagwood
from bagwood import IsolationForest
from bagwood.models.access import fit_of
from bagwood.trees.format.nodes import feature_of, is_split, left_child, missing_goes_right

X, _ = numbers(600)
FRAME, _ = mixed(600)
WEIGHTS = np.random.default_rng(0).uniform(0, 2, 600).round()


def seeded(**arguments):
    return IsolationForest(**{"random_state": 0, **arguments})


def average_path(n_rows):
    return 2 * sum(1 / i for i in range(1, n_rows)) - 2 * (n_rows - 1) / n_rows


def leaf_depths(tree):
    depths = {0: 0}
    for index, node in enumerate(fit_of(tree).trees.nodes):
        if is_split(node):
            left = left_child(node, index)
            depths[left] = depths[left + 1] = depths.pop(index) + 1
    return depths


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize("table", [FRAME, pd.DataFrame(np.where(abs(X) > 1, X * np.inf, X.round()))])
def test_the_score_is_that_of_the_definition(table, bootstrap):
    """Each tree's own rows are walked down it again, and counted in the leaves where they land."""
    forest = seeded(n_estimators=10, max_samples=100, bootstrap=bootstrap).fit(table)
    paths = []
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        leaves, depths = tree.apply(table), leaf_depths(tree)
        assert set(leaves[rows]) == set(depths)
        assert max(depths.values()) == math.ceil(math.log2(100))
        assert (len(set(rows)) < 100) == bootstrap
        sizes = np.bincount(leaves[rows])
        paths.append([depths[leaf] + average_path(sizes[leaf]) for leaf in leaves])
    np.testing.assert_allclose(forest.score_samples(table), -(2 ** (-np.mean(paths, 0) / average_path(100))))


def test_scores_rank_as_scikit_learns():
    ours = seeded(n_estimators=1000).fit(X).score_samples(X)
    theirs = sklearn.ensemble.IsolationForest(n_estimators=400, random_state=0).fit(X).score_samples(X)
    assert spearmanr(ours, theirs).statistic > 0.98
    assert abs(ours.mean() - theirs.mean()) < 0.01


def test_cuts_are_uniform_between_the_finite_extremes_and_missing_values_go_either_way():
    column = np.array([-np.inf, 0, 0.01, 0.02, 1, np.inf, np.nan])
    trees = fit_of(seeded(n_estimators=1000).fit(np.c_[np.ones(7), column])).trees
    roots = trees.nodes[trees.node_starts[:-1]]
    assert kstest(roots["value"], "uniform").pvalue > 0.01
    assert set(feature_of(roots)) == {1}
    assert 0.45 < missing_goes_right(roots).mean() < 0.55


@pytest.mark.parametrize("n_rows", [1, 2, 77, 1000])
@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_identical_rows_are_neutral(n_rows, contamination):
    table = pd.DataFrame({"size": [0.1] * n_rows, "colour": "red", "empty": np.nan})
    forest = seeded(contamination=contamination).fit(table)
    assert set(forest.score_samples(table)) == {-0.5}
    assert set(forest.predict(table)) == {1}


@pytest.mark.parametrize(
    ("usual", "strange"),
    [
        (["a", "b"], "c"),
        (["a", "a"], None),
        ([1.0, 1.0], np.nan),
        ([1.0, 1.0], np.inf),
        ([1.0, 1.0], -np.inf),
    ],
)
def test_a_rare_level_missing_value_or_infinity_is_the_outlier(usual, strange):
    table = pd.DataFrame({"column": [*usual * 100, strange]})
    assert np.flatnonzero(seeded(contamination=0.004).fit_predict(table) == -1).tolist() == [200]


def test_named_categories_have_no_order():
    codes = np.repeat(np.arange(10), 20)[:, None]
    as_numbers, as_levels = (
        seeded(n_estimators=1000, categorical_features=named).fit(codes).score_samples(codes)
        for named in (None, [0])
    )
    assert np.ptp(as_levels) < np.ptp(as_numbers) / 4


@pytest.mark.parametrize(
    ("max_samples", "expected"), [("auto", 256), (40, 40), (0.25, 150), (1e-9, 1), (1.0, 600)]
)
def test_max_samples(max_samples, expected):
    forest = seeded(max_samples=max_samples).fit(X)
    assert forest.max_samples_ == len(set(forest.estimators_samples_[-1])) == expected


def test_rare_levels_score_lower_but_many_levels_do_not_make_every_row_strange():
    rng = np.random.default_rng(0)
    codes = np.c_[np.where(np.arange(3000) < 900, 0, rng.integers(1, 1000, 3000)), rng.normal(size=3000)]
    scores = seeded(categorical_features=[0]).fit(codes).score_samples(codes)
    assert scores[:900].mean() > scores[900:].mean() + 0.03
    codes[:, 0] = rng.integers(1000, size=3000)
    as_numbers, as_levels = (
        seeded(categorical_features=named).fit(codes).score_samples(codes).mean() for named in (None, [0])
    )
    assert abs(as_levels - as_numbers) < 0.02


def test_more_samples_than_rows_warns():
    with pytest.warns(UserWarning, match="there are 600 rows"):
        assert seeded(max_samples=601).fit(X).max_samples_ == 600


@pytest.mark.parametrize("max_features", [2, 0.4])
def test_a_tree_cuts_only_its_own_features(max_features):
    forest = seeded(max_features=max_features).fit(X)
    for tree, features in zip(forest, forest.estimators_features_, strict=True):
        assert np.flatnonzero(tree.feature_importances_).tolist() == features.tolist()
    assert len(set(map(tuple, forest.estimators_features_))) == math.comb(5, 2)


def test_contamination_is_a_fraction_of_the_rows_or_of_their_weight():
    assert (seeded(contamination=0.05).fit_predict(X) == -1).sum() == 30
    weights = np.where(abs(X).max(axis=1) > 2, 0.1, 1)
    outliers = seeded(contamination=0.05).fit(X, sample_weight=weights).predict(X) == -1
    assert 0.048 < np.average(outliers, weights=weights) <= 0.05


def test_heavy_rows_look_more_usual():
    heavy = X[:, 0] > 1
    plain, weighted = (
        seeded().fit(X, sample_weight=w).score_samples(X[heavy]) for w in (None, 1 + 50 * heavy)
    )
    assert weighted.mean() > plain.mean() + 0.02


@pytest.mark.parametrize("arguments", [{"contamination": 0.6}, {"max_samples": 1.5}, {"max_features": 0}])
def test_a_wrong_argument_is_named(arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))} must be"):
        seeded(**arguments).fit(X)


@pytest.mark.parametrize(
    "change",
    [{"seed": -1}, {"rows_per_tree": 590}, {"n_rows": 599}, {"features_per_tree": 6}, {"replace": 2}],
)
def test_stored_draws_must_be_possible(change, tmp_path):
    forest = seeded().fit(X, sample_weight=WEIGHTS)
    with pytest.raises(ValueError, match=r"is wrong|weight"):
        load_with_header(forest, tmp_path, change, within="draws")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_features", [1, 2, 5, 20])
@pytest.mark.parametrize("shape", ["normal", "uniform"])
def test_only_rows_that_stand_apart_are_outliers(shape, n_features, seed):
    rng = np.random.default_rng(seed)
    clean = getattr(rng, shape)(size=(1000, n_features))
    assert (IsolationForest(random_state=seed).fit_predict(clean) == -1).mean() < 0.05
    far = clean.mean() + clean.std() * rng.choice([-1, 1], (20, n_features)) * rng.uniform(6, 9, (20, 1))
    is_outlier = IsolationForest(random_state=seed).fit_predict(np.r_[clean[20:], far]) == -1
    assert is_outlier[-20:].all()
    assert is_outlier[:-20].mean() < 0.03


def test_few_penguins_are_outliers(penguins_csv):
    assert (seeded().fit_predict(bagwood.read_table(penguins_csv)) == -1).mean() < 0.05


@pytest.mark.filterwarnings("ignore:.*unseen levels")
@pytest.mark.parametrize("frequencies", [[0.69, 0.3, 0.01, 0], [0.39, 0.3, 0.01, 0.3], [0.34, 0.33, 0.33, 0]])
def test_an_unseen_level_is_stranger_than_any_known_one(frequencies, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1000, 3))).add_prefix("x")
    table["kind"] = rng.choice(["a", "b", "c", None], 1000, p=frequencies)
    bagwood.save(seeded().fit(table), tmp_path / "model")
    forest = bagwood.load(tmp_path / "model")
    unseen = forest.score_samples(table.assign(kind="new"))
    for level in "a", "b", "c", None:
        assert (unseen < forest.score_samples(table.assign(kind=pd.Series([level] * 1000)))).all()
    assert unseen[:1] == forest.score_samples(table[:1].assign(kind="new"))


def test_a_new_name_among_names_is_ordinary():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3))).add_prefix("x")
    table["name"] = [f"name {number}" for number in range(2000)]
    assert (seeded().fit(table[:1000]).predict(table[1000:]) == -1).mean() < 0.05


@pytest.mark.parametrize("n_features", [1, 2])
def test_a_flag_that_is_not_rare_makes_no_outlier(n_features):
    flags = np.random.default_rng(0).random((1000, n_features)) < 0.1
    assert (seeded().fit_predict(flags) == -1).mean() < 0.05
