import re
import shutil
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from playwright.sync_api import sync_playwright
from samples import as_classes, mixed, numbers, small, target_for
from sklearn.linear_model import Ridge

import bagwood
from bagwood.report.pages import comparison_page, fit_page, selection_page, write_page
from bagwood.workflows.assess import assess
from bagwood.workflows.compare import compare

NAMES = [
    "<script>alert(1)</script>",
    "$x$",
    "[red]",
    "喙的长度与宽度之比的年度平均值",
    '"><img src=x> {{ 1 }}',
]
LEVELS = np.array(["</svg><b>", "$a_$", "=1+1", "企鹅"])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sections, self.texts, self.chart_texts = [], [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "section":
            self.sections.append(dict(attributes)["id"])

    def handle_data(self, data):
        (self.chart_texts if self.lasttag == "text" else self.texts).append(data)


def report_of(model, X, y, folder, **roles):
    bagwood.write_report(model.fit(X, y), X, y, folder / "report.html", **roles)
    return Page((folder / "report.html").read_text("utf-8"))


@pytest.fixture(scope="module")
def awkward():
    """A page with awkward text in every place, and what it was made from."""
    X, y = numbers()
    frame = pd.DataFrame(X, columns=NAMES).assign(**{NAMES[1]: LEVELS[as_classes(X[:, 1], 4)]})
    target = pd.Series(LEVELS[as_classes(y, 4)], name="</title><u>")
    forest = small(bagwood.RandomForestClassifier).fit(frame, target)
    assessment = assess(forest, frame, target)
    account = {"<i>": "<em>"}, ["<s>\x1b"], ["<q>"], "bagwood fit '</pre><a>'"
    return fit_page(forest, frame, target, assessment, *account), assessment


def test_the_page_opens_with_the_error_and_keeps_its_order(awkward):
    page, evaluation = Page(awkward[0]), awkward[1].evaluation
    figures = evaluation.error, *evaluation.error_interval, evaluation.baseline_error
    assert re.findall(r"\d+\.\d\d%", page.text)[:4] == [f"{figure:.2%}" for figure in figures]
    assert (
        " ".join(page.sections)
        == "warnings importance predictions thresholds calibration worst curve dependence interactions "
        "columns dropped repeat"
    )
    assert "://" not in awkward[0]


def test_users_text_stays_text(awkward):
    page = Page(awkward[0])
    assert {"script", "img", "b", "u", "i", "em", "s", "q", "a"}.isdisjoint(page.tags)
    assert {*NAMES, *LEVELS} <= set(page.chart_texts)
    for text in "</title><u>", "<i>", "<em>", r"<s>\x1b", "<q>", "bagwood fit '</pre><a>'":
        assert text in page.text


@pytest.mark.parametrize(
    ("model_class", "words", "has_curve"),
    [
        (bagwood.TunedForestRegressor, "out of bag", True),
        (bagwood.C45Classifier, "cross-validated", False),
        (bagwood.AdaBoostRegressor, "cross-validated", True),
        (bagwood.GradientBoostingClassifier, "cross-validated", True),
    ],
)
def test_each_kind_of_model_has_a_report(model_class, words, has_curve, tmp_path):
    X, y = mixed()
    page = report_of(small(model_class), X, target_for(model_class, y), tmp_path)
    assert words in page.text
    assert ("curve" in page.sections) == has_curve
    assert "dependence" in page.sections


def test_with_a_rare_class_the_page_opens_with_what_is_caught(tmp_path):
    X, y = numbers(400)
    is_rare = y > np.quantile(y, 0.9)
    forest = small(bagwood.RandomForestClassifier)
    page = report_of(forest, X, np.where(is_rare, "sick", "well"), tmp_path)
    is_flagged = forest.oob_decision_function_[:, 0] >= 0.5
    caught = (is_flagged & is_rare).sum()
    assert f"Model report The model catches {caught} of the 40 'sick' rows" in page.text
    recall_and_precision = f"{caught / 40:.1%} {caught / is_flagged.sum():.1%}"
    assert f"sick 40 {recall_and_precision}" in page.text
    assert f"in use: 0.5 {is_flagged.mean():.1%} {recall_and_precision}" in page.text


def test_the_columns_are_summarised(tmp_path):
    X = pd.DataFrame({"size": [1.5, np.nan, 7, 3] * 10, "colour": ["red", "blue", "red", None] * 10})
    page = report_of(small(bagwood.RandomForestRegressor), X, np.arange(40.0), tmp_path)
    assert "size number 1.5 to 7 10 (25.0%) colour category red, blue 10 (25.0%)" in page.text


def test_a_bag_of_other_learners_has_a_report_from_lists(tmp_path):
    X, y = numbers(100, 2)
    bag = small(bagwood.BaggingRegressor, estimator=Ridge())
    page = report_of(bag, X.tolist(), y.tolist(), tmp_path)
    assert f"off by {bag.oob_error_**0.5:.4g}" in page.text
    assert "from sklearn.linear_model import Ridge" in page.text


@pytest.mark.parametrize("model_class", [bagwood.RandomForestRegressor, bagwood.DecisionTreeClassifier])
def test_a_table_with_nothing_to_learn_says_so(model_class, tmp_path):
    page = report_of(small(model_class), np.full((4, 1), np.nan), np.ones(4, int), tmp_path)
    assert "no better than the baseline" in page.text
    assert "dependence" not in page.sections


def test_weights_and_groups_reach_the_folds(tmp_path):
    (X, y), tree = numbers(100, 2), small(bagwood.DecisionTreeRegressor)
    roles = {"sample_weight": np.arange(100.0), "groups": np.arange(100) % 3}
    page = report_of(tree, X, y, tmp_path, **roles)
    assert '"report.html", sample_weight=sample_weight, groups=groups)' in page.text
    assert f"off by {assess(tree, X, y, **roles).evaluation.error ** 0.5:.4g}" in page.text


def test_the_pages_code_repeats_it_whatever_the_users_style(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = numbers(100, 2)
    page = report_of(bagwood.RandomForestRegressor(40), X, y, tmp_path)
    first = (tmp_path / "report.html").rename("first.html").read_bytes()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = matplotlib.rcParams.copy()
        exec(next(text for text in page.texts if "model.fit" in text), {"X": X, "y": y})
        assert matplotlib.rcParams.copy() == before
    assert (tmp_path / "report.html").read_bytes() == first


def test_another_table_is_refused_and_the_old_report_stays(tmp_path):
    (X, y), path = numbers(), tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(ValueError, match="not the model's training table"):
        bagwood.write_report(small(bagwood.RandomForestRegressor).fit(X, y), X, y + 1, path)
    assert path.read_text() == "old"


@pytest.mark.parametrize("cv", [2, None])
def test_a_selection_shows_its_path_and_only_its_honest_error(cv, tmp_path):
    X, y = numbers()
    selector = bagwood.OOBFeatureSelector(small(bagwood.RandomForestRegressor), cv=cv)
    page = report_of(selector, pd.DataFrame(X, columns=NAMES), y, tmp_path)
    assert f"keeps {selector.support_.sum()} of the 5" in page.text
    assert (f"off by {selector.nested_error_**0.5:.4g}" if cv else "was not measured") in page.text
    assert page.tags.count("svg") == 1
    assert NAMES[0] in page.text
    assert "predict price" in Page(selection_page(selector, target="price")).text


def test_a_comparison_has_a_row_for_each_method_and_its_names_stay_text():
    found = compare({name: bagwood.DecisionTreeRegressor(max_depth=2) for name in NAMES}, *numbers())
    page = Page(comparison_page(found, command="bagwood compare"))
    assert (page.tags.count("svg"), page.tags.count("tr")) == (1, 2 + len(NAMES))
    assert NAMES[0] in page.text
    assert "script" not in page.tags


@pytest.mark.process
@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
def test_a_browser_draws_the_charts_with_no_error_and_no_request(awkward, tmp_path):
    write_page(awkward[0], path := tmp_path / "report.html")
    requests, complaints = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        tab = browser.new_page(viewport={"width": 360, "height": 740})
        tab.on("request", lambda request: requests.append(request.url))
        for event in "console", "pageerror", "dialog":
            tab.on(event, lambda complaint: complaints.append(complaint))
        tab.goto(path.as_uri())
        boxes = [chart.bounding_box() for chart in tab.locator("svg").all()]
        labels = [label.bounding_box() for label in tab.locator("#importance svg text").all()]
        width = tab.evaluate("document.documentElement.scrollWidth")
        browser.close()
    assert (requests, complaints) == ([path.as_uri()], [])
    assert len(boxes) >= 7
    assert all(box["width"] > 200 and box["height"] > 60 for box in boxes)
    assert width == 360
    assert all(label["x"] >= 0 for label in labels)


def test_a_sparse_table_gets_a_report(tmp_path):
    X, y = numbers()
    X = scipy.sparse.csr_array(X * (X > 0))
    bagwood.write_report(small(bagwood.RandomForestRegressor).fit(X, y), X, y, tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8").count("<svg") >= 3
