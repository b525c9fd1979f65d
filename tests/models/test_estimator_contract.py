"""What every estimator promises, through the public API alone.

The estimators are found in `bagwood.__all__`, so a new one is tested as soon as it is exported. One that
cannot keep a promise is listed in EXCEPTIONS, and must then fail that test.
"""

import copy
import functools
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import ESTIMATORS, as_classes, as_survival, bits, mixed, quick, unpacked
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

import bagwood

# With few trees, some rows are in every bag.
pytestmark = pytest.mark.filterwarnings("ignore:.*were in every bag")


DEFAULTS = {model_class.__name__: quick(model_class) for model_class in ESTIMATORS}
# Arguments that lead to code which the defaults do not reach.
VARIANTS = {
    "forest_with_leaf_vectors": quick(bagwood.RandomForestClassifier, min_samples_leaf=2),
    "bag_of_c45": quick(bagwood.BaggingClassifier, estimator=bagwood.C45Classifier(), n_estimators=4),
    "adaboost_of_trees": quick(
        bagwood.AdaBoostClassifier, estimator=bagwood.DecisionTreeClassifier(max_depth=2, criterion="entropy")
    ),
    "auto_boosting_for_classes": bagwood.GradientBoostingClassifier(learning_rate=0.3, random_state=0),
    "auto_boosting_for_numbers": bagwood.GradientBoostingRegressor(learning_rate=0.3, random_state=0),
    "isolation_with_contamination": quick(bagwood.IsolationForest, contamination=0.1, max_features=0.8),
}
MODELS = DEFAULTS | VARIANTS

# By test, the models that do not keep its promise, and why.
EXCEPTIONS = {
    "test_the_targets_square_need_not_be_a_double": dict.fromkeys(
        ["BorutaSelector", "OOBFeatureSelector", "TunedForestRegressor"],
        "it compares squared errors, and refuses such a target",
    ),
    "test_the_weights_scale_changes_nothing": {
        "C45Classifier": "C4.5 counts weights as cases",
        "ForestImputer": "it takes no weights",
    },
    "test_the_weights_sum_need_not_be_a_double": {
        "C45Classifier": "C4.5 counts weights as cases",
        "ID3Classifier": "it reports weights as counts, and refuses such weights",
        "ForestImputer": "it takes no weights",
    },
    "test_being_missing_can_be_the_whole_signal": dict.fromkeys(
        ["C45Classifier", "bag_of_c45"], "C4.5 sends a missing value down every branch"
    ),
    "test_rows_of_weight_zero_take_no_part": {"ForestImputer": "it takes no weights"},
    "test_another_seed_gives_another_model": {"AdaBoostClassifier": "its stumps try every feature"},
    "test_progress_goes_to_standard_error_on_request": dict.fromkeys(
        ["C45Classifier", "DecisionTreeClassifier", "DecisionTreeRegressor", "ID3Classifier"],
        "a single tree has no verbose",
    ),
}
# In the others a weight of 2 is not a repeated row: weights steer a draw, or a leaf's size counts rows.
WEIGHTS_EQUAL_REPEATS = ("AdaBoostClassifier", "C45", "DecisionTree", "ID3")
# Their progress bars count settings, folds or columns. The others count members.
COUNT_OTHER_STEPS = ("Auto", "auto_boosting", "Boruta", "ForestImputer", "OOBFeatureSelector", "TunedForest")

# Each method that takes a table, with its other arguments.
METHODS = {
    "apply": (),
    "decision_function": (),
    "predict": (),
    "predict_cumulative_hazard": ([0, 50, 120],),
    "predict_interval": (0.8,),
    "predict_proba": (),
    "predict_quantiles": ([0, 0.1, 0.5, 1],),
    "predict_set": (0.8,),
    "predict_survival": ([0, 50, 120],),
    "score_samples": (),
    "transform": (),
}
FRAME, Y = mixed(200)
Y -= Y.mean()
WEIGHTS = np.random.default_rng(0).uniform(1, 3, 200)
NEW_ROWS = mixed(40, seed=1)[0]


