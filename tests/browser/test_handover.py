import json

import pytest
from playwright.sync_api import expect

from slotwise.standin import StandIn
from slotwise.standin.timetable import FlowTask
from tests.support.handover import distant_schedule
from tests.support.server import in_process
from tests.support.tableau import environment_body

pytestmark = pytest.mark.slow

LONG_TIMEOUT = {"timeout": 60_000}


def test_an_admin_imports_reviews_applies_and_previews(page, tmp_path):
    with StandIn() as tableau, in_process(tmp_path / "home") as server:
        finance, timetable = tableau.add_site("finance"), tableau.timetable
        orders = timetable.refresh(
            timetable.add(distant_schedule("<b>Nightly")), finance.add_datasource("F/Orders")
        )
        timetable.work[FlowTask(finance.add_flow("Prep/Clean"))] = timetable.add(
            distant_schedule("Flows", type="Flow")
        )
        server.apply(json.dumps({"environments": {"prod": environment_body(tableau, tmp_path)}}))
        admin = server.as_user("root", admin=True)
        page.context.add_cookies([admin.cookie])
        refused = admin.post("/admin/handover/imports", data={"timezone": "Berlin"})
        assert (refused.status_code, "Europe/Berlin&#34;?" in refused.text) == (422, True)

        page.goto(f"{server.folder.read('url')}/admin/handover")
        page.get_by_label("Time zone").fill("UTC")
        page.get_by_role("button", name="Read Tableau").click()
        expect(page.get_by_text("Not carried over (1)")).to_be_visible(**LONG_TIMEOUT)
        expect(page.get_by_role("cell", name="the flow task of 'Prep/Clean'")).to_be_visible()
        expect(page.get_by_text("under “Modes of single tasks”")).to_be_visible()
        review = page.url
        link = page.get_by_role("link", name="Download the file").get_attribute("href")
        assert "datasource: F/Orders" in admin.get(link).text

        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Apply").click()
        row = page.get_by_role("row", name="<b>Nightly")
        expect(row).to_contain_text("Tableau", **LONG_TIMEOUT)
        row.get_by_role("button", name="Preview").click()
        expect(page.get_by_text("slotwise tableau cutover")).to_be_visible(**LONG_TIMEOUT)
        expect(page.get_by_role("cell", name="finance")).to_be_visible()

        page.goto(review)
        expect(page.get_by_text("This is applied already")).to_be_visible()
        expect(page.get_by_role("button", name="Apply")).to_have_count(0)

        orders.priority = 70
        page.get_by_role("link", name="Back to the handover").click()
        page.get_by_role("textbox", name="Time zone").fill("UTC")
        page.get_by_role("button", name="Read Tableau").click()
        changed = page.get_by_role("row", name="finance/Orders")
        expect(changed).to_contain_text("Priority: Automatic → 70", **LONG_TIMEOUT)
