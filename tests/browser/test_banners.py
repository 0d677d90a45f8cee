import pytest
from playwright.sync_api import expect

from slotwise.services.operations import alerts
from slotwise.web import rendering
from tests.support.browser import watched_page
from tests.support.server import command_task, in_process, site_file

pytestmark = pytest.mark.slow

HEIGHT = 640


def test_a_serious_banner_stays_in_view_and_covers_neither_a_phone_nor_the_focus(
    tmp_path, browser, monkeypatch
):
    phone = {"width": 360, "height": HEIGHT}
    with in_process(tmp_path / "home") as server, watched_page(browser, viewport=phone) as page:
        server.apply(site_file("fin", {"load": command_task()}))
        page.context.add_cookies([server.as_user("root", admin=True).cookie])
        stalled = alerts.Alerts(stall_reason="A long cause. " * 60)
        monkeypatch.setattr(rendering, "current_alerts", lambda *_: stalled)
        page.goto(server.folder.read("url") + "/tasks/fin/load/edit#f-priority")

        expect(page.get_by_text("Work is held up.")).to_be_in_viewport(ratio=1)
        banners = page.locator(".banners").bounding_box()
        assert page.evaluate("scrollY") > HEIGHT / 2
        assert (banners["y"], banners["height"]) == (0, HEIGHT / 5)
        for _ in range(5):
            assert page.locator(":focus").bounding_box()["y"] >= banners["height"]
            page.keyboard.press("Shift+Tab")
