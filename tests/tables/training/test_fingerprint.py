import numpy as np

from bagwood.tables.training.fingerprint import fingerprint


def test_the_fingerprint_follows_the_values_and_not_their_layout():
    values = np.array([[0.0, np.nan], [2, 3], [4, 5]])
    y = np.array([0, 1, 1])
    same = np.asfortranarray([[-0.0, -np.nan], [2, 3], [4, 5]], np.float32)
    assert fingerprint(values, y, 1) == fingerprint(same, y, 1)
    others = [(values[::-1], y[::-1]), (values[:, ::-1], y), (values * 2, y), (values, y[::-1]), (values, y)]
    assert len({fingerprint(*table, 1) for table in others}) == 5
