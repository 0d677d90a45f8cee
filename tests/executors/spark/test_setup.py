import pytest

from slotwise.config.environments.registry import environment_spec
from slotwise.config.errors import ConfigError
from slotwise.config.tasks import task_spec

CLUSTER = {"type": "spark", "slots": 2, "url": "a.invalid:6066", "ui_url": "a.invalid:8080"}


@pytest.mark.parametrize(
    "typed",
    [
        ["http://a.invalid:6066/", "spark://b.invalid:6066"],
        "spark://a.invalid:6066,b.invalid:6066",
        "http://A.invalid:6066, http://b.invalid:6066,",
    ],
)
def test_masters_are_read_as_a_list_or_as_spark_writes_them(typed):
    spec = environment_spec(CLUSTER | {"url": typed})
    assert spec.url == ["http://a.invalid:6066", "http://b.invalid:6066"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"url": "spark://a.invalid:7077"}, "usually on port 6066"),
        ({"url": []}, "1 to 9 masters"),
        ({"ui_url": None}, "Add `ui_url`"),
        ({"token": {"secret_env": "TOKEN"}}, "unencrypted"),
    ],
)
def test_a_cluster_that_could_not_work_is_refused(keys, words):
    with pytest.raises(ConfigError, match=words):
        environment_spec(CLUSTER | keys)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"spark": "jobs/load.py"}, "full path"),
        ({"spark": "/jobs/load.R"}, "a .jar or a .py"),
        ({"spark": "/jobs/a,b.py"}, "comma"),
        ({"spark": "hdfs:///jobs/load.jar"}, "needs its main class"),
        ({"main_class": "Load"}, "no main class"),
        ({"args": "--day today"}, "Give a list"),
        ({"conf": {"executor.memory": "4g"}}, "expected a Spark setting"),
        ({"conf": {"spark.driver.supervise": "true"}}, "Use `retries`"),
        ({"conf": {"spark.driver.memory": "1.5g"}}, "such as 1536m"),
        ({"conf": {"spark.cores.max": "all"}}, "a whole number"),
        ({"conf": {"spark.key": {"secret_env": "KEY"}}}, "expected text"),
    ],
)
def test_an_application_that_could_not_work_is_refused(keys, words):
    with pytest.raises(ConfigError, match=words):
        task_spec({"environment": "cluster", "spark": "/jobs/load.py", **keys})
