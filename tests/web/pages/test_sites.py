import html
import json
import re

import pytest

from tests.support.server import LOCAL, command_task, in_process


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("sites") / "home") as server:
        limits = {"default": "none", "sites": {"old": {"daily_hours": 1}}}
        sites = {"fin": {"tasks": {"load": command_task()}}, "hr": {}, "old": {}}
        environments = {"etl": LOCAL["etl"] | {"limits": limits}}
        server.apply(json.dumps({"environments": environments, "sites": sites}))
        yield server


@pytest.fixture(scope="module")
def admin(server):
    return server.as_user("root", admin=True)


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.text)).split())


def test_an_admin_adds_a_site_and_is_offered_its_first_task(admin):
    page = admin.post("/admin/sites", data={"name": " Zürich "}, follow_redirects=True)
    assert "Added Zürich." in words(page)
    assert 'href="/tasks/new?site=Z%C3%BCrich"' in page.text


@pytest.mark.parametrize(
    ("name", "told"),
    [("FIN", 'differs from the site "fin"'), ("fin", "is taken"), ("a/b", "/"), ("", "empty")],
)
def test_a_refused_name_is_shown_beside_its_field(admin, name, told):
    page = admin.post("/admin/sites", data={"name": name})
    assert page.status_code in (409, 422)
    assert told in html.unescape(re.search('id="f-name-error".*', page.text)[0].split("<span>")[1])


def test_the_api_adds_a_site_with_its_first_task_but_no_twin(server):
    twin = server.request("PUT", "/tasks/Fin/load", json=command_task())
    assert twin.status_code == 422
    assert 'the site "fin"' in twin.json()["error"]["message"]
    added = server.request("PUT", "/tasks/ops/load", json=command_task()).json()
    assert [it["name"] for it in added] == ["ops", "ops/load"]


def test_the_page_says_first_what_goes_with_a_site(server, admin):
    server.as_user("ann", old="member")
    server.as_client("only", "viewer", ("old",))
    server.as_client("both", "viewer", ("hr", "old"))
    told = words(admin.get("/admin/sites/old/delete"))
    for part in ("role in it ann", "revoked only", "other sites both", "limits, in etl"):
        assert part in told
    told = words(admin.post("/admin/sites/fin/delete"))
    assert "Delete its tasks first" in told
    assert "Delete fin" not in told


def test_the_audit_log_shows_a_filter_by_a_site_that_is_gone(admin):
    page = admin.get("/admin/audit?site=gone")
    assert '<option value="gone" selected>' in page.text
    assert '<a href="/runs">Runs</a>' in page.text


def menu(page):
    return page.text.partition('id="site-menu"')[2].partition("</details>")[0]


def link_to(page, label):
    return html.unescape(re.search(f'href="([^"]*)"[^>]*>{label}</a>', menu(page))[1])


@pytest.mark.parametrize(
    ("here", "label", "there"),
    [
        (
            "/runs?status=failed&status=lost&before=9",
            "hr",
            "/runs?site=hr&status=failed&status=lost",
        ),
        ("/runs?site=fin&name=fin/load&kind=flow", "hr", "/runs?site=hr&kind=flow"),
        ("/runs?site=fin&name=fin/load", "All sites", "/runs?name=fin%2Fload"),
        ("/runs?site=fin&task=fin/load", "hr", "/runs?site=hr"),
        ("/tasks?site=fin&search=fin/load", "hr", "/tasks?site=hr"),
        ("/runs?site=fin&name=Sales/Orders", "hr", "/runs?site=hr&name=Sales%2FOrders"),
        ("/runs?name=*/load", "hr", "/runs?site=hr&name=%2A%2Fload"),
        ("/chains?search=x&after=fin/a", "hr", "/chains?site=hr&search=x"),
        ("/?hours=6", "hr", "/?site=hr&hours=6"),
        ("/runs?self=1&path=2", "hr", "/runs?site=hr&self=1&path=2"),
        ("/forecast", "hr", "/forecast?site=hr"),
        ("/admin/audit?actor=root&before=5", "hr", "/admin/audit?site=hr&actor=root"),
        ("/tasks/new?site=fin&kind=command", "hr", "/tasks/new?site=hr&kind=command"),
        ("/tasks/fin/load", "hr", "/tasks?site=hr"),
        ("/sites/fin?site=fin", "hr", "/sites/hr?site=hr"),
        ("/sites/fin?site=fin", "All sites", "/admin/sites"),
        ("/admin/sites/old/delete", "hr", "/admin/sites?site=hr"),
    ],
)
def test_choosing_a_site_keeps_the_page_and_the_filters_that_still_apply(admin, here, label, there):
    assert link_to(admin.get(here), label) == there
    assert admin.get(there).status_code == 200


def test_choosing_a_site_leads_to_no_page_that_is_refused(server, admin):
    max = server.as_user("max", fin="manager", hr="viewer")
    assert link_to(max.get("/tasks/new"), "hr") == "/tasks?site=hr"
    assert link_to(max.get("/sites/fin"), "hr") == "/?site=hr"
    refused = admin.post("/admin/users/max/grant", data={"role": "member"})
    assert link_to(refused, "hr") == "/admin/users?site=hr"


def test_the_search_among_many_sites_keeps_the_filters(server):
    busy = server.as_user("busy", **{f"site{n}": "viewer" for n in range(13)})
    form = menu(busy.get("/runs?status=failed&status=lost&before=9"))
    assert 'action="/runs"' in form
    hidden = re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', form)
    assert hidden == [("status", "failed"), ("status", "lost")]
