"""Reads Tableau's own sample replies with our parsers, and compares what they give.

The FOLDERs hold copies of the samples in `test/assets` of github.com/tableau/server-client-python.
Every XML or JSON file in them must be in `EXPECTED` or in `IRRELEVANT`.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from slotwise.tableau import connections, metadata, scheduled_work, users, views, wire

Reader = Callable[[Any], Any]  # of an XML file's root, or a JSON file's bytes
NOT_THE_API = "it is not a tsResponse"


def at(text: str) -> float:
    return datetime.fromisoformat(f"{text}Z").timestamp()


def fields(read: Reader, names: str) -> Reader:
    """Those fields of the record, or of each in a list. An id is cut to its first group."""

    def of(record: object) -> tuple[object, ...]:
        values = ((name, attrgetter(name)(record)) for name in names.split())
        return tuple(it[:8] if it and name.endswith("id") else it for name, it in values)

    def picked(root: Element) -> object:
        found = read(root)
        return [of(each) for each in found] if isinstance(found, list) else of(found)

    return picked


def timing(schedule: scheduled_work.TableauSchedule | None) -> str | None:
    if schedule is None or (details := schedule.details) is None:
        return None
    window = "-".join(f"{each:%H:%M}" for each in (details.start, details.end) if each)
    intervals = (" ".join(map("=".join, each.items())) for each in details.intervals)
    return f"{schedule.frequency} {window} {'; '.join(intervals)}".strip()


def read_timing(root: Element) -> str | None:
    return timing(scheduled_work.read_schedule(root))


def read_hosts(root: Element) -> list[str]:
    return [str(host) for host in connections.read_hosts(root)]


def read_page(body: bytes) -> tuple[list[str], list[str], str | None]:
    """The start of each row's id, the errors' codes, and the end of the next page's cursor."""
    page = metadata.read_page(body)
    ids = [row["id"][:8] for row in page.rows or ()]
    return ids, sorted(page.codes), page.next_cursor and page.next_cursor[-12:]


SAMPLE_IDS = ["01cf92b2", "020ae1cd", "061493a0", "089fe515"]
SCHEDULE = fields(scheduled_work.read_schedule, "id active serial next_run_at")
GRANT = fields(wire.read_grant, "token site_id user_id")
STARTED = fields(wire.read_job, "id state created_at target_id flow_run_id")
JOB = fields(wire.read_job, "state started_at ended_at target_id notes")
RUN_FIELDS = "id flow_run_id target_id state ended_at"
RUN = fields(wire.read_flow_run, RUN_FIELDS)
TASKS = fields(wire.read_extract_tasks, "id target_id incremental")
WORK = fields(scheduled_work.read_work, "id schedule.id")
DRIVER_TEXT = (
    "java.lang.RuntimeException: [Microsoft][ODBC Driver 17 for SQL Server][SQL Server]"
    r"Login failed for user.\nIntegrated authentication failed."
)
BEGAN, ENDED = at("2021-10-05T18:53:34"), at("2021-10-05T18:53:35")
RUN_ENDED = at("2021-02-11T01:57:38")
NO_START_TIME = ("succeeded", None, at("2020-05-13T20:25:18"), None, "Job detail notes")

