import pytest
from samples import numbers

from bagwood import GradientBoostingRegressor
from bagwood.models.boosting import losses


@pytest.mark.parametrize(
    ("early_stopping", "error", "words"),
    [(False, ValueError, "diverged in round 0"), (True, NotImplementedError, "_loss_of_row")],
)
def test_a_loss_that_the_kernels_lack_is_an_error(early_stopping, error, words, monkeypatch):
    monkeypatch.setitem(losses._LOSSES, "squared_error", losses._LOSSES["squared_error"]._replace(code=99))
    with pytest.raises(error, match=words):
        GradientBoostingRegressor(1, early_stopping=early_stopping).fit(*numbers())
