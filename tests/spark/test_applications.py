"""The executor against real applications, and what it assumes of Spark."""

from contextlib import closing
from dataclasses import replace

import httpx
import pytest

from slotwise.config.environments.registry import environment_spec
from slotwise.core.model.jobs import JobState
from slotwise.core.model.setup import Kind
from slotwise.executors.protocol import Refused, Unanswered, Unreachable
from slotwise.executors.spark.executor import SparkExecutor
from tests.executors import contract
from tests.executors.contract import FINAL, adopt, new_attempt, poll_one
from tests.spark.cluster import TIMEOUT_S, UNPLACEABLE, Gate, free_port, has_ended, script
from tests.support.waiting import eventually

CONTEXT = "from pyspark import SparkContext; context = SparkContext()"


def start(executor, **work):
    return contract.start(executor, new_attempt(Kind.SPARK, work))


def outcome(executor, attempt):
    eventually(lambda: poll_one(executor, attempt).state in FINAL, TIMEOUT_S)
    return poll_one(executor, attempt)


def test_a_jar_runs_on_the_clusters_executors_and_links_to_its_log(cluster, executor, jar):
    attempt = start(executor, spark=jar, main_class="Sum", args=["2"])
    end = outcome(executor, attempt)
    assert end.state is JobState.SUCCEEDED, end.output
    assert "The sum is 12" in end.output
    assert "Launch Command" not in end.output
    assert attempt.job_id in httpx.get(end.handle["link"], trust_env=False).text

    # One that was not watching learns the time of the end from the master.
    application = max(cluster.page()["completedapps"], key=lambda it: it["starttime"])
    with closing(SparkExecutor(environment_spec(cluster.environment()))) as later:
        ended_at = poll_one(later, attempt).ended_at
    assert ended_at == (application["starttime"] + application["duration"]) / 1000


def test_python_gets_its_arguments_settings_and_secrets(cluster, executor, tmp_path, monkeypatch):
    monkeypatch.setenv("WAREHOUSE", "hunter2-hunter2")
    (tmp_path / "helpers.py").write_text("def double(n): return 2 * n")
    code = f"""
        import os, sys, helpers
        {CONTEXT}
        print(ascii(sys.argv[1:]), context.getConf().get("spark.team"), context.master[:8])
        print("sum", context.parallelize([1, 2, 3], 1).map(helpers.double).sum())
        print(os.environ["PLAIN"], os.environ["PASSWORD"], len(os.environ["PASSWORD"]))
    """
    attempt = start(
        executor,
        spark=script(tmp_path, code),
        args=["--day", "a b", "", "$HOME; 'x'"],
        conf={"spark.team": "sales & more", "spark.submit.pyFiles": str(tmp_path / "helpers.py")},
        env={"PLAIN": "text", "PASSWORD": {"secret_env": "WAREHOUSE"}},
    )
    end = outcome(executor, attempt)
    assert end.state is JobState.SUCCEEDED, end.output
    printed = """['--day', 'a b', '', "$HOME; 'x'"] sales & more spark://\nsum 12\ntext *** 15\n"""
    assert printed in end.output
    assert "hunter2" not in repr(end)


def test_python_that_fails_on_an_executor_ends_failed_with_its_cause(executor, tmp_path):
    code = f"{CONTEXT}\ncontext.parallelize([0], 1).map(lambda n: 1 / n).collect()"
    conf = {"spark.task.maxFailures": "1"}
    end = outcome(executor, start(executor, spark=script(tmp_path, code), conf=conf))
    assert end.state is JobState.FAILED
    assert end.detail.startswith("The driver failed. ZeroDivisionError: division by zero")


def test_other_failures_name_their_causes(executor, jar, tmp_path):
    causes = {
        'NumberFormatException: For input string: "many"': start(
            executor, spark=jar, main_class="Sum", args=["many"]
        ),
        "ClassNotFoundException: com.example.No": start(
            executor, spark=jar, main_class="com.example.No"
        ),
        "absent.py": start(executor, spark=str(tmp_path / "absent.py")),
        "no rows today": start(
            executor, spark=script(tmp_path, "raise SystemExit('no rows today')")
        ),
    }
    for cause, attempt in causes.items():
        end = outcome(executor, attempt)
        assert end.state is JobState.FAILED
        assert cause in end.detail
        assert "\tat " not in end.detail


