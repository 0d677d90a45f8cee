import pytest
from playwright.sync_api import expect

from tests.support.past_days import imported_after_two_days
from tests.support.server import in_process

pytestmark = pytest.mark.slow


def test_an_admin_compares_and_looks_ahead(page, tmp_path):
    with in_process(tmp_path / "home") as server, imported_after_two_days(server, tmp_path):
        admin, url = server.as_user("root", admin=True), server.folder.read("url")
        page.context.add_cookies([admin.cookie])
        too_long = {"environment": "prod", "days": "29"}
        assert admin.post("/admin/handover/comparisons", data=too_long).status_code == 422

        page.goto(f"{url}/admin/handover")
        page.get_by_role("link", name="Compare with Tableau").click()
        page.get_by_role("button", name="Compare").click()
        expect(page.get_by_text("in 2 firings of 1 task")).to_be_visible(timeout=60_000)
        expect(page.get_by_role("row", name="finance/C")).to_contain_text("Tableau never ran it")
        expect(page.get_by_role("row", name="finance/B")).to_contain_text("0s → 10m")

        page.goto(f"{url}/forecast")
        expect(page.get_by_text("Tableau still fires 3 of")).to_be_visible()
        page.get_by_role("link", name="As if cut over").click()
        expect(page.get_by_text("3 runs")).to_be_visible()
