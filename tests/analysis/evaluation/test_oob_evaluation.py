import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import answers, as_classes, mixed, numbers, oob_mask, small
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.datasets import load_iris

import bagwood
from bagwood import RandomForestClassifier, RandomForestRegressor, oob_evaluation, oob_importance
from bagwood.cli.spelling import for_the_command
from bagwood.runtime.messages import message_of

FRAME, Y = mixed()
WEIGHTS = np.random.default_rng(0).uniform(1, 2, 300) * (np.arange(300) % 10 > 0)


def running_means(forest, votes):
    out = oob_mask(forest, votes.shape[1]).reshape(*votes.shape[:2], *[1] * (votes.ndim - 2))
    with np.errstate(invalid="ignore"):
        return (votes * out).cumsum(axis=0) / out.cumsum(axis=0)


@pytest.mark.parametrize(
    ("n_classes", "arguments"), [(2, {}), (2, {"class_weight": {0: 2.7}}), (4, {}), (4, {"voting": "hard"})]
)
def test_classes_equal_a_slow_twin(n_classes, arguments):
    y = as_classes(Y, n_classes)
    forest = small(RandomForestClassifier, min_samples_leaf=3, **arguments).fit(FRAME, y, WEIGHTS)
    result, probabilities = oob_evaluation(forest, FRAME, y), forest.oob_decision_function_
    predicted, alone = (
        probabilities.argmax(axis=1),
        np.array([tree.predict(FRAME) for tree in forest.estimators_]),
    )
    votes = (
        np.eye(n_classes)[alone]
        if "voting" in arguments
        else np.array([answers(tree, FRAME) for tree in forest.estimators_])
    )
    means = running_means(forest, votes) * [arguments.get("class_weight", {0: 1})[0], *[1] * (n_classes - 1)]
    curve = [np.average(mean.argmax(axis=1) != y, weights=WEIGHTS * ~np.isnan(mean[:, 0])) for mean in means]
    np.testing.assert_allclose(result.curve, curve)
    assert result.error == pytest.approx(forest.oob_error_)
    assert result.baseline_error == pytest.approx(1 - np.bincount(y, WEIGHTS).max() / WEIGHTS.sum())
    np.testing.assert_allclose(
        result.confusion, metrics.confusion_matrix(y, predicted, sample_weight=WEIGHTS)
    )
    auc = metrics.roc_auc_score(
        y, probabilities if n_classes > 2 else probabilities[:, 1], sample_weight=WEIGHTS, multi_class="ovr"
    )
    assert result.metrics["auc"] == pytest.approx(auc)
    assert result.metrics["brier"] == pytest.approx(
        np.average(((probabilities - np.eye(n_classes)[y]) ** 2).sum(axis=1), weights=WEIGHTS)
    )
    recalls = [result.metrics[f"recall_{label}"] for label in range(n_classes)]
    np.testing.assert_allclose(
        recalls, metrics.recall_score(y, predicted, average=None, sample_weight=WEIGHTS)
    )

    vote_fractions = running_means(forest, np.eye(n_classes)[alone])[-1]
    others = np.where(np.eye(n_classes)[y], -1, vote_fractions)
    margins, out = vote_fractions[np.arange(300), y] - others.max(axis=1), oob_mask(forest, 300) * WEIGHTS
    p, q = (((alone == labels) * out).sum(axis=1) / out.sum(axis=1) for labels in (y, others.argmax(axis=1)))
    assert result.strength == pytest.approx(np.average(margins, weights=WEIGHTS))
    assert result.correlation == pytest.approx(
        np.cov(margins, aweights=WEIGHTS, bias=True) / np.sqrt(p + q - (p - q) ** 2).mean() ** 2
    )


def test_numbers_equal_a_slow_twin():
    forest = small(RandomForestRegressor).fit(FRAME, Y, WEIGHTS)
    result = oob_evaluation(forest, FRAME, Y)
    votes = np.array([tree.predict(FRAME) for tree in forest.estimators_])
    curve = [
        np.average(np.nan_to_num(mean - Y) ** 2, weights=WEIGHTS * ~np.isnan(mean))
        for mean in running_means(forest, votes)
    ]
    np.testing.assert_allclose(result.curve, curve)
    variance = np.cov(Y, aweights=WEIGHTS, bias=True).item()
    mae = metrics.mean_absolute_error(Y, forest.oob_prediction_, sample_weight=WEIGHTS)
    assert (result.error, result.baseline_error) == pytest.approx((forest.oob_error_, variance))
    assert result.metrics == pytest.approx(
        {"rmse": forest.oob_error_**0.5, "mae": mae, "r2": forest.oob_score_}
    )
    own = np.average((votes - Y) ** 2, axis=1, weights=oob_mask(forest, 300) * WEIGHTS)
    assert result.strength == pytest.approx(1 - own.mean() / variance)
    assert result.correlation == pytest.approx(forest.oob_error_ / np.sqrt(own).mean() ** 2)


def test_the_interval_of_a_proportion_is_wilsons():
    X, y = numbers(2000)
    result = oob_evaluation(small(RandomForestClassifier).fit(X, y > 0), X, y > 0)
    expected = binomtest(round(result.error * 2000), 2000).proportion_ci(method="wilson")
    assert result.error_interval == pytest.approx(tuple(expected), rel=1e-3)


