"""Tableau's own client reads and suspends the stand-in's schedules."""

from datetime import UTC, datetime, time

import pytest

from slotwise.standin import StandIn
from slotwise.standin.timetable import FlowTask, LinkedTask, Schedule, Subscription
from tests.standin.official_client import sign_in
from tests.support.tableau import ManualClock


@pytest.fixture
def clock():
    clock = ManualClock()
    clock.now = datetime(2016, 9, 15, 20, 47, tzinfo=UTC).timestamp()
    return clock


@pytest.fixture
def tableau(clock):
    with StandIn(clock=clock) as tableau:
        tableau.switches.session_idle_s = 10**6
        tableau.timetable.switches.zone = "America/Los_Angeles"
        yield tableau


@pytest.fixture
def server(tableau):
    return sign_in(tableau)


@pytest.mark.parametrize(
    ("schedule", "next_run"),
    [  # As Tableau's own sample replies have them.
        (Schedule("a", "Hourly", "02:30:00", "23:00:00", 480), "2016-09-16 01:30"),
        (Schedule("b", "Daily", "04:45:00"), "2016-09-16 11:45"),
        (Schedule("c", "Weekly", "09:15:00", weekdays=["Monday", "Friday"]), "2016-09-16 16:15"),
        (Schedule("d", "Monthly", "07:00:00", month_days=["12"]), "2016-10-12 14:00"),
    ],
)
def test_it_reads_each_schedule_with_its_next_run(tableau, server, schedule, next_run):
    tableau.timetable.add(schedule)
    (listed,), _ = server.schedules.get()
    read = server.schedules.get_by_id(listed.id)
    assert f"{listed.next_run_at:%Y-%m-%d %H:%M}" == next_run
    assert read.interval_item.start_time == time.fromisoformat(schedule.start)


def test_a_schedule_fires_only_while_it_is_active(tableau, server, clock):
    schedule = tableau.timetable.add(Schedule("Nightly", priority=20))
    orders = tableau.default_site.add_datasource("Finance/Orders")
    tableau.timetable.refresh(schedule, orders, incremental=True)

    for state, jobs in (("Active", 2), ("Suspended", 2), ("Active", 4)):
        item = server.schedules.get_by_id(schedule.id)
        item.state = state
        assert server.schedules.update(item).state == state
        clock.now += 2 * 86400
        assert [(job.priority, job.incremental) for job in tableau.jobs()] == [(20, True)] * jobs


def test_it_reads_tasks_linked_tasks_and_subscriptions(tableau, server):
    site, timetable = tableau.default_site, tableau.timetable
    schedule = timetable.add(Schedule("Nightly"))
    refresh = timetable.refresh(schedule, site.add_workbook("Finance/Board"))
    steps = [FlowTask(site.add_flow("Prep/A")), FlowTask(site.add_flow("Prep/B"))]
    timetable.work[LinkedTask(steps)] = schedule
    timetable.work[Subscription(site, tableau.admin, "Hello", "view-id", pdf=True)] = schedule

    (task,), _ = server.tasks.get()
    (linked,), _ = server.linked_tasks.get()
    (subscription,), _ = server.subscriptions.get()

    assert (task.target.id, task.schedule_id) == (refresh.content.id, schedule.id)
    assert (linked.num_steps, linked.schedule.id) == (2, schedule.id)
    assert (subscription.subject, subscription.attach_pdf) == ("Hello", True)
    assert (subscription.schedule_id, subscription.user_id) == (schedule.id, tableau.admin.id)
