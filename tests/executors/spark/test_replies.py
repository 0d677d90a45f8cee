"""Replies that a real master gives only by accident. The tests on real Spark are in tests/spark."""

import json
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import pytest

from slotwise.config.environments.registry import environment_spec
from slotwise.core.model.jobs import JobState
from slotwise.core.model.setup import Kind
from slotwise.executors.protocol import Refused, Unanswered, Unreachable
from slotwise.executors.spark import submission
from slotwise.executors.spark.executor import SparkExecutor
from tests.executors.contract import adopt, new_attempt, poll_one, start

JAR = {"spark": "/jobs/load.jar", "main_class": "Load"}
WITH_SECRET = JAR | {"env": {"PASSWORD": {"secret_env": "WAREHOUSE"}}}
CREATED = {"action": "CreateSubmissionResponse", "success": True, "submissionId": "driver-0000"}
HANG_UP = None


class Handler(BaseHTTPRequestHandler):
    """A master's REST server and web UI, and a worker's web UI, all in one."""

    def do_GET(self):
        master, (path, _, query) = self.server, self.path.partition("?")
        master.asked.append(path)
        master.authorization = self.headers["Authorization"]
        if path == "/json/":
            workers = [{"id": "w", "webuiaddress": master.worker_url}]
            lists = {"activedrivers": master.drivers, "completeddrivers": []}
            lists["completedapps"] = master.ended
            self.reply(*master.page or (200, {**master.own, "workers": workers, **lists}))
        elif path == "/log/":
            asked = dict(parse_qsl(query))
            log = master.logs.get((asked["driverId"], asked["logType"]), "")
            cut = 0 if "offset" in asked else max(len(log) - int(asked["byteLength"]), 0)
            self.reply(200, f"==== Bytes {cut}-{len(log)} of {len(log)} of log ====\n{log[cut:]}")
        elif path.endswith(tuple(master.unreadable)):
            self.reply(500, {"action": "ErrorResponse", "message": "Ask timed out"})
        else:
            found = {}
            for it in master.drivers:
                if path.endswith(it["id"]):
                    worker = None if it["worker"] == "None" else it["worker"]
                    found = {"success": True, "driverState": it["state"], "workerId": worker}
            found["message"] = master.errors.get(path.rpartition("/")[2], "")
            self.reply(200, {"action": "SubmissionStatusResponse", **found})

    def do_POST(self):
        self.server.posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if self.server.creation is not HANG_UP:
            self.reply(*self.server.creation)

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


