import pytest
from samples import as_classes, numbers, small

import bagwood
from bagwood.models.access import fit_of
from bagwood.tables.parse_settings import Reading
from bagwood.workflows.training_file import reading_of, set_reading

MODELS = [
    small(bagwood.RandomForestClassifier),
    small(bagwood.TunedForestClassifier, param_grid={"min_samples_leaf": [3]}),
    small(bagwood.BaggingClassifier),
    small(bagwood.BaggingClassifier, estimator=bagwood.C45Classifier()),
    small(bagwood.DecisionTreeClassifier),
    small(bagwood.ID3Classifier),
    small(bagwood.AdaBoostClassifier, n_estimators=3),
    small(bagwood.GradientBoostingClassifier, n_estimators=3),
    small(bagwood.IsolationForest),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_reading_is_saved_and_the_earlier_fit_is_unchanged(model, tmp_path):
    X, y = numbers(60)
    predictions = model.fit(X, as_classes(y, 2)).predict(X)
    earlier = fit_of(model)
    set_reading(model, Reading(target="y"), error=0.25)
    assert earlier.schema.reading is None
    bagwood.save(model, tmp_path / "model")
    for one in model, bagwood.load(tmp_path / "model"):
        assert reading_of(one) == Reading(target="y", error=0.25)
        assert (one.predict(X) == predictions).all()
