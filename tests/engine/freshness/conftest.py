import pytest

from tests.support.content import Site


@pytest.fixture
def site(rig):
    return Site(rig)
