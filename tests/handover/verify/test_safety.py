"""What a verification refuses, what it puts back, and what its report gives away."""

import math
import re
from pathlib import Path

import pytest

from slotwise.core.model.refusals import Conflict, NotFound
from slotwise.handover.verify.assumptions import ASSUMPTIONS, BY_HAND, JOBS, READS, SUSPENSION
from slotwise.handover.verify.scratch import Stopped
from slotwise.standin import Fault, Plan, Status
from slotwise.standin.timetable import Schedule, Subscription
from slotwise.tableau.errors import NoSuchContent
from tests.handover.verify.scene import CHANGES, PATH, SCHEDULE, finding, summary
from tests.support.tableau import HELD

pytestmark = pytest.mark.slow


def work_on_another_site(scene):
    content = scene.tableau.add_site("hr").add_datasource(PATH)
    scene.tableau.timetable.refresh(scene.schedule, content)


def a_subscription(scene):
    subscription = Subscription(scene.site, scene.tableau.admin, "Hi", "view", after_refresh=True)
    scene.tableau.timetable.work[subscription] = scene.schedule


def a_suspended_site(scene):
    scene.tableau.add_site("hr").active = False


def an_unreadable_site(scene):
    scene.tableau.inject(Fault("list_extract_tasks", site="", times=math.inf, code=500000))


def a_site_administrator(scene):
    scene.token = scene.tableau.add_user("ann", [scene.site], admin=True)


@pytest.mark.parametrize(
    ("prepare", "refusal"),
    [
        (work_on_another_site, "has other work.*hr: the full refresh"),
        (a_subscription, "has other work.*the subscription 'Hi'"),
        (a_suspended_site, "cannot tell"),
        (an_unreadable_site, "cannot tell"),
        (a_site_administrator, "cannot tell"),
        (lambda it: setattr(it.tableau.switches, "phantom_rows", 1), "cannot tell"),
        (lambda it: setattr(it, "cut_over", True), "is cut over"),
        (lambda it: setattr(it.schedule, "active", False), "Resume it in Tableau"),
        (lambda it: it.tableau.timetable.add(Schedule(SCHEDULE)), "fits several"),
        (lambda it: it.options.update(schedule=SCHEDULE + "s"), "no schedule.*Did you mean"),
        (lambda it: it.options.update(content=PATH + " "), "no data source"),
    ],
)
def test_it_refuses_what_is_not_surely_scratch(scene, prepare, refusal):
    scene.add_schedule()
    prepare(scene)
    with pytest.raises((Conflict, NotFound, NoSuchContent), match=refusal):
        scene.verify()
    assert not scene.tableau.requests(*CHANGES)


def test_it_changes_no_more_than_its_plan_says(scene):
    scene.tableau.switches.duplicate_refresh_code = None  # so that it makes every job it may
    scene.verify()
    steps = " ".join(scene.plan.steps)
    statuses = [job.status for job in scene.tableau.jobs(scene.content)]
    assert "up to five times" in steps and "once more" in steps and len(statuses) == 6
    assert "cancel up to three" in steps and statuses.count(Status.CANCELLED) == 3
    assert scene.tableau.counts["update_schedule"] == 2


def test_with_watch_only_it_reads_and_says_what_it_left_out(scene):
    scene.settings["watch_only"] = True
    scene.tableau.submit(scene.content)
    scene.sleep(0), scene.sleep(10)
    verification = scene.verify()
    assert not scene.tableau.requests(*CHANGES)
    assert {summary(verification)[id] for id in [*READS, "task-by-id", "window-end"]} == {"holds"}
    assert all(
        "`watch_only` must be off" in finding(verification, id).detail for id in JOBS | SUSPENSION
    )


@pytest.mark.parametrize(("header_s", "shown"), [(0, "on time"), (600, "10m ahead")])
def test_the_date_header_alone_says_nothing_of_the_clock(scene, header_s, shown):
    scene.without_schedule()
    scene.settings["watch_only"] = True
    switches = scene.tableau.switches
    switches.clock_skew_s, switches.date_header_skew_s = 600 - header_s, 2 * header_s - 600
    found = summary(scene.verify())
    assert (found["clock"], found["the Date header"]) == ("not tried", shown)


@pytest.mark.parametrize(("after", "jobs"), [("update_schedule", 0), ("refresh", 1)])
def test_turning_watch_only_on_stops_it_at_once_and_is_named(scene, after, jobs):
    turned_on_at = []

    def checkpoint(_doing):
        if scene.tableau.counts[after] and not turned_on_at:
            scene.turn_watch_only_on()
            turned_on_at.append(scene.clock.now)

    scene.checkpoint = checkpoint
    verification = scene.verify()
    cause, schedule, *refreshes = verification.left
    assert "`watch_only` was turned on" in cause and "Resume it in Tableau" in schedule
    assert (len(refreshes), verification.stopped, scene.schedule.active) == (jobs, True, False)
    assert [scene.clock.now] == turned_on_at
    assert "`watch_only` was turned on" in finding(verification, "resume").detail


