import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from samples import mixed, target_for

import bagwood

FRAME, Y = mixed()
TREES = [
    bagwood.DecisionTreeClassifier,
    bagwood.DecisionTreeRegressor,
    bagwood.ID3Classifier,
    bagwood.C45Classifier,
]


def assert_legible(ax):
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize("model_class", TREES)
def test_the_chart_shows_the_lines_of_the_text(model_class):
    model = model_class(random_state=0).fit(FRAME.drop(columns="when"), target_for(model_class, Y))
    ax = model.plot(max_depth=2)
    lines = [line.split("--- ")[1] for line in model.export_text(max_depth=2).splitlines()]
    assert sorted(text.get_text() for text in ax.texts) == sorted(["all rows", *lines])
    assert_legible(ax)


def test_type_shrinks_to_fit_the_callers_axes():
    figure, ax = pyplot.subplots(figsize=(5, 3))
    assert bagwood.C45Classifier().fit(FRAME, Y > 2).plot(ax, max_depth=3) is ax
    assert figure.get_size_inches().tolist() == [5, 3]
    assert_legible(ax)


def test_a_tree_too_wide_or_deep_is_cut_short():
    wide = bagwood.ID3Classifier(categorical_features=[0]).fit(np.arange(500)[:, None], np.arange(500) % 2)
    assert "481 more branches" in [text.get_text() for text in wide.plot().texts]
    deep = bagwood.ID3Classifier().fit(np.arange(1500)[:, None], np.arange(1500) % 2)
    texts = [text.get_text() for text in deep.plot(max_depth=None).texts]
    assert "..." in texts
    assert len(texts) < 50


def test_a_users_text_stays_text():
    frame = pd.DataFrame({"n" * 200: ["$\\frac{$", "b\nc"]})
    ax = bagwood.ID3Classifier().fit(frame, ["$x$", "y"]).plot()
    assert_legible(ax)
    assert [text.get_text()[-8:] for text in ax.texts[1:3]] == ["$\\frac{$", " = b\\nc".rjust(8, "n")]


def test_a_lone_leaf_and_a_wrong_depth():
    model = bagwood.DecisionTreeRegressor().fit([[1.0]], [2.0])
    assert [text.get_text() for text in model.plot().texts] == ["all rows", "value: 2"]
    with pytest.raises(ValueError, match="max_depth must be"):
        model.plot(max_depth=0)
