import pytest

from tests.support.rig_on_tableau import rig_on_tableau


@pytest.fixture
def rig(database, tmp_path):
    with rig_on_tableau(database, tmp_path) as rig:
        yield rig


@pytest.fixture
def fin(rig):
    return rig.tableau.add_site("fin")
