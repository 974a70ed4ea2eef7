import pytest

from tests.support.searches import explore


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The front of the small search, which nothing stopped or limited."""
    return explore(tmp_path_factory.mktemp("undisturbed"))
