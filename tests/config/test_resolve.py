import os
import pickle
import subprocess
import sys
from datetime import time
from zoneinfo import ZoneInfo

import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.fields.model import keys_of
from slotwise.config.keys import Key
from slotwise.config.merging.plan import plan
from slotwise.config.resolve import resolve, resolve_changed
from slotwise.config.settings.notifications import notifications_of, site_addresses
from slotwise.config.tasks import ChainSpec, TaskOptions, task_spec
from slotwise.config.work import FlowWork
from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.setup import Deadline, Kind, SiteLimits, Step, Task
from tests.config.files import ESTATE, applied, changed, file

MAPPED = ESTATE.replace("slots: 8", "slots: 8\n    sites: {finance: {content_url: ''}}")

LOAD, MORNING = Key("task", "finance/load"), Key("chain", "finance/morning")

# A value for each option, at the edge of what release 0.1.0 would store.
RELEASE_OPTIONS = {
    "environment": "prod",
    "schedule": "close",
    "enabled": False,
    "priority": 100,
    "ready_by": "23:59:59",
    "owner": "*\u00a0\u200b" + "é" * 197,
    "description": "two\nlines\x1b",
    "imported": {"environment": "gone", "schedule": "a/b", "id": "?", "addresses": {"a": "b"}},
    "timeout": "3650d",
    "retries": 100,
    "retry_delay": "0s",
    "immediate": True,
    "steps": [{"tasks": ["load", "clean"], "stop_on_failure": False}] * 1000,
}
LOAD_OPTIONS = {
    "reads": ["erp/gl.entries"],
    "after": ["default/orders"],
    "when": "scheduled",
    "unused": False,
    "settle": "0s",
    "at_most_every": "1h",
    "max_age": "1d",
    "calendar": "office",
    "writes": ["erp/gl.totals"],
}
ONLY_A_DEADLINE = {"schedule": None, "ready_by": "07:00"}


@pytest.fixture
def setup():
    return resolve(applied(ESTATE))


def test_a_task_carries_its_options_and_only_its_work(setup):
    assert setup.tasks["finance/load"] == Task(
        name="finance/load",
        site="finance",
        environment="etl",
        kind=Kind.COMMAND,
        work={"command": ["dbt", "build"]},
        timeout_s=1.5 * HOUR,
        retries=2,
    )
    assert setup.tasks["finance/orders"].incremental
    assert setup.tasks["finance/orders-full"].priority == 10
    assert FlowWork.model_validate(setup.tasks["finance/clean"].work).parameters == {"Region": "EU"}


def test_tasks_share_a_target_only_on_the_same_tableau_site(setup):
    assert setup.tasks["finance/orders"].target == setup.tasks["finance/orders-full"].target
    assert setup.tasks["finance/orders"].target != setup.tasks["default/orders"].target
    mapped = resolve(applied(MAPPED)).tasks
    assert mapped["finance/orders"].target == mapped["default/orders"].target


def test_an_exception_overrides_only_the_limits_that_it_names(setup):
    limits = setup.environments["prod"].limits
    assert limits.of("finance") == SiteLimits({Kind.EXTRACT: 5}, 40)
    assert limits.of("a future site") == SiteLimits({Kind.EXTRACT: 3, Kind.FLOW: 2}, 40)
    assert setup.environments["etl"].limits.of("finance") == SiteLimits()


def test_steps_get_their_full_names(setup):
    assert setup.chains["finance/morning"].steps == (
        Step(("finance/load",)),
        Step(("finance/clean",), stop_on_failure=False),
        Step(("finance/orders", "finance/orders-full")),
    )


def test_a_schedule_takes_its_own_zone_or_that_of_the_file(setup):
    assert setup.schedules["nightly"].recurrence.zone.key == "Europe/Berlin"
    assert setup.schedules["close"].recurrence.zone.key == "America/New_York"
    assert setup.schedules["close"].catch_up_within_s == 2 * DAY


