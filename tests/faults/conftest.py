from contextlib import closing

import pytest

from tests.support.cluster import Cluster
from tests.support.server import Latch


@pytest.fixture
def cluster(postgres, tmp_path):
    with closing(Cluster(postgres, tmp_path)) as cluster:
        yield cluster


@pytest.fixture
def new_latch(tmp_path):
    latches = []

    def make(name):
        latches.append(Latch(tmp_path, name, most_s=120))
        return latches[-1]

    yield make
    for latch in latches:
        latch.open()
