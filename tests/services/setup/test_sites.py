"""What goes with a deleted site, and what a new site of its name does not get."""

import json
from dataclasses import replace

import pytest

from slotwise.store.accounts.users import Membership, User, find_user, save_user
from tests.support.server import LOCAL, command_task, in_process

LIMITS = {"default": {"daily_hours": 9}}


def setup(*sites, **limits):
    environments = {"etl": LOCAL["etl"] | {"limits": LIMITS | {"sites": limits}}}
    return json.dumps({"environments": environments, "sites": {site: {} for site in sites}})


@pytest.fixture
def server(tmp_path, database):
    with in_process(tmp_path / "home", database.url.render_as_string(False)) as server:
        server.apply(setup("fin", "hr", fin={"daily_hours": 2}))
        server.admin = server.as_user("root", admin=True, fin="member")
        yield server


def delete_by_page(server):
    assert server.admin.post("/admin/sites/fin/delete").status_code == 303


def delete_by_api(server):
    server.request("DELETE", "/sites/fin").raise_for_status()


def delete_by_pruning(server):
    server.apply(setup("hr"), prune=True)


def user(server, name):
    with server.backend.database.read() as connection:
        return find_user(connection, name)


def save(server, account):
    with server.backend.database.write() as transaction:
        save_user(transaction, account)


def entries(server, **wanted):
    return [(it["action"], it["subject"]) for it in reversed(server.get("/audit", **wanted))]


@pytest.mark.parametrize("delete", [delete_by_page, delete_by_api, delete_by_pruning])
def test_a_sites_roles_clients_limits_and_pause_go_with_it(server, delete):
    ann = server.as_user("ann", fin="manager", hr="viewer")
    bob = server.as_user("bob", hr="manager")
    memberships = tuple(Membership(site, site, "id", "Creator", 0.0) for site in ("fin", "hr"))
    save(server, User("tab", tableau_url="https://tableau.example.com", memberships=memberships))
    only = server.as_client("only", "manager", ("fin",))
    both = server.as_client("both", "viewer", ("fin", "hr"))
    server.post("/pause", scope="site", names=["fin"])

    delete(server)

    assert user(server, "ann").grants == {"hr": "viewer"}
    assert user(server, "tab").memberships == memberships[1:]
    assert only.request("GET", "/me").status_code == 401
    assert both.get("/me")["roles"] == {"hr": "viewer"}
    assert server.get("/environments/etl")["limits"] == LIMITS
    assert [it.get("/account").status_code for it in (ann, bob, server.admin)] == [303, 200, 200]
    assert {
        *(("revoke_role", name) for name in ("ann", "root", "tab", "both")),
        ("revoke_client", "only"),
        ("delete_site", "fin"),
    } <= set(entries(server, site="fin"))
    server.apply(setup("fin"), overwrite=True)
    assert "Pause the site" in server.admin.get("/sites/fin").text


def test_a_dry_run_and_a_refused_deletion_take_nothing(server):
    server.request("DELETE", "/sites/fin", params={"dry_run": True}).raise_for_status()
    server.request("PUT", "/tasks/fin/load", json=command_task()).raise_for_status()
    assert server.request("DELETE", "/sites/fin").status_code == 422
    assert user(server, "root").grants == {"fin": "member"}
    assert "fin" in server.get("/environments/etl")["limits"]["sites"]


def test_a_dry_run_that_prunes_a_site_says_who_loses_a_role(server):
    server.as_user("bob", hr="manager")
    server.as_client("nightly", "manager", ("fin",))
    entries = server.apply(setup("hr"), prune=True, dry_run=True, explain=True)
    assert [it["text"] for it in entries if it["action"] == "warn"] == [
        "These lose their role in fin, which is deleted: nightly, root."
    ]


def test_roles_that_a_deleted_site_left_behind_do_not_pass_to_a_new_one(server):
    delete_by_api(server)
    save(server, replace(user(server, "root"), grants={"fin": "manager", "ops": "manager"}))
    left = server.as_client("left", "manager", ("fin",))
    assert "left, root" in server.admin.get("/admin/sites").text
    chain = {"steps": ["load"]}
    assert left.request("PUT", "/chains/fin/all", json=chain).status_code == 404

    server.apply(setup("fin", "ops"), overwrite=True)

    assert user(server, "root").grants == {"ops": "manager"}  # no ops was ever deleted
    assert left.request("GET", "/me").status_code == 401


def test_a_new_sites_people_do_not_see_the_runs_of_the_deleted_one(server):
    def run_a_task():
        server.request("PUT", "/tasks/fin/load", json=command_task(owner="ann")).raise_for_status()
        [run] = server.post("/runs", names=["fin/load"])
        return server.result(run)["run_id"]

    old = run_a_task()
    delete_by_pruning(server)
    new = run_a_task()

    assert [it["id"] for it in server.get("/runs", site="fin")] == [new, old]
    for name, role in (("max", "manager"), ("ann", "member")):
        api, pages = server.as_client(name, role, ("fin",)), server.as_user(name, fin=role)
        assert [it["id"] for it in api.get("/runs")] == [new]
        assert [api.request("GET", f"/runs/{it}/logs").status_code for it in (old, new)] == [
            404,
            200,
        ]
        assert [pages.get(f"/runs/{it}").status_code for it in (old, new)] == [404, 200]


def test_the_audit_log_of_a_site_has_its_changes_of_access(server):
    server.apply(setup("Finn", "ops"))
    since = len(entries(server, site="fin"))
    server.post("/users", name="ann", roles={"fin": "member", "hr": "viewer"})
    server.post("/users", name="bob", roles={"Finn": "member", "hr": "viewer"})
    server.post("/users/bob/grant", role="manager", site="fin")
    server.post("/users/bob/revoke", site="fin")
    server.post("/users/ann/grant", role="manager", site="ops")
    server.post("/clients", name="airflow", role="viewer", sites=["fin", "hr"])
    for path in ("/clients/airflow", "/users/ann", "/users/bob"):
        server.request("DELETE", path).raise_for_status()

    assert entries(server, site="fin")[since:] == [
        ("add_user", "ann"),
        ("grant_role", "bob"),
        ("revoke_role", "bob"),
        ("add_client", "airflow"),
        ("revoke_client", "airflow"),
        ("remove_user", "ann"),
    ]
    assert entries(server, site="FIN") == []
    [last] = server.get("/audit", site="fin", limit=1)
    assert (last["site"], last["sites"]) == (None, ["fin", "hr", "ops"])
    assert entries(server, site="fin", before=last["id"], limit=1) == [("revoke_client", "airflow")]
    assert "airflow" in server.admin.get("/admin/audit?site=fin").text


def test_the_audit_log_of_a_site_has_the_changes_of_its_limits(server):
    def changes(site):
        return [it["detail"] for it in server.get("/audit", site=site, action="change_environment")]

    server.apply(setup(fin={"daily_hours": 3}))
    server.apply(setup(fin={"daily_hours": 3}).replace('"daily_hours": 9', '"daily_hours": 8'))
    assert changes("fin") == ["limits.sites.fin.daily_hours: 2 -> 3"]
    assert changes("hr") == ["limits.default.daily_hours: 9 -> 8"]