def test_a_setting_that_the_master_cannot_read_is_refused(executor, tmp_path):
    with pytest.raises(Refused, match="Spark refused the application: Malformed request"):
        start(executor, spark=script(tmp_path, "pass"), conf={"spark.driver.memory": f"{10**20}g"})


def test_a_cancel_ends_python_its_children_and_its_executors(cluster, executor, tmp_path):
    child = f"import subprocess; subprocess.Popen(['sleep', '{TIMEOUT_S}'])"
    gate = Gate(tmp_path, f"{CONTEXT}; {child}")
    attempt = start(executor, **gate.work)
    python = gate.reached()
    family = [python, *python.children()]
    assert len(family) == 2
    assert cluster.page()["activeapps"]
    assert cluster.listening_addresses() == {"127.0.0.1"}

    executor.cancel(attempt)
    assert outcome(executor, attempt).state is JobState.CANCELLED
    eventually(lambda: all(map(has_ended, family)))
    eventually(lambda: cluster.page()["coresused"] == 0)


def test_a_lost_reply_is_not_guessed_at_while_a_driver_waits_unread(executor, tmp_path):
    attempt = new_attempt(Kind.SPARK, {"spark": script(tmp_path, "pass"), "conf": UNPLACEABLE})
    lost = executor.start(attempt, lambda: True)
    with pytest.raises(Unanswered, match=f"{lost.job_id} may be its driver"):
        executor.find(attempt, claimed=())
    executor.cancel(adopt(attempt, lost))
    assert outcome(executor, adopt(attempt, lost)).began_at is None
    assert executor.find(attempt, claimed=()) is None


@pytest.fixture
def standby(cluster, jar):
    mode = "spark.deploy.recoveryMode"
    _, url, ui_url = cluster.add_master(f"{mode}=CUSTOM", f"{mode}.factory=NeverElected")
    yield url, ui_url
    cluster.stop_last()


def test_the_leader_is_found_and_its_driver_is_given_the_standby(cluster, standby, tmp_path):
    url, ui_url = standby
    eventually(lambda: cluster.page(ui_url).get("status") == "STANDBY", TIMEOUT_S)
    dead = f"http://127.0.0.1:{free_port()}"
    all_three = {"url": [dead, url, cluster.url], "ui_url": [dead, ui_url, cluster.ui_url]}
    with closing(SparkExecutor(environment_spec(cluster.environment(**all_three)))) as executor:
        code = f"{CONTEXT}; print('led', context.master, context.parallelize([1, 2], 1).sum())"
        attempt = start(executor, spark=script(tmp_path, code))
        both = f"{cluster.page(ui_url)['url']},{cluster.page()['url'].removeprefix('spark://')}"
        assert f"led {both} 3" in outcome(executor, attempt).output
    only_standby = environment_spec(cluster.environment(url=url, ui_url=ui_url))
    with closing(SparkExecutor(only_standby)) as executor:
        for call in (executor.probe, lambda: executor.poll([attempt])):
            with pytest.raises(Unreachable, match="not the leading master"):
                call()


def test_a_driver_whose_worker_dies_is_said_to_be_dropped(cluster, executor, tmp_path):
    gate = Gate(tmp_path, "print('an unrelated line', flush=True)")
    attempt = start(executor, **gate.work)
    gate.reached()
    attempt = adopt(attempt, poll_one(executor, attempt))
    cluster.stop_last()
    try:
        end = outcome(executor, attempt)
        executor.probe()
    finally:
        cluster.add_worker()
    assert end.state is JobState.FAILED
    assert end.detail.startswith("Spark dropped the driver")


def test_a_driver_that_the_master_has_forgotten_is_gone(executor, tmp_path):
    attempt = new_attempt(Kind.SPARK, {"spark": script(tmp_path, "pass")})
    forgotten = replace(attempt, job_id="driver-20200101000000-9999")
    assert poll_one(executor, forgotten).state is JobState.GONE
    executor.cancel(forgotten)
