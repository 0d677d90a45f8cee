from contextlib import closing

import pytest

from slotwise.config.environments.registry import environment_spec
from slotwise.executors.spark.executor import SparkExecutor
from tests.spark.cluster import HOW_TO_GET, Cluster, build_jar, spark_home


@pytest.fixture(scope="session")
def running_cluster(tmp_path_factory):
    if not spark_home():
        pytest.skip(HOW_TO_GET)
    cluster = Cluster(tmp_path_factory.mktemp("spark"))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture(scope="session")
def jar(running_cluster):
    return build_jar(running_cluster.folder)


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster.kill_drivers()


@pytest.fixture
def executor(cluster):
    with closing(SparkExecutor(environment_spec(cluster.environment()))) as executor:
        yield executor