# The file, how it is read, and what that must give. A file may have several rows.
EXPECTED: list[tuple[str, Reader, object]] = [
    ("auth_sign_in", GRANT, ("sample-token", "6b7179ba", "1a96d216")),
    ("auth_sign_in_impersonate", GRANT, ("sample-token", "dad65087", "dd2239f6")),
    (
        "auth_sign_in_error",
        wire.read_error,
        (401001, "Signin Error: Error signing in to Tableau Server"),
    ),
    ("server_info_get", wire.read_version, (3, 10)),
    ("server_info_25", wire.read_version, (2, 5)),
    (
        "server_info_404",
        wire.read_error,
        (404003, "Resource Not Found: Unknown resource '/2.4/serverInfo' specified in URI."),
    ),
    ("server_info_auth_info", wire.read_version, NOT_THE_API),
    (
        "site_get_by_id",
        fields(wire.read_site, "id content_url active run_now_enabled scheduling_flows_enabled"),
        ("0626857c", "", True, True, False),
    ),
    (
        "datasource_refresh",
        STARTED,
        ("7c3d599e", "pending", at("2020-03-05T22:05:32"), "9dbd2263", None),
    ),
    (
        "workbook_refresh",
        STARTED,
        ("7c3d599e", "pending", at("2020-03-05T22:05:32"), "3cc6cd06", None),
    ),
    (
        "flow_refresh",
        STARTED,
        ("d1b2ccd0", "pending", at("2018-05-22T13:00:29"), "92967d2d", "e0c3067f"),
    ),
    ("tasks_run_now_response", STARTED, ("7b6b59a8", "pending", None, None, None)),
    ("workbook_refresh_duplicate", lambda root: (wire.read_error(root) or (0,))[0], 409093),
    (
        "job_get",
        fields(wire.read_jobs, "id state type priority ended_at"),
        [("2eef4225", "succeeded", wire.SUBSCRIPTION, 50, at("2018-05-22T13:00:45"))],
    ),
    ("job_get", wire.read_more_pages, False),
    ("job_get_by_id", JOB, NO_START_TIME),
    ("job_get_by_id_completed", JOB, NO_START_TIME),
    ("job_get_by_id_failed", JOB, ("failed", BEGAN, ENDED, "03b9fbec", "")),
    ("job_get_by_id_failed_workbook", JOB, ("failed", BEGAN, ENDED, "5998aaaf", DRIVER_TEXT)),
    ("job_get_by_id_inprogress", JOB, ("running", BEGAN, None, "03b9fbec", "")),
    (
        "flow_get",
        fields(partial(wire.read_contents, "flow"), "name project_name"),
        [(f"Flow{each}", "Default") for each in ("One", "Two", "Three", "Four", "Five")],
    ),
    (
        "flow_get_by_id",
        fields(partial(wire.read_content, "flow"), "id name project_id"),
        ("587daa37", "FlowOne", "aa23f4ac"),
    ),
    (
        "flow_runs_get",
        fields(wire.read_flow_runs, RUN_FIELDS),
        [
            ("aa23f4ac", "cc2e652d", "587daa37", "succeeded", RUN_ENDED),
            ("1ad21a9d", "a3104526", "5c36be69", "failed", at("2021-02-13T04:05:35")),
        ],
    ),
    ("flow_runs_get", wire.read_more_pages, None),
    ("flow_runs_get_by_id", RUN, ("1ad21a9d", "cc2e652d", "587daa37", "succeeded", RUN_ENDED)),
    ("flow_runs_get_by_id_failed", RUN, ("02084489", "c2b35d5a", "8b1a3367", "failed", RUN_ENDED)),
    ("flow_runs_get_by_id_inprogress", RUN, ("c05e4467", "71afc22c", "d10735b6", "running", None)),
    ("tasks_with_datasource", TASKS, [("f84901ac", "c7a9327e", False)]),
    ("tasks_with_workbook", TASKS, [("f84901ac", "c7a9327e", False)]),
    ("tasks_with_workbook", WORK, ("f84901ac", "b60b4efd")),
    ("linked_tasks_get", WORK, ("1b8211dc", "be077332")),
    ("subscription_get_by_id", WORK, ("382e9a6e", "7617c389")),
    (
        "tasks_create_flow_task",
        fields(scheduled_work.read_work, "type shows_options outputs"),
        ("flow", True, {"flow_output_setp_id": "Output"}),
    ),
    ("tasks_without_schedule", TASKS, [("f84901ac", "c7a9327e", False)]),
    ("tasks_with_interval", TASKS, [("12b07582", "e4de0575", False)]),
    ("tasks_with_dataacceleration_task", TASKS, []),
    (
        "tasks_no_workbook_or_datasource",
        TASKS,
        [(id, None, False) for id in ("f84901ac", "6e8255f1", "90cbc49a")],
    ),
    (
        "tasks_with_workbook_and_datasource",
        TASKS,
        [
            ("f84901ac", "c7a9327e", False),
            ("6e8255f1", "61334430", False),
            ("90cbc49a", "952663f4", False),
        ],
    ),
    # Files, the extract itself and Tableau's own address are left out.
    ("datasource_populate_connections", read_hosts, ["sqlserver://database.com:1433"]),
    ("flow_populate_connections", read_hosts, ["sqlserver://test.database.com:1433"]),
    ("workbook_populate_connections", read_hosts, []),
    ("metadata_paged_1", read_page, (["0039e5d5"], [], "ZTBiMCJ9fQ==")),
    ("metadata_paged_2", read_page, (["00b191ce"], [], "YzRkNiJ9fQ==")),
    ("metadata_paged_3", read_page, (["02f3e4d8"], [], None)),
    ("metadata_query_success", read_page, (SAMPLE_IDS, [], None)),
    ("metadata_query_error", read_page, (SAMPLE_IDS, [metadata.NO_CODE], None)),
    (
        "view_get_usage",
        fields(views.read_site_views, "workbook_id content_url count"),
        [
            ("3cc6cd06", "SafariSample/sheets/ENDANGEREDSAFARI", 7),
            ("6d13b0ca", "Superstore/sheets/Overview", 13),
        ],
    ),
    (
        "workbook_populate_views_usage",
        fields(partial(views.read_views, "any"), "id count"),
        [("097dbe13", 2), ("2c1ab9d7", 37), ("0599c28c", 0)],
    ),
    # What an import reads
    (
        "tasks_with_workbook_and_datasource",
        fields(scheduled_work.read_tasks, "type mode schedule.id"),
        [
            ("workbook", "full", "b60b4efd"),
            ("datasource", "full", "82974721"),
            ("workbook", "full", "c39a5a41"),
        ],
    ),
    (
        "tasks_with_interval",
        lambda root: timing(scheduled_work.read_tasks(root)[0].schedule),
        "Daily 18:20-18:20 hours=24; weekDay=Tuesday",
    ),
    (
        "schedule_get",
        fields(scheduled_work.read_schedules, "type priority"),
        [("Extract", 50), ("Subscription", 80), ("Flow", 50), ("System", 30)],
    ),
    ("schedule_get_empty", scheduled_work.read_schedules, []),
    ("schedule_get_by_id", SCHEDULE, ("c9cff7f9", True, False, at("2016-09-14T11:00:00"))),
    ("schedule_update", SCHEDULE, ("7bea1766", False, False, at("2016-09-16T14:00:00"))),
    ("schedule_create_daily", SCHEDULE, ("907cae38", True, True, at("2016-09-16T11:45:00"))),
    ("schedule_create_daily", read_timing, "Daily 04:45"),
    ("schedule_create_hourly", read_timing, "Hourly 02:30-23:00 hours=8"),
    ("schedule_create_monthly", read_timing, "Monthly 07:00 monthDay=12"),
    (
        "schedule_create_weekly",
        read_timing,
        "Weekly 09:15 weekDay=Monday; weekDay=Wednesday; weekDay=Friday",
    ),
    (
        "schedule_get_customized_monthly_id",
        read_timing,
        "Monthly 17:05 monthDay=Customized Monthly",
    ),
    ("schedule_get_daily_id", read_timing, "Daily 14:00-01:00 weekDay=Monday; hours=2"),
    ("schedule_get_hourly_id", read_timing, "Hourly 14:00-01:00 weekDay=Monday; minutes=30"),
    ("schedule_get_monthly_id", read_timing, "Monthly 14:00 monthDay=1; monthDay=2"),
    ("schedule_get_monthly_id_2", read_timing, "Monthly 08:00 weekDay=Monday monthDay=First"),
    (
        "linked_tasks_get",
        fields(scheduled_work.read_linked_tasks, "id schedule.frequency is_whole"),
        [("1b8211dc", "Daily", True)],
    ),
    (
        "linked_tasks_get",
        fields(
            lambda root: list(scheduled_work.read_linked_tasks(root)[0].steps),
            "content_id priority mode stops_on_failure",
        ),
        [("ab1231eb", 1, None, True)],
    ),
    (
        "subscription_get",
        fields(scheduled_work.read_subscriptions, "type content_id image pdf page_size suspended"),
        [
            ("view", "cdd716ca", True, False, "", False),
            ("workbook", "2e6b4e8f", False, True, "a5", True),
        ],
    ),
    (
        "custom_view_get",
        fields(scheduled_work.read_custom_views, "id view_id"),
        [("d79634e1", "5241e88d"), ("fd252f73", "5b534f74")],
    ),
    (
        "user_get_all_fields",
        fields(users.read_users, "id name"),
        [("ee8bc9ca", "bob@example.com"), ("f6d72445", "alice@example.com")],
    ),
]

