"""What every Python test starts from."""

import pytest

import harness


@pytest.fixture(autouse=True)
def _same_random_values_in_any_order():
    harness.reseed()
