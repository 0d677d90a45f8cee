import html
import re

from slotwise.services.capacity import advice
from slotwise.web.pages import limits
from tests.support.editing import editable_server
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


def test_advice_links_to_the_forms_that_its_reader_may_open(tmp_path, monkeypatch):
    step = {"kind": None, "schedule": None, "before": 1, "after": 2}
    found = advice.Advice.model_construct(
        topic="expired",
        environment="prod",
        site="fin",
        kind=None,
        finding="",
        mend="",
        changes=[
            advice.ChangeView(**step, setting="slots"),
            advice.ChangeView(**step, setting="daily_hours"),
            advice.ChangeView(**step | {"schedule": "night"}, setting="serial"),
        ],
    )
    monkeypatch.setattr(advice, "report", lambda *_: advice.Report([found], "", True))
    with editable_server(tmp_path) as server:
        admin, manager = server.as_user("root", admin=True), server.as_user("max", fin="manager")
        for user, count in ((admin, 4), (manager, 1)):
            aside = user.get("/limits").text.partition('id="advice"')[2].partition("</aside>")[0]
            links = re.findall(r'<a[^>]* href="([^"]*)"', aside)
            assert [user.get(html.unescape(it)).status_code for it in links] == [200] * count
