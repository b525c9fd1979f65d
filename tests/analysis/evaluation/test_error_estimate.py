"""The error to believe: duplicates, time order, dates and selection, for every way of measuring."""

import numpy as np
import pandas as pd
import pytest
from samples import numbers, pasted_noise, series, shops, small
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

import bagwood
from bagwood import RandomForestClassifier, RandomForestRegressor, oob_evaluation
from bagwood.workflows.assess import assess
from bagwood.workflows.compare import compare


def evaluation(model_class, X, y, **roles):
    return assess(small(model_class).fit(X, y, **roles), X, y).evaluation


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_copies", [2, 3])
@pytest.mark.parametrize("order", ["pasted", "adjacent", "shuffled"])
def test_duplicates_of_noise_score_as_noise_in_any_order(order, n_copies, seed):
    X, y = pasted_noise(seed, n_copies)
    rows = {
        "pasted": np.arange(len(y)),
        "adjacent": np.argsort(np.arange(len(y)) % 200),
        "shuffled": np.random.default_rng(seed).permutation(len(y)),
    }[order]
    forest = RandomForestClassifier(100, random_state=seed).fit(X[rows], y[rows])
    found = oob_evaluation(forest, X[rows], y[rows])
    assert (found.error_source, found.later_error) == ("copies held out", None)
    assert found.oob_error == forest.oob_error_ < 0.05
    assert found.error == pytest.approx(0.5, abs=0.12)
    assert found.error == pytest.approx(1 - found.metrics["accuracy"])
    assert found.error == pytest.approx(found.curve[-1], abs=0.02)
    assert np.ptp(found.error_interval) == pytest.approx(0.138, abs=0.01)  # that of 200 rows
    assert "duplicates" in found.warnings[0]
    assert "leak" not in " ".join(found.warnings)


def test_the_error_with_duplicates_is_that_of_a_fit_with_groups():
    (X, y), copies = numbers(), np.r_[:300, :150]
    found = evaluation(RandomForestRegressor, X[copies], y[copies])
    grouped = small(RandomForestRegressor).fit(X[copies], y[copies], groups=copies)
    assert found.error == pytest.approx(grouped.oob_error_, rel=0.15)
    assert found.error > 1.3 * found.oob_error


def test_a_pasted_table_of_few_values_is_found():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.integers(3, size=(600, 7)), (2, 1)), np.tile(rng.integers(2, size=600), 2)
    assert evaluation(RandomForestClassifier, X, y).error == pytest.approx(0.5, abs=0.07)


def test_duplicates_in_other_groups_join_those_groups():
    X, y = pasted_noise(0)
    found = evaluation(RandomForestClassifier, X, y, groups=np.arange(400) // 2)
    assert found.error_source == "copies held out"
    assert found.error > 0.4


def test_duplicates_that_do_not_flatter_leave_the_error_out_of_bag():
    X = np.tile(numbers()[0], (2, 1))
    y = X[:, 0] > 0
    X[:, 0] += 2 * y
    found = evaluation(RandomForestClassifier, X, y)
    assert (found.error_source, found.error) == ("oob", found.oob_error)
    assert "no worse beyond chance" in found.warnings[0]


@pytest.mark.parametrize("size", [3, 10, 40])
def test_repeated_measurements_are_held_out_together(size):
    rng, subjects = np.random.default_rng(0), np.arange(1600) // size
    X = rng.normal(size=(1600, 6))[subjects] + rng.normal(scale=0.05, size=(1600, 6))
    found = evaluation(RandomForestRegressor, X, rng.normal(size=1600)[subjects])
    assert found.error_source == "copies held out"
    assert found.error > 0.9 * found.baseline_error > 3 * found.oob_error


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "model_class", [RandomForestRegressor, bagwood.BaggingRegressor, bagwood.GradientBoostingRegressor]
)
def test_a_series_is_scored_on_its_last_fifth(model_class, seed):
    X, y = series(seed)
    found = evaluation(model_class, X, y)
    forecast = small(model_class).fit(X[:1200], y[:1200]).predict(X[1200:])
    assert (found.error_source, found.time_column) == ("later rows", None)
    assert found.error == found.later_error == pytest.approx(np.mean((forecast - y[1200:]) ** 2), rel=0.1)
    assert found.error_interval[0] < found.error < found.error_interval[1]
    assert found.baseline_error == pytest.approx(np.mean((y[1200:] - y[:1200].mean()) ** 2))
    assert found.metrics["rmse"] ** 2 == pytest.approx(found.error)
    assert found.curve[-1] == pytest.approx(found.error)
    np.testing.assert_array_equal(found.actual, y[1200:])


