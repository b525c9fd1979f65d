import pytest
from scipy.stats import norm

from bagwood.trees.multiway.pruning import ConfidenceFactor, estimated_errors


@pytest.mark.parametrize(
    ("weight", "errors", "expected"), [(6, 0, 1.237797), (14, 5, 6.761120), (0, 0, 0), (1.4, 1, 1.4)]
)
def test_a_leafs_estimated_errors(weight, errors, expected):
    found = estimated_errors(float(weight), float(errors), ConfidenceFactor(0.25, norm.isf(0.25)))
    assert found == pytest.approx(expected, abs=1e-6)
