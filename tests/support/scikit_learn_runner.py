"""A pytest plugin that runs scikit-learn's own installed tests with bagwood's classes in place of theirs.

    PYTHONPATH=tests/support pytest -c /dev/null -p scikit_learn_runner \\
        --pyargs sklearn.ensemble.tests.test_forest sklearn.ensemble.tests.test_bagging

A case that is listed here must fail, so the list cannot go stale. One that only expects
scikit-learn's wording is run too, and must pass with the wording ignored.
"""

import collections
import re

import pytest
import sklearn.ensemble
import sklearn.tree

import bagwood

VERSION = "1.9"
FILES = ["sklearn.ensemble.tests.test_forest", "sklearn.ensemble.tests.test_bagging"]

PRIVATE = "a private name"
LEFT_OUT = "parts of tree_, or absolute_error"
EMBEDDING = "RandomTreesEmbedding"
DEPRECATED = "a deprecated argument"
STREAM = "their random stream"
MESSAGE = "their message"
DIFFERENCE = "a chosen difference"

# By reason, patterns for the cases' names. The first that matches holds.
EXCLUDED = {
    EMBEDDING: [r".*RandomTreesEmbedding.*", r"test_random_(trees|hasher).*"],
    DEPRECATED: [r".*friedman_mse.*"],
    LEFT_OUT: [
        r".*absolute_error.*",
        "test_importances_asymptotic",
        "test_distribution",
        "test_min_samples_(split|leaf)",
        "test_min_weight_fraction_leaf",
        r"test_estimators_samples\[.*",
    ],
    PRIVATE: [
        "test_validate_y_class_weight",
        "test_class_weights_forest",
        "test_oob_not_computed_twice",
        "test_max_samples_geq_one",
        "test_max_samples_consistency",
        "test_mse_criterion_object_segfault_smoke_test",
        "test_forest_multioutput_integral_regression_target",
    ],
    STREAM: [],
    DIFFERENCE: [
        # Weights steer the draw up to a cap, and a fractional max_samples is a fraction of the rows.
        "test_draw_indices_using_sample_weight",
        "test_invalid_sample_weight_max_samples_bootstrap_combinations",
        "test_warning_bootstrap_sample_weight",
        # Infinity is an ordinary value.
        "test_bagging_(regressor|classifier)_with_missing_inputs",
        # Out-of-bag rows are scored whenever there are any.
        "test_classifier_error_oob_score_multiclass_multioutput",
        "test_bagging_get_estimators_indices",
        # A member gets the table as it came, labels included, and these predict positions.
        "test_metadata_routing_with_dynamic_method_selection",
        # n_jobs counts our own threads.
        "test_backend_respected",
    ],
    MESSAGE: [
        "test_unfitted_feature_importances",
        "test_forest_oob_warning",
        "test_forest_oob_score_requires_bootstrap",
        "test_class_weight_errors",
        "test_warm_start_equal_n_estimators",
        "test_poisson_y_positive_check",
        "test_max_samples_bootstrap",
        "test_forest_y_sparse",
        "test_oob_score_(classification|regression)",
    ],
}
_counts = collections.Counter()


def _reason(name):
    for reason, patterns in EXCLUDED.items():
        if any(re.fullmatch(rf"(?:{pattern})(\[.*)?", name) for pattern in patterns):
            return reason
    return None


def pytest_configure():
    for module, kinds in (
        (sklearn.ensemble, ["RandomForest", "ExtraTrees", "Bagging", "AdaBoost"]),
        (sklearn.tree, ["DecisionTree"]),
    ):
        for name in (kind + task for kind in kinds for task in ("Classifier", "Regressor")):
            setattr(module, name, getattr(bagwood, name))
    # Their tests fit hundreds of bags of the default size, which for them is 10 members.
    for bag in bagwood.BaggingClassifier, bagwood.BaggingRegressor:
        bag.__init__.__defaults__ = (None, 10)


def pytest_collection_modifyitems(items):
    for item in items:
        reason = _reason(item.name)
        _counts[reason or "unchanged"] += 1
        if reason == EMBEDDING:
            item.add_marker(pytest.mark.skip(reason))
        elif reason not in (None, MESSAGE):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


@pytest.fixture(autouse=True)
def _ignore_wording(request, monkeypatch):
    if _reason(request.node.name) == MESSAGE:
        for name in "raises", "warns":
            expect = getattr(pytest, name)
            monkeypatch.setattr(pytest, name, lambda kind, match=None, expect=expect: expect(kind))


@pytest.fixture(autouse=True)
def _smaller_sparse_bags(request, monkeypatch):
    """These 64 cases compare sparse input with dense, which two members show as well as ten."""
    if request.node.name.startswith("test_sparse_classification["):
        monkeypatch.setattr(bagwood.BaggingClassifier.__init__, "__defaults__", (None, 2))


def pytest_terminal_summary(terminalreporter):
    for reason, count in _counts.most_common():
        terminalreporter.write_line(f"{count:4} {reason}")
