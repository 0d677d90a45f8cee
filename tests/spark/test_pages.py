import pytest
from playwright.sync_api import expect

from slotwise.config.keys import Key
from tests.spark.cluster import SMALL, TIMEOUT_S, Gate
from tests.support.browser import HOW_TO_GET, chromium, chromium_path, watched_page
from tests.support.editing import stored
from tests.support.server import in_process


@pytest.mark.skipif(not chromium_path(), reason=HOW_TO_GET)
def test_a_cluster_and_a_task_are_made_and_followed_in_the_pages(cluster, tmp_path):
    gate = Gate(tmp_path, "print('loading', sys.argv[2])")
    with in_process(tmp_path / "home") as server, chromium() as it, watched_page(it) as page:

        def fill(path, button, boxes):
            page.goto(server.folder.read("url") + path)
            for label, text in boxes.items():
                page.get_by_label(label, exact=True).locator("visible=true").fill(text)
            page.screenshot(path=tmp_path / f"{button}.png", full_page=True)
            page.get_by_role("button", name=button).click()

        page.context.add_cookies([server.as_user("root", admin=True).cookie])
        addresses = {"REST server": cluster.url, "Web UI": cluster.ui_url}
        boxes = {"Name": "cluster", "Slots": "2", **addresses}
        fill("/admin/environments/new?type=spark", "Create environment", boxes)
        page.wait_for_url("**/admin/environments")
        fill("/admin/sites", "Add site", {"Name": "sales"})
        page.wait_for_url("**/sites/sales?*")
        boxes = {"Name": "load", "Application": gate.path}
        boxes |= {"Arguments": f"'{gate.path}' today"}
        boxes |= {"Setting": "spark.driver.memory", "Setting's value": SMALL["spark.driver.memory"]}
        fill("/tasks/new?kind=spark", "Create task", boxes)
        page.get_by_role("button", name="Run now").click()
        assert stored(server, Key("task", "sales/load"))["args"] == [gate.path, "today"]

        gate.reached()
        page.goto(server.folder.read("url") + "/runs/1")
        link = page.locator("#attempts a[href*=logPage]")  # it comes with the next poll
        expect(link).to_contain_text("driver-", timeout=TIMEOUT_S * 1000)
        gate.open()
        expect(page.locator("#status")).to_contain_text("succeeded", timeout=TIMEOUT_S * 1000)
        expect(page.locator(".log")).to_contain_text("loading today")
        page.screenshot(path=tmp_path / "run.png", full_page=True)
