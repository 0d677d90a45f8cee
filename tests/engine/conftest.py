import pytest

from tests.support.rig import Rig


@pytest.fixture
def rig(database):
    return Rig(database)
