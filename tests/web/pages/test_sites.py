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
    told = words(admin.get("/admin/sites/fin/delete"))
    assert "Delete its tasks first" in told
    assert "Delete fin" not in told


def test_the_audit_log_shows_a_filter_by_a_site_that_is_gone(admin):
    assert '<option value="gone" selected>' in admin.get("/admin/audit?site=gone").text
