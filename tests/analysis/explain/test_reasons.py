import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from samples import as_classes, mixed, numbers, small

import bagwood
from bagwood.views.calendar_order import calendar_order


@pytest.mark.parametrize("kind", [bagwood.RandomForestClassifier, bagwood.GradientBoostingClassifier])
@pytest.mark.parametrize(("only", "sign"), [("for", 1), ("against", -1)])
def test_reasons_on_one_side_of_one_class(kind, only, sign):
    X, y = numbers()
    found = bagwood.shap_values(small(kind).fit(X, as_classes(y)), X[:40])
    of_first = found.values[..., 0] if found.values.ndim == 3 else -found.values
    features, values = found.reasons(3, of_class=0, only=only)
    for row, contributions in enumerate(of_first):
        expected = sorted(
            (one for one in enumerate(contributions) if sign * one[1] > 0), key=lambda one: -abs(one[1])
        )[:3]
        padding = 3 - len(expected)
        assert features[row].tolist() == [f"x{column}" for column, _ in expected] + [None] * padding
        np.testing.assert_array_equal(values[row], [value for _, value in expected] + [np.nan] * padding)
    assert np.isnan(values).any()
    with pytest.raises(ValueError, match="only must be 'for' or 'against'"):
        found.reasons(only="pro")


def test_an_isolation_forests_values_add_up_and_name_the_strange_cell():
    X, _ = mixed()
    forest = bagwood.IsolationForest(random_state=0).fit(X)
    usual = (
        X.dropna().iloc[[0, 0]].assign(size=0.0, count=10, when=X["when"].median(), wait=X["wait"].median())
    )
    strange = usual.assign(size=[9.0, 0.0], colour=[usual["colour"].iloc[0], "mauve"])
    rows = pd.concat([strange, X[:20]])
    found = bagwood.shap_values(forest, rows)
    np.testing.assert_allclose(
        found.values.sum(axis=1) + found.base_values, -np.log2(-forest.score_samples(rows))
    )
    assert found.reasons(1, only="against").features[:2, 0].tolist() == ["size", "colour"]


def test_shaps_plots_take_the_explanation():
    X, y = mixed(100)
    found = bagwood.shap_values(small(bagwood.RandomForestClassifier).fit(X, as_classes(y, 3)), X[:20])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about shap's own use of its dependencies.
        import shap

        of_last = found.to_shap(of_class=2)
        np.testing.assert_array_equal(found.to_shap()[:, :, "2"].values, of_last.values)
        row = int(np.flatnonzero(X["colour"][:20] == "red")[0])
        labels = shap.plots.waterfall(of_last[row], show=False).get_yticklabels()
        assert "red = colour" in [label.get_text() for label in labels]
        shap.plots.beeswarm(of_last, show=False)
    pyplot.close("all")
    np.testing.assert_array_equal(of_last.values, found.values[..., 2])
    assert found.schema.levels[1][int(of_last.data[row, 1])] == "red"


@pytest.mark.parametrize(
    "ordered",
    [
        ["jan", "Feb", "Sept.", "december"],
        ["Mon", "Thu", "Sat", "Sun", "unknown"],
        ["2月", "10月", "11月"],
        ["周一", "周三"],
    ],
)
def test_months_and_weekdays_have_their_own_order(ordered):
    labels = sorted(ordered, reverse=True)
    assert [labels[place] for place in calendar_order(labels)] == ordered
    X = pd.DataFrame({"when": labels * 5})
    tree = bagwood.DecisionTreeRegressor().fit(X, np.arange(len(X)))
    assert bagwood.partial_dependence(tree, X, "when").grid.tolist() == ordered


@pytest.mark.parametrize(
    "labels", [["may", "june", "april", "tom", "ann"], [9, 10, 11, 12], ["DE", "FR", "NO", "SE"]]
)
def test_other_words_keep_their_order(labels):
    assert calendar_order(labels) == list(range(len(labels)))


def test_only_a_planted_interaction_is_not_negligible():
    X = np.random.default_rng(0).normal(size=(2000, 4))
    y = X.sum(axis=1) + 2 * np.sign(X[:, 0]) * X[:, 1]
    found = bagwood.interactions(bagwood.GradientBoostingRegressor(random_state=0).fit(X, y), X)
    assert found.pairs[~found.is_negligible].tolist() == [["x0", "x1"]]
    assert found.spread == pytest.approx(y.std(), rel=0.25)
    assert "negligible" in repr(found)
