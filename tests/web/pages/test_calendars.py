from datetime import UTC, datetime, timedelta

import pytest

from slotwise.config.keys import Key
from tests.support.editing import add, confirm, effects_shown, stored, submit
from tests.support.server import LOCAL, command_task, in_process

TODAY = datetime.now(UTC).date()
SOON, LATER = (str(TODAY + timedelta(days=ahead)) for ahead in (3, 30))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("calendars")) as server:
        add(server, "settings", "", timezone="UTC")
        add(server, "environment", "etl", **LOCAL["etl"])
        yield server


@pytest.fixture(scope="module")
def admin(server):
    return server.as_user("root", admin=True)


def test_a_calendar_is_made_used_and_kept_from_deletion_in_the_forms(server, admin):
    typed = {"name": "bank", "country": "Germny", "holidays": f"{LATER} <b>Party</b>\r\n{SOON}"}
    assert "Did you mean DE (Germany)" in submit(admin, "/calendars/new", typed).text
    submit(admin, "/calendars/new", typed | {"country": "Germany"})
    submit(admin, "/calendars/bank/edit", {"weekend": "none"})
    assert stored(server, Key("calendar", "bank")) == {
        "country": "DE",
        "weekend": "none",
        "holidays": [SOON, f"{LATER} <b>Party</b>"],
    }
    preview = admin.post("/calendars/preview", data={"holidays": typed["holidays"]})
    assert "&lt;b&gt;Party" in preview.text
    assert "Weekend: Automatic → none" in admin.get("/admin/audit").text

    close = {"pattern": "monthly", "monthly": "06:00", "business_days": "last, 3"}
    submit(admin, "/schedules/new", close | {"name": "close", "calendar": "bank"})
    assert stored(server, Key("schedule", "close"))["business_days"] == [3, "last"]
    [listed] = server.get("/calendars")
    assert (listed["description"], listed["schedules"]) == (
        "Germany; no weekend; 2 listed holidays",
        1,
    )
    assert "The schedule close, under Calendar" in admin.post("/calendars/bank/delete").text


def test_a_preview_names_the_days_off(server, admin):
    add(server, "calendar", "shop", weekend="none", holidays=f"{SOON} Stocktaking")
    schedule = {"daily": "05:00", "calendar": "shop"}
    [off] = server.post("/schedule-preview", schedule=schedule)["days_off"]
    assert (off["day"], off["reason"], off["outcome"]) == (SOON, "Stocktaking", "skipped")
    page = admin.post("/schedules/preview", data=schedule | {"pattern": "daily"})
    assert "skipped, for Stocktaking" in page.text


def test_a_list_that_has_run_out_is_confirmed_and_then_shown_as_such(server, admin):
    add(server, "schedule", "board", daily="07:00", dates=LATER)
    add(server, "task", "fin/pack", **command_task(schedule="board"))
    asked = submit(admin, "/schedules/board/edit", {"dates": "2020-01-06"})
    assert "That stops 1 task: fin/pack." in effects_shown(asked)[0]
    confirm(admin, asked)

    page = admin.get("/schedules").text
    assert "The dates of the schedule board end on 2020-01-06." in page
    assert "never again" in page
    assert admin.get("/tasks/fin/pack").status_code == 200
    assert [it["next_firing_at"] for it in server.get("/tasks")] == [None]


def test_only_admins_hear_that_a_sources_dates_run_out(server, admin):
    add(server, "source", "erp", closed={"daily": "22:00", "for": "1h", "dates": [SOON, LATER]})
    assert "the source erp closes" in admin.get("/calendars").text
    page = server.as_user("vi", fin="viewer").get("/calendars")
    assert (page.status_code, "erp" in page.text) == (200, False)


def test_a_holiday_that_moves_a_firing_into_the_past_is_confirmed(server, admin):
    before, due = TODAY - timedelta(days=2), TODAY + timedelta(days=2)
    add(server, "calendar", "plant", weekend="mon-sun", workdays=[str(before), str(due)])
    add(
        server,
        "schedule",
        "count",
        daily="07:00",
        dates=str(due),
        calendar="plant",
        roll="previous",
    )
    add(server, "task", "fin/count", **command_task(schedule="count"))
    [effect] = effects_shown(submit(admin, "/calendars/plant/edit", {"workdays": str(before)}))[1:]
    assert f"moves to {before} 07:00:00 UTC, and that has passed, so it is not made" in effect


def test_a_closure_that_never_comes_is_pointed_out(server):
    closed = "{daily: '22:00', dates: 2020-03-06, for: 6h, timezone: UTC}"
    planned = server.apply(f"sources: {{crm: {{closed: {closed}}}}}", dry_run=True, explain=True)
    assert "Closure 1 of crm will never come" in str(planned)
