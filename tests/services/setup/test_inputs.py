"""Who may say when work runs, in the services and in the forms, and what they are told."""

import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.keys import Key
from slotwise.config.planning import plan_edit
from slotwise.services.access import Caller, Forbidden, Role
from slotwise.services.setup.edit_rules import HIDDEN, KeyForbidden
from slotwise.services.setup.editing import delete_document, read_document, save_document
from slotwise.services.setup.effects import large_effects
from slotwise.services.setup.renaming import rename
from tests.support.editing import (
    ADMIN,
    EditorForm,
    add,
    change,
    confirm,
    editable_server,
    effects_shown,
    stored,
    submit,
)
from tests.support.server import command_task, site_file

MANAGER = Caller("max", roles={"fin": Role.MANAGER})
ORDERS = {"environment": "prod", "datasource": "Sales/Orders"}
SALARIES = {"environment": "prod", "datasource": "Board/Salaries"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with editable_server(tmp_path_factory.mktemp("inputs")) as server:
        add(server, "source", "dw")
        add(server, "task", "hr/layoffs", **command_task())
        add(server, "task", "fin/payroll", **command_task(owner="bob"))
        add(server, "task", "fin/anns", **command_task(owner="ann"))
        add(server, "task", "fin/tied", **ORDERS, after=["hr/layoffs"], when="any_loaded")
        yield server


@pytest.fixture
def ann(server):
    return Caller("ann", roles={"fin": Role.MEMBER}, tableau_ids={("prod", "fin"): server.ann.id})


@pytest.fixture(scope="module")
def admin(server):
    return server.as_user("root", admin=True)


@pytest.fixture(scope="module")
def manager(server):
    return server.as_user("max", fin="manager")


def refusal(server, caller, key, error=KeyForbidden, **changes):
    with pytest.raises(error) as caught:
        change(server, caller, key, **changes)
    return str(caught.value)


@pytest.mark.parametrize(
    "keys",
    [{"reads": "dw/t"}, {"writes": "dw/t"}, {"watches": "dw/t"}, {"after": "hr/layoffs"}],
)
def test_only_an_admin_names_tables_or_another_sites_work(server, keys):
    assert "Only an admin" in refusal(server, MANAGER, Key("task", "fin/payroll"), **keys)


def test_no_answer_tells_a_manager_what_another_site_has(server):
    key = Key("task", "fin/tied")
    assert read_document(server.backend, MANAGER, key)[0]["after"] == [HIDDEN]
    guesses = ([HIDDEN, "hr/layoffs"], [HIDDEN, "hr/nothing"], ["hr/layoffs"], [])
    assert len({refusal(server, MANAGER, key, after=it) for it in guesses}) == 1
    assert "layoffs" not in str(change(server, MANAGER, key, after=[HIDDEN, "payroll"]))
    assert stored(server, key)["after"] == ["hr/layoffs", "payroll"]


@pytest.mark.parametrize(
    "keys", [{"reads": ["dw/a"]}, {"writes": ["dw/b"]}, {"after": "hr/layoffs"}]
)
def test_what_an_admin_has_tied_is_not_lent_to_other_work(server, keys):
    key = add(server, "task", f"fin/with {next(iter(keys))}", **ORDERS, **keys)
    assert "only an admin may change what it does" in refusal(server, MANAGER, key, **SALARIES)
    before = stored(server, key)
    change(server, MANAGER, key, when="all_loaded", max_age="2d")
    assert stored(server, key) == before | {"when": "all_loaded", "max_age": "2d"}
    copy = read_document(server.backend, ADMIN, key)[0]
    with pytest.raises(KeyForbidden):
        save_document(server.backend, MANAGER, Key("task", "fin/copy"), copy, None)


def test_a_members_work_runs_only_after_their_own(server, ann):
    key = add(server, "task", "fin/mine", **ORDERS, owner="ann")
    for name in ("payroll", "payrol"):
        message = refusal(server, ann, key, ConfigError, after=name)
        assert message.endswith(f'"{name}". A member\'s work runs only after their own.')
    change(server, ann, key, after="anns", when="any_loaded", settle="5m")
    assert "Only a manager" in refusal(server, ann, key, max_age="1s")


def test_a_member_puts_on_loads_only_the_content_that_they_could_schedule(server, ann):
    key = add(server, "task", "fin/given", **SALARIES, owner="ann")
    chain = add(server, "chain", "fin/around", steps=["given"], owner="ann")
    for each in (key, chain):
        assert "must own its content" in refusal(server, ann, each, when="any_loaded", after="anns")
    change(server, ann, key, when="scheduled")


def test_a_manager_hears_no_name_of_the_other_sites_work_that_follows_theirs(server):
    key = add(server, "task", "fin/first", **command_task())
    follower = add(server, "task", "hr/secret", **command_task(after="fin/first", writes="dw/hush"))
    add(server, "task", "fin/last", **command_task(reads="dw/hush"))
    assert refusal(server, MANAGER, key, ConfigError, after="last") == (
        "after: this makes a cycle, which passes through someone else's work. Ask an admin."
    )
    assert "hr/secret" in refusal(server, ADMIN, key, ConfigError, after="last")
    with pytest.raises(ConfigError) as caught:
        delete_document(server.backend, MANAGER, key)
    assert str(caught.value) == "someone else's task depends on this. Ask an admin."
    assert [it.name for it in rename(server.backend, MANAGER, key, "1st")] == ["fin/1st"]
    assert stored(server, follower)["after"] == ["fin/1st"]


def test_a_sites_default_is_confirmed_with_the_work_that_it_changes(server, ann):
    add(server, "task", "ops/load", **command_task())
    add(server, "task", "ops/timed", **command_task(after="load", schedule="night"))
    add(server, "task", "ops/untimed", **command_task(after="load"))
    add(server, "task", "ops/own", **command_task(after="load", when="scheduled"))
    add(server, "task", "ops/unread", **ORDERS)
    manager = server.as_user("olga", ops="manager")
    asked = submit(manager, "/sites/ops", {"when": "any_loaded"})
    assert effects_shown(asked) == [
        "In ops, 2 tasks will then wait for a load of any of the inputs: ops/timed, ops/untimed. "
        "Loads will start 1 task with no schedule: ops/untimed. No input is known yet for 1 task "
        "of ops, which will wait for loads once Tableau has listed some: ops/unread."
    ]
    confirm(manager, asked)
    assert stored(server, Key("site", "ops")) == {"when": "any_loaded"}
    assert effects_shown(submit(manager, "/sites/ops", {"when": "scheduled"})) == [
        "In ops, 2 tasks will no longer wait for loads. With no schedule, 1 task will then run "
        "only when asked: ops/untimed."
    ]
    with pytest.raises(Forbidden):
        save_document(server.backend, ann, Key("site", "fin"), {"when": "any_loaded"}, "1")


def test_applying_points_out_a_when_that_does_nothing(server):
    file = site_file("idle", {"a": command_task(when="any_loaded")})
    entries = server.request("POST", "/setup?explain=true", content=file).json()
    [warning] = [it for it in entries if it["action"] == "warn"]
    assert warning["text"].startswith("idle/a has no inputs")


def test_the_form_switches_between_listed_tables_and_dbts(server, admin):
    key, page = add(server, "task", "fin/build", **command_task()), "/tasks/fin/build/edit"
    dbt = {"writes_from": "dbt", "writes.dbt": "target", "writes.source": "dw"}
    submit(admin, page, {"writes.table": ["dw/b", "dw/a"], "watches": "dw/c"})
    assert stored(server, key) == command_task(writes=["dw/a", "dw/b"], watches="dw/c")
    dbt |= {"watches": ""}
    refused = submit(admin, page, dbt | {"writes.source": "erp"})
    assert EditorForm(refused.text).invalid == {"writes.source"}
    submit(admin, page, dbt)
    assert stored(server, key)["writes"] == {"dbt": "target", "source": "dw"}
    submit(admin, page, {"writes_from": "list", "watches": ""})
    assert stored(server, key) == command_task()


def test_a_managers_form_keeps_what_only_an_admin_sets(server, manager):
    keys = {"writes": {"dbt": "target", "source": "dw"}, "reads": ["dw/r"]}
    key = add(server, "task", "fin/kept", **command_task(after=["hr/layoffs"], **keys))
    before, page = stored(server, key), "/tasks/fin/kept/edit"
    assert all("layoffs" not in manager.get(it).text for it in (page, "/tasks/fin/kept"))
    submit(manager, page, {"when": "all_loaded", "settle": "5m", "writes_from": "list"})
    assert stored(server, key) == before | {"when": "all_loaded", "settle": "5m"}


def test_the_form_warns_of_a_task_that_nothing_would_start(server, admin):
    on_loads = command_task(reads=["dw/a"], when="any_loaded")
    add(server, "task", "fin/untimed", **on_loads)
    add(server, "task", "fin/timed", **on_loads, schedule="night")
    [effect] = effects_shown(submit(admin, "/tasks/fin/untimed/edit", {"when": "scheduled"}))
    assert "only when asked" in effect and effect.endswith(": fin/untimed.")
    submit(admin, "/tasks/fin/timed/edit", {"when": "scheduled"})
    assert stored(server, Key("task", "fin/timed"))["when"] == "scheduled"


def test_watch_only_warns_of_work_that_runs_on_loads(server):
    key = Key("environment", "prod")

    def effect_of(body):
        current = server.backend.snapshots.definitions().documents
        [effect] = large_effects(server.backend, ADMIN, plan_edit(current, {key: body}))
        return effect.text

    body = stored(server, key)
    for stopping in ({"watch_only": True}, {"enabled": False}):
        assert "fin/tied" in effect_of(body | stopping).partition("Loads no longer start")[2]
    change(server, ADMIN, key, watch_only=True)
    try:
        assert "fin/tied" in effect_of(body).partition("on loads from now on")[2]
    finally:
        change(server, ADMIN, key, watch_only=False)
