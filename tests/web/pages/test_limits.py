import html
import re

from slotwise.services.capacity import advice
from slotwise.web.pages import limits
from tests.support.server import command_task, in_process, site_file
from tests.web.pages.test_main_pages import save


def link(page, pattern):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*{pattern}', page.text)[1])


def test_cancel_and_save_return_to_the_same_page_of_sites(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_PAGE_ROWS", 1)
    with in_process(tmp_path) as server:
        for site in ("fin", "hr"):
            server.apply(site_file(site, {"load": command_task()}))
        admin = server.as_user("root", admin=True)
        for hours, address in enumerate(("/limits?after=fin", "/limits?site=hr"), 1):
            edit = link(admin.get(address), "Edit the limits of hr")
            assert link(admin.get(edit), ">Cancel") == address
            saved = save(admin, edit, daily_hours=str(hours))
            assert saved.headers["location"] == address


def test_the_page_does_not_say_that_all_is_well_before_it_knows(tmp_path, monkeypatch):
    with in_process(tmp_path) as server:
        admin = server.as_user("root", admin=True)
        for is_complete, words in ((False, "Working out the advice"), (True, "Nothing to advise")):
            report = advice.Report([], "", is_complete)
            monkeypatch.setattr(advice, "report", lambda *_, report=report: report)
            assert words in admin.get("/limits").text
