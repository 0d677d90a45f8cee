"""Now, Runs and Limits in Chromium, against a real server that runs real commands."""

import csv
import json

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from slotwise.cli import app
from tests.support.browser import watched_page
from tests.support.server import Latch, command_task, in_process, site_file

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><script>"


@pytest.fixture
def latch(tmp_path):
    latch = Latch(tmp_path)
    yield latch
    latch.open()


@pytest.fixture
def server(tmp_path, latch):
    with in_process(tmp_path / "home") as server:
        tasks = {"slow": command_task(latch.command), "quick": command_task()}
        server.apply(site_file("fin", tasks, {"etl": {"type": "local", "slots": 1}}))
        yield server


@pytest.fixture
def visit(server, page):
    """Opens a page as an admin, with a fake clock so that no test waits for a poll."""
    page.clock.install()
    page.context.add_cookies([server.as_user("root", admin=True).cookie])
    return lambda path: page.goto(server.folder.read("url") + path)


def poll(page):
    page.clock.fast_forward(60_000)


def test_a_run_is_watched_to_its_end_with_its_live_log(server, page, visit, latch):
    [run] = server.post("/runs", names=["fin/slow"])
    visit(f"/runs/{run['id']}")
    page.evaluate("window.neverReloaded = true")
    expect(page.locator(".log")).to_have_text("began")
    expect(page.locator("#status")).to_have_text("running")
    latch.open()
    expect(page.locator("#status")).to_have_text("succeeded")
    expect(page.locator(".log")).to_have_text("began done")
    expect(page.locator("#run")).to_have_attribute("data-every", "0")
    assert page.evaluate("window.neverReloaded")


def test_a_run_is_cancelled_only_once_confirmed_and_can_be_retried(server, page, visit, latch):
    [run] = server.post("/runs", names=["fin/slow"])
    visit(f"/runs/{run['id']}")
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Cancel").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#status")).to_have_text("cancelled")
    latch.open()
    page.get_by_role("button", name="Retry").click()
    expect(page.locator(".flash")).to_have_text("Run 2 retries run 1.")
    expect(page.locator("#status")).to_have_text("succeeded")
    page.reload()
    expect(page.locator(".flash")).to_have_count(0)


def test_the_now_page_updates_without_losing_focus_or_scroll(server, page, visit, latch):
    server.post("/runs", names=["fin/slow", "fin/quick"])
    page.set_viewport_size({"width": 1200, "height": 300})
    visit("/")
    reason = page.locator("#waiting-2 td.wide-only .reason")
    sentence = reason.get_by_text("1 of 1 slots in use; this one is next")
    expect(sentence).to_be_hidden()
    reason.get_by_text("No free slot").click()
    page.get_by_text("At work").click()
    link = page.locator("#working-1 a")
    link.focus()
    page.evaluate("scrollTo(0, 120); document.getElementById('user-menu').open = true")

    server.post("/runs", names=["fin/slow"])
    poll(page)
    expect(page.locator("#waiting-3")).to_be_attached()
    expect(reason.locator("p")).to_be_visible()
    expect(link).to_be_visible()
    expect(link).to_be_focused()
    expect(page.locator("#user-menu")).to_have_attribute("open", "")
    assert page.evaluate("scrollY") == 120


def test_polling_pauses_while_hidden_or_selecting_and_a_failure_shows_a_banner(server, page, visit):
    def polled_regions():
        page.evaluate("window.ticked = []")
        page.clock.run_for(11_000)
        return set(page.evaluate("ticked"))

    visit("/runs")
    page.evaluate("addEventListener('tick', (event) => window.ticked?.push(event.target.id), true)")
    assert polled_regions() == {"runs", "banners"}
    page.get_by_text("There are no runs").select_text()
    assert polled_regions() == {"banners"}
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    assert polled_regions() == set()
    page.evaluate("delete document.hidden; getSelection().empty()")
    assert not page.errors

    banner = page.get_by_text("Slotwise cannot be reached")
    page.context.set_offline(True)
    poll(page)
    expect(banner).to_be_visible()
    page.context.set_offline(False)
    server.request("PUT", "/switch", json={"off": True})
    poll(page)
    expect(banner).to_be_hidden()
    expect(page.get_by_text("Slotwise is switched off")).to_be_visible()
    page.errors.clear()


def test_an_open_page_says_that_its_task_is_gone_and_not_that_slotwise_is(server, page, visit):
    visit("/tasks/fin/quick")
    server.request("DELETE", "/tasks/fin/quick")
    poll(page)
    expect(page.get_by_text("What it shows was deleted")).to_be_visible()
    expect(page.get_by_text("Slotwise cannot be reached")).to_be_hidden()
    page.goto("about:blank")
    page.errors[:] = [error for error in page.errors if "404" not in error]


