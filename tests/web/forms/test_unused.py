"""The rule for unused content in the forms, and what they say before it takes effect."""

import pytest

from slotwise.config.keys import Key
from slotwise.config.planning import FieldChange
from slotwise.web.forms.labels import describe_field_change
from tests.support.editing import add, confirm, editable_server, effects_shown, stored, submit

FIN, PROD = Key("site", "fin"), Key("environment", "prod")
SITE_PAGE, PROD_PAGE = "/sites/fin", "/admin/environments/prod/edit"
RULE = {"after": "32d", "every": "never"}
TYPED = {"unused.after": "32 days", "unused.every": "Never"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with editable_server(tmp_path_factory.mktemp("unused")) as server:
        add(
            server, "task", "fin/orders", environment="prod", datasource="Sales/Orders", owner="ann"
        )
        add(server, "chain", "fin/morning", steps=["orders"], owner="ann")
        yield server


@pytest.fixture(scope="module")
def admin(server):
    return server.as_user("root", admin=True)


@pytest.fixture(scope="module")
def manager(server):
    return server.as_user("meg", fin="manager")


def test_an_environments_rule_is_confirmed_and_needs_both_halves(server, admin):
    half = submit(admin, PROD_PAGE, {"unused.after": "32d"})
    assert half.status_code == 422 and "cannot be left empty" in half.text
    asked = submit(admin, PROD_PAGE, TYPED)
    assert effects_shown(asked)[0].startswith("In prod, refreshes that nobody has used for 32d")
    assert "unused" not in stored(server, PROD)
    confirm(admin, asked)
    assert stored(server, PROD)["unused"] == RULE
    submit(admin, PROD_PAGE, dict.fromkeys(TYPED, ""))
    assert "unused" not in stored(server, PROD)


def test_only_an_admin_changes_a_sites_rule_and_a_managers_save_keeps_it(server, admin, manager):
    assert submit(admin, SITE_PAGE, {"unused": "own"}).status_code == 422
    assert submit(admin, SITE_PAGE, {"unused": "other"}).status_code == 422
    for number, (choice, value) in enumerate([("off", False), ("own", RULE), ("inherited", True)]):
        reply = submit(admin, SITE_PAGE, {"unused": choice, **TYPED})
        if choice == "own":
            confirm(admin, reply)
        address = f"bi{number}@example.com"
        submit(manager, SITE_PAGE, {"notify.address": address, "unused.after": "9d", "unused": "x"})
        assert stored(server, FIN) == {"notify": [address], "unused": value}


@pytest.mark.parametrize("key", [Key("task", "fin/orders"), Key("chain", "fin/morning")])
def test_a_manager_keeps_work_running_and_its_owners_save_leaves_that(server, manager, key):
    page, owner = f"/{key.section}s/{key.name}/edit", server.as_user("ann", fin="member")
    submit(manager, page, {"unused": "on"})
    submit(owner, page, {"description": "Mine"})
    assert stored(server, key).items() >= {"unused": False, "description": "Mine"}.items()
    submit(manager, page, {"unused": []})
    assert "unused" not in stored(server, key)


def test_an_edit_is_described_in_the_forms_words():
    site = describe_field_change("site", FieldChange("unused", False, None))
    assert site == "Rule for unused content: Slow nothing → not set"
    task = describe_field_change("task", FieldChange("unused", None, False))
    assert task == "Keep it running even if unused: No → Yes"
