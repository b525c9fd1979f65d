"""Turn checked arguments into the plain numbers of one fit: its seed and its counts."""

import math
from typing import Any

import numpy as np

from bagwood.models.params.constraints import is_whole


def draw_seed(random_state: Any) -> int:
    """A whole number is its own seed. None draws from NumPy's global generator, as in scikit-learn."""
    if is_whole(random_state):
        return int(random_state)
    from sklearn.utils import check_random_state  # Slow to import, and a bootstrap needs nothing else of it.

    is_generator = isinstance(random_state, np.random.Generator)
    generator = random_state if is_generator else check_random_state(random_state)
    return int.from_bytes(generator.bytes(8), "little") >> 1


def count_features(max_features: Any, n_features: int) -> int:
    if max_features is None:
        count = n_features
    elif isinstance(max_features, str):
        by_name = {
            "sqrt": math.isqrt(n_features),
            "log2": int(math.log2(n_features)),
            "third": max(5, n_features // 3),
        }
        count = by_name[max_features]
    else:
        count = int(max_features if is_whole(max_features) else max_features * n_features)
    return min(max(count, 1), n_features)


def count_rows(size: Any, n_rows: int) -> int:
    """A number of rows that may be given as a fraction of them. More than all is as good as all."""
    return min(int(size), n_rows + 1) if is_whole(size) else math.ceil(size * n_rows)
