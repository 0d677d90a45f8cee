"""Back, reload, a double click and an ended sign-in, on every form in the table."""

import itertools
import re
import threading
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from argon2 import PasswordHasher
from playwright.sync_api import Error, expect

from slotwise.config.keys import Key
from slotwise.services.handover import errands
from slotwise.services.people import passwords
from slotwise.services.people.submissions import NoAnswer, Submission
from tests.access.forms import PASSWORD
from tests.browser.forms import FORMS, task
from tests.support.browser import watched_page
from tests.support.editing import ADMIN, change, editable_server, stored
from tests.support.server import Latch, command_task

pytestmark = pytest.mark.slow

BY_ROUTE = {str(form): form for form in FORMS}
every_form = pytest.mark.parametrize("form", FORMS, ids=str)
_numbers = itertools.count(1000)

_HOLD_POLLS = "Object.defineProperty(document, 'hidden', {value: true})"
_CONTROLS = "form[method=post] :is(input:not([type=hidden], [readonly]), select, textarea):enabled"
_VALUES = "all => all.map(it => [it.name, it.value, it.checked])"
_CHANGE_ALL = """all => all.forEach(it => {
  if (it.matches("[type=checkbox], [type=radio]")) it.checked = !it.checked;
  else if (it.options) it.selectedIndex = (it.selectedIndex + 1) % it.length;
  else if (it.autocomplete !== "username") it.value = "7";
  it.dispatchEvent(new Event("change"));
})"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with (
        patch.object(passwords, "_hasher", PasswordHasher(1, 8, 1)),
        editable_server(tmp_path_factory.mktemp("forms")) as server,
    ):
        task(server, "step")
        server.latch = Latch(server.folder.path.parent, most_s=600)
        yield server
        server.latch.open()


class Visit:
    """A new admin at one form, and what has happened on the server since they came."""

    def __init__(self, server, page, form):
        self.server, self.page, self.form = server, page, form
        number = next(_numbers)
        self.names = {"n": f"n{number}", "me": f"me{number}"}
        self.names |= form.given(server, self.names["n"]) or {}
        server.post("/users", name=self.names["me"], password=PASSWORD, admin=True)
        page.context.add_cookies([server.as_user(self.names["me"]).cookie])
        page.on("dialog", lambda dialog: dialog.accept())
        page.add_init_script(_HOLD_POLLS)
        self.open(form.page)
        form.before(self)
        self._seen = self._events()

    def text(self, pattern):
        return pattern.format(**self.names)

    def open(self, path):
        self.page.goto(self.server.folder.read("url") + self.text(path))

    def control(self, label):
        part = self.page.locator("main")
        return part.get_by_label(label, exact=True).and_(part.locator(":visible:not([type=radio])"))

    @property
    def button(self):
        part = self.page.locator(self.text(self.form.within))
        return part.get_by_role("button", name=self.text(self.form.button), exact=True)

    def fill_in(self):
        for label, value in self.form.typed.items():
            control = self.control(label)
            is_list = control.evaluate("it => it.tagName") == "SELECT"
            (control.select_option if is_list else control.fill)(self.text(value))

    def press(self, name=None):
        button = self.page.get_by_role("button", name=name, exact=True) if name else self.button
        with self.page.expect_event("load"):
            button.click()

    def poll(self, region="#banners"):
        with self.page.expect_response(
            lambda it: "hx-request" in it.request.headers and it.request.method == "GET"
        ):
            self.page.evaluate("region => htmx.trigger(region, 'tick')", region)

    def end_sign_in(self):
        self.server.post(self.text("/users/{me}/sign-out"))
        self.effects()

    def sign_in(self, page=None):
        page = page or self.page
        page.get_by_label("Name").fill(self.names["me"])
        page.get_by_label("Password").fill(PASSWORD)
        with page.expect_event("load"):
            page.keyboard.press("Enter")
        assert self.effects() == "sign_in"

    def effects(self):
        """Returns what has happened since the last call."""
        seen, self._seen = self._seen, self._events()
        newest = max(key for key in seen if isinstance(key, int))
        new = [
            it
            for key, it in self._seen.items()
            if key not in seen and (it == "errand" or key > newest)
        ]
        return " ".join(sorted(new))

    def expect_success(self):
        expect(self.page.locator("main")).to_contain_text(self.text(self.form.says))
        assert self.effects() == self.form.effects

    def _events(self):
        audited = {it["id"]: it["action"] for it in self.server.get("/audit", limit=20)}
        return audited | {
            it.id: "errand" for it in errands.list_errands(self.server.backend, ADMIN)
        }


@contextmanager
def visiting(server, browser, form, **options):
    with watched_page(browser, **options) as page:
        yield Visit(server, page, form)
        page.errors[:] = [it for it in page.errors if "401" not in it]


@contextmanager
def slow_answer():
    """Holds back an answer until a repeat waits for it. The event says that the work is done."""
    finish, answer = Submission.finish, Submission.answer
    is_done, is_awaited = threading.Event(), threading.Event()

    def finish_late(submission, kept):
        is_done.set()
        assert is_awaited.wait(60)
        finish(submission, kept)

    def note_waiting(submission):
        if (found := answer(submission)) is NoAnswer.AT_WORK:
            is_awaited.set()
        return found

    with patch.multiple(Submission, finish=finish_late, answer=note_waiting):
        yield is_done


def middle_of(button):
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def shown_secrets(page):
    return page.locator("[name=secret]").evaluate_all(_VALUES)


def travel(page, move):
    """Goes back or forward. Returns False where Chromium asks before it posts a form again."""
    with page.expect_event("load"):
        try:
            move()
        except Error as error:
            assert "ERR_CACHE_MISS" in str(error)
            return False
    return True


@every_form
def test_a_double_click_and_a_reload_count_once_without_scripts(server, browser, form):
    with visiting(server, browser, form, java_script_enabled=False) as visit:
        page = visit.page
        visit.fill_in()
        spot = middle_of(visit.button)
        with slow_answer() as is_done, page.expect_event("load"):
            page.mouse.click(*spot)
            assert is_done.wait(60)
            page.mouse.click(*spot)
        visit.expect_success()
        heading, secrets = page.locator("h1").inner_text(), shown_secrets(page)
        assert page.reload().ok
        assert (page.locator("h1").inner_text(), shown_secrets(page)) == (heading, secrets)
        assert visit.effects() == ""


@every_form
def test_back_shows_the_pages_own_values_and_repeats_nothing(server, browser, form):
    with visiting(server, browser, form) as visit:
        page, controls = visit.page, visit.page.locator(_CONTROLS)

        if form.typed:
            served = controls.evaluate_all(_VALUES)
            controls.evaluate_all(_CHANGE_ALL)
            visit.open("/sign-in?with=token")
            if not travel(page, page.go_back):
                page.reload()
            assert controls.evaluate_all(_VALUES) == served
        visit.fill_in()
        visit.press()
        visit.expect_success()
        secrets = shown_secrets(page)
        travel(page, page.go_back)
        if not travel(page, page.go_forward):
            page.reload()
        expect(page.locator("h1")).to_be_visible()
        assert shown_secrets(page) == secrets
        assert visit.effects() == ""


@every_form
def test_an_ended_sign_in_is_told_and_the_form_can_be_finished(server, browser, form):
    with visiting(server, browser, form) as visit:
        page = visit.page
        visit.fill_in()
        visit.end_sign_in()
        if form.typed and not form.is_public:
            typed = page.locator(_CONTROLS).evaluate_all(_VALUES)
            visit.poll()
            expect(page.get_by_text("What you typed is still here")).to_be_visible()
            assert page.locator(_CONTROLS).evaluate_all(_VALUES) == typed
        visit.press()
        if form.route == "/sign-out":
            expect(page.locator("h1")).to_have_text("Sign in")
            assert visit.effects() == ""
            return
        if not form.is_public:
            expect(page.get_by_role("alert")).to_contain_text("Your sign-in has ended, so nothing")
            is_kept = page.locator("[name=kept]").count() > 0
            assert is_kept != form.has_password or not form.typed
            visit.sign_in()
            if is_kept:
                visit.press("Send the form")
            else:
                form.before(visit)
                visit.fill_in()
                visit.press()
        visit.expect_success()


def test_a_form_is_saved_from_its_page_after_a_sign_in_in_another_tab(server, browser):
    with visiting(server, browser, BY_ROUTE["/tasks/new"]) as visit:
        visit.fill_in()
        visit.end_sign_in()
        visit.poll()
        with visit.page.context.expect_page() as tab:
            visit.page.get_by_role("link", name="Sign in again").click()
        visit.sign_in(tab.value)
        visit.poll()
        expect(visit.page.get_by_text("Your sign-in has ended")).to_be_hidden()
        visit.press()
        visit.expect_success()


def test_a_page_that_shows_a_token_stays_when_the_sign_in_ends(server, browser):
    with visiting(server, browser, BY_ROUTE["/admin/clients"]) as visit:
        visit.fill_in()
        visit.press()
        visit.end_sign_in()
        visit.poll()
        expect(visit.page.get_by_text("Your sign-in has ended")).to_be_visible()
        expect(visit.control("Token")).to_have_value(re.compile("slotwise_"))


def test_a_poll_between_two_clicks_does_not_part_them(server, browser):
    with visiting(server, browser, BY_ROUTE["/tasks/{site}/{name}/run"]) as visit:
        page = visit.page

        def lose_the_answer(route):
            route.fetch(max_redirects=0)
            route.fulfill(status=204)  # the browser stays on its page

        page.route("**/run", lose_the_answer, times=1)
        with page.expect_response("**/run"):
            visit.button.click()
        visit.poll("#work")
        expect(page.get_by_role("region", name="Recent runs")).to_be_visible()
        visit.press()
        visit.expect_success()
        page.wait_for_load_state()
        visit.press()
        visit.expect_success()


def test_the_second_click_of_a_double_click_does_nothing_on_the_next_page(server, browser):
    with visiting(server, browser, BY_ROUTE["/tasks/{site}/{name}/pause"]) as visit:
        page = visit.page
        visit.press()
        page.evaluate("addEventListener('submit', () => window.isSent = true)")
        page.mouse.move(*middle_of(page.get_by_role("button", name="Resume")))
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        assert not page.evaluate("window.isSent")
        visit.expect_success()


def test_a_save_after_back_keeps_what_someone_else_changed(server, browser):
    with visiting(server, browser, BY_ROUTE["/tasks/{site}/{name}/edit"]) as visit:
        key = Key("task", visit.text("fin/{n}"))
        change(server, ADMIN, key, env={"TOKEN": {"secret_env": "HOME"}})
        visit.page.reload()
        visit.control("Description").fill("First")
        visit.press()
        theirs = {
            "env": {"A": "text", "TOKEN": {"secret_env": "HOME"}},
            "schedule": "night",
            "description": "Theirs",
            "enabled": False,
        }
        change(server, ADMIN, key, **theirs)
        visit.page.go_back()
        visit.control("Priority").fill("7")
        visit.press()
        assert stored(server, key) == command_task(priority=7, **theirs)


def test_back_after_a_corrected_form_shows_the_form_as_it_is_now(server, browser):
    with visiting(server, browser, BY_ROUTE["/tasks/{site}/{name}/edit"]) as visit:
        for priority in ("x", "7"):
            visit.control("Priority").fill(priority)
            visit.press()
        assert travel(visit.page, visit.page.go_back)
        expect(visit.control("Priority")).to_have_value("7")
        expect(visit.page.locator("[aria-invalid]")).to_have_count(0)
        visit.page.errors[:] = [it for it in visit.page.errors if "422" not in it]


def test_an_open_page_follows_a_rename_and_so_do_its_buttons(server, browser):
    with visiting(server, browser, BY_ROUTE["/tasks/{site}/{name}/pause"]) as visit:
        server.post(visit.text("/tasks/fin/{n}/rename"), name=visit.text("{n}-2"))
        visit.press()
        expect(visit.page.locator(".flash")).to_have_text(visit.text("Paused fin/{n}-2."))

        server.post(visit.text("/tasks/fin/{n}-2/rename"), name=visit.text("{n}-3"))
        visit.poll("#work")
        news = visit.text("fin/{n}-2 was renamed to fin/{n}-3.")
        expect(visit.page.locator(".flash")).to_have_text(news)
