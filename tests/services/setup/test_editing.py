from concurrent.futures import ThreadPoolExecutor

import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.keys import Key
from slotwise.core.model.refusals import NotFound, Outdated, Unavailable
from slotwise.services.access import Caller, Forbidden, Role
from slotwise.services.operations import controls
from slotwise.services.setup import schedules
from slotwise.services.setup.edit_rules import HIDDEN, KeyForbidden, may_set
from slotwise.services.setup.editing import NameTaken, delete_document, read_document, save_document
from slotwise.services.tableau import content
from tests.support.editing import ADMIN, add, change, editable_server, stored
from tests.support.server import command_task

MANAGER = Caller("max", roles={"fin": Role.MANAGER})
VIEWER = Caller("vi", roles={"fin": Role.VIEWER})
ORDERS = {"environment": "prod", "datasource": "Sales/Orders"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with editable_server(tmp_path_factory.mktemp("editing")) as server:
        add(server, "task", "fin/payroll", **command_task(owner="bob"))
        add(server, "task", "fin/anns", **ORDERS, owner="ann")
        add(server, "task", "fin/script", **command_task(env={"PIN": "4711"}, owner="ann"))
        yield server


@pytest.fixture
def ann(server):
    return Caller("ann", roles={"fin": Role.MEMBER}, tableau_ids={("prod", "fin"): server.ann.id})


def create(server, caller, name, body, section="task"):
    save_document(server.backend, caller, Key(section, name), body, None)
    return stored(server, Key(section, name))


def test_only_an_edit_of_the_same_document_outdates_a_version(server):
    key = add(server, "task", "fin/shared", **command_task())
    body, version = read_document(server.backend, ADMIN, key)
    add(server, "task", "fin/unrelated", **command_task())
    save_document(server.backend, ADMIN, key, body | {"retries": 1}, version)
    with pytest.raises(Outdated):
        save_document(server.backend, ADMIN, key, body | {"retries": 2}, version)
    with pytest.raises(Outdated):
        delete_document(server.backend, ADMIN, key, version)
    assert stored(server, key)["retries"] == 1


def test_of_several_who_save_one_version_at_once_one_wins(server):
    key = add(server, "task", "fin/raced", **command_task())
    body, version = read_document(server.backend, ADMIN, key)
    with ThreadPoolExecutor(4) as threads:
        saves = {
            n: threads.submit(
                save_document, server.backend, ADMIN, key, body | {"retries": n}, version
            )
            for n in range(1, 5)
        }
    winners = [n for n, save in saves.items() if not isinstance(save.exception(), Outdated)]
    assert winners == [stored(server, key)["retries"]]


def test_creating_refuses_the_name_of_a_task_or_a_chain(server):
    with pytest.raises(NameTaken):
        create(server, ADMIN, "fin/payroll", command_task())
    with pytest.raises(NameTaken):
        create(server, ADMIN, "fin/payroll", {"steps": ["anns"]}, "chain")


def test_a_dry_run_lists_the_changes_and_makes_none(server):
    key = Key("task", "fresh/first")
    changes = save_document(server.backend, ADMIN, key, command_task(), None, dry_run=True)
    assert [(it.action, it.name) for it in changes] == [("add", "fresh"), ("add", "fresh/first")]
    with pytest.raises(NotFound):
        stored(server, key)


def test_no_task_is_created_while_switched_off(server):
    controls.set_switch(server.backend, ADMIN, off=True)
    try:
        with pytest.raises(Unavailable):
            create(server, ADMIN, "fin/while off", command_task())
    finally:
        controls.set_switch(server.backend, ADMIN, off=False)


def test_a_manager_reschedules_a_command_without_seeing_or_losing_its_variables(server):
    key = add(server, "task", "fin/tuned", **command_task(env={"PIN": "4711"}))
    assert read_document(server.backend, MANAGER, key)[0]["env"] == {"PIN": HIDDEN}
    change(server, MANAGER, key, priority=5, schedule="night")
    assert stored(server, key) == command_task(env={"PIN": "4711"}, priority=5, schedule="night")
    assert "4711" not in str(delete_document(server.backend, MANAGER, key))


@pytest.mark.parametrize(
    "changes",
    [
        {"command": "id"},
        {"cwd": "/"},
        {"environment": "other"},
        {"env": None},
        {"env": {"PIN": "4711"}},  # a right guess gets the same answer as a wrong one
        {"env": {"PIN": HIDDEN, "PATH": "/mine"}},
        {"command": None, "env": None, **ORDERS},
    ],
)
def test_only_an_admin_changes_what_a_command_executes_or_where(server, ann, changes):
    for caller in (MANAGER, ann):
        with pytest.raises(Forbidden):
            change(server, caller, Key("task", "fin/script"), **changes)


def test_only_an_admin_makes_a_command(server):
    with pytest.raises(Forbidden):
        create(server, MANAGER, "fin/mine", command_task())
    with pytest.raises(Forbidden):
        change(server, MANAGER, Key("task", "fin/anns"), datasource=None, **command_task())


def test_a_key_or_a_kind_that_the_rules_do_not_know_is_for_admins():
    assert not may_set(MANAGER, "fin", "datasource", "run_as")
    assert not may_set(MANAGER, "fin", "notebook", "environment")


@pytest.mark.parametrize(
    "key", [Key("environment", "etl"), Key("schedule", "night"), Key("settings", "")]
)
def test_only_an_admin_changes_what_all_sites_share(server, key):
    body, version = read_document(server.backend, ADMIN, key)
    for each in (version, None):
        with pytest.raises(Forbidden):
            save_document(server.backend, MANAGER, key, body, each)
    with pytest.raises(Forbidden):
        delete_document(server.backend, MANAGER, key)


def test_a_manager_sets_only_e_mail_addresses(server, ann):
    site = Key("site", "fin")
    change(server, MANAGER, site, notify=["bi@example.com"])
    assert stored(server, site) == {"notify": ["bi@example.com"]}
    with pytest.raises(Forbidden):
        change(server, MANAGER, site, notify=["chat"])
    with pytest.raises(Forbidden):
        change(server, ann, site, notify=["ann@example.com"])
    with pytest.raises(Forbidden):
        delete_document(server.backend, MANAGER, site)


def test_a_member_schedules_their_own_content_and_owns_the_task(server, ann):
    body = ORDERS | {"schedule": "night"}
    assert create(server, ann, "fin/orders", body) == body | {"owner": "ann"}


@pytest.mark.parametrize(
    "changes",
    [
        {"priority": 1},
        {"ready_by": "07:00"},
        {"owner": "bob"},
        {"datasource": "Board/Salaries"},
    ],
)
def test_what_a_member_cannot_set_in_a_new_task_or_their_own(server, ann, changes):
    with pytest.raises(Forbidden):
        change(server, ann, Key("task", "fin/anns"), **changes)
    with pytest.raises(Forbidden):
        create(server, ann, "fin/refused", ORDERS | changes)


def test_a_member_cannot_leave_a_task_without_an_owner(server, ann):
    assert create(server, ann, "fin/unowned", ORDERS | {"owner": None})["owner"] == "ann"
    with pytest.raises(Forbidden):
        change(server, ann, Key("task", "fin/unowned"), owner=None)


def test_a_member_leaves_a_managers_priority_alone_and_changes_the_rest(server, ann):
    key = add(server, "task", "fin/urgent", **ORDERS, owner="ann", priority=5)
    change(server, ann, key, retries=2)
    assert stored(server, key) == ORDERS | {"owner": "ann", "priority": 5, "retries": 2}


@pytest.mark.parametrize("path", ["Board/Salaries", "Board/Salarie"])
def test_a_member_gets_one_answer_for_missing_content_and_for_that_of_others(server, ann, path):
    with pytest.raises(Forbidden) as refusal:
        create(server, ann, "fin/peek", ORDERS | {"datasource": path})
    assert str(refusal.value) == f'You own no data source "{path}" in Tableau.'


def test_a_member_cannot_schedule_a_task_of_theirs_on_content_that_is_not(server, ann):
    add(server, "schedule", "at-dawn", daily="05:00")
    key = add(server, "task", "fin/lent", **ORDERS | {"datasource": "Board/Salaries"}, owner="ann")
    with pytest.raises(KeyForbidden, match="You own no data source") as refusal:
        change(server, ann, key, schedule="at-dawn")
    assert refusal.value.key == "schedule"


def test_a_chain_does_not_let_a_member_schedule_content_that_is_not_theirs(server, ann):
    add(server, "task", "fin/loan", **ORDERS | {"datasource": "Board/Salaries"}, owner="ann")
    add(server, "chain", "fin/by-hand", steps=["loan"], owner="ann")
    create(server, ann, "fin/own", {"steps": ["anns", "script"], "schedule": "night"}, "chain")
    for name, changes, field in (
        ("fin/by-hand", {"schedule": "night"}, "schedule"),
        ("fin/own", {"steps": ["anns", "loan"]}, "steps"),
    ):
        with pytest.raises(KeyForbidden, match="To schedule loan, you must own") as refusal:
            change(server, ann, Key("chain", name), **changes)
        assert refusal.value.key == field

    change(server, MANAGER, Key("chain", "fin/by-hand"), schedule="night")
    assert change(server, ann, Key("chain", "fin/by-hand"), steps=["loan", "anns"])


def test_content_is_refused_when_its_owner_cannot_be_checked(server, ann):
    with pytest.raises(Forbidden):
        create(server, Caller("ann", roles=ann.roles), "fin/unchecked", ORDERS)
    server.tableau.go_down()
    try:
        with pytest.raises(Unavailable):
            create(server, ann, "fin/unchecked", ORDERS)
    finally:
        server.tableau.come_back()


def test_others_tasks_are_hidden_from_members_and_read_only_to_viewers(server, ann):
    key = Key("task", "fin/payroll")
    body, version = read_document(server.backend, VIEWER, key)
    with pytest.raises(Forbidden):
        save_document(server.backend, VIEWER, key, body, version)
    for caller in (ann, Caller("bob", roles={"hr": Role.MANAGER})):
        with pytest.raises(NotFound):
            save_document(server.backend, caller, key, body | {"owner": caller.name}, version)
        with pytest.raises(NotFound):
            delete_document(server.backend, caller, key)


@pytest.mark.parametrize("step", ["payroll", "payrol"])
def test_a_member_chains_only_their_own_tasks_and_is_offered_no_other(server, ann, step):
    with pytest.raises(ConfigError) as refusal:
        create(server, ann, "fin/chained", {"steps": ["anns", step]}, "chain")
    assert str(refusal.value) == (
        f'steps[1]: you have no task "{step}". A member chains only their own tasks.'
    )


def test_a_member_may_keep_but_not_repeat_a_task_that_a_manager_put_in_their_chain(server, ann):
    key = add(server, "chain", "fin/given", steps=["payroll"], owner="ann")
    change(server, ann, key, steps=["payroll", "anns"])
    with pytest.raises(ConfigError):
        change(server, ann, key, steps=["payroll", "payroll"])


def test_a_task_in_use_is_kept_without_naming_the_hidden_chain(server, ann):
    key = add(server, "task", "fin/needed", **ORDERS, owner="ann")
    add(server, "chain", "fin/takeover", steps=["needed"])
    with pytest.raises(ConfigError, match="someone else's chain") as refusal:
        delete_document(server.backend, ann, key)
    assert "takeover" not in str(refusal.value)
    with pytest.raises(ConfigError, match="takeover"):
        delete_document(server.backend, MANAGER, key)


def test_content_is_listed_by_role_searched_and_fetched_once(server, ann):
    def paths(caller, search=""):
        listed = content.list_content(server.backend, caller, "prod", "fin", "datasource", search)
        return [item.path for item in listed.items]

    assert paths(MANAGER) == ["Board/Salaries", "Sales/Orders"]
    lists = server.tableau.counts["list_content"]
    assert paths(MANAGER, "sal BOARD") == ["Board/Salaries"]
    assert paths(ann) == ["Sales/Orders"]
    assert server.tableau.counts["list_content"] == lists
    with pytest.raises(Forbidden):
        paths(VIEWER)


def test_a_preview_counts_the_other_schedules_runs_in_its_own_zone(server):
    add(server, "schedule", "busy", daily=["09:00", "09:30"], timezone="UTC")
    for name in ("one", "two"):
        add(server, "task", f"hr/{name}", **command_task(schedule="busy"))
    wanted = {"daily": "18:15", "timezone": "Asia/Tokyo"}

    preview = schedules.preview_schedule(server.backend, ADMIN, wanted)
    assert {at % 86400 for at in preview.firings} == {9.25 * 3600}
    for day in preview.week:
        assert [hour for hour, it in enumerate(day.hours) if it.fires] == [18]
        assert (day.hours[18].runs, day.hours[19].runs) == (4, 0)
        assert day.hours[18].load > 0
    replacing = schedules.preview_schedule(server.backend, ADMIN, wanted, "busy")
    assert replacing.week[0].hours[18].runs == 0