def test_a_limit_is_changed_after_a_mistake_that_keeps_what_was_typed(server, page, visit):
    visit("/limits")
    page.get_by_label("Edit the limits of fin on etl").click()
    page.get_by_label("Commands at once").fill("1")
    hours = page.get_by_label("Daily hours")
    hours.fill("500")
    hours.press("Enter")
    expect(hours).to_have_attribute("aria-invalid", "true")
    expect(hours).to_be_focused()
    expect(hours).to_have_value("500")
    expect(page.locator(".error")).to_contain_text("from 1 to 24")
    hours.fill("5")
    hours.press("Enter")
    expect(page.get_by_role("row").filter(has_text="fin")).to_contain_text("custom 1 custom 5")
    [usage] = server.get("/usage")
    assert (usage["concurrent"], usage["daily_hours"]) == ({"command": 1}, 5)


def test_names_and_output_stay_text_in_pages_and_in_the_export(server, page, visit, tmp_path):
    server.apply(
        site_file("=1+1", {MARKUP: command_task(["echo", MARKUP]), "=2+2": command_task()})
    )
    first, second = server.post("/runs", names=[f"=1+1/{MARKUP}", "=1+1/=2+2"])
    assert server.result(first)["succeeded"] and server.result(second)["succeeded"]
    for path in ("/", f"/runs/{first['id']}", "/runs"):
        visit(path)
        expect(page.locator("main")).to_contain_text(f"=1+1/{MARKUP}")
        expect(page.locator("main :is(img, script)")).to_have_count(0)

    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    download.value.save_as(exported := tmp_path / "runs.csv")
    rows = csv.DictReader(exported.read_text("utf-8-sig").splitlines())
    assert [(row["site"], row["name"]) for row in rows] == [
        ("'=1+1", "'=1+1/=2+2"),
        ("'=1+1", f"'=1+1/{MARKUP}"),
    ]
    replayed = tmp_path / "replayed.csv"
    options = ["--slots", "1", "--policy", "fifo", "--runs", str(replayed), "--json"]
    result = CliRunner().invoke(app, ["replay", str(exported), *options])
    assert result.exit_code == 0 and json.loads(result.stdout), result.output
    assert len(replayed.read_text("utf-8-sig").splitlines()) == 3


def test_the_keyboard_alone_switches_site_filters_and_opens_a_run(server, page, visit):
    def press_on(target, key="Enter"):
        for _ in range(60):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return page.keyboard.press(key)
        raise AssertionError(f"Tab never reaches {target}")

    def arrive(path):
        page.wait_for_url(server.folder.read("url") + path)

    server.result(*server.post("/runs", names=["fin/quick"]))
    visit("/")
    switcher = page.locator("#site-menu summary")
    press_on(switcher)
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="All sites")).to_be_hidden()
    page.keyboard.press("Enter")
    press_on(page.get_by_role("link", name="fin", exact=True))
    arrive("/?site=fin")
    press_on(page.get_by_role("link", name="Runs"))
    arrive("/runs?site=fin")
    press_on(page.get_by_role("link", name="Skip to the content"))
    press_on(page.get_by_label("succeeded"), "Space")
    press_on(page.get_by_role("button", name="Filter"))
    arrive("/runs?site=fin&status=succeeded")
    press_on(page.get_by_role("link", name="fin/quick"))
    arrive("/runs/1?site=fin")


def test_a_phone_gets_its_own_time_zone_and_no_sideways_scroll(server, browser):
    run = server.result(*server.post("/runs", names=["fin/quick"]))["work"]
    phone = {"timezone_id": "Asia/Kolkata", "viewport": {"width": 360, "height": 700}}
    with watched_page(browser, **phone) as page:
        page.context.add_cookies([server.as_user("root", admin=True).cookie])
        for path in ("/runs/1", "/", "/limits", "/runs"):
            page.goto(server.folder.read("url") + path, wait_until="commit")
            expect(page.locator("html")).not_to_have_attribute("data-zone", "UTC")
            page.wait_for_load_state()
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        hour, minute = map(int, run["queued_at"][11:16].split(":"))
        local = "{:02}:{:02}".format(*divmod((hour * 60 + minute + 330) % 1440, 60))
        time = page.locator("#run-1 time").first
        expect(time).to_contain_text(local)
        assert time.get_attribute("title").endswith(f"{run['queued_at'][11:19]} UTC")