class Master(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.drivers, self.ended, self.logs, self.asked, self.posted = [], [], {}, [], []
        self.page, self.creation, self.errors = None, (200, CREATED), {}
        self.own = {"status": "ALIVE", "url": "spark://one.internal:7177"}
        self.worker_url, self.unreadable = self.url, []

    def executor(self, *arguments, **keys):
        usual = {"type": "spark", "slots": 1, "url": self.url, "ui_url": self.url}
        return closing(SparkExecutor(environment_spec(usual | keys), *arguments))

    def add(self, state, number=None, *, worker="w", age_s=0, of=None, main_class="Load"):
        name = f"driver-{len(self.drivers) if number is None else number:04}"
        listed = {"id": name, "state": state, "worker": worker, "mainclass": main_class}
        self.drivers.append(listed | {"starttime": str(int((time.time() - age_s) * 1000))})
        if of:
            self.logs[name, "stderr"] = f"Launch Command: {submission.marker(of)}\n{'=' * 40}\n\n"
        return name


@contextmanager
def serving():
    with Master() as master:
        threading.Thread(target=master.serve_forever, args=[0.01], daemon=True).start()
        yield master
        master.shutdown()


@pytest.fixture
def master():
    with serving() as master:
        yield master


@pytest.fixture
def standby():
    with serving() as standby:
        standby.own = {"status": "STANDBY", "url": "spark://two.internal:7277"}
        yield standby


@pytest.fixture
def executor(master):
    with master.executor() as executor:
        yield executor


def attempt(work=JAR, **changes):
    return replace(new_attempt(Kind.SPARK, work), **changes)


@pytest.mark.parametrize(
    ("creation", "error"),
    [
        (HANG_UP, Unanswered),
        ((502, "<html>Bad gateway</html>"), Unanswered),
        ((500, {"action": "ErrorResponse", "message": "Ask timed out"}), Unanswered),
        ((200, CREATED | {"submissionId": None}), Unanswered),
        ((400, {"action": "ErrorResponse", "message": "Malformed request"}), Refused),
        ((403, "<html>Forbidden</html>"), Unreachable),
        ((200, CREATED | {"success": False, "message": "Current state is not alive"}), Unreachable),
    ],
)
def test_a_failed_start_is_sent_once_and_says_if_it_may_have_worked(master, creation, error):
    master.creation = creation
    same_again = master.url.replace("127.0.0.1", "localhost")
    with master.executor(url=[master.url, same_again]) as executor, pytest.raises(error):
        start(executor, attempt())
    assert len(master.posted) == 1


def test_a_thousand_drivers_take_one_call(master, executor):
    attempts = [attempt(job_id=master.add("RUNNING")) for _ in range(1000)]
    assert {it.state for it in executor.poll(attempts).statuses} == {JobState.RUNNING}
    assert master.asked == ["/json/"]


def test_with_the_web_ui_down_the_rest_server_gives_the_result(master, executor):
    master.page = (503, "down")
    end = poll_one(executor, attempt(job_id=master.add("FINISHED")))
    assert end.state is JobState.SUCCEEDED
    assert "Check the environment's web UI address" in end.output
    with pytest.raises(Unreachable, match="Check the environment's web UI address"):
        executor.find(attempt(), ())


def test_a_state_that_a_new_leader_does_not_know_yet_is_no_result(master, executor):
    assert poll_one(executor, attempt(job_id=master.add("UNKNOWN"))).state is JobState.UNREADABLE


@pytest.mark.parametrize("worker", ["w", "lost", "None"])
def test_an_error_with_no_exception_is_a_driver_that_spark_dropped(master, executor, worker):
    dropped = attempt(job_id=master.add("ERROR", worker=worker))
    master.logs[dropped.job_id, "stderr"] = "INFO Loaded 12 rows\n"
    end = poll_one(executor, dropped)
    assert end.state is JobState.FAILED
    assert end.detail.startswith("Spark dropped the driver")
    assert "12 rows" not in end.detail
    assert "ui_url" not in end.detail + end.output
    assert ("12 rows" in end.output) == (worker == "w")


@pytest.mark.parametrize("page", [None, (503, "down")], ids=["listed", "not listed"])
def test_a_driver_that_cannot_be_read_leaves_the_others_readable(master, executor, page):
    attempts = [attempt(job_id=master.add(state)) for state in ("ERROR", "FINISHED")]
    master.page, master.unreadable = page, [attempts[0].job_id]
    unread, done = executor.poll(attempts).statuses
    assert (unread.state, done.state) == (JobState.UNREADABLE, JobState.SUCCEEDED)
    assert "Ask timed out" in unread.detail
    executor.probe()


@pytest.mark.parametrize("page", [None, (503, "down")], ids=["listed", "not listed"])
def test_a_rest_server_that_fails_is_not_asked_for_each_driver(master, executor, page):
    attempts = [attempt(job_id=master.add("ERROR")) for _ in range(20)]
    master.page, master.unreadable = page, [""]
    with pytest.raises(Unreachable, match="Ask timed out"):
        executor.poll(attempts)
    assert len(master.asked) == 3
    with pytest.raises(Unreachable):
        executor.probe()


@pytest.mark.parametrize("address", ["http://127.0.0.1:port", "/proxy/w"])
def test_a_worker_with_a_broken_address_costs_only_its_logs(master, executor, address):
    master.worker_url = address
    end = poll_one(executor, attempt(job_id=master.add("FINISHED")))
    assert end.state is JobState.SUCCEEDED
    assert "Its log could not be copied" in end.output


def masters_given(master, executor):
    start(executor, attempt())
    return master.posted[-1]["sparkProperties"].get("spark.master")


def test_a_driver_is_given_every_master_even_one_that_has_since_gone(master, standby, monkeypatch):
    both = "spark://one.internal:7177,two.internal:7277"
    with master.executor(ui_url=[master.url, standby.url]) as executor:
        assert masters_given(master, executor) == masters_given(master, executor) == both
        assert standby.asked == ["/json/"]
    monkeypatch.setattr("slotwise.executors.spark.master_addresses.ASK_AGAIN_S", 0)
    with master.executor(ui_url=[master.url, standby.url]) as executor:
        assert masters_given(master, executor) == both
        standby.page = (503, "down")
        assert masters_given(master, executor) == both
        assert standby.asked == ["/json/"] * 3


@pytest.mark.parametrize("key", ["url", "ui_url"])
def test_a_master_that_never_answered_is_taken_to_use_the_leaders_port(master, standby, key):
    standby.page = (503, "down")
    addresses = [master.url, standby.url.replace("127.0.0.1", "localhost")]
    with master.executor(**{key: addresses}) as executor:
        assert masters_given(master, executor) == "spark://one.internal:7177,localhost:7177"


def test_a_driver_is_never_given_standbys_alone(master, standby):
    master.page = (503, "down")
    with master.executor(ui_url=[master.url, standby.url]) as executor:
        assert masters_given(master, executor) is None


def test_a_new_leader_that_cannot_be_named_is_left_to_name_itself(master, standby):
    standby.page, addresses = (503, "down"), [master.url, standby.url]
    with master.executor(url=addresses, ui_url=addresses) as executor:
        assert masters_given(master, executor)
        master.page, master.unreadable = (503, "down"), [""]
        assert masters_given(standby, executor) is None


def test_a_driver_that_waited_begins_when_it_is_seen_running(master, executor):
    waiting = attempt(job_id=master.add("SUBMITTED", worker="None"), sent_at=time.time() - 3600)
    seen = poll_one(executor, waiting)
    assert (seen.state, seen.began_at) == (JobState.PENDING, None)
    master.drivers[0] |= {"state": "RUNNING", "worker": "w"}
    placed_at = time.time()
    assert poll_one(executor, adopt(waiting, seen)).began_at >= placed_at


def test_of_drivers_that_look_alike_the_one_with_the_marker_is_found(master, executor):
    ours = attempt()
    master.add("SUBMITTED", worker="None")
    master.add("RUNNING", of=attempt())
    own_id = master.add("FINISHED", of=ours)
    assert executor.find(ours, ()).job_id == own_id


def test_drivers_that_cannot_be_ours_leave_no_doubt(master, executor):
    master.add("SUBMITTED", worker="None", age_s=7200)
    master.add("SUBMITTED", worker="None", main_class="Other")
    claimed = master.add("SUBMITTED", worker="None")
    master.add("ERROR")
    assert executor.find(attempt(sent_at=time.time() - 3600), [claimed]) is None


@pytest.mark.parametrize(
    ("drivers", "age_s"),
    [
        pytest.param([{"state": "RUNNING"}], 0, id="it has no log yet"),
        pytest.param([{"state": "ERROR", "worker": "lost"}], 0, id="its worker has left"),
        pytest.param([{"state": "FAILED", "number": 7, "main_class": "B"}], 0, id="a gap"),
        pytest.param([], 3600, id="the master may have been restarted"),
        pytest.param([{"state": "RUNNING", "age_s": 7200}], 3600, id="it may have recovered one"),
    ],
)
def test_where_it_cannot_be_told_a_start_is_not_called_absent(master, executor, drivers, age_s):
    for each in drivers:
        master.add(**each)
    with pytest.raises(Unanswered):
        executor.find(attempt(sent_at=time.time() - age_s), ())


def test_an_application_that_ended_before_a_start_shows_that_the_master_stayed_up(master, executor):
    lost = attempt(sent_at=time.time() - 3600)
    recovered = {"id": "app-0", "name": "other", "starttime": int(lost.sent_at - 600) * 1000}
    master.ended = [recovered | {"duration": 900_000}]
    with pytest.raises(Unanswered):
        executor.find(lost, ())
    master.ended = [recovered | {"duration": 300_000}]
    assert executor.find(lost, ()) is None


def test_a_secret_stays_hidden_when_quoted_changed_or_unreadable(master, executor, monkeypatch):
    monkeypatch.setenv("WAREHOUSE", "first-password")
    master.creation = (400, {"action": "ErrorResponse", "message": "Bad: first-password"})
    with pytest.raises(Refused, match=r"Bad: \*\*\*"):
        start(executor, attempt(WITH_SECRET))
    failed = attempt(WITH_SECRET, job_id=master.add("FAILED"))
    master.logs[failed.job_id, "stderr"] = "No entry with first-password\n"
    monkeypatch.setenv("WAREHOUSE", "second-password")
    assert poll_one(executor, failed).detail == "The driver failed. No entry with ***"
    monkeypatch.delenv("WAREHOUSE")
    with master.executor() as restarted:
        assert "first-password" not in repr(poll_one(restarted, failed))
        with pytest.raises(Refused, match="WAREHOUSE is empty"):
            start(restarted, attempt(WITH_SECRET))


def test_the_set_ups_other_secrets_are_hidden_in_logs_and_errors(master):
    key = "\n".join(["line"] * 12)  # more lines than an error keeps, each too short to hide alone
    with master.executor(lambda: ["smtp-password", key]) as executor:
        failed = attempt(job_id=master.add("FAILED"))
        master.logs[failed.job_id, "stderr"] = "Sent smtp-password\n"
        end = poll_one(executor, failed)
        assert end.detail == "The driver failed. Sent ***"
        assert end.output.endswith("Sent ***\n")

        unlaunched = attempt(job_id=master.add("ERROR"))
        master.errors[unlaunched.job_id] = f"Cannot use {key}"
        assert poll_one(executor, unlaunched).detail == "The driver failed. Cannot use ***"

        master.creation = (400, {"action": "ErrorResponse", "message": f"Bad: {key}"})
        with pytest.raises(Refused, match=r"Bad: \*\*\*$"):
            start(executor, attempt())


def test_a_long_log_is_cut_without_leaving_half_a_secret(master, executor, monkeypatch):
    monkeypatch.setenv("WAREHOUSE", "zq" * 50)
    done = attempt(WITH_SECRET, job_id=master.add("FINISHED"))
    master.logs[done.job_id, "stdout"] = ("zq" * 50 + "\n") * 2000
    output = poll_one(executor, done).output
    assert "bytes of output cut" in output
    assert "zq" not in output


def test_secrets_do_not_cross_a_network_unencrypted(master, executor, monkeypatch):
    monkeypatch.setenv("WAREHOUSE", "password")
    monkeypatch.setattr("slotwise.config.environments.spark.is_loopback", lambda host: False)
    with pytest.raises(Refused, match="allow http://"):
        start(executor, attempt(WITH_SECRET))
    assert not master.posted
    with master.executor(allow_http=True, token={"secret_env": "WAREHOUSE"}) as allowed:
        start(allowed, attempt(WITH_SECRET))
    assert master.posted[0]["environmentVariables"] == {"PASSWORD": "password"}
    assert master.authorization == "Bearer password"
