"""The pages speak of their own fields, and name the zone of each time of day."""

import html
import re

import pytest

from slotwise.config.keys import SETTINGS, Key
from slotwise.web.forms.labels import label_of
from tests.support.editing import ADMIN, EditorForm, add, change, editable_server, submit
from tests.support.server import command_task

pytestmark = pytest.mark.slow

FILE_TALK = re.compile(
    r"`|(?<!\S)--[a-z]|\b[a-z]+_[a-z]+\b|\b(notifications|limits|sites|access|subscription)\.[a-z]"
    r"|\bkeys?\b|top of the file|\ba list\b|[\[{]\w|slotwise [a-z]"
)
BAD = ("", "?", "a=b, c", "0", "x:1", "@every 5m", "tz=x 1", "5 0 5 ? * mon", "99999", "1KB")
NEVER_VALID = {"name": "a/b", "backups.keep": "0", "reset_timezone": "?"}
SPARK = {"spark": "/a.jar", "main_class": "A"}
ONE_JOB = {"memory": "8GB", "memory_per_job": "8GB"}
MAIL = {"notifications.mail.host": "mail.example.com", "notifications.mail.from": "a@example.com"}
TOKEN = {"url": "https://localhost", "token.name": "t", "token": "T", "slots": "1"}
FORMS = [
    ("/tasks/new?kind=command", {"command": "true"}),
    ("/tasks/new?kind=spark", SPARK),
    ("/tasks/new?kind=flow", {"flow": "A/B"}),
    ("/tasks/new?kind=subscription", {"subscription.view": "A/B", "subscription.to.name": "a"}),
    ("/chains/new", {"steps.task": "load"}),
    ("/schedules/new", {"pattern": "cron", "cron": "* * * * *"}),
    ("/schedules/new", {"pattern": "every", "every": "1h"}),
    ("/schedules/new", {"pattern": "monthly", "monthly": "05:00", "month_days": "1"}),
    ("/admin/environments/new?type=tableau", TOKEN),
    ("/admin/environments/new?type=spark", {"url": "localhost", "ui_url": "localhost"}),
    ("/admin/settings", MAIL),
    ("/limits/edit?environment=etl", {}),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with editable_server(tmp_path_factory.mktemp("wording")) as server:
        add(server, "task", "fin/load", environment="prod", flow="Sales/Clean", schedule="night")
        change(server, ADMIN, Key("environment", "etl"), limits={"default": {"daily_hours": 50}})
        change(server, ADMIN, SETTINGS, access={"tableau": "prod"})
        yield server


@pytest.fixture(scope="module")
def admin(server):
    return server.as_user("root", admin=True)


def messages(reply):
    found = re.findall(r'<p class="(?:error|alert)[^>]*>(.*?)</p>', reply.text, re.DOTALL)
    return html.unescape(re.sub("<[^>]*>", "", "\n".join(found)))


def text_of(reply):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", reply.text.partition("<main")[2])).split())


@pytest.mark.parametrize(("page", "valid"), FORMS)
def test_bad_values_in_every_field_bring_no_talk_of_files(admin, page, valid):
    opened = admin.get(page).text
    values = EditorForm(opened).values
    typed_in = re.findall(r'<(?:input type="text"|input value|textarea)[^>]* name="(.*?)"', opened)
    assert typed_in
    for bad in BAD:
        for fields in (typed_in, set(typed_in) - valid.keys()):
            reply = admin.post(page, data=values | valid | dict.fromkeys(fields, bad) | NEVER_VALID)
            assert reply.status_code == 422
            assert not FILE_TALK.search(messages(reply).replace("@every_minute", "")), messages(
                reply
            )


@pytest.mark.parametrize(
    ("page", "typed", "said"),
    [
        ("/admin/settings", {"notifications.mail.host": "h"}, "cannot be left empty"),
        ("/admin/settings", {**MAIL, "notifications.mail.username": "u"}, "Mail server: The user"),
        ("/admin/settings", {"notifications.admins.address": "ops"}, "adds channels in Settings"),
        ("/admin/settings", {"timezone": ""}, "The task fin/load, under Schedule: Scheduled"),
        ("/admin/environments/etl/edit", {"slots": "1"}, "Daily hours by default: 50 is out"),
        ("/admin/environments/etl/edit", ONE_JOB, "the slots, which are what 8GB holds"),
        ("/admin/environments/etl/edit", {"slots": ""}, "or else Memory and Memory per job"),
        ("/admin/environments/etl/edit", {"memory": "1MB"}, "or lower Slots"),
        ("/admin/environments/etl/edit", {"memory_per_job": "1GB"}, "beside Memory per job"),
        ("/admin/environments/etl/edit", {"platform": "local"}, "Leave Slots empty"),
        ("/admin/environments/new", TOKEN | {"url": "http://t.example.com"}, "tick Allow http://"),
        ("/tasks/new?kind=spark", {"spark": "/a.jar", "environment": "etl"}, "its main class"),
        ("/tasks/new?kind=command", {"command": "x", "environment": "prod"}, "runs no commands"),
        ("/tasks/new?kind=subscription", FORMS[3][1], "can set Render with"),
        ("/chains/new", {"steps.task": "nothing"}, "Create it first"),
    ],
)
def test_a_fault_between_fields_names_them(admin, page, typed, said):
    shown = messages(submit(admin, page, {"site": "fin", "name": "new", **typed}))
    assert said in shown and not FILE_TALK.search(shown), shown


def test_a_refused_deletion_and_a_conflict_name_fields(server, admin):
    refusal = text_of(admin.post("/admin/environments/prod/delete"))
    assert "The task fin/load, under Environment" in refusal
    assert "Settings, under The Tableau to" in refusal
    key = add(server, "environment", "shared", type="local", slots=2)
    opened = EditorForm(admin.get("/admin/environments/shared/edit").text).values
    change(server, ADMIN, key, max_wait="1h", limits={"default": {"daily_hours": 3}})
    shown = text_of(admin.post("/admin/environments/shared/edit", data=opened))
    assert "Longest wait" in shown and "Daily hours by default" in shown
    assert "set elsewhere: Limits." in shown and not FILE_TALK.search(shown)


@pytest.mark.parametrize(
    ("section", "path", "label"),
    [
        ("environment", ("limits", "sites", "fin.eu", "daily_hours"), "Daily hours of fin.eu"),
        ("environment", ["limits.default.concurrent.flow"], "Flows at once by default"),
        ("environment", ("render_with", "password", "user"), "Render with: User"),
        ("task", ("env", "PIN", "secret_env"), "Variables: PIN"),
        ("task", ("conf", "spark.cores.max"), "Spark settings: spark.cores.max"),
        ("chain", ("steps", 2), "Steps"),
        ("settings", ("notifications", "mail", "host"), "Mail server: Host"),
        ("schedule", ("weekly",), "Weekly at"),
    ],
)
def test_a_key_path_is_labelled_as_in_its_form(section, path, label):
    assert label_of(section, path) == label


def test_each_time_of_day_names_the_zone_that_applies(server, admin):
    add(server, "schedule", "east", daily="09:00", timezone="Asia/Tokyo")
    add(server, "task", "fin/east", **command_task(schedule="east", ready_by="11:00"))
    change(server, ADMIN, SETTINGS, backups={"daily": "03:00", "timezone": "Asia/Dubai"})
    for page, said in (
        ("/tasks/fin/east/edit", "sets the zone. In Asia/Tokyo."),
        ("/tasks/new", "sets the zone. In Europe/Berlin."),
        ("/tasks/new", "east: daily at 09:00 (Asia/Tokyo)"),
        ("/schedules/night/edit", "13:30. In Europe/Berlin."),
        ("/admin/settings", "daily at 03:00 (Asia/Dubai)"),
    ):
        assert said in text_of(admin.get(page)), page