@pytest.mark.parametrize("model_class", [RandomForestClassifier, RandomForestRegressor])
def test_ten_duplicates_in_a_group_do_not_narrow_the_interval(model_class):
    X, y = numbers(200)
    y, widths = np.round(y / 3), []
    for rows in np.arange(200), np.repeat(np.arange(200), 10):
        low, high = oob_evaluation(
            small(model_class).fit(X[rows], y[rows], groups=rows), X[rows], y[rows]
        ).error_interval
        widths.append(high - low)
    assert widths[1] == pytest.approx(widths[0], rel=0.15)


def test_strength_and_correlation_rise_with_m_on_vehicle(data_folder):
    table = pl.read_parquet(data_folder / "vehicle.parquet")
    X, y = table.drop("target"), table["target"]
    results = [
        oob_evaluation(RandomForestClassifier(max_features=m, random_state=0).fit(X, y), X, y)
        for m in (1, 2, 4, 8)
    ]
    assert (np.diff([[result.strength, result.correlation] for result in results], axis=0) > 0).all()


def warnings_for(X, y, groups=None, **arguments):
    model_class = RandomForestRegressor if np.asarray(y).dtype.kind == "f" else RandomForestClassifier
    return oob_evaluation(
        model_class(random_state=0, **{"n_estimators": 100, **arguments}).fit(X, y, groups=groups), X, y
    ).warnings


def test_a_clean_table_gets_no_warning():
    X, y = numbers(1000)
    by_target, by_feature, few_values = np.argsort(y), np.argsort(X[:, 0]), np.sign(X)
    site, small_site = np.arange(1000) % 12, np.arange(1000) % 70
    by_site_and_class, by_site_and_target = np.lexsort((y > 0, site)), np.lexsort((y, site))
    by_small_site = np.lexsort((y > small_site % 3 - 1, small_site))
    for table in (
        (X, y),
        (X, y > 0),
        (FRAME, Y),
        (X[by_target], y[by_target]),
        (X[np.argsort(y > 0)], np.sort(y > 0)),
        (X[by_feature], y[by_feature]),
        (X[by_feature, :1], y[by_feature]),
        (np.c_[X, site][by_site_and_class], (y > 0)[by_site_and_class]),
        (X[by_site_and_class], (y > 0)[by_site_and_class]),
        (np.c_[X, site][by_site_and_target], y[by_site_and_target]),
        (np.c_[X, small_site][by_small_site], (y > small_site % 3 - 1)[by_small_site]),
        (np.c_[few_values, np.arange(1000)], y > 0),
        (few_values, y > 0),
        (pd.get_dummies(pd.DataFrame(X[:, :3].round()).astype(str)), y > 0),
        load_iris(return_X_y=True),
    ):
        assert warnings_for(*table) == []


def suspect_tables():
    (X, y), rng = numbers(1000), np.random.default_rng(1)
    drift, copies = np.repeat(rng.normal(size=50), 20), rng.permutation(np.r_[:700, :300])
    return {
        "row order": [(X, y + drift), (X, y + 3 * drift > 0)],
        "duplicates": [(X[copies], y[copies]), (X[copies], y[copies] > 0)],
        "duplicates of other rows, but for 'id'": [
            (pd.DataFrame(X[copies]).add_prefix("x").assign(id=labels), y[copies])
            for labels in (np.arange(1000), [f"id {n}" for n in range(1000)], np.arange(1000).astype("M8[s]"))
        ],
        "Column 5 alone gives the target away": [
            (np.c_[X, 3 * y], y),
            (np.c_[X, y > 0], y > 0),
            (np.c_[X, y > 5], y > 5),
        ],
        "class 2 is never predicted": [(X, np.where(np.arange(1000) % 100 == 0, 2, y > 0))],
        "no better than the baseline": [(X, rng.normal(size=1000)), (X, rng.random(1000) < 0.5)],
    }


@pytest.mark.parametrize("reason", suspect_tables())
def test_each_warning_is_given_alone(reason):
    for table in suspect_tables()[reason]:
        (warning,) = warnings_for(*table)
        assert reason in warning


@pytest.mark.parametrize("n_estimators", [3, 20])
def test_too_few_trees(n_estimators):
    (warning,) = warnings_for(*numbers(1000), n_estimators=n_estimators, oob_score=False)
    assert f"too few trees or members ({n_estimators})" in warning


