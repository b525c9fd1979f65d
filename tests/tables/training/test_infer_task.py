import pandas as pd
import polars as pl
import pytest

from bagwood.tables.files.dataset import read_dataset
from bagwood.tables.files.options import Roles
from bagwood.tables.training.infer_task import holds_classes


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["a", "b", "c"] * 5, True),
        ([True, False] * 5, True),
        ([*range(10)] * 2, True),
        ([1.0, 2.0, 3.0] * 5, True),
        ([*range(11)] * 50, False),
        ([*range(8)], False),
        ([0.5, 1.5] * 5, False),
    ],
)
def test_the_command_and_the_selector_agree_on_what_is_a_class(values, expected, tmp_path):
    pl.DataFrame({"x": [row % 3 / 2 for row in range(len(values))], "y": values}).write_csv(
        tmp_path / "a.csv"
    )
    assert (read_dataset(tmp_path / "a.csv", Roles("y")).task == "classification") == expected
    for form in list, pl.Series, pd.Series, lambda values: pd.Series(values, dtype=object):
        assert holds_classes(form(values)) == expected


def test_a_categorical_of_numbers_holds_classes():
    assert holds_classes(pd.Series(range(30), dtype="category"))
