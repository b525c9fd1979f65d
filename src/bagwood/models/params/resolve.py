"""Turn checked arguments into the plain numbers of one fit: its seed, its counts and its classes' weights."""

import math
import numbers
from typing import Any

import numpy as np

from bagwood.models.params.constraints import MAX_DRAWS_FOR_A_ROW, is_whole
from bagwood.runtime.arrays import Array


def draw_seed(random_state: Any) -> int:
    """A whole number is its own seed. None draws from NumPy's global generator, as in scikit-learn."""
    if is_whole(random_state):
        return int(random_state)
    from sklearn.utils import check_random_state  # Slow to import, and a bootstrap needs nothing else of it.

    generator = (
        random_state if isinstance(random_state, np.random.Generator) else check_random_state(random_state)
    )
    return int.from_bytes(generator.bytes(8), "little") >> 1


def count_features(max_features: Any, n_features: int) -> int:
    if max_features is None or isinstance(max_features, str):
        named = {
            None: n_features,
            "sqrt": math.isqrt(n_features),
            "log2": int(math.log2(n_features)),
            "third": max(5, n_features // 3),
        }
        count = named[max_features]
    else:
        count = int(max_features if is_whole(max_features) else max_features * n_features)
    return min(max(count, 1), n_features)


def count_rows(size: Any, n_rows: int) -> int:
    """A number of rows that may be given as a fraction of them. More than all is as good as all."""
    return min(int(size), n_rows + 1) if is_whole(size) else math.ceil(size * n_rows)


def share_drawn(max_samples: Any, n_rows: int) -> float:
    """A bag's draws for each row."""
    share = 1.0 if max_samples is None else max_samples / n_rows if is_whole(max_samples) else max_samples
    if share > MAX_DRAWS_FOR_A_ROW:
        raise ValueError(
            f"max_samples is {max_samples}, but the limit is {MAX_DRAWS_FOR_A_ROW} draws for each of the "
            f"{n_rows} rows."
        )
    return float(share)


def by_output(class_weight: Any, n_outputs: int) -> list[Any]:
    if isinstance(class_weight, str):
        return [class_weight] * n_outputs
    listed = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(listed) != n_outputs:
        raise ValueError(
            f"class_weight must hold a dict for each column of y, but it has {len(listed)} and y has "
            f"{n_outputs}."
        )
    return listed


def weigh_classes(class_weight: Any, classes: Array, target: Array, weights: Array | None) -> Array | None:
    """A weight for each class, the largest being 1."""
    if class_weight is None:
        return None
    [class_weight] = by_output(class_weight, 1)
    if isinstance(class_weight, str):
        totals = np.bincount(target, None if weights is None else weights / weights.max(), len(classes))
        return np.divide(totals[totals > 0].min(), totals, out=np.zeros(len(classes)), where=totals > 0)
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class. But a stray key beside a class with no weight is a slip.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not one of the classes {labels[:20]}.")
    given = [class_weight.get(label, 1.0) for label in labels]
    if not all(
        isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf for weight in given
    ) or not any(given):
        raise ValueError(
            f"class_weight must hold finite weights of zero or more, not all zero, but is {class_weight!r}."
        )
    return np.array(given, np.float64) / float(max(given))
