"""A table in partitions has the kinds of column that it has in memory."""

import datetime
import decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from samples import small

import bagwood
from bagwood.distributed import fit, predict

pytestmark = pytest.mark.process

ROWS = range(120)
Y = np.arange(120.0)


def fit_both_ways(X, client, **arguments):
    local = small(bagwood.RandomForestRegressor, **arguments).fit(X, Y)
    merged = fit(small(bagwood.RandomForestRegressor, **arguments), dd.from_pandas(X, 3), Y, client)
    assert merged.schema_ == local.schema_
    assert merged.schema_.unseen_shares == local.schema_.unseen_shares
    assert merged.schema_.zones == local.schema_.zones
    for model in local, merged:
        lazily = predict(model, dd.from_pandas(X, 2)).compute(scheduler="sync")
        np.testing.assert_array_equal(lazily, model.predict(X))
    return merged.schema_


@pytest.mark.filterwarnings("ignore:Text is read as")
def test_objects_that_dask_turns_into_text_keep_their_kinds(client):
    zone = datetime.timezone(datetime.timedelta(hours=2))
    columns = {
        "day": [datetime.date(2020, 1, 1 + row % 28) if row % 9 else None for row in ROWS],
        "moment": [datetime.datetime(2020, 1, 1, row % 24, tzinfo=zone) for row in ROWS],
        "truth": [[True, False, None][row % 3] if row > 50 else None for row in ROWS],
        "price": [decimal.Decimal(row) / 4 for row in ROWS],
        "named": [str(row % 2 == 0) for row in ROWS],
    }
    schema = fit_both_ways(pd.DataFrame(columns, dtype=object), client, categorical_features=["named"])
    assert schema.kinds == ["date", "date", "number", "number", "category"]
    assert schema.zones == {1: "UTC+02:00"}


def test_text_is_numbers_only_if_it_is_so_in_every_partition(client):
    numbers = [str(row % 5) for row in ROWS]
    X = pd.DataFrame(
        {
            "amount": [""] * 40 + numbers[40:],
            "code": [*numbers[:-1], "007"],
            "either": numbers[:40] + ["2020-01-01"] * 80,
            "answer": ["True"] * 119 + ["Maybe"],
            "declared": pd.Categorical(numbers),
        }
    )
    with pytest.warns(UserWarning, match="Text is read as numbers in column 'amount', since") as given:
        schema = fit_both_ways(X, client)
    assert len(given) == 2
    assert schema.kinds == ["number", *["category"] * 4]