IRRELEVANT = {
    "Slotwise creates nothing in Tableau": (
        "schedule_add_datasource",
        "schedule_add_flow",
        "schedule_add_workbook",
        "schedule_add_workbook_with_warnings",
        "subscription_create",
        "tasks_create_extract_task",
    ),
    "Slotwise does not make this call": (
        "flow_populate_permissions",
        "linked_tasks_run_now",
        "schedule_batch_update_state",
        "schedule_get_extract_refresh_tasks",
        "site_update",
        "virtual_connection_populate_connections",
        "virtual_connection_populate_connections2",
    ),
}


def load(path: Path) -> Element | bytes:
    return wire.parse(path.read_bytes()) if path.suffix == ".xml" else path.read_bytes()


def problems(folders: list[Path]) -> Iterator[str]:
    files = (path for folder in folders for path in folder.iterdir())
    paths = {path.stem: path for path in files if path.suffix in (".xml", ".json")}
    accounted = {name for name, _, _ in EXPECTED}.union(*IRRELEVANT.values())
    for name in sorted(paths.keys() - accounted):
        yield f"{paths[name].name} is neither read nor listed as irrelevant."
    for name, read, expected in EXPECTED:
        try:
            found = read(load(paths[name])) if name in paths else "no file"
        except (OSError, ValueError) as error:
            found = str(error)
        if found != expected:
            yield f"{name} gave {found!r}, and not {expected!r}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    if found := list(problems(parser.parse_args().folders)):
        sys.exit("\n".join(found))
    print(f"{len({name for name, _, _ in EXPECTED})} samples read as expected.")


if __name__ == "__main__":
    main()