@pytest.mark.parametrize(
    "text",
    [
        MAPPED,
        ESTATE.replace("Europe/Berlin", "Asia/Tokyo"),
        ESTATE.replace("prod", "live"),
        ESTATE.replace("  default:\n    tasks", "  other:\n    tasks"),
        ESTATE.replace("morning", "evening"),
    ],
    ids=["mapping", "zone", "environment", "site", "chain"],
)
def test_resolving_the_changes_equals_resolving_all_and_keeps_the_rest(setup, text):
    before = applied(ESTATE)
    changes = plan(before, file(text), prune=True)
    after = changed(before, changes)
    result = resolve_changed(after, setup, [change.key for change in changes])
    assert result == resolve(after) != setup
    assert result.tasks["finance/load"] is setup.tasks["finance/load"]


@pytest.mark.parametrize(("key", "model"), [(LOAD, TaskOptions), (MORNING, ChainSpec)])
def test_every_option_but_the_description_reaches_the_core(key, model):
    documents, options = applied(ESTATE), RELEASE_OPTIONS | LOAD_OPTIONS

    def reaches(option):
        body = documents[key] | (ONLY_A_DEADLINE if option == "calendar" else {})
        without, given = (documents | {key: it} for it in (body, body | {option: options[option]}))
        return resolve(given) != resolve(without)

    assert [option for option in keys_of(model) if not reaches(option)] == ["description"]


def test_options_that_the_release_stored_still_resolve():
    options = {key: value for key, value in RELEASE_OPTIONS.items() if key != "steps"}
    assert resolve(applied(ESTATE) | {LOAD: {**options, "flow": "A/B"}}).tasks[LOAD.name] == Task(
        name="finance/load",
        site="finance",
        environment="prod",
        kind=Kind.FLOW,
        work={"flow": "A/B"},
        schedule="close",
        enabled=False,
        priority=100,
        owner=options["owner"],
        ready_by=Deadline(time(23, 59, 59), ZoneInfo("America/New_York")),
        target="prod/finance/flow/A/B",
        timeout_s=3650 * DAY,
        retries=100,
        retry_delay_s=0,
        immediate=True,
        origin="gone/a/b",
        imported_id="?",
    )


def test_stored_work_resolves_even_if_it_would_be_refused_today():
    body = {"environment": "etl", "command": "dbt\u00a0build"}
    with pytest.raises(ConfigError):
        task_spec(body)
    task = resolve(applied(ESTATE) | {LOAD: body}).tasks[LOAD.name]
    assert task.work == {"command": "dbt\u00a0build"}


def test_a_node_without_the_files_variables_or_system_zones_resolves_the_same(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TABLEAU_TOKEN", "secret")
    (tmp_path / "pem").write_text("secret")
    documents = applied(
        ESTATE.replace("slots: 8", "slots: 8\n    ca_file: ~/pem").replace(
            "retries: 2", "cwd: ~, env: {KEY: {secret_file: ~/pem}}, ready_by: 07:00"
        )
    )
    code = (
        "import pickle, sys; from slotwise.config.resolve import resolve; "
        "setup = resolve(pickle.load(sys.stdin.buffer)); "
        "pickle.dump((setup.environments, setup.tasks, setup.chains), sys.stdout.buffer)"
    )
    bare = {
        "HOME": str(tmp_path / "none"),
        "PYTHONTZPATH": "",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    output = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps(documents), env=bare
    )
    here = resolve(documents)
    assert pickle.loads(output) == (here.environments, here.tasks, here.chains)


def test_notifications_and_addresses_are_read_from_the_documents():
    documents = applied(ESTATE)
    assert notifications_of(documents).channels["chat"].secret_env == "CHAT_URL"
    assert site_addresses(documents, "finance") == ["bi@example.com", "chat"]
    assert notifications_of({}).mail is None
    assert site_addresses({Key("site", "a"): {}}, "a") == []


@pytest.mark.parametrize(("keys", "port"), [("", 587), ("security: tls", 465), ("port: 26", 26)])
def test_the_mail_port_follows_the_security(keys, port):
    documents = applied(f"notifications: {{mail: {{host: h, from: Ops <a@b.c>, {keys}}}}}")
    assert notifications_of(documents).mail.port == port
