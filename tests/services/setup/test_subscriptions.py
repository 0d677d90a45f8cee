import json

import pytest

from slotwise.config.keys import Key
from slotwise.services.access import Caller, Forbidden, Role
from slotwise.services.setup.editing import save_document
from slotwise.standin import StandIn
from tests.support.editing import ADMIN, EditorForm, add, change, stored, submit
from tests.support.server import in_process
from tests.support.subscriptions import VIEW, SubscriptionSite, subscription

MANAGER = Caller("max", roles={"finance": Role.MANAGER})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("subscriptions")
    with StandIn() as tableau, in_process(folder / "home") as server:
        server.newsroom = SubscriptionSite(tableau, folder)
        environments = {"prod": server.newsroom.environment()}
        server.apply(json.dumps({"environments": environments, "sites": {"finance": {}}}))
        yield server


def member(server, name):
    ids = {("prod", "finance"): server.newsroom.users[name].id}
    return Caller(name, roles={"finance": Role.MEMBER}, tableau_ids=ids)


def create(server, caller, name, **keys):
    key, body = Key("task", f"finance/{name}"), {"environment": "prod", **subscription(**keys)}
    save_document(server.backend, caller, key, body, None)
    return stored(server, key)


def test_a_member_subscribes_people_only_to_a_workbook_that_they_own(server):
    ways = [{"view": VIEW}, {"view": server.newsroom.view.id}, {"workbook": "Finance/Board"}]
    for number, keys in enumerate(ways):
        assert create(server, member(server, "ann"), f"anns-{number}", **keys)["owner"] == "ann"
        with pytest.raises(Forbidden, match="own"):
            create(server, member(server, "bob"), "bobs", **keys)


def test_a_member_gets_one_answer_for_a_missing_view_and_for_that_of_another(server):
    messages = set()
    for view in (VIEW, "Finance/Board/Missing", "Finance/Nothing/Overview"):
        with pytest.raises(Forbidden) as refusal:
            create(server, member(server, "bob"), "bobs", view=view)
        messages.add(str(refusal.value).replace(view, "VIEW"))
    assert len(messages) == 1


def test_only_an_admin_decides_who_gets_the_service_accounts_rows(server):
    shared = subscription(to=["board@example.org"], render_as="service_account")
    key = add(server, "task", "finance/shared", environment="prod", owner="ann", **shared)
    widened = subscription(to=["ann@example.com"], render_as="service_account")
    for caller in (member(server, "ann"), MANAGER):
        with pytest.raises(Forbidden, match="Only an admin"):
            create(server, caller, "mine", render_as="service_account")
        with pytest.raises(Forbidden, match="Only an admin"):
            change(server, caller, key, **widened)
        assert change(server, caller, key, description=caller.name)
    assert change(server, ADMIN, key, **widened)


def test_the_form_makes_a_subscription_and_keeps_what_is_left_alone(server):
    admin, key = server.as_user("root", admin=True), Key("task", "finance/typed")
    typed = {
        "site": "finance",
        "name": "typed",
        "subscription.view": VIEW,
        "subscription.to.name": ["ann", "bob"],
        "subscription.format": ["image", "pdf"],
        "subscription.filters.name": ["City", "City"],
        "subscription.filters.value": ["Bonn, Köln", "Ulm"],
    }
    assert submit(admin, "/tasks/new?kind=subscription", typed).status_code == 303
    keys = {"to": ["ann", "bob"], "format": ["image", "pdf"]}
    keys["filters"] = {"City": ["Bonn, Köln", "Ulm"]}
    assert stored(server, key)["subscription"] == {"view": VIEW, **keys}
    assert "ann, bob" in admin.get("/tasks/finance/typed").text

    whole = {"shows": "workbook", "subscription.workbook": "Finance/Board"}
    assert submit(admin, "/tasks/finance/typed/edit", whole).status_code == 303
    assert stored(server, key)["subscription"] == {"workbook": "Finance/Board", **keys}
    assert submit(admin, "/tasks/finance/typed/edit").status_code == 303
    assert stored(server, key)["subscription"] == {"workbook": "Finance/Board", **keys}
    nobody = submit(admin, "/tasks/finance/typed/edit", {"subscription.to.name": [""]})
    assert nobody.status_code == 422


def test_the_environments_form_changes_what_renders_and_keeps_it_otherwise(server):
    admin, key = server.as_user("root", admin=True), Key("environment", "spare")
    add(server, "environment", "spare", **server.newsroom.environment(url="https://spare.invalid"))
    page, before = "/admin/environments/spare/edit", stored(server, key)
    assert submit(admin, page).status_code == 303
    assert stored(server, key) == before
    typed = {"render_with.password.user": "svc", "render_with.password": "SVC"}
    assert submit(admin, page, {"rendering": "password", **typed}).status_code == 303
    assert stored(server, key)["render_with"] == {"password": {"user": "svc", "secret_env": "SVC"}}
    assert submit(admin, page, {"rendering": "same"}).status_code == 303
    assert "render_with" not in stored(server, key)


def test_a_manager_chooses_between_a_view_and_a_workbook_in_the_form(server):
    manager, key = server.as_user("max", finance="manager"), Key("task", "finance/managed")
    new = "/tasks/new?kind=subscription"
    assert EditorForm(manager.get(new).text).values["shows"] == ["view"]
    typed = {"name": "managed", "subscription.view": VIEW, "subscription.to.name": ["ann"]}
    assert submit(manager, new, typed).status_code == 303
    assert stored(server, key)["subscription"] == {"view": VIEW, "to": ["ann"]}

    whole = {"shows": "workbook", "subscription.workbook": "Finance/Board"}
    assert submit(manager, "/tasks/finance/managed/edit", whole).status_code == 303
    assert stored(server, key)["subscription"] == {"workbook": "Finance/Board", "to": ["ann"]}