@pytest.mark.parametrize(
    ("method", "count"),
    [("update_schedule", 1), ("refresh", 1), ("refresh", 5), ("run_extract_task", 1)],
)
@pytest.mark.parametrize("ending", [Stopped, ZeroDivisionError])
def test_whatever_ends_it_everything_is_put_back(scene, method, count, ending):
    def checkpoint(_doing):
        if scene.tableau.counts[method] >= count:
            assert not scene.is_as_it_was()
            raise ending

    scene.checkpoint = checkpoint
    if ending is Stopped:
        verification = scene.verify()
        assert (verification.stopped, verification.left) == (True, [])
        assert finding(verification, "resume").detail == "Verify was stopped first."
    else:
        with pytest.raises(ending):
            scene.verify()
    assert scene.is_as_it_was()


FAULTS = [
    *({"on": on, "lose_reply": True} for on in CHANGES),
    {"on": "update_schedule", "lose_reply": True, "times": math.inf},
    {"on": "update_schedule", "status": 502},
    {"on": "refresh", "code": 429000},
    {"on": "cancel_job", "code": 500000, "times": 2},
    {"on": "query_job", "code": 500000, "times": 12},
    {"on": "query_schedule", "code": 500000, "times": 8},
    {"on": "list_jobs", "login_page": True, "times": math.inf},
    {"on": "query_extract_task", "body": b"<zq-page/>", "times": math.inf},
]


def assert_anonymous(scene, verification):
    text = verification.report.model_dump_json()
    assert not re.search(r"zq|127\.0|://|[0-9a-f]{8}-", text)
    assert scene.token.secret not in text


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_a_fault_leaves_nothing_behind_and_is_not_taken_for_an_answer(scene, fault):
    fault = Fault(**fault, detail=f"zq-error at {scene.tableau.url}")
    verification = scene.verify(lambda: scene.tableau.inject(fault))
    assert fault.times in (0, math.inf)
    assert scene.is_as_it_was() and not verification.left
    assert "does not hold" not in summary(verification).values()
    assert_anonymous(scene, verification)


@pytest.mark.parametrize("on", [None, *CHANGES, "query_job", "list_jobs", "query_extract_task"])
def test_the_text_of_a_refusal_stays_out_of_the_report(scene, on):
    fault = Fault(on, times=math.inf, code=403777, detail=f"zq-error at {scene.tableau.url}")
    verification = scene.verify(lambda: scene.tableau.inject(fault))
    assert "403777" in verification.report.model_dump_json()
    assert_anonymous(scene, verification)


def test_the_text_of_a_failed_job_stays_out_of_the_report(scene):
    scene.content.plan = Plan(duration_s=6, error="Login failed for zq-user")
    verification = scene.verify()
    assert summary(verification)["refresh"] == "does not hold"
    assert_anonymous(scene, verification)


def test_a_job_that_never_ends_is_cancelled_and_no_other_is_started(scene):
    scene.content.plan = HELD
    verification = scene.verify()
    assert "not seen to end within 10m" in finding(verification, "refresh").detail
    assert [job.status for job in scene.tableau.jobs()] == [Status.CANCELLED]
    assert scene.is_as_it_was() and not verification.left


def test_it_leaves_someone_elses_refresh_alone(scene):
    theirs = scene.tableau.submit(scene.content, HELD)
    verification = scene.verify()
    assert "Something else" in finding(verification, "refresh").detail
    assert theirs.status is Status.IN_PROGRESS and not scene.tableau.requests("cancel_job")


def test_it_does_not_cancel_a_job_that_only_may_be_its_own(scene):
    scene.content.plan = HELD
    scene.tableau.inject(Fault("refresh", lose_reply=True))
    (left,) = scene.verify().left
    assert f"A refresh of '{PATH}' whose reply was lost" in left
    assert not scene.tableau.requests("cancel_job")


def test_it_says_what_it_could_not_put_back(scene):
    def checkpoint(_doing):
        if scene.tableau.counts["refresh"]:
            scene.tableau.go_down()

    scene.checkpoint, scene.content.plan = checkpoint, HELD
    verification = scene.verify()
    (job,) = scene.tableau.jobs()
    schedule, refresh = verification.left
    assert f"'{SCHEDULE}' may be suspended. Resume it" in schedule and job.id in refresh
    assert_anonymous(scene, verification)


def test_a_full_refresh_is_no_answer_unless_the_extract_can_be_incremental(scene):
    scene.incremental, scene.tableau.switches.incremental_from = False, (3, 29)
    assert summary(scene.verify())["direct-incremental"] == "not tried"


def test_a_schedule_that_is_about_to_fire_is_suspended_only_afterwards(scene):
    scene.clock.now -= 5 * 60 + 30
    verification = scene.verify()
    assert len(scene.tableau.timetable.firings) == 1
    assert {summary(verification)[id] for id in SUSPENSION} == {"holds"}


def test_the_manual_lists_every_assumption_as_tried_or_by_hand():
    text = (Path(__file__).parents[3] / "docs" / "verify.md").read_text()
    tried, by_hand = (
        dict(re.findall(r"^\| `([a-z-]+)` \| (.*?) \|", part, re.MULTILINE))
        for part in text.partition("## What it tries")[2].split("## What to check by hand")
    )
    assert tried | by_hand == {id: each.claim for id, each in ASSUMPTIONS.items()}
    assert by_hand.keys() == BY_HAND.keys()
