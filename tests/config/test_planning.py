import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.keys import SETTINGS, Key
from slotwise.config.merging.plan import plan
from slotwise.config.planning import Change, describe_change, plan_edit
from slotwise.config.references import ReferenceChecker
from tests.config.files import ESTATE, applied, changed, file, refused

LOAD = Key("task", "finance/load")


@pytest.fixture
def stored():
    return applied(ESTATE)


def test_another_spelling_changes_nothing(stored):
    respelt = ESTATE.replace("90m", "1h30m").replace("05:00", "'5:00'")
    assert plan(stored, file(respelt), prune=True) == []


def test_a_file_may_refer_to_what_is_stored_and_leaves_the_rest(stored):
    text = "sites: {hr: {tasks: {t: {environment: etl, command: x, schedule: nightly}}}}"
    changes = plan(stored, file(text), prune=False)
    assert [change.key for change in changes] == [Key("site", "hr"), Key("task", "hr/t")]


def test_a_document_is_replaced_whole(stored):
    after = applied("sites: {finance: {tasks: {load: {environment: etl, command: x}}}}", stored)
    assert after[LOAD] == {"environment": "etl", "command": "x"}


def test_settings_that_a_file_leaves_out_stay_unless_it_prunes(stored):
    assert applied("timezone: UTC", stored)[SETTINGS] == stored[SETTINGS] | {"timezone": "UTC"}
    assert applied("timezone: UTC", stored, prune=True) == {SETTINGS: {"timezone": "UTC"}}


def test_a_file_that_only_adds_a_task_keeps_its_sites_addresses(stored):
    site = Key("site", "finance")
    stored = applied("sites: {finance: {notify: [bi@example.com]}}", stored)
    after = applied("sites: {finance: {tasks: {t: {environment: etl, command: x}}}}", stored)
    assert after[site] == {"notify": ["bi@example.com"]}
    assert applied("sites: {finance: {notify: []}}", after)[site] == {"notify": []}


def test_only_a_file_that_says_so_prunes_everything(stored):
    assert "would delete everything" in refused("", stored, prune=True)
    assert applied("{}", stored, prune=True) == {}


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("schedule: nightly", "schedule: nihgtly", 32, 'Did you mean "nightly"?'),
        ("environment: etl", "environment: et", 26, 'Did you mean "etl"?'),
        ("environment: etl", "environment: prod", 26, "runs no `command`"),
        ("[load, ", "[laod, ", 33, 'unknown task "laod". Did you mean "load"?'),
        ("[load, ", "[morning, ", 33, "is a chain"),
        ("morning:", "load:", 26, "is also a chain"),
        ("notify: [chat", "notify: [caht", 24, 'Did you mean "chat"?'),
        ("timezone: Europe/Berlin", "", 32, "needs a time zone"),
    ],
)
def test_a_broken_reference_is_given_with_its_line(old, new, line, words):
    message = refused(ESTATE.replace(old, new))
    assert message.startswith(f"line {line}: ")
    assert words in message


def test_a_schedule_with_its_own_zone_serves_tableau_work():
    text = ESTATE.replace("timezone: Europe/Berlin", "").replace("e: nightly", "e: close")
    assert "timezone" not in applied(text)[SETTINGS]


@pytest.mark.parametrize(
    ("key", "body", "words"),
    [
        (LOAD, None, "chains.morning.steps[0]: the task"),
        (Key("schedule", "nightly"), None, "still used"),
        (Key("environment", "etl"), None, "still used"),
        (Key("site", "default"), None, "still used"),
        (Key("environment", "prod"), {"type": "local", "slots": 1}, "is a local environment"),
        (SETTINGS, {"timezone": "UTC"}, "nor a channel"),
        (SETTINGS, None, "needs a time zone"),
        (Key("task", "hr/t"), {"environment": "etl", "command": "x"}, 'unknown site "hr"'),
        (Key("chain", "finance/load"), {"steps": ["clean"]}, "is also a task"),
        (Key("task", "load"), {}, "site/task"),
    ],
)
def test_an_edit_cannot_break_what_is_stored(stored, key, body, words):
    with pytest.raises(ConfigError) as caught:
        plan_edit(stored, {key: body})
    assert words in str(caught.value)


def test_a_task_goes_together_with_the_chain_that_uses_it(stored):
    changes = plan_edit(stored, {LOAD: None, Key("chain", "finance/morning"): None})
    assert changes[0] == Change(LOAD, stored[LOAD], None)


def test_problems_of_an_edit_point_at_its_own_fields(stored):
    with pytest.raises(ConfigError) as caught:
        plan_edit(stored, {LOAD: stored[LOAD] | {"schedule": "never"}})
    assert [problem.path for problem in caught.value.problems] == [("schedule",)]


def test_editing_a_task_checks_no_other_task(stored, monkeypatch):
    checked = []
    monkeypatch.setattr(ReferenceChecker, "problems", lambda _, key: checked.append(key) or [])
    plan_edit(stored, {LOAD: stored[LOAD] | {"retries": 1}})
    assert checked == [LOAD, Key("chain", "finance/morning")]


@pytest.mark.parametrize(
    ("old", "new", "field", "sites"),
    [
        ("extract: 3", "extract: 4", "limits.default.concurrent.extract: 3 -> 4", ["default"]),
        (
            ", daily_hours: 40",
            "",
            "limits.default.daily_hours: 40 -> (not set)",
            ["default", "finance"],
        ),
        ("slots: 8", "slots: 9", "slots: 8 -> 9", []),
    ],
)
def test_a_changed_default_shows_the_sites_that_inherit_it(stored, old, new, field, sites):
    (change,) = plan(stored, file(ESTATE.replace(old, new)), prune=False)
    description = describe_change(change, changed(stored, [change]))
    assert description.action == "change"
    assert [str(it) for it in description.fields] == [field]
    assert description.inheriting_sites == sites
