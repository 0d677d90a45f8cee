import pytest

from slotwise.standin import StandIn
from tests.support.tableau import HELD, ManualClock, connections


@pytest.fixture
def tableau():
    with StandIn(backgrounders=2) as tableau:
        yield tableau


@pytest.fixture
def finance(tableau):
    return tableau.add_site("finance")


@pytest.fixture
def orders(finance):
    return finance.add_datasource("Finance/Orders", HELD)


@pytest.fixture
def clean(finance):
    return finance.add_flow(
        "Finance/Clean", HELD, outputs=["Orders", "Returns"], parameters=["Region"]
    )


@pytest.fixture
def timer():
    return ManualClock()


@pytest.fixture
def connect(tableau, tmp_path):
    with connections(tableau, tmp_path) as connect:
        yield connect


@pytest.fixture
def executor(connect, timer):
    return connect(timer=timer)
