import json
import re

from slotwise.core.model.notices import Cause, Notice
from slotwise.messages import pacing
from slotwise.store.notifications.outbox import add_notices
from tests.access.forms import add_user, audited, is_signed_in
from tests.support.server import Api, command_task, in_process, site_file
from tests.support.waiting import eventually


def test_a_member_owns_by_name_or_by_address_in_any_case(tmp_path, database_url):
    with in_process(tmp_path / "home", database_url) as server:
        owners = {"a": "KIM", "b": "Kim@Example.com", "c": "kimberly", "d": "kim@example.org"}
        tasks = {f"task-{name}": command_task(owner=owner) for name, owner in owners.items()}
        server.apply(site_file("fin", tasks))
        server.post("/runs", names=["*"])
        kim = server.as_user("kim", email="kim@example.com", fin="member")
        for path in ("/runs", "/tasks"):
            assert set(re.findall(r"task-([a-d])\b", kim.get(path).text)) == {"a", "b"}


def test_a_change_of_role_signs_the_user_out_and_is_audited(server):
    for action, body in (("grant", {"role": "manager"}), ("revoke", {})):
        browser = server.as_user("ann", fin="member")
        changed = server.post(f"/users/ann/{action}", site="fin", **body)
        assert changed["roles"] == ({"fin": "manager"} if body else {})
        assert not is_signed_in(browser)
        assert audited(server, action) == [("command line", "ann")]


def test_the_last_admin_who_can_sign_in_goes_only_by_force(server):
    add_user(server, "root", admin=True)
    server.post("/users", name="invited", admin=True)
    assert server.request("DELETE", "/users/root").status_code == 409
    assert server.request("POST", "/users/root/revoke", json={}).status_code == 409
    assert server.as_user("root").post("/admin/users/root/remove").status_code == 409
    add_user(server, "deputy", admin=True)
    assert server.request("DELETE", "/users/root").status_code == 200
    assert server.request("DELETE", "/users/deputy?force=true").status_code == 200


def test_an_error_in_a_new_user_or_client_names_its_field(server):
    add_user(server, "ann", email="ann@example.com")
    server.post("/clients", name="dbt", role="admin")
    for path, body, field in (
        ("/users", {"name": "ANN"}, "name"),
        ("/users", {"name": "Ann@example.com"}, "name"),
        ("/users", {"name": "dbt"}, "name"),
        ("/users", {"name": "command line"}, "name"),
        ("/users", {"name": "ann\u200b"}, "name"),
        ("/users", {"name": "bob", "email": "ann@example.com"}, "email"),
        ("/users", {"name": "bob", "password": "aaaaaaaaaaaaaaaa"}, "password"),
        ("/users", {"name": "bob", "roles": {"fni": "member"}}, "site"),
        ("/users", {"name": "bob", "roles": {"fin": "admin"}}, "site"),
        ("/users", {"name": "bob", "tableau": True}, "tableau"),
        ("/clients", {"name": "ann", "role": "admin"}, "name"),
        ("/clients", {"name": "ci", "role": "viewer"}, "sites"),
        ("/clients", {"name": "ci", "role": "admin", "sites": ["fin"]}, "sites"),
        ("/clients", {"name": "ci", "role": "admin", "expires_at": "2001-01-01"}, "expires_at"),
        ("/clients", {"name": "ci", "role": "admin", "expires_at": "9999-12-31"}, "expires_at"),
    ):
        error = server.request("POST", path, json=body).json()["error"]
        assert [problem["field"] for problem in error["problems"]] == [field], body


def test_a_token_made_on_the_page_is_shown_once_and_works_until_it_is_revoked(server):
    admin, form = server.as_user("root", admin=True), {"name": "<b>dbt", "role": "member"}
    bad = admin.post("/admin/clients", data=form)
    assert bad.status_code == 422 and 'value="&lt;b&gt;dbt"' in bad.text
    page = admin.post("/admin/clients", data={**form, "sites": "fin", "lasts": "7d"})
    token = re.search(r'value="(slotwise_[\w-]+)"', page.text)[1]
    client = Api(server.folder.path, token)
    assert client.get("/me") == {"name": "<b>dbt", "admin": False, "roles": {"fin": "member"}}
    for path in ("/admin/clients", "/admin/audit"):
        text = admin.get(path).text
        assert token not in text and "<b>dbt" not in text and "&lt;b&gt;dbt" in text
    admin.post("/admin/clients/%3Cb%3Edbt/revoke")
    assert client.request("GET", "/me").status_code == 401
    assert server.request("DELETE", "/clients/command line").status_code == 409


def test_the_audit_log_is_filtered_and_paged(server):
    for name in ("a_1", "ab1", "a_2"):
        server.post("/users", name=name)
    [newest] = server.get("/audit", subject="A_", actor="Command Line", limit=1)
    [older] = server.get("/audit", subject="A_", before=newest["id"])
    assert (newest["subject"], older["subject"]) == ("a_2", "a_1")
    page = server.as_user("root", admin=True).get("/admin/audit?action=add+task&site=fin").text
    assert "fin/orders" in page and "ab1" not in page


def test_messages_find_owners_managers_and_admins_by_their_accounts(server, smtp, monkeypatch):
    monkeypatch.setattr(pacing, "QUIET_S", 0.05)
    server.as_user("bob", email="bob@example.com", fin="member")
    server.as_user("boss@example.com", fin="manager", hr="viewer")
    server.as_user("root", admin=True, email="root@example.com")
    server.apply(json.dumps({"notifications": {"mail": smtp.settings()}}))
    database = server.backend.database
    with database.write() as transaction:
        cases = [("fin/a", "BOB"), ("fin/b", "unknown"), ("hr/c", None)]
        notices = [
            Notice(Cause.FAILED, database.now(), "", "etl", name.partition("/")[0], name, 1, owner)
            for name, owner in cases
        ]
        add_notices(transaction, notices)
    eventually(lambda: len(smtp.mails) == 3)
    assert smtp.subjects("bob@example.com") == ["fin/a failed"]
    assert smtp.subjects("boss@example.com") == ["fin/b failed"]
    assert smtp.subjects("root@example.com") == ["hr/c failed"]
