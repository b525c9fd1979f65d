"""A seed keeps giving the same model, from one commit to the next."""

import json

import pytest
from pinned_fits import HASHES, hash_of_fit, list_fits

PINNED = json.loads(HASHES.read_text())


@pytest.fixture(scope="module")
def fits():
    return list_fits()


def test_every_fit_is_pinned(fits):
    assert list(fits) == list(PINNED)


@pytest.mark.parametrize("name", PINNED)
def test_a_fit_keeps_its_bits(fits, name):
    assert hash_of_fit(name, *fits[name]) == PINNED[name]
