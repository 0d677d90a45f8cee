import re

import pytest
from playwright.sync_api import expect

from tests.support.server import ServerProcess

pytestmark = pytest.mark.slow

PASSWORD = "correct horse battery"


def fill_in(page, first, *others):
    page.keyboard.insert_text(first)
    for text in others:
        page.keyboard.press("Tab")
        page.keyboard.type(text)
    page.keyboard.press("Enter")


def test_the_printed_link_sets_up_the_first_admin_by_keyboard(page, tmp_path):
    server = ServerProcess(tmp_path / "home")
    try:
        server.start()
        [link] = re.findall(r"http://\S+/sign-in/\S+", server.log.read_text())
        page.goto(link)
        expect(page.get_by_label("Name")).to_be_focused()
        fill_in(page, "admin", "", PASSWORD, "mistyped")
        expect(page.get_by_text("The two passwords differ.")).to_be_visible()
        expect(page.get_by_label("Name")).to_have_value("admin")
        page.get_by_label("Password", exact=True).fill(PASSWORD)
        page.get_by_label("Password again").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_role("link", name="Admin", exact=True)).to_be_visible()

        # A page that is left open notices that its session has ended.
        page.goto(f"{server.folder.read('url')}/admin/users")
        server.post("/users/admin/sign-out")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        expect(page.get_by_role("alert")).to_contain_text("Your sign-in has ended")
        page.errors[:] = [error for error in page.errors if "401" not in error]
        expect(page.get_by_label("Name")).to_be_focused()
        fill_in(page, "admin", PASSWORD)
        expect(page.get_by_role("heading", name="Users")).to_be_visible()

        assert page.goto(link).status == 404
    finally:
        server.close()