@pytest.mark.parametrize("n_copies", [2, 3, 10])
@pytest.mark.parametrize("has_classes", [False, True])
def test_consecutive_near_duplicates_are_found_unless_they_are_grouped(n_copies, has_classes):
    (X, y), rng = numbers(600 // n_copies, 8), np.random.default_rng(1)
    subjects, y = np.repeat(np.arange(len(y)), n_copies), y + rng.normal(scale=2, size=len(y))
    X, y = X[subjects] + rng.normal(scale=0.05, size=(600, 8)), (y > 0 if has_classes else y)[subjects]
    assert "near-copies" in warnings_for(X, y)[0]
    assert "row order" not in " ".join(warnings_for(X, y, groups=subjects))


def test_a_leak_is_found_in_a_wide_table_and_among_labels():
    X, y = numbers(600, 3000)
    X[:, 1234] = y
    assert "Column 1234 alone" in warnings_for(X, y > 0, n_estimators=30)[0]
    frame = pd.DataFrame(X[:, :3]).assign(name=pd.Categorical(np.arange(600)), code=np.arange(600) % 60)
    labels = np.random.default_rng(0).integers(3, size=60)[frame["code"]]
    assert "'code' alone" in " ".join(warnings_for(frame.astype({"code": "category"}), labels))


def test_a_copy_of_a_long_tailed_target_is_found():
    X, y = numbers(1000)
    assert "Column 5 alone" in warnings_for(np.c_[X, np.exp(y)], np.exp(y))[0]


def test_groups_silence_the_warnings_that_ask_for_them():
    X, y = numbers()
    subjects = np.repeat(np.arange(300), 4)
    assert len(warnings_for(X[subjects], y[subjects])) >= 1
    assert warnings_for(X[subjects], y[subjects], groups=subjects) == []


@pytest.mark.parametrize("ask", [oob_evaluation, oob_importance])
def test_only_the_training_table_of_a_model_with_bags_will_do(ask):
    forest = small(RandomForestRegressor).fit(FRAME, Y)
    for model, X, y, message in [
        (forest, FRAME[:200], Y[:200], "not the model's training table: it has 200 rows"),
        (forest, FRAME[::-1], Y[::-1], "values in X differ"),
        (forest, FRAME, Y + 1, "values in y differ"),
        (small(RandomForestClassifier).fit(FRAME, Y > 2), FRAME, np.where(Y > 2, "b", "a"), "other classes"),
        (small(RandomForestRegressor, bootstrap=False).fit(FRAME, Y), FRAME, Y, "bootstrap=False"),
        (bagwood.DecisionTreeRegressor().fit(FRAME, Y), FRAME, Y, "This DecisionTreeRegressor has no bags"),
        (RandomForestRegressor(), FRAME, Y, "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask(model, X, y)


@pytest.mark.parametrize("model_class", [RandomForestClassifier, bagwood.TunedForestRegressor])
def test_a_loaded_model_on_other_threads_and_another_frame_gives_the_same_bits(model_class, tmp_path):
    frame, y = mixed(2500)
    model = small(model_class, n_estimators=60, n_jobs=1).fit(
        frame, y.round(), np.linspace(1, 2, 2500), np.arange(2500) // 2
    )
    bagwood.save(model, tmp_path / "model")

    def figures(model, X):
        result = oob_evaluation(model, X, y.round())
        assert result.error == pytest.approx(model.oob_error_)
        importances = [
            oob_importance(model, X, y.round(), method=method, random_state=0).to_dict()
            for method in ("permutation", "conditional", "impurity")
        ]
        return result.to_dict(), result.curve.tolist(), importances

    assert figures(
        bagwood.load(tmp_path / "model").set_params(n_jobs=7), pl.from_pandas(frame.iloc[:, ::-1])
    ) == figures(model, frame)


def test_results_show_themselves_and_users_text_stays_text():
    names = {"size": "<script>", "colour": r"$\x$", "count": "\x1b[31m"}
    X, y = FRAME.rename(columns=names), np.where(Y > 2, "<b>", r"$\y$")
    forest = small(RandomForestClassifier).fit(X, y)
    evaluation = oob_evaluation(forest, X, y)
    assert f"{forest.oob_error_:.2%}" in repr(evaluation)
    for result in evaluation, oob_importance(forest, X, y, n_permutations=2):
        assert pd.DataFrame(result.to_dict()).shape == pl.DataFrame(result.to_dict()).shape
        assert "\x1b" not in repr(result)
        assert "&lt;" in result._repr_html_()
        assert not {"<script>", "<b>"} & set(
            result._repr_html_().replace("<", " <").replace(">", "> ").split()
        )
        result.plot().figure.canvas.draw()
    evaluation.plot_predictions().figure.canvas.draw()
    np.testing.assert_array_equal(evaluation.plot().lines[0].get_ydata(), evaluation.curve)


def test_advice_carries_its_arguments_for_the_command():
    forest = RandomForestRegressor(5, bootstrap=False).fit(FRAME, Y)
    with pytest.raises(ValueError, match="Fit it with bootstrap=True") as raised:
        oob_evaluation(forest, FRAME, Y)
    assert "Fit it with --set bootstrap=True" in for_the_command(message_of(raised.value))


@pytest.mark.parametrize("oob_score", [True, False])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_many_classes_take_at_most_twice_their_matrix(oob_score):
    n_rows, n_classes = 8000, 600
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 2)), rng.permutation(n_rows) % n_classes
    forest = RandomForestClassifier(2, max_depth=8, oob_score=oob_score, n_jobs=1, random_state=0).fit(X, y)
    oob_evaluation(forest, X, y)  # to compile
    tracemalloc.start()
    oob_evaluation(forest, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 8 * n_rows * n_classes
