import pytest


@pytest.fixture(autouse=True)
def _verilator(need):
    need("verilator")