def test_a_series_is_cut_by_its_dates_only_if_it_follows_them():
    X, y = series(0)
    days = np.arange(1500).astype("M8[D]")
    newest_first = pd.DataFrame(X).add_prefix("x").assign(day=days[::-1])
    np.testing.assert_array_equal(evaluation(RandomForestRegressor, newest_first, y).actual, y[:300])
    birthdays = newest_first.assign(day=np.random.default_rng(0).permutation(days))
    np.testing.assert_array_equal(evaluation(RandomForestRegressor, birthdays, y).actual, y[1200:])


def test_a_pasted_series_is_not_scored_on_rows_that_it_learnt():
    X, y = series(0)
    found = evaluation(RandomForestRegressor, np.r_[X, X], np.r_[y, y])
    assert found.error_source == "later rows"
    assert found.error == pytest.approx(evaluation(RandomForestRegressor, X, y).error, rel=0.2)


def test_the_air_quality_file_is_scored_on_later_rows(data_folder):
    table = bagwood.read_table(data_folder / "raw" / "AirQualityUCI_excel_export.csv", na=["-200"])
    table = table.drop_nulls("CO(GT)")
    found = evaluation(RandomForestRegressor, table.drop("CO(GT)"), table["CO(GT)"])
    assert found.error_source == "later rows"
    assert found.metrics["rmse"] > 0.5 > 0.4 > found.oob_error**0.5


@pytest.mark.parametrize("n_levels", [5, 40, 200])
@pytest.mark.parametrize("dtype", ["category", int])
@pytest.mark.parametrize("model_class", [RandomForestRegressor, bagwood.AdaBoostRegressor])
def test_being_sorted_by_a_category_is_not_time_order(model_class, dtype, n_levels):
    (X, y), rng = numbers(2000, 2), np.random.default_rng(0)
    shop = np.sort(rng.integers(n_levels, size=2000))
    frame = pd.DataFrame(X).add_prefix("x").assign(shop=pd.Series(shop, dtype=dtype))
    found = evaluation(model_class, frame, y + 5 * rng.normal(size=n_levels)[shop])
    assert found.error_source in ("oob", "cross-validated")
    assert found.later_error is None


@pytest.mark.parametrize("name", ["glass", "iris", "ecoli", "spam", "vehicle", "ames", "diabetes", "soybean"])
def test_public_tables_of_independent_rows_stay_out_of_bag(name, data_folder):
    table = pd.read_parquet(data_folder / f"{name}.parquet")
    model_class = RandomForestRegressor if name == "ames" else RandomForestClassifier
    found = evaluation(model_class, table.drop(columns="target"), table["target"])
    assert (found.error_source, found.later_error) == ("oob", None)


@pytest.mark.parametrize("drift", ["trend", "walk"])
@pytest.mark.parametrize(
    "model_class", [RandomForestRegressor, bagwood.TunedForestRegressor, bagwood.DecisionTreeRegressor]
)
def test_a_date_column_gives_both_errors(model_class, drift):
    frame, y, day = shops(0, drift)
    rows = np.random.default_rng(0).permutation(len(y))
    frame, y, is_later = frame.iloc[rows], y[rows], day[rows] >= 320
    found = evaluation(
        model_class, frame.assign(born=frame["date"].to_numpy()[::-1] - np.timedelta64(9999, "D")), y
    )
    forecast = small(model_class).fit(frame[~is_later], y[~is_later]).predict(frame[is_later])
    assert found.error_source in ("oob", "cross-validated")
    assert found.later_error == pytest.approx(np.mean((forecast - y[is_later]) ** 2), rel=0.25)
    assert found.later_error > 1.2 * found.error
    assert "latest fifth by 'date'" in repr(found)


