"""The pages in Chromium, over real TLS and under a path prefix."""

import html
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from slotwise.server.settings import PublicUrl
from tests.access.forms import PASSWORD, add_user
from tests.support.browser import watched_page
from tests.support.server import command_task, in_process, site_file
from tests.support.tls import tls_proxy

pytestmark = pytest.mark.slow

PREFIX = "/tools/slotwise"
SITE, TASK = "r&d #1", "50% <b> \\ é"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with tls_proxy() as proxy:
        public = PublicUrl.parse(proxy.url + PREFIX)
        with in_process(tmp_path_factory.mktemp("home"), public_url=public) as server:
            proxy.target_port = urlsplit(server.folder.read("url")).port
            server.origin = proxy.url
            server.apply(
                site_file(SITE, {TASK: command_task("echo hi")}, chains={"c": {"steps": [TASK]}})
            )
            server.result(*server.post("/runs", names=[f"{SITE}/c"]))
            yield server


def test_someone_signs_in_edits_watches_and_signs_out(server, browser):
    add_user(server, "ann", admin=True)
    with watched_page(browser, ignore_https_errors=True, timezone_id="Asia/Tokyo") as page:
        page.goto(f"{server.origin}{PREFIX}/schedules/new")
        page.get_by_label("Name").fill("ann")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.locator("#preview")).to_contain_text("Asia/Tokyo")
        page.get_by_label("Name").fill("dawn")
        page.keyboard.press("Enter")
        expect(page.locator(".flash")).to_have_text("Created dawn.")

        page.get_by_role("link", name="Tasks", exact=True).click()
        expect(page.locator(".flash")).to_have_count(0)
        page.get_by_role("link", name=TASK).click()
        page.get_by_role("button", name="Run now").click()
        expect(page.locator("#recent .badge")).to_have_text(["succeeded", "succeeded"])

        page.goto(server.origin + PREFIX)
        expect(page.locator("html")).to_have_attribute("data-zone", "Asia/Tokyo")
        expect(page.locator("#forecast")).to_contain_text("Nothing is due")
        assert {it["path"] for it in page.context.cookies()} == {PREFIX}
        page.locator("#user-menu summary").click()
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url(f"{server.origin}{PREFIX}/sign-in")


@pytest.mark.parametrize("role", ["admin", "manager", "viewer"])
def test_every_link_has_the_prefix_and_leads_to_a_page(server, role):
    user = (
        server.as_user(role, admin=True)
        if role == "admin"
        else server.as_user(role, **{SITE: role})
    )
    root = server.folder.read("url").removesuffix(PREFIX)
    waiting, seen = [f"{PREFIX}/"], set()
    while waiting:
        link = waiting.pop()
        shape = link.partition("?")[0], *sorted(re.findall(r"[?&](\w+)=", link))
        if shape in seen:
            continue
        seen.add(shape)
        page = user.get(root + link, follow_redirects=True)
        assert page.status_code == 200, link
        if "html" in page.headers["content-type"]:
            found = re.findall(
                r' (href|src|hx-get|action|hx-post|data-choices)="([^"#]+)', page.text
            )
            assert all(to.startswith(f"{PREFIX}/") for _, to in found), link
            waiting += [html.unescape(to) for how, to in found if how in ("href", "src", "hx-get")]
    assert len(seen) > 25
