import pytest

from slotwise.config.documents import Key
from slotwise.config.planning import plan
from slotwise.config.resolve import resolve, resolve_changed
from slotwise.config.settings.notifications import notifications_of, site_addresses
from slotwise.config.work import FlowWork
from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.setup import Kind, SiteLimits, Step, Task
from tests.config.files import ESTATE, applied, changed, file

MAPPED = ESTATE.replace("slots: 8", "slots: 8\n    sites: {finance: {content_url: ''}}")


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
