import html
import re
from urllib.parse import quote

import pytest

from slotwise.config.keys import Key
from slotwise.services.access import Caller, Forbidden, Role
from slotwise.services.setup import editing
from slotwise.web.pages.tasks import PAGE_ROWS
from tests.support.editing import ADMIN, EditorForm, add, change, editable_server, stored, submit
from tests.support.server import command_task, site_file

ENV = {"A": " two\nlines ", "B": {"secret_env": "B"}, "C": {"secret_file": "/c"}, "D": ""}
DOCUMENTS = [
    ("task", command_task(["sh", "", "a b", "it's\r\n"], env=ENV, cwd="~", priority="critical")),
    (
        "task",
        command_task("\necho 'a'\n", description="\n<b>\r\n", enabled=False, retry_delay="0s"),
    ),
    ("task", {"environment": "prod", "flow": "A/B", "outputs": ["a, b"], "parameters": {"x": ""}}),
    (
        "task",
        {"environment": "prod", "workbook": "A/B", "mode": "incremental", "schedule": "night"},
    ),
    ("chain", {"steps": ["a", ["a", "b"], {"tasks": ["b", "a"], "stop_on_failure": False}]}),
    ("schedule", {"every": "90m", "between": "22:00-02:00", "days": "sat-sun", "serial": True}),
    ("schedule", {"monthly": ["05:00", "06:00"], "days": [1, "last fri"], "timezone": "Japan"}),
    ("schedule", {"weekly": "05:00", "days": ["mon"], "catch_up": {"within": "0"}}),
    ("schedule", {"cron": "0 5 1,15 * *"}),
    (
        "environment",
        {
            "type": "tableau",
            "token": {"name": "t", "secret_env": "T"},
            "slots": 9,
            "enabled": False,
            "sites": {"fin": {"content_url": "f"}},
            "limits": {"default": {"daily_hours": 3}},
        },
    ),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with editable_server(tmp_path_factory.mktemp("editing")) as server:
        for name in "ab":
            add(server, "task", f"fin/{name}", **command_task())
        yield server


@pytest.fixture(scope="module")
def admin(server):
    return server.as_user("root", admin=True)


def page_of(key):
    return f"{'/admin' * (key.section == 'environment')}/{key.section}s/{quote(key.name)}"


@pytest.mark.parametrize("index", range(len(DOCUMENTS)))
def test_a_form_changes_only_what_was_changed_in_it(server, admin, index):
    section, body = DOCUMENTS[index]
    body = body | ({"url": server.tableau.url} if section == "environment" else {})
    key = add(server, section, f"{'fin/' * (section in ('task', 'chain'))}kept {index}", **body)
    before = stored(server, key)
    name, typed = {"schedule": ("timezone", "UTC"), "environment": ("max_wait", "1h")}.get(
        section, ("owner", "root")
    )
    assert submit(admin, f"{page_of(key)}/edit", {name: typed}).status_code == 303
    assert stored(server, key) == before | {name: typed}


def test_a_list_command_stays_a_list_and_secrets_stay_references_when_edited(server, admin):
    key = add(server, "task", "fin/listed", **command_task(["echo", "a b"], env=ENV))
    changes = {"command": "echo 'a b' ''", "env.name": ["A", "B", "C", "E"]}
    submit(admin, "/tasks/fin/listed/edit", changes)
    env = {name.replace("D", "E"): value for name, value in ENV.items()}
    assert stored(server, key) == command_task(["echo", "a b", ""], env=env)


def test_another_pattern_replaces_the_keys_of_the_old_one(server, admin):
    key = add(server, "schedule", "moved", every="1h", between="08:00-18:00", days=["mon"])
    changes = {"pattern": "monthly", "monthly": "5pm", "month_days": "last, 1"}
    submit(admin, "/schedules/moved/edit", changes)
    assert stored(server, key) == {"monthly": "17:00", "days": [1, "last"]}


def test_another_way_to_sign_in_replaces_the_old_one(server, admin):
    place = {"type": "tableau", "url": server.tableau.url, "slots": 1, "enabled": False}
    key = add(server, "environment", "swapped", **place, token={"name": "s", "secret_env": "T"})
    typed = {"password.user": "svc", "password": "/run/pw", "password.source": "secret_file"}
    submit(admin, "/admin/environments/swapped/edit", {"way_in": "password", **typed})
    assert stored(server, key) == place | {"password": {"user": "svc", "secret_file": "/run/pw"}}


def test_a_bad_form_marks_every_fault_at_once(admin):
    typed = {"site": "fin", "name": "a/b", "command": "", "retries": "many", "owner": "<ann>"}
    reply = submit(admin, "/tasks/new?kind=command", typed)
    form = EditorForm(reply.text)
    assert (reply.status_code, form.invalid) == (422, {"name", "command", "retries"})
    assert {name: form.values[name][0] for name in typed} == typed


def test_a_manager_saves_a_command_task_whose_variables_they_never_see(server):
    key = add(server, "task", "fin/managed", **command_task(env={"PIN": "pin-4711"}))
    manager = server.as_user("max", fin="manager")
    for path in ("/tasks/fin/managed", "/tasks/fin/managed/edit"):
        assert "pin-4711" not in manager.get(path).text
    submit(manager, "/tasks/fin/managed/edit", {"priority": "5", "command": "id"})
    assert stored(server, key) == command_task(env={"PIN": "pin-4711"}, priority=5)


def test_an_imported_task_stays_tableaus_to_fire_whatever_a_manager_saves(server):
    origin = {"environment": "prod", "schedule": "s1", "id": "t1"}
    body = {"environment": "prod", "datasource": "A/B", "schedule": "night", "imported": origin}
    key = add(server, "task", "fin/imported", **body)
    manager = server.as_user("max", fin="manager")
    submit(manager, "/tasks/fin/imported/edit", {"retries": "1"})
    assert stored(server, key) == body | {"retries": 1}
    assert "has been cut over" in manager.get("/tasks/fin/imported").text
    with pytest.raises(Forbidden):
        change(server, Caller("max", roles={"fin": Role.MANAGER}), key, imported=None)


def test_a_member_whose_content_cannot_be_checked_is_told_at_the_field(server):
    member = server.as_user("ann", fin="member")
    reply = submit(member, "/tasks/new", {"name": "mine", "datasource": "Sales/Orders"})
    assert (reply.status_code, EditorForm(reply.text).invalid) == (403, {"datasource"})
    assert member.get("/tasks/new?kind=command").status_code == 403


def test_typing_is_kept_when_the_task_was_deleted_meanwhile(server, admin):
    key = add(server, "task", "fin/gone", **command_task())
    values = EditorForm(admin.get("/tasks/fin/gone/edit").text).values
    editing.delete_document(server.backend, ADMIN, key)
    reply = admin.post("/tasks/fin/gone/edit", data=values | {"command": "long work"})
    assert (reply.status_code, EditorForm(reply.text).values["command"]) == (404, ["long work"])


def test_where_two_change_one_field_the_second_sees_the_first_and_keeps_their_own(server, admin):
    key = add(server, "task", "fin/both", **command_task())
    values = EditorForm(admin.get("/tasks/fin/both/edit").text).values
    change(server, ADMIN, key, owner="their choice")
    reply = admin.post("/tasks/fin/both/edit", data=values | {"owner": "mine"})
    assert (reply.status_code, EditorForm(reply.text).values["owner"]) == (409, ["mine"])
    assert ">their choice<" in reply.text
    assert stored(server, key)["owner"] == "their choice"


def test_typing_stays_in_sight_when_someone_else_chose_another_pattern(server, admin):
    key = add(server, "schedule", "contested", daily="05:00")
    values = EditorForm(admin.get("/schedules/contested/edit").text).values
    change(server, ADMIN, key, daily=None, every="1h", serial=True)
    reply = admin.post("/schedules/contested/edit", data=values | {"daily": "06:00"})
    admin.post("/schedules/contested/edit", data=EditorForm(reply.text).values)
    assert stored(server, key) == {"daily": "06:00", "serial": True}


@pytest.mark.parametrize("name", ["<script>", "=1+1", "Café 100% #1", "a.b..", "%2F", "new"])
def test_any_name_is_text_and_leads_to_its_own_pages(server, admin, name):
    typed = {"site": "hr", "name": name, "command": "true"}
    path = submit(admin, "/tasks/new?kind=command", typed).headers["location"]
    assert f"<h1>hr/{html.escape(name)}</h1>" in admin.get(path).text
    assert f'href="{path}"' in admin.get("/tasks", params={"search": name}).text
    assert admin.post(f"{path}/pause").status_code == 303
    assert server.get("/task-state", name=f"hr/{name}")["paused"]
    assert admin.post(f"{path}/delete").status_code == 303
    assert admin.get(path).status_code == 404


def test_a_schedule_in_use_is_kept_and_its_users_are_named(server, admin):
    key = add(server, "schedule", "what? #1", daily="05:00")
    add(server, "task", "fin/user", **command_task(schedule=key.name))
    assert f'href="{page_of(key)}/edit"' in admin.get("/schedules").text
    reply = admin.post(f"{page_of(key)}/delete")
    assert (reply.status_code, "fin/user" in reply.text) == (409, True)


def test_the_list_pages_through_every_task_once(server, admin):
    names = [f"t{number:03}" for number in range(PAGE_ROWS + 5)]
    server.apply(site_file("many", dict.fromkeys(names, command_task())))
    first = admin.get("/tasks?site=many").text
    second = admin.get(html.unescape(re.search('rel="next" href="(.*?)"', first)[1])).text
    assert re.findall(r">(t\d{3})</a>", first + second) == names
    assert 'rel="next"' not in second


def test_content_can_be_typed_while_tableau_is_down(server, admin):
    query = {"what": "workbook", "site": "fin", "environment": "prod"}
    server.tableau.go_down()
    try:
        assert "You can still type it" in admin.get("/tasks/choices", params=query).json()["note"]
        typed = {"site": "fin", "name": "blind", "environment": "prod", "workbook": "A/B"}
        assert submit(admin, "/tasks/new?kind=workbook", typed).status_code == 303
    finally:
        server.tableau.come_back()


def test_an_admin_adds_and_pauses_an_environment_and_works_the_switch(server, admin):
    submit(admin, "/admin/environments/new?type=local", {"name": "spare", "slots": "3"})
    assert stored(server, Key("environment", "spare")) == {"type": "local", "slots": 3}
    admin.post("/admin/environments/spare/pause")
    assert [it["name"] for it in server.get("/environments") if it["paused"]] == ["spare"]
    for to in ("off", "on"):
        admin.post("/admin/switch", data={"to": to})
        assert server.get("/status")["switched_off"] == (to == "off")


def test_a_spark_jobs_settings_are_hidden_from_a_manager_and_survive_their_edit(server):
    place = {"url": server.tableau.url, "ui_url": server.tableau.url, "enabled": False}
    add(server, "environment", "cluster", type="spark", slots=1, **place)
    conf = {"spark.hadoop.fs.s3a.secret.key": "hunter2", "spark.executor.memory": "4g"}
    key = add(server, "task", "fin/big", environment="cluster", spark="/jobs/big.py", conf=conf)
    manager, client = (
        server.as_user("mo", fin="manager"),
        server.as_client("vi", "viewer", ("fin",)),
    )
    assert client.get("/tasks/fin/big")["conf"] == dict.fromkeys(conf, "(hidden)")
    assert "hunter2" not in manager.get("/tasks/fin/big/edit").text
    assert submit(manager, "/tasks/fin/big/edit", {"priority": "7"}).status_code == 303
    assert (stored(server, key)["conf"], stored(server, key)["priority"]) == (conf, 7)