def for_every_model(test=None, *, where=lambda model: True):
    """Run a test with the `name` of each model to which its promise applies."""
    if test is None:
        return functools.partial(for_every_model, where=where)
    reasons = EXCEPTIONS.get(test.__name__, {})
    cases = [
        pytest.param(
            name, marks=pytest.mark.xfail(name in reasons, reason=reasons.get(name, ""), strict=True)
        )
        for name, model in MODELS.items()
        if where(model)
    ]
    return pytest.mark.parametrize("name", cases)(test)


def is_supervised(model):
    return get_tags(model).target_tags.required


def is_survival(model):
    return isinstance(model, bagwood.RandomSurvivalForest)


def learns_numbers(model):
    return is_supervised(model) and not is_classifier(model) and not is_survival(model)


def takes_groups(model):
    return has_fit_parameter(model, "groups")


def new(name, **arguments):
    return clone(MODELS[name]).set_params(**arguments)


def as_target(model, y):
    return as_survival(y) if is_survival(model) else y


def fit(model, X=FRAME, y=Y, **fit_arguments):
    """Fit any estimator to a numeric target, which is cut into three classes for a classifier."""
    return model.fit(X, as_classes(y, 3) if is_classifier(model) else as_target(model, y), **fit_arguments)


def weights_for(model, weights=WEIGHTS):
    return {"sample_weight": weights} if has_fit_parameter(model, "sample_weight") else {}


@functools.cache
def fitted(name):
    """The fit that the tests compare others with. They share it, so none may change it."""
    return fit(new(name), **weights_for(MODELS[name]))


def outputs(model, X=NEW_ROWS):
    methods = {name: rest for name, rest in METHODS.items() if hasattr(model, name)}
    if not getattr(model, "do_early_stopping_", True):  # Such a booster has no held-out rows.
        methods = {name: rest for name, rest in methods.items() if not rest}
    found = {name: getattr(model, name)(X, *rest) for name, rest in methods.items()}
    assert found, "METHODS lacks this estimator's methods"
    return found


def attribute_names(model):
    return [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]


def attributes(model):
    """The fitted attributes. One that is itself an estimator is given by its arguments."""
    names = set(attribute_names(model)) - {"estimators_", "schema_"}
    found = {name: getattr(model, name, None) for name in names}
    for name, value in found.items():
        if isinstance(value, BaseEstimator):
            found[name] = value.get_params(deep=False) | {"n_jobs": None}
    if "seconds" in (found.get("results_") or {}):
        del found["results_"]["seconds"]
    return found


def everything(model, X=NEW_ROWS):
    return outputs(model, X) | attributes(model)


def assert_same_bits(found, expected):
    assert found.keys() == expected.keys()
    assert [name for name in found if bits(found[name]) != bits(expected[name])] == []


# scikit-learn's conventions