def test_foreign_members_and_weights_take_part_in_the_later_error():
    (X, y), weights = series(0), np.linspace(0, 2, 1500)
    bag = small(bagwood.BaggingRegressor, estimator=Ridge()).fit(X, y, weights)
    misses = Ridge().fit(X[:1200], y[:1200], weights[:1200]).predict(X[1200:]) - y[1200:]
    expected = np.average(misses**2, weights=weights[1200:])
    assert oob_evaluation(bag, X, y).later_error == pytest.approx(expected, rel=0.05)


def test_cross_validation_comparison_and_selection_hold_duplicates_out():
    X, y = pasted_noise(0, 3)
    assert evaluation(bagwood.DecisionTreeClassifier, X, y).error > 0.4
    found = compare({"tree": bagwood.DecisionTreeClassifier(), "forest": small(RandomForestClassifier)}, X, y)
    assert found.error_source == "copies held out"
    assert min(found.to_dict()["error"]) > 0.4
    selector = bagwood.OOBFeatureSelector(small(RandomForestClassifier)).fit(X, y)
    assert selector.nested_error_ > 0.4
    assert min(selector.path_["oob_error"]) > 0.3


def test_a_comparison_follows_time():
    models = {"tree": bagwood.DecisionTreeRegressor(), "forest": small(RandomForestRegressor)}
    X, y = series(0)
    found = compare(models, X, y)
    assert found.error_source == "later rows"
    assert found.to_dict()["error"][0] == pytest.approx(np.mean((y[1200:] - y[:1200].mean()) ** 2))
    dated = compare(models, *shops(0, "trend")[:2])
    assert dated.error_source == "cross-validated"
    assert dated.later_errors[2] > 2 * dated.to_dict()["error"][2]


@pytest.mark.parametrize("seed", range(3))
def test_a_selectors_model_has_the_nested_error_also_after_loading(seed, tmp_path):
    X, y = np.random.default_rng(seed).normal(size=(60, 1000)), np.arange(60) % 2
    selector = bagwood.OOBFeatureSelector(small(RandomForestClassifier, n_estimators=100), 0.5).fit(X, y)
    bagwood.save(selector.estimator_, tmp_path / "model")
    for model in selector.estimator_, bagwood.load(tmp_path / "model"):
        found = oob_evaluation(model, selector.transform(X), y)
        assert (found.error_source, found.error) == ("nested", pytest.approx(selector.nested_error_))
        assert found.oob_error < 0.3 < found.error
        fresh = np.random.default_rng(9).normal(size=(1000, 1000))
        assert model.predict_set(selector.transform(fresh)).mean() > 0.8


def test_a_selectors_model_says_if_it_has_no_nested_error():
    X, y = numbers()
    selector = bagwood.OOBFeatureSelector(small(RandomForestRegressor), cv=None).fit(X, y)
    assert "no nested error" in oob_evaluation(selector.estimator_, selector.transform(X), y).warnings[0]


def test_members_weights_do_not_flatter_a_bag_on_noise():
    errors = []
    for seed in range(8):
        X, y = pasted_noise(seed, 1, 80)
        found = oob_evaluation(bagwood.BaggingClassifier(weighting="oob", random_state=seed).fit(X, y), X, y)
        errors.append([found.oob_error, found.error])
    plain, nested = np.mean(errors, axis=0)
    assert plain < 0.42
    assert nested == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("key", ["a column", "grades of the target"])
