"""Pickles of release 0.1.0 open, and today's hold no name that a later release could move."""

import copy
import copyreg
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from old_pickles import answers_of, training_table
from samples import ESTIMATORS
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import bagwood

# The fixtures hold scikit-learn's estimators, as one release of it pickled them.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

with zipfile.ZipFile(Path(__file__).parents[1] / "fixtures" / "pickles_0.1.0.zip") as archive:
    OLD_FILES = {name: archive.read(name) for name in archive.namelist()}
OLD_ANSWERS = json.loads(OLD_FILES["answers.json"])
FRAME, Y, LABELS = training_table()


class OwnForest(bagwood.RandomForestRegressor):
    """A user's subclass."""


class NotingTree(bagwood.DecisionTreeRegressor):
    def __setstate__(self, state):
        self.restored_note = state.pop("note")
        super().__setstate__(state)


@pytest.fixture
def load_old(tmp_path):
    def load(name):
        (tmp_path / "old").write_bytes(OLD_FILES[name])
        return bagwood.load_pickle(tmp_path / "old")

    return load


def assert_same_answers(found, expected):
    assert found.keys() == expected.keys()
    for name, answer in expected.items():
        by_output = (
            zip(found[name], answer, strict=True) if isinstance(answer, list) else [(found[name], answer)]
        )
        for one, other in by_output:
            if np.asarray(other).dtype.kind == "f":
                # The last bit of an exponential depends on the processor.
                np.testing.assert_allclose(one, other, rtol=1e-12, err_msg=name)
            else:
                np.testing.assert_equal(one, other, err_msg=name)


def names_in(pickled):
    found = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recording(io.BytesIO(pickled)).load()
    return {name for name in found if name.startswith("bagwood")}


@pytest.mark.parametrize(
    "file", [*(f"{name}.pickle" for name in OLD_ANSWERS), "pipeline.joblib", "foreign bag.joblib"]
)
def test_an_old_pickle_answers_as_it_did_and_then_pickles_plainly(load_old, file):
    model, expected = load_old(file), OLD_ANSWERS[file.split(".")[0]]
    assert_same_answers(answers_of(model, FRAME), expected)
    pickled = pickle.dumps(model)
    assert names_in(pickled) == {"bagwood._new_instance", "bagwood._unpickle_model"}
    assert_same_answers(answers_of(pickle.loads(pickled), FRAME), expected)


def test_an_old_model_is_whole(load_old, tmp_path):
    forest = load_old("regressor.pickle")
    assert type(forest) is bagwood.RandomForestRegressor
    again = bagwood.RandomForestRegressor(**forest.get_params()).fit(FRAME, Y)
    np.testing.assert_array_equal(forest.estimators_samples_[3], again.estimators_samples_[3])
    assert bagwood.oob_evaluation(forest, FRAME, Y).oob_error == again.oob_error_
    bagwood.save(load_old("imputer.pickle"), tmp_path / "imputer")
    assert_same_answers(answers_of(bagwood.load(tmp_path / "imputer"), FRAME), OLD_ANSWERS["imputer"])


def test_an_old_bags_members_still_take_their_columns(load_old):
    bag = load_old("foreign bag.pickle")
    columns = bag.feature_names_in_[bag.estimators_features_[0]]
    assert bag.estimators_[0].predict(FRAME[columns].fillna(0)).shape == Y.shape


def test_an_old_unfitted_estimator_keeps_its_arguments_and_its_rule(load_old):
    selector = load_old("unfitted.pickle")
    assert (selector.rule, selector.scoring, selector.estimator.n_estimators) == ("1se", "error", 7)
    assert type(selector.estimator.estimator) is bagwood.C45Classifier


def test_old_results_open_and_print(load_old):
    results = load_old("results.pickle")
    assert results["evaluation"].oob_error == OLD_ANSWERS["regressor"]["oob_error_"]
    assert results.pop("schema").names == list(FRAME)
    for result in results.values():
        assert type(result) is getattr(bagwood, type(result).__name__)
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert names_in(pickle.dumps(result)) <= {"bagwood._new_instance", "bagwood._unpickle_model"}


def test_an_old_permutation_importance_is_not_called_corrected(load_old, tmp_path):
    assert load_old("results.pickle")["importance"].method == "breiman"
    importance = bagwood.oob_importance(load_old("regressor.pickle"), FRAME, Y)
    (tmp_path / "new").write_bytes(pickle.dumps(importance))
    assert bagwood.load_pickle(tmp_path / "new").method == "permutation"