class SurvivalOfOneColumn(bagwood.RandomSurvivalForest):
    """The checks know only a y of one column."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, None if y is None else self._as_survival(y), sample_weight)

    def score(self, X, y):
        return super().score(X, self._as_survival(y))

    def _as_survival(self, y):
        times = np.abs(np.asarray(y)).ravel()
        return pd.DataFrame({"event": np.ones(len(times), bool), "time": times})


CHECKED = DEFAULTS | {
    "RandomSurvivalForest": quick(SurvivalOfOneColumn),
    # Ten trees of random cuts are too noisy for the check of class weights.
    "ExtraTreesClassifier": quick(bagwood.ExtraTreesClassifier, n_estimators=40),
    "bag_of_c45": VARIANTS["bag_of_c45"],
    "auto_boosting_for_classes": VARIANTS["auto_boosting_for_classes"],
    "auto_boosting_for_numbers": VARIANTS["auto_boosting_for_numbers"],
    "bag_of_linear_models": quick(bagwood.BaggingRegressor, estimator=LinearRegression(), n_estimators=2),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CHECKED)
def test_scikit_learns_checks(name):
    model = CHECKED[name]
    expected_failures = {}
    if not type(model).__name__.startswith(WEIGHTS_EQUAL_REPEATS):
        names = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
        expected_failures = dict.fromkeys(names, "weights steer a random draw")
    results = check_estimator(model, expected_failed_checks=expected_failures, on_skip=None, on_fail=None)
    failed = [result for result in results if result["status"] == "failed"]
    if failed:
        names = ", ".join(result["check_name"] for result in failed)
        raise ExceptionGroup(names, [result["exception"] for result in failed])
    assert sum(result["status"] == "passed" for result in results) > 30


# Units. Multiplying by a power of two is exact, so the bits must not change.


@for_every_model
@pytest.mark.parametrize("powers", [(-40, 1019), (1021, -700)], ids=str)
def test_the_features_scale_changes_nothing(name, powers):
    scales = {"size": 2.0 ** powers[0], "count": 2.0 ** powers[1]}

    def scaled(frame):
        return frame.assign(
            **{column: frame[column] * scales[column] for column in scales if column in frame}
        )

    model = fit(new(name), scaled(FRAME), **weights_for(MODELS[name]))
    expected = outputs(fitted(name))
    if "transform" in expected:
        expected["transform"] = scaled(expected["transform"])
    assert_same_bits(outputs(model, scaled(NEW_ROWS)), expected)


def assert_scales_with_the_target(name, scale):
    plain = fitted(name)
    model = fit(new(name), y=Y * scale, **weights_for(plain))
    expected = {
        method: output * scale if method.startswith("predict") else output
        for method, output in outputs(plain).items()
    }
    assert_same_bits(outputs(model), expected)
    for attribute in "feature_importances_", "oob_score_":
        np.testing.assert_array_equal(getattr(model, attribute, None), getattr(plain, attribute, None))


@for_every_model(where=learns_numbers)
def test_the_targets_scale_changes_only_the_predictions_scale(name):
    assert_scales_with_the_target(name, 2.0**-40)


@for_every_model(where=learns_numbers)
@pytest.mark.parametrize("power", [-900, 1020])
def test_the_targets_square_need_not_be_a_double(name, power):
    assert_scales_with_the_target(name, 2.0**power)


@for_every_model
def test_the_weights_scale_changes_nothing(name):
    model = fit(new(name), sample_weight=WEIGHTS * 2.0**-40)
    assert_same_bits(outputs(model), outputs(fitted(name)))


@for_every_model
def test_the_weights_sum_need_not_be_a_double(name):
    model = fit(new(name), sample_weight=WEIGHTS * 2.0**1021)
    assert_same_bits(outputs(model), outputs(fitted(name)))


# Tables


@for_every_model
def test_each_kind_of_column_is_read_as_it_is(name):
    model = fitted(name)
    assert model.feature_names_in_.tolist() == list(FRAME)
    assert model.schema_.kinds == ["number", "category", "number", "number", "date", "duration"]
    for method, output in outputs(model).items():
        assert len(output) == len(NEW_ROWS)
        assert method == "transform" or np.isfinite(output).all()


def assert_learns(name, column, signal):
    """The target is `signal` of one column, and another column is noise."""
    training, fresh = (mixed(400, seed)[0][["count", column]] for seed in (0, 1))
    model = new(name)
    model.fit(training, as_target(model, signal(training[column]).to_numpy(float)))
    y = as_target(model, signal(fresh[column]).to_numpy(float))
    if hasattr(model, "transform"):
        fresh = model.transform(fresh)
        model = model.estimator_
    assert model.score(fresh, y) > (0.97 if is_classifier(model) else 0.9 if learns_numbers(model) else 0.65)


@for_every_model(where=is_supervised)
def test_being_missing_can_be_the_whole_signal(name):
    assert_learns(name, "size", pd.isna)


@for_every_model(where=is_supervised)
def test_a_set_of_levels_or_a_date_can_be_the_whole_signal(name):
    assert_learns(name, "colour", lambda colours: colours.isin(["blue", "grey"]))
    assert_learns(name, "when", lambda dates: dates > "2021-03-01")


@for_every_model
def test_columns_are_matched_by_name(name):
    model = fitted(name)
    expected = outputs(model)
    rearranged = NEW_ROWS.iloc[:, ::-1].assign(extra=1)
    assert_same_bits(outputs(model, rearranged), expected)
    if "transform" not in expected:
        assert_same_bits(outputs(model, pl.from_pandas(rearranged)), expected)
    with pytest.raises(ValueError, match="no column 'size'"):
        outputs(model, NEW_ROWS.drop(columns="size"))


@for_every_model
def test_the_inputs_are_left_alone(name):
    X = FRAME[["size", "count"]].to_numpy(copy=True)
    y = np.asarray(as_target(MODELS[name], as_classes(Y, 3)), float)
    given = [X, y, *weights_for(MODELS[name], WEIGHTS.copy()).values()]
    originals = copy.deepcopy(given)
    outputs(new(name).fit(*given), X)
    for array, original in zip(given, originals, strict=True):
        np.testing.assert_array_equal(array, original)
        assert array.flags.writeable


# Weights and groups


@for_every_model
def test_rows_of_weight_zero_take_no_part(name):
    frame, y = mixed(1200)
    kept = np.arange(1200) % 3 > 0
    wrong_target = 1e300
    if is_classifier(MODELS[name]):
        y = as_classes(y, 3)
        wrong_target = 0
    y = np.where(kept, y, wrong_target)
    if is_survival(MODELS[name]):
        y = as_survival(y)
    weighted = new(name).fit(frame, y, sample_weight=kept)
    dropped = new(name).fit(frame[kept], y[kept])
    if isinstance(weighted, bagwood.AdaBoostClassifier):
        # Its sums over the rows include the zeros, and so round differently.
        np.testing.assert_allclose(weighted.predict_proba(frame), dropped.predict_proba(frame), rtol=1e-9)
    else:
        assert_same_bits(outputs(weighted), outputs(dropped))


def error_over_baseline(model, y):
    """The error that a model reports for held-out rows, over that of a constant prediction."""
    if hasattr(model, "validation_score_"):
        return model.validation_score_.max() / model.validation_score_[0]
    error = model.nested_error_ if hasattr(model, "nested_error_") else model.oob_error_
    return error / (y.var() if learns_numbers(model) else 0.5)


@for_every_model(where=takes_groups)
def test_groups_keep_near_duplicates_from_passing_for_skill(name):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(1000) // 10)
    X = rng.normal(size=(100, 4))[groups] + rng.normal(scale=1e-6, size=(1000, 4))
    model = new(name)
    y = groups % 2
    if is_survival(model):
        y = np.column_stack([np.ones(1000), groups])
    if "early_stopping" in model.get_params():
        model.set_params(early_stopping=True, validation_fraction=0.3)
    assert error_over_baseline(model.fit(X, y), y) < 0.5
    assert error_over_baseline(model.fit(X, y, groups=groups.astype(str)), y) > 0.75


# Seeds and threads


@functools.cache
def large_table(n_rows):
    return *mixed(n_rows), np.random.default_rng(0).uniform(1, 2, n_rows)


@for_every_model
def test_any_number_of_threads_gives_the_same_bits(name, monkeypatch):
    # A small job is given one thread, so boosting and single trees need more rows than bags.
    n_rows = 3000
    if "learning_rate" in MODELS[name].get_params():
        n_rows = 50_000
    elif hasattr(MODELS[name], "export_text"):
        n_rows = 20_000
    X, y, weights = large_table(n_rows)

    def fit_with(n_jobs):
        model = new(name, n_jobs=n_jobs)
        if isinstance(model, bagwood.IsolationForest):
            model.set_params(n_estimators=100)
        return everything(fit(model, X, y, **weights_for(model, weights)), X)

    expected = fit_with(1)
    started = []
    start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: started.append(thread) or start(thread))
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(fit_with, [2, 7]):
            assert_same_bits(found, expected)
    assert len(started) > 2, "the table is too small to be shared among threads"


def fit_with_seed(name, random_state):
    model = new(name, random_state=random_state)
    # Drawing one feature at a time makes the seed matter even to a single tree.
    model.set_params(**{key: 1 for key in model.get_params() if key.endswith("max_features")})
    model = fit(model)
    return outputs(model) | {key: attributes(model).get(key) for key in ("path_", "results_")}


@for_every_model
@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_generator_may_be_the_seed(name, make):
    assert_same_bits(fit_with_seed(name, make(1)), fit_with_seed(name, make(1)))


@for_every_model
def test_another_seed_gives_another_model(name):
    seeds = [0, 2**32, np.random.RandomState(1), np.random.default_rng(1), np.random.default_rng(2)]
    assert len({repr(bits(fit_with_seed(name, seed))) for seed in seeds}) == len(seeds)


# Errors and progress


@for_every_model
def test_an_unfitted_estimator_says_so(name, tmp_path):
    model = new(name)
    for method, rest in METHODS.items():
        if hasattr(model, method):
            with pytest.raises(NotFittedError):
                getattr(model, method)(FRAME, *rest)
    with pytest.raises(NotFittedError):
        bagwood.save(model, tmp_path / "model")
    assert [attribute for attribute in attribute_names(model) if hasattr(model, attribute)] == []


@for_every_model
def test_a_failed_fit_leaves_the_estimator_as_it_was(name):
    unfitted = new(name)
    refitted = copy.deepcopy(fitted(name))
    other_columns = FRAME[["count", "wait"]]
    for model in unfitted, refitted:
        with pytest.raises(ValueError, match=r"no rows|0 sample"):
            model.fit(other_columns[:0], Y[:0])
        if has_fit_parameter(model, "sample_weight"):
            with pytest.raises(ValueError, match="negative"):
                fit(model, other_columns, sample_weight=-WEIGHTS)
    with pytest.raises(NotFittedError):
        check_is_fitted(unfitted)
    assert_same_bits(everything(refitted), everything(fitted(name)))


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_bad_value_of_any_argument_is_named(name):
    for argument in MODELS[name].get_params(deep=False):
        with pytest.raises(ValueError, match=argument):
            fit(new(name, **{argument: "nonsense"}))


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_misspelt_arguments_error_names_the_class_that_was_called(name):
    with pytest.raises(TypeError, match=rf"^{name}\.__init__.* 'n_estimator'"):
        getattr(bagwood, name)(n_estimator=5)


@for_every_model
def test_progress_goes_to_standard_error_on_request(name, capsys):
    fit(new(name))
    assert capsys.readouterr() == ("", "")
    model = fit(new(name, verbose=1))
    out, err = capsys.readouterr()
    assert not out
    if name.startswith(COUNT_OTHER_STEPS):
        assert re.search(r"[1-9]\d*/\d+", err)
    else:
        assert f"{model.n_estimators}/{model.n_estimators}" in err


# Copies


def assert_same_model(found, expected):
    assert type(found) is type(expected)
    assert repr(found) == repr(expected)
    assert_same_bits(everything(found), everything(expected))
    if hasattr(expected, "export_text"):
        assert found.export_text() == expected.export_text()


@for_every_model
def test_a_loaded_model_is_the_same_to_the_bit(name, tmp_path):
    bagwood.save(fitted(name), tmp_path / "model")
    loaded = bagwood.load(tmp_path / "model")
    assert_same_model(loaded, fitted(name))
    bagwood.save(loaded, tmp_path / "again")
    assert unpacked(tmp_path / "again") == unpacked(tmp_path / "model")


@for_every_model
def test_a_pickle_and_a_deep_copy_are_the_same_to_the_bit(name):
    model = fitted(name)
    assert_same_model(pickle.loads(pickle.dumps(model)), model)
    assert_same_model(copy.deepcopy(model), model)


@for_every_model
def test_a_clone_is_unfitted_and_fits_to_the_same_bits(name):
    model = clone(fitted(name))
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    assert_same_model(fit(model, **weights_for(model)), fitted(name))
