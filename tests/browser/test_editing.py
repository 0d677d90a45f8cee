import pytest
from playwright.sync_api import expect

from slotwise.config.keys import Key
from tests.support.browser import watched_page
from tests.support.editing import add, editable_server, stored
from tests.support.server import command_task

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with editable_server(tmp_path_factory.mktemp("editing")) as server:
        yield server


def visit(page, server, path):
    page.context.add_cookies([server.as_user("root", admin=True).cookie])
    page.goto(server.folder.read("url") + path)


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def box(page, label):
    return page.get_by_label(label, exact=True).locator("visible=true")


def test_a_schedule_is_previewed_in_both_zones_and_made(server, browser):
    with watched_page(browser, timezone_id="Asia/Kolkata") as page:
        visit(page, server, "/schedules/new")
        box(page, "Name").fill("Monday morning")
        box(page, "Weekly").check()
        box(page, "At").fill("9am")
        box(page, "Mon").check()
        box(page, "Time zone").fill("Asia/Tokyo")
        firing = page.get_by_role("region", name="Next firings").locator("tbody tr").first
        expect(firing.locator("b")).to_have_text(["09:00", "05:30"])
        expect(page.locator(".week .fires")).to_have_count(1)
        press(page, "Create schedule")
        expect(page.get_by_role("link", name="Monday morning")).to_be_visible()
    made = stored(server, Key("schedule", "Monday morning"))
    assert made == {"weekly": "09:00", "days": ["mon"], "timezone": "Asia/Tokyo"}


def test_a_flow_task_is_made_from_tableaus_lists_and_run(server, page):
    def pick(label, list_id, index=0):
        box(page, label).fill(page.locator(f"#{list_id} option").nth(index).get_attribute("value"))
        page.keyboard.press("Tab")

    visit(page, server, "/tasks/new?site=fin")
    page.get_by_role("link", name="Flow run").click()
    box(page, "Name").fill("<script>")
    pick("Flow", "list-flow")
    pick("Output step", "list-outputs", 1)
    pick("Parameter", "list-parameters")
    box(page, "Value").fill("EU")
    press(page, "Create task")
    expect(page.get_by_role("heading", level=1)).to_have_text("fin/<script>")
    assert stored(server, Key("task", "fin/<script>")) == {
        "environment": "prod",
        "flow": "Sales/Clean",
        "outputs": ["Weekly"],
        "parameters": {"Region": "EU"},
    }
    press(page, "Run now")
    expect(page.locator(".durations rect")).to_have_count(1)
    expect(page.get_by_role("region", name="Recent runs")).to_contain_text("succeeded")


def test_a_chain_is_put_together_by_keyboard_and_deleted_only_once_confirmed(server, page):
    for name in ("load", "left", "right"):
        add(server, "task", f"hr/{name}", **command_task())
    visit(page, server, "/chains/new?site=hr")
    expect(page.locator("#list-steps option")).to_have_count(3)
    box(page, "Name").fill("nightly")
    box(page, "Task").fill("left")
    for name in ("wrong", "right", "load"):
        page.get_by_role("button", name="Add task").press("Enter")
        page.keyboard.type(name)
    box(page, "Remove").nth(1).press("Enter")
    box(page, "Move up").last.press("Enter")
    page.keyboard.press("Enter")
    rows = page.locator(".steps ol li")
    rows.nth(2).get_by_label("Order").press("ArrowDown")
    rows.nth(1).get_by_label("On failure").press("ArrowDown")
    box(page, "Name").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("hr/nightly")

    press(page, "Delete")  # Playwright dismisses the confirmation by default
    steps = stored(server, Key("chain", "hr/nightly"))["steps"]
    assert steps == ["load", {"tasks": ["left", "right"], "stop_on_failure": False}]
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete")
    expect(page.get_by_text("No chains yet")).to_be_visible()


def test_a_bad_form_keeps_what_was_typed_and_marks_the_field(server, page):
    visit(page, server, "/tasks/new?kind=command&site=fin")
    box(page, "Name").fill("=1+1")
    box(page, "Command").fill("echo one\necho two")
    box(page, "Ready by").fill("25:00")
    press(page, "Create task")
    expect(box(page, "Ready by")).to_have_attribute("aria-invalid", "true")
    expect(box(page, "Ready by")).to_be_focused()
    expect(box(page, "Ready by")).to_have_value("25:00")
    box(page, "Ready by").fill("07:00")
    press(page, "Create task")
    expect(page.get_by_role("heading", level=1)).to_have_text("fin/=1+1")
    assert stored(server, Key("task", "fin/=1+1"))["command"] == "echo one\necho two"


def test_the_second_of_two_editors_sees_the_firsts_change_and_both_are_kept(server, page, browser):
    key = add(server, "task", "fin/shared", **command_task())
    visit(page, server, "/tasks/fin/shared/edit")
    box(page, "Description").fill("Mine")
    with watched_page(browser) as other:
        visit(other, server, "/tasks/fin/shared/edit")
        box(other, "Priority").fill("7")
        press(other, "Save")
        expect(other.get_by_text("Saved fin/shared.")).to_be_visible()
    press(page, "Save")
    theirs = page.get_by_role("region", name="What they changed")
    expect(theirs.locator("tbody tr > *")).to_have_text(["Priority", "not set", "7"])
    expect(box(page, "Description")).to_have_value("Mine")
    press(page, "Save")
    expect(page.get_by_text("Saved fin/shared.")).to_be_visible()
    assert stored(server, key) == command_task(priority=7, description="Mine")


def test_a_deadlines_zone_follows_the_schedule_and_an_unknown_owner_is_confirmed(server, page):
    add(server, "schedule", "east", daily="09:00", timezone="Asia/Tokyo")
    key = add(server, "task", "fin/zoned", **command_task())
    visit(page, server, "/tasks/fin/zoned/edit")
    expect(page.locator("[data-zone-from]")).to_have_text("Europe/Berlin")
    box(page, "Schedule").select_option("east")
    expect(page.locator("[data-zone-from]")).to_have_text("Asia/Tokyo")
    box(page, "Owner").fill("rooot")
    press(page, "Save")
    expect(page.locator("#confirm")).to_contain_text('Did you mean "root"?')
    page.locator("#confirm").get_by_role("button", name="Save anyway").click()
    page.wait_for_url("**/tasks/fin/zoned")
    assert stored(server, key) == command_task(schedule="east", owner="rooot")