@pytest.mark.parametrize(
    ("module", "name"), [("models.forests", "RandomForestRegressor"), ("analysis.shap", "shap_values")]
)
def test_a_class_or_function_that_was_pickled_as_a_value_is_todays(module, name, tmp_path):
    (tmp_path / "old").write_bytes(f"cbagwood.{module}\n{name}\n.".encode())  # as protocol 0 writes it
    assert bagwood.load_pickle(tmp_path / "old") is getattr(bagwood, name)


def test_a_subclass_gets_back_what_it_added_to_an_old_state(tmp_path):
    class AsReleased:
        def __reduce__(self):
            return copyreg._reconstructor, (NotingTree, object, None), {"max_depth": 3, "note": "kept"}

    (tmp_path / "old").write_bytes(pickle.dumps(AsReleased()))
    tree = bagwood.load_pickle(tmp_path / "old")
    assert (tree.max_depth, tree.restored_note) == (3, "kept")


@pytest.mark.parametrize("model_class", ESTIMATORS)
def test_a_pickle_names_the_class_only_by_its_public_name(model_class):
    assert names_in(pickle.dumps(model_class())) == {"bagwood._new_instance", "bagwood._unpickle_model"}


def test_load_pickle_opens_todays_pickles_too(tmp_path):
    models = [OwnForest(30, random_state=0).fit(FRAME, Y), bagwood.DecisionTreeRegressor().fit(FRAME, Y)]
    (tmp_path / "new").write_bytes(pickle.dumps(models))
    for loaded, model in zip(bagwood.load_pickle(tmp_path / "new"), models, strict=True):
        assert type(loaded) is type(model)
        np.testing.assert_array_equal(loaded.predict(FRAME), model.predict(FRAME))


@pytest.mark.parametrize(
    "model",
    [
        bagwood.BaggingClassifier(
            [LogisticRegression(), bagwood.C45Classifier()], 20, max_features=1, random_state=0
        ),
        bagwood.AdaBoostClassifier(GaussianNB(), n_estimators=3, random_state=0),
    ],
)
def test_a_pickle_holds_what_a_file_cannot(model):
    numbers = FRAME[["size", "count"]].fillna(0)
    model.fit(numbers, LABELS).set_params(estimator=None, n_estimators="changed since")
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.n_estimators == "changed since"
    np.testing.assert_array_equal(loaded.predict_proba(numbers), model.predict_proba(numbers))


def test_an_argument_that_is_newer_than_a_pickle_gets_its_default():
    forest = bagwood.RandomForestRegressor(7)
    del forest.ccp_alpha
    loaded = pickle.loads(pickle.dumps(forest))
    assert (loaded.n_estimators, loaded.ccp_alpha) == (7, 0.0)


def test_a_newer_pickle_is_refused(monkeypatch):
    pickled = pickle.dumps(bagwood.RandomForestRegressor())
    monkeypatch.setattr("bagwood.models.base.FORMAT_VERSION", 0)
    with pytest.raises(ValueError, match="Upgrade bagwood"):
        pickle.loads(pickled)


class TreeWithHooks(bagwood.DecisionTreeClassifier):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "logger"}

    def __setstate__(self, state):
        vars(self).update(state)
        self.logger = f"restored {len(self.classes_)} classes"


def test_a_subclass_keeps_its_own_hooks():
    tree = TreeWithHooks().fit(FRAME, LABELS)
    tree.logger = lambda: None
    assert b"bagwood.models" not in pickle.dumps(tree)
    for other in pickle.loads(pickle.dumps(tree)), copy.deepcopy(tree):
        assert other.logger == f"restored {len(tree.classes_)} classes"
        np.testing.assert_array_equal(other.predict(FRAME), tree.predict(FRAME))


def test_a_bags_trees_are_pickled_whole():
    bag = bagwood.BaggingClassifier(bagwood.C45Classifier(), 3, oob_score=False).fit(FRAME, LABELS)
    assert pickle.loads(pickle.dumps(bag))[2].random_state == bag[2].random_state is not None


def test_each_loader_names_the_other_for_its_files(tmp_path):
    tree = bagwood.DecisionTreeClassifier().fit(FRAME, LABELS)
    bagwood.save(tree, tmp_path / "model")
    (tmp_path / "pickle").write_bytes(pickle.dumps(tree))
    with pytest.raises(ValueError, match=r"with bagwood\.load\."):
        bagwood.load_pickle(tmp_path / "model")
    with pytest.raises(ValueError, match="load_pickle"):
        bagwood.load(tmp_path / "pickle")
