"""The table on which release 0.1.0 fitted the models in `fixtures/pickles_0.1.0.zip`."""

import numpy as np
import pandas as pd


def training_table():
    """A frame with missing values, a numeric target, and three classes."""
    rng = np.random.RandomState(1)
    size, colour = rng.random_sample(80), rng.randint(3, size=80)
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random_sample(80) < 0.1, np.nan, size),
            "colour": np.array(["red", "green", "blue", None])[np.where(size < 0.1, 3, colour)],
            "count": rng.randint(20, size=80),
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.randint(900, size=80), unit="D"),
        }
    )
    y = 2 * size + colour / 2 + rng.random_sample(80) / 4
    return frame, y, np.array(["low", "middle", "high"])[np.digitize(y, [1.2, 2])]


def answers_of(model, frame):
    """By method or attribute, what the model gives, as plain lists."""
    rows = frame[list(model.feature_names_in_)]
    found = {}
    for name in "predict", "predict_proba", "score_samples", "predict_interval", "predict_set", "transform":
        try:
            found[name] = getattr(model, name)(rows)
        except (AttributeError, ValueError):  # It has no such method, or has several outputs.
            continue
    for name in "oob_error_", "feature_importances_", "estimator_weights_", "nested_error_", "support_":
        if hasattr(model, name):
            found[name] = getattr(model, name)
    return {name: _as_plain(value) for name, value in found.items()}


def _as_plain(value):
    if isinstance(value, list | tuple):
        return list(map(_as_plain, value))
    if isinstance(value, pd.DataFrame):
        return value.astype(str).mask(value.isna()).to_numpy().tolist()
    return np.asarray(value).tolist()