def test_being_sorted_by_a_number_is_not_time_order(key, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((1000, 20))
    y = 10 * X[:, 0] + X[:, 1] + rng.normal(scale=0.3 if key == "a column" else 3, size=1000)
    rows = np.argsort(X[:, 0] if key == "a column" else y // 3, kind="stable")
    found = evaluation(RandomForestRegressor, X[rows], y[rows])
    assert (found.error_source, found.later_error) == ("oob", None)


def test_a_count_of_days_gives_both_errors_if_the_target_drifts():
    X, y = numbers(1000, 2)
    X, trend = np.c_[np.arange(1000), X], 0.02 * np.arange(1000)
    drifting = evaluation(RandomForestRegressor, X, y + trend)
    assert drifting.later_error > 3 * drifting.oob_error
    assert evaluation(RandomForestRegressor, X, y).later_error is None


def test_a_series_with_a_row_number_is_still_scored_on_later_rows():
    X, y = series(0)
    assert evaluation(RandomForestRegressor, np.c_[np.arange(1500), X], y).error_source == "later rows"


@pytest.mark.parametrize("n_products", [5, 40])
def test_a_target_that_follows_from_categories_is_not_taken_for_duplicates(n_products):
    product = np.random.default_rng(0).integers(n_products, size=600)
    frame = pd.DataFrame({"product": product, "aisle": product // 4, "brand": product // 2}, dtype="category")
    found = evaluation(RandomForestClassifier, frame, product % 2)
    assert (found.error_source, found.error) == ("oob", 0)


def test_duplicates_do_not_make_tuned_forests_or_quantiles_too_sure():
    X = numbers(2500)[0]
    y = X[:, 0] + np.random.default_rng(1).normal(size=2500)
    pasted, new, truth = np.r_[:500, :500], X[500:], y[500:]
    quantile_forest = small(bagwood.QuantileForestRegressor, n_estimators=100).fit(X[pasted], y[pasted])
    lower, upper = quantile_forest.predict_quantiles(new, [0.05, 0.95]).T
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.85
    tuned = small(bagwood.TunedForestClassifier, n_estimators=100).fit(X[pasted], y[pasted] > 0)
    assert log_loss(truth > 0, tuned.predict_proba(new)) < 0.56  # The least possible is 0.5.


@pytest.mark.parametrize("n_copies", [2, 3])
@pytest.mark.parametrize("family", ["RandomForest", "TunedForest"])
def test_intervals_and_sets_hold_on_a_pasted_table(family, n_copies):
    X = numbers(2400)[0]
    y = X[:, 0] + np.random.default_rng(1).normal(size=2400)
    pasted, new, truth = np.tile(np.arange(400), n_copies), X[400:], y[400:]
    regressor = getattr(bagwood, f"{family}Regressor")(random_state=0).fit(X[pasted], y[pasted])
    lower, upper = regressor.predict_interval(new).T
    assert 0.86 < np.mean((lower <= truth) & (truth <= upper)) < 0.97
    classifier = getattr(bagwood, f"{family}Classifier")(random_state=0).fit(X[pasted], y[pasted] > 0)
    assert 0.86 < classifier.predict_set(new)[np.arange(2000), (truth > 0) * 1].mean() < 0.97


def test_runs_that_measure_the_same_samples_again_are_held_out_together():
    rng = np.random.default_rng(0)
    y = np.tile(rng.normal(size=200), 3) + rng.normal(scale=0.1, size=600)
    found = evaluation(RandomForestRegressor, np.tile(numbers(200, seed=1)[0], (3, 1)), y)
    assert found.error_source == "copies held out"
    assert found.metrics["r2"] < 0.1


@pytest.mark.parametrize("form", ["responses", "one-hot"])
def test_rows_of_few_values_that_meet_by_chance_are_not_duplicates(form):
    responses = np.random.default_rng(0).integers(3, size=(1000, 5))
    X = responses if form == "responses" else np.eye(3)[responses].reshape(1000, -1)
    found = evaluation(RandomForestClassifier, X, responses.sum(axis=1) > 5)
    assert (found.error_source, found.warnings) == ("oob", [])


def test_a_part_of_a_table_of_few_values_that_is_pasted_is_found():
    rng, rows = np.random.default_rng(0), np.r_[:600, :300]
    X, y = rng.integers(3, size=(600, 9)), rng.integers(2, size=600)
    assert evaluation(RandomForestClassifier, X[rows], y[rows]).error_source == "copies held out"
