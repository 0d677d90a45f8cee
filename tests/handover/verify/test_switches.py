"""The report is right with each of the stand-in's switches set either way."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from importlib.metadata import version

import pytest

from slotwise.handover.verify.assumptions import ASSUMPTIONS, BY_HAND, JOBS
from slotwise.standin import Database, Plan, Switches
from slotwise.standin.timetable import ScheduleSwitches
from tests.handover.verify.scene import QUARTERLY, Scene, finding, open_scene, summary

pytestmark = pytest.mark.slow

HOLDS, FAILS, UNTRIED = "holds", "does not hold", "not tried"
PRIORITY, TITLES = "priority of a refresh that Slotwise starts", "the job list has titles"
NAMED, LATE_CANCEL = "a pending job names its content", "answer to a late cancel"
NEXT_RUN, STAMPED = "nextRunAt while suspended", "suspending changes updatedAt"
HEADER = "the Date header"
UNSEEN = {}  # verify cannot see this switch, so the report must stay as it is
NO_JOBS = (
    dict.fromkeys(JOBS, UNTRIED)
    | {"refresh": FAILS, "ended-filter": UNTRIED}
    | dict.fromkeys([PRIORITY, TITLES, NAMED, LATE_CANCEL])
)


# Scenes in which a switch matters.


def usual(scene):
    pass


alone, owner, connected_app = Scene.without_schedule, Scene.as_owner, Scene.as_connected_app


def unlicensed(scene):
    alone(scene)
    scene.tableau.switches.data_management = False


def licence_needed(scene):
    alone(scene)
    scene.tableau.switches.refresh_needs_data_management = True


def unlicensed_and_needed(scene):
    unlicensed(scene)
    licence_needed(scene)


def run_now_off(scene):
    alone(scene)
    scene.site.run_now_enabled = False


def cloud(scene):
    alone(scene)
    scene.tableau.switches.cloud = True


def slow_refresh(scene):
    alone(scene)
    scene.content.plan = Plan(duration_s=90)


def with_table(scene):
    alone(scene)
    scene.content.reading(Database("zq-db", host="zq-host").table("zq-table"))


def hidden_table(scene):
    with_table(scene)
    scene.site.hidden_tables.update(scene.content.reads)


def no_metadata(scene):
    alone(scene)
    scene.tableau.switches.metadata_api = "denied"


def past_midnight(scene):
    scene.clock.now += 3600
    scene.times = QUARTERLY | {"start": "22:00:00", "end": "02:00:00", "weekdays": ["Monday"]}


def day_31(scene):
    scene.times = {"frequency": "Monthly", "month_days": ["31"]}


@dataclass(frozen=True)
class Row:
    switch: str
    value: object
    changes: dict  # all that differs from the scene's report with the default; None: a fact is gone
    scene: Callable = usual
    says: dict = field(default_factory=dict)  # a part of these findings' details


NO_METADATA = {"metadata": FAILS, "metadata-fields": UNTRIED}
NO_SCHEDULE_FIRING = dict.fromkeys(["suspend", "resume"], UNTRIED)
ROWS = [
    Row("api_version", (3, 24), {"REST API": "3.24", "direct-incremental": UNTRIED}),
    Row("api_version", (3, 25), {"REST API": "3.25"}),
    Row("latency_s", 0.001, UNSEEN, alone),
    Row("cloud", True, {"switch-site": UNTRIED}, alone),
    Row(
        "clock_skew_s",
        -3600,
        {"clock": FAILS, "window-end": UNTRIED, HEADER: "1h behind"},
        says={"clock": "behind"},
    ),
    Row(
        "clock_skew_s",
        200,
        {"clock": FAILS, HEADER: "3m 20s ahead"},
        says={"clock": "3m 20s ahead"},
    ),
    Row("date_header_skew_s", 300, {"date-header": FAILS, HEADER: "5m ahead"}),
    Row("language", "de", UNSEEN),
    Row("switch_site", False, {"switch-site": FAILS}),
    Row("token_impersonation", True, UNSEEN, alone),
    Row("job_scope_from", (3, 29), NO_JOBS | {"missing-job": UNTRIED}, connected_app),
    Row("one_session_per_user", True, UNSEEN, alone),
    Row("session_idle_s", 60, UNSEEN),
    Row("no_token_code", 401002, UNSEEN, alone),
    Row("switch_refused_code", 401001, UNSEEN, alone),
    Row("empty_sign_in_code", 400000, UNSEEN, alone),
    Row("incremental_from", (3, 29), {"direct-incremental": FAILS}),
    Row("data_management", False, NO_JOBS, licence_needed),
    Row("refresh_needs_data_management", True, NO_JOBS, unlicensed),
    Row("no_data_management_code", 403149, {}, unlicensed_and_needed, {"refresh": "403149"}),
    Row("run_now_off_code", 403150, {}, run_now_off, {"refresh": "403150"}),
    Row(
        "run_now_off_binds_admins",
        False,
        dict.fromkeys([*JOBS, "ended-filter"], HOLDS)
        | {PRIORITY: "0", TITLES: "yes", NAMED: "yes", LATE_CANCEL: "error 403000"},
        run_now_off,
    ),
    Row(
        "not_an_extract_code",
        400080,
        {},
        lambda scene: (alone(scene), setattr(scene.content, "has_extract", False)),
        {"refresh": "400080"},
    ),
    Row("duplicate_refresh_code", 409000, {"duplicate": FAILS}, says={"duplicate": "409000"}),
    Row("duplicate_refresh_code", None, {"duplicate": FAILS}, says={"duplicate": "accepted"}),
    Row("duplicate_flow_code", 409000, UNSEEN, alone),
    Row("run_now_priority", 50, {PRIORITY: "50"}, alone),
    Row("order_by_type", True, UNSEEN, alone),
    Row("shortest_first", True, UNSEEN, alone),
    Row("job_titles", False, {TITLES: "no"}),
    *(
        Row("completed_at_filter", value, {"ended-filter": FAILS}, alone, {"ended-filter": seen})
        for value, seen in {
            "refused": "400065",
            "ignored": "other times",
            "empty": "leaves out",
        }.items()
    ),
    Row(
        "owners_query_jobs",
        False,
        {
            key: it
            for key, it in NO_JOBS.items()
            if key not in (PRIORITY, TITLES, "direct-incremental", "ended-filter")
        },
        owner,
    ),
    Row("pending_flow_runs_listed", False, UNSEEN, alone),
    Row("pending_jobs_name_target", False, {NAMED: "no"}),
    Row("job_retention_s", 86400, UNSEEN, alone),
    Row("cleaned_up_code", 400031, {}, alone, {"missing-job": "400031"}),
    Row("cleaned_up_code", 403004, {"missing-job": FAILS}, alone),
    Row("bridge_completed_at_once", True, UNSEEN, alone),
    Row("cancel_ended_code", None, {LATE_CANCEL: "accepted"}, alone),
    Row("cancel_pending_jobs", False, {"cancel-pending": FAILS}, slow_refresh),
    Row("cancel_flow_runs", False, UNSEEN, alone),
    Row("cancel_takes_s", 20, {}, slow_refresh, {"cancel-running": "It took 20s"}),
    Row("cancel_takes_s", 20, {"cancel-running": UNTRIED}, alone),
    Row("cancel_takes_s", 3600, {"cancel-running": FAILS}, slow_refresh),
    Row(
        "starts_per_hour",
        2,
        dict.fromkeys(["direct-incremental", "cancel-pending", "cancel-running"], UNTRIED),
        cloud,
    ),
    Row("job_queries_per_day", 1000, UNSEEN, cloud),
    Row("sends_retry_after", False, UNSEEN, cloud),
    Row("content_by_id", False, {"content-by-id": FAILS}, alone),
    Row(
        "not_found_subcodes",
        False,
        {},
        alone,
        {"missing-content": "404000", "missing-task": "404000"},
    ),
    Row("not_found_code", 400000, {"missing-content": FAILS, "missing-task": FAILS}, alone),
    Row("connections_need_admin", True, {"connections": FAILS}, owner, {"connections": "403004"}),
    Row("connections_have_scope", False, {"connections": FAILS}, connected_app),
    Row("connection_ports", False, UNSEEN, alone),
    Row("refresh_stamps_content", False, UNSEEN, alone),
    Row("metadata_api", "off", NO_METADATA, alone, {"metadata": "turned off"}),
    Row("metadata_api", "absent", NO_METADATA, alone, {"metadata": "turned off"}),
    Row("metadata_api", "denied", NO_METADATA, alone, {"metadata": "does not let"}),
    Row("metadata_api", "busy", dict.fromkeys(NO_METADATA, UNTRIED), alone),
    Row("metadata_api", "backfill", {"metadata": FAILS}, alone, {"metadata": "still building"}),
    Row("metadata_refusal_status", 401, UNSEEN, no_metadata),
    Row("metadata_node_limit", 1, {"metadata": FAILS}, with_table, {"metadata": "only a part"}),
    Row("metadata_page_limit", 1, UNSEEN, alone),
    Row("limits_have_codes", False, UNSEEN, alone),
    Row("shortcuts_reach_through", False, {}, with_table, {"metadata": "it names: 1."}),
    Row("datasources_show_upstream", False, {"metadata-fields": FAILS}, alone),
    Row("flow_outputs_have_extracts", False, UNSEEN, alone),
    Row("hidden_tables", "filtered", {"metadata": FAILS}, hidden_table, {"metadata": "hides"}),
    Row("usage_stats", False, UNSEEN, alone),
    Row("usage_batch_limit", 1, UNSEEN, alone),
    Row("usage_as_text", False, UNSEEN, alone),
    Row("usage_has_scope", True, UNSEEN, connected_app),
    Row("indirect_use_counts", False, UNSEEN, alone),
    Row("exports_count", True, UNSEEN, alone),
    Row("republishing_resets", False, UNSEEN, alone),
    Row("phantom_rows", 1, {"whole-lists": FAILS}, alone),
    Row(
        "dropped_rows",
        1,
        {"whole-lists": FAILS, "job-listed": FAILS, "direct-incremental": UNTRIED}
        | {PRIORITY: None, TITLES: None},
        lambda scene: (alone(scene), scene.options.update(content=scene.content.id)),
    ),
    Row("cloud_schedules_code", 401002, UNSEEN, cloud),
    # ScheduleSwitches
    Row("zone", "Asia/Kolkata", {"window-end": UNTRIED}),
    Row(
        "end_is_included",
        False,
        {"window-end": FAILS, "updated-at": UNTRIED, NEXT_RUN: None} | NO_SCHEDULE_FIRING,
    ),
    Row(
        "night_belongs_to_start",
        False,
        {"past-midnight": FAILS, "updated-at": UNTRIED, NEXT_RUN: None} | NO_SCHEDULE_FIRING,
        past_midnight,
    ),
    Row("short_months_use_last_day", False, {"short-month": FAILS}, day_31),
    Row("stamps_state_changes", False, {STAMPED: "no"}),
    Row("stamps_skipped_firings", True, {"updated-at": FAILS}),
    Row(
        "fires_while_suspended",
        True,
        {"suspend": FAILS, "updated-at": FAILS, "resume": UNTRIED, NEXT_RUN: "moving"},
    ),
    Row("fires_on_resume", True, {"resume": FAILS}),
    Row("runs_suspended_tasks", False, {"suspended-task-runs": FAILS}),
    Row("running_a_task_resumes", True, {"suspended-task-runs": FAILS, "resume": UNTRIED}),
    Row("task_shows_schedule", "active", {"suspended-task-by-id": FAILS}),
    Row("task_shows_schedule", "never", {"suspended-task-by-id": FAILS, "task-by-id": FAILS}),
    Row("suspended_next_run", "moving", {NEXT_RUN: "moving"}),
    Row("suspended_next_run", "absent", {NEXT_RUN: "absent"}),
    Row("shows_flow_mode", True, UNSEEN),
    Row("shows_flow_options", True, UNSEEN),
    Row("lists_linked_steps", False, UNSEEN),
]


def verified(folder, prepare, **switches):
    with open_scene(folder) as scene:
        prepare(scene)
        for name, value in switches.items():
            general, of_schedules = scene.tableau.switches, scene.tableau.timetable.switches
            holder = general if hasattr(general, name) else of_schedules
            assert getattr(holder, name) != value
            setattr(holder, name, value)
        verification = scene.verify()
        assert scene.is_as_it_was()
        return verification


@pytest.fixture(scope="module")
def by_default(tmp_path_factory):
    """Gives the summary of a scene with every switch as it is by default."""
    folder = tmp_path_factory.mktemp("default")
    return cache(lambda scene: summary(verified(folder, scene)))


def test_every_switch_has_a_row():
    every = {each.name for each in (*fields(Switches), *fields(ScheduleSwitches))}
    assert {row.switch for row in ROWS} == every


def test_every_check_has_a_row_in_which_it_fails():
    failing = {id for row in ROWS for id, outcome in row.changes.items() if outcome == FAILS}
    assert failing == ASSUMPTIONS.keys() - BY_HAND


def test_with_the_defaults_all_that_can_be_tried_holds(by_default):
    untried = {*BY_HAND, "past-midnight", "short-month"}
    assert by_default(usual) == {id: UNTRIED if id in untried else HOLDS for id in ASSUMPTIONS} | {
        "Slotwise": version("slotwise"),
        "REST API": "3.28",
        "credentials": "token",
        HEADER: "on time",
        PRIORITY: "0",
        TITLES: "yes",
        NAMED: "yes",
        LATE_CANCEL: "error 403000",
        NEXT_RUN: "frozen",
        STAMPED: "yes",
    }
    assert by_default(past_midnight)["past-midnight"] == HOLDS
    assert by_default(day_31)["short-month"] == HOLDS


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row.switch}={row.value}")
def test_a_switch_changes_its_own_findings_and_no_others(row, by_default, tmp_path):
    verification = verified(tmp_path, row.scene, **{row.switch: row.value})
    before, after = by_default(row.scene), summary(verification)
    assert {
        key: after.get(key) for key in before | after if before.get(key) != after.get(key)
    } == row.changes
    for id, text in row.says.items():
        assert text in finding(verification, id).detail
