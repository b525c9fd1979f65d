import numpy as np
import pytest
from samples import CLASSIFIERS, REGRESSORS, answers, small, target_for
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge

import bagwood
from bagwood.tables.sparse import read_sparse


def scattered(n_rows=300, n_columns=200, has_missing=True):
    """Columns from nearly empty to nearly full, with both signs. The first two decide the target."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) * (
        rng.random((n_rows, n_columns)) < 0.9 / np.arange(1, n_columns + 1)
    )
    y = X[:, 0] + 2 * X[:, 1] + rng.normal(scale=0.3, size=n_rows)
    X[(X != 0) & (rng.random(X.shape) < 0.05 * has_missing)] = np.nan
    return X, y


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
def test_every_format_is_read_as_toarray_reads_it(form, dtype):
    table = sparse.csr_matrix((np.array([3, 1, 2, 0, 5], dtype), [2, 0, 2, 1, 3], [0, 3, 3, 5]), (3, 4))
    expected = table.toarray()
    found = read_sparse(table.asformat(form))
    assert np.array_equal(found.toarray(), expected)
    assert found.indices.tolist() == [0, 2, 3]


def test_read_only_buffers_are_left_alone_and_a_stray_index_is_refused():
    table = sparse.csr_array(([3.0, 0.0, 2.0], [2, 0, 2], [0, 3]), (1, 3))
    for part in table.data, table.indices, table.indptr:
        part.setflags(write=False)
    assert read_sparse(table).data.tolist() == [5]
    with pytest.raises(ValueError, match="damaged"):
        read_sparse(sparse.csc_array(([1.0], [7], [0, 1]), (2, 1)))


@pytest.mark.parametrize(
    "model_class",
    [
        *CLASSIFIERS,
        *REGRESSORS,
        bagwood.BaggingClassifier,
        bagwood.AdaBoostRegressor,
        bagwood.GradientBoostingClassifier,
        bagwood.IsolationForest,
    ],
)
def test_either_form_predicts_the_other_with_the_same_bits(model_class, tmp_path):
    X, y = scattered(n_columns=2000)
    table, y = sparse.coo_array(X), target_for(model_class, y)
    ask = getattr(model_class, "score_samples", answers)
    for form in X, table:
        model = small(model_class).fit(form, y)
        assert np.array_equal(ask(model, X), ask(model, table))
    bagwood.save(small(model_class, n_jobs=1).fit(table, y), tmp_path / "model")
    assert np.array_equal(ask(bagwood.load(tmp_path / "model"), table), ask(model, X))


@pytest.mark.parametrize("leaf", [1, 4])
@pytest.mark.parametrize("n_columns", [5, 3000])
def test_each_split_is_as_good_as_the_dense_search_finds(n_columns, leaf):
    X, y = scattered(400, n_columns)
    weights = np.random.default_rng(1).uniform(0, 2, 400).round(1)
    tree = small(bagwood.DecisionTreeRegressor, min_samples_leaf=leaf)
    dense, thin = (clone(tree).fit(form, y, weights).predict(X) for form in (X, sparse.csc_array(X)))
    np.testing.assert_allclose(thin[weights > 0], dense[weights > 0], atol=1e-9)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_classes_are_split_as_on_a_dense_table(criterion):
    X, y = scattered(2000, 20)
    tree = small(bagwood.DecisionTreeClassifier, criterion=criterion, max_depth=3)
    y = target_for(type(tree), y, 4)
    dense, thin = (clone(tree).fit(form, y).predict_proba(X) for form in (X, sparse.csr_array(X)))
    np.testing.assert_allclose(thin, dense)


def test_a_member_keeps_to_its_own_columns():
    X, y = scattered(n_columns=2000)
    bag = small(bagwood.BaggingRegressor, max_features=0.3).fit(sparse.csr_array(X), y)
    for tree, columns in zip(bag, bag.estimators_features_, strict=True):
        assert set() < set(np.flatnonzero(tree.feature_importances_)) <= set(columns)


def test_out_of_bag_analysis_takes_either_form():
    X, y = scattered()
    table = sparse.csr_array(X)
    for fitted_on in X, table:
        forest = small(bagwood.RandomForestRegressor).fit(fitted_on, y)
        assert bagwood.oob_evaluation(forest, table, y).error == pytest.approx(forest.oob_error_)
        dense, thin = (bagwood.oob_importance(forest, form, y, random_state=0).mean for form in (X, table))
        assert np.array_equal(dense, thin)
        assert thin.argmax() == 1
        with pytest.raises(ValueError, match="X differ"):
            bagwood.oob_evaluation(forest, 2 * table, y)


def test_selection_and_foreign_members_find_the_columns_that_matter():
    X, y = scattered(n_columns=8, has_missing=False)
    table = sparse.coo_matrix(X)
    selector = bagwood.OOBFeatureSelector(small(bagwood.RandomForestRegressor), 0.5, rule="1se", cv=2)
    assert np.array_equal(selector.fit_transform(table, y).toarray(), X[:, :2])
    bag = small(bagwood.BaggingRegressor, estimator=Ridge(), n_estimators=3, oob_score=False).fit(table, y)
    assert bagwood.oob_importance(bag, table, y).mean.argmax() == 1


def test_questions_about_a_forest_take_a_sparse_table_or_refuse_it():
    X, y = scattered()
    table = sparse.csr_array(X)
    forest = small(bagwood.QuantileForestRegressor).fit(table, y)
    for ask in (
        forest.apply,
        forest.predict_interval,
        lambda form: forest.predict_quantiles(form, 0.3),
        lambda form: bagwood.proximity(forest, form).outlier_score,
    ):
        assert np.array_equal(ask(table), ask(X))
    for refuser in bagwood.shap_values, bagwood.interactions:
        with pytest.raises(TypeError, match=f"{refuser.__name__} does not take sparse"):
            refuser(forest, table)


def test_a_table_of_zeros_gives_the_mean():
    table = sparse.csr_array((4, 3))
    assert bagwood.DecisionTreeRegressor().fit(table, [1, 2, 3, 6]).predict(table).tolist() == [3] * 4


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (bagwood.BaggingClassifier(bagwood.C45Classifier()), "C45Classifier"),
        (bagwood.ForestImputer(), "ForestImputer"),
        (bagwood.RandomForestClassifier(categorical_features=[0]), "categorical_features"),
    ],
)
def test_what_needs_a_dense_table_refuses_by_name(model, name):
    with pytest.raises(TypeError, match=f"{name} does not take sparse"):
        model.fit(sparse.eye_array(4), [0, 1, 0, 1])
