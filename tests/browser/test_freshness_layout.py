import pytest
from playwright.sync_api import expect

from tests.support.loads import after, command, set_up
from tests.support.rig_pages import rig_with_pages

pytestmark = pytest.mark.slow

OVERFLOW = """Math.max(
    ...["html", ".top nav"].map((it) => document.querySelector(it))
        .map((it) => it.scrollWidth - it.clientWidth),
    ...[...document.querySelectorAll(".box")].map((it) => -it.getBoundingClientRect().left))"""


@pytest.fixture
def server(tmp_path, page):
    """Eight steps follow a task that reads 200 tables with long names."""
    with rig_with_pages(tmp_path) as server:
        tasks = {f"fin/step{n}": after(f"step{n - 1}", when="scheduled") for n in range(1, 9)}
        tasks["fin/step0"] = command(reads=[f"dw/{'long' * 20}{n}" for n in range(200)])
        set_up(server.rig, tasks)
        page.context.add_cookies([server.as_user("root", admin=True).cookie])
        yield server


def test_the_menu_the_list_and_a_long_path_fit_at_every_width(server, page):
    server.rig.loaded(f"dw/{'long' * 20}7", outcome="failed")
    for path in ("/freshness", "/freshness/work/fin/step8"):
        page.goto(server.folder.read("url") + path)
        for width in (320, 461, 761, 1101):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate(OVERFLOW) == 0, (path, width)


def test_an_update_keeps_what_was_typed_and_what_was_opened(server, page):
    page.goto(server.folder.read("url") + "/freshness")
    page.get_by_label("Search the list").fill("half a wo")
    page.get_by_label("Is my dashboard up to date?").fill("step8")
    server.rig.loaded(f"dw/{'long' * 20}7", outcome="failed")
    page.evaluate("htmx.trigger('#list', 'tick')")
    expect(page.locator(".states")).to_contain_text("9 failing")
    expect(page.get_by_label("Search the list")).to_have_value("half a wo")

    page.get_by_role("button", name="Check").click()
    page.get_by_text("The whole path, as text").click()
    server.rig.loaded(f"dw/{'long' * 20}7")
    page.evaluate("htmx.trigger('#answer', 'tick')")
    expect(page.locator("#sentence")).to_contain_text("Behind since")
    expect(page.locator("#path-text table")).to_be_visible()
