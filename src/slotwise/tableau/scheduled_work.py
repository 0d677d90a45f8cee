"""Tableau's own schedules and the work on them, read into plain records."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import time
from typing import TypeAlias
from urllib.parse import quote
from xml.etree.ElementTree import Element

from slotwise.core.model.clock import Instant
from slotwise.core.model.setup import DEFAULT_PRIORITY, Kind
from slotwise.tableau import wire
from slotwise.tableau.errors import Rejected
from slotwise.tableau.site import Request, SiteClient
from slotwise.tableau.wire import attribute_of, child_of, names_of, rows_of, time_of

_NO_SUCH_METHOD = (404001, 404003)  # an unknown version, or an unknown address
_BY_ID = {
    Kind.EXTRACT: ("a refresh task", "/tasks/extractRefreshes"),
    Kind.FLOW: ("a flow task", "/tasks/runFlow"),
    Kind.CHAIN: ("a linked task", "/tasks/linked"),
    Kind.SUBSCRIPTION: ("a subscription", "/subscriptions"),
}
_MODES = dict.fromkeys(("RefreshExtractTask", "FullRefresh"), "full") | dict.fromkeys(
    wire.INCREMENTAL_TASKS, "incremental"
)


@dataclass(frozen=True, slots=True)
class FrequencyDetails:
    """When a schedule fires. Times have no zone, and an interval is its XML attributes."""

    start: time
    end: time | None
    intervals: tuple[Mapping[str, str], ...]


@dataclass(frozen=True, slots=True)
class TableauSchedule:
    id: str  # empty if the schedule belongs to one task, as on Cloud
    name: str = ""
    active: bool = True
    type: str = ""
    frequency: str = ""
    priority: int = DEFAULT_PRIORITY
    serial: bool = False
    next_run_at: Instant | None = None
    updated_at: Instant | None = None
    ends_at: Instant | None = None
    details: FrequencyDetails | None = None


@dataclass(frozen=True, slots=True)
class TableauTask:
    """An extract refresh or a flow run."""

    id: str
    schedule: TableauSchedule | None
    type: str  # datasource, workbook or flow; empty if Tableau does not say
    content_id: str
    priority: int
    mode: str | None  # None if Tableau does not say
    outputs: Mapping[str, str] = field(default_factory=dict)  # names by id
    parameters: Mapping[str, str] = field(default_factory=dict)  # values by id
    stops_on_failure: bool = True  # applies when it is a step of a linked task
    failures: int = 0  # in a row, up to now
    shows_options: bool = False  # if not, a flow task's outputs and parameters are unknown


@dataclass(frozen=True, slots=True)
class LinkedTask:
    """Flow tasks that Tableau runs one after another."""

    id: str
    schedule: TableauSchedule | None
    steps: tuple[TableauTask, ...]
    is_whole: bool  # no step is hidden from us


@dataclass(frozen=True, slots=True)
class TableauSubscription:
    id: str
    schedule: TableauSchedule | None
    type: str  # view or workbook
    content_id: str
    user_id: str
    user_name: str
    subject: str
    message: str
    image: bool
    pdf: bool
    orientation: str
    page_size: str
    send_if_empty: bool
    suspended: bool
    after_refresh: bool


@dataclass(frozen=True, slots=True)
class CustomView:
    """Filters that someone has saved on a view."""

    id: str
    view_id: str
    owner_id: str
    shared: bool


Work: TypeAlias = TableauTask | LinkedTask | TableauSubscription


def query_schedule(site: SiteClient, id: str) -> TableauSchedule:
    return site.call(Request("show a schedule", "GET", _path(id), read_schedule, of_site=False))


def set_state(site: SiteClient, id: str, *, active: bool) -> None:
    """Suspend or resume a schedule. This affects every site that uses it."""
    body = wire.request_body(wire.element("schedule", state="Active" if active else "Suspended"))
    purpose = "resume a schedule" if active else "suspend a schedule"
    site.call(Request(purpose, "PUT", _path(id), repr, body=body, acts=True, of_site=False))


def query_work(site: SiteClient, kind: Kind, id: str) -> Work | None:
    """Read one task, linked task or subscription. None is Tableau's word that it is gone."""
    noun, path = _BY_ID[kind]
    try:
        return site.get(f"read {noun}", f"{path}/{quote(id, safe='')}", read_work)
    except Rejected as error:
        if error.status == 404 and error.code not in _NO_SUCH_METHOD:
            return None
        raise


def fired_by(site: SiteClient, work: Work, *, is_cloud: bool) -> TableauSchedule | None:
    """The schedule by which Tableau fires this work now, if any."""
    if (schedule := work.schedule) is None or not is_on_a_timer(work):
        return None
    if schedule.id and schedule.active and not is_cloud:  # its state may only have been left out
        schedule = query_schedule(site, schedule.id)
    return schedule if schedule.active else None


def is_on_a_timer(work: Work) -> bool:
    """Whether it runs at its schedule's times, while that schedule is active."""
    return not (isinstance(work, TableauSubscription) and (work.suspended or work.after_refresh))


def read_schedule(root: Element) -> TableauSchedule:
    return _schedule(child_of(root, "schedule"))


def read_schedules(root: Element) -> list[TableauSchedule]:
    return [_schedule(row) for row in rows_of(root, "schedules")]


def read_tasks(root: Element) -> list[TableauTask]:
    rows = (row for task in rows_of(root, "tasks") for row in task)
    return [_task(row) for row in rows if row.tag in ("extractRefresh", "flowRun")]


def read_linked_tasks(root: Element) -> list[LinkedTask]:
    return [_linked_task(row) for row in rows_of(root, "linkedTasks")]


def read_subscriptions(root: Element) -> list[TableauSubscription]:
    return [_subscription(row) for row in rows_of(root, "subscriptions")]


def read_work(root: Element) -> Work:
    """Read the reply about one task, linked task or subscription."""
    if (row := root.find("subscription")) is not None:
        return _subscription(row)
    if (row := root.find(".//linkedTasks[@id]")) is not None:
        return _linked_task(row)
    return _task(child_of(root, ".//task/*[@id]"))


def read_custom_views(root: Element) -> list[CustomView]:
    return [
        CustomView(
            attribute_of(row, "id"),
            attribute_of(child_of(row, "view"), "id"),
            attribute_of(child_of(row, "owner"), "id"),
            row.get("shared") != "false",
        )
        for row in rows_of(root, "customViews")
    ]


def read_total(root: Element) -> int:
    """How many rows Tableau says that a list has, which may be more than it sends."""
    paging = root.find("pagination")
    return 0 if paging is None else int(paging.get("totalAvailable") or 0)


def _path(schedule_id: str) -> str:
    return f"/schedules/{quote(schedule_id, safe='')}"


def _schedule(row: Element) -> TableauSchedule:
    details = row.find("frequencyDetails")
    return TableauSchedule(
        row.get("id", ""),
        row.get("name", ""),
        row.get("state", "").lower() != "suspended",
        row.get("type", ""),
        row.get("frequency", "").title(),
        _priority(row),
        row.get("executionOrder") == "Serial",
        time_of(row, "nextRunAt"),
        time_of(row, "updatedAt"),
        time_of(row, "endScheduleAt"),
        _details(details) if details is not None and details.get("start") else None,
    )


def _details(row: Element) -> FrequencyDetails:
    start, end = row.attrib["start"], row.get("end")
    intervals = tuple(dict(each.attrib) for each in row.iterfind("intervals/interval"))
    return FrequencyDetails(
        time.fromisoformat(start), time.fromisoformat(end) if end else None, intervals
    )


def _schedule_in(parent: Element) -> TableauSchedule | None:
    return None if (row := parent.find("schedule")) is None else _schedule(row)


def _priority(row: Element) -> int:
    return int(row.get("priority") or DEFAULT_PRIORITY)


def _task(row: Element) -> TableauTask:
    target = next((each for each in row if each.tag in ("datasource", "workbook", "flow")), None)
    spec = row.find("flowRunSpec")
    run_mode = "" if spec is None else spec.get("runMode", "").lower()
    return TableauTask(
        attribute_of(row, "id"),
        _schedule_in(row),
        "" if target is None else target.tag,
        "" if target is None else attribute_of(target, "id"),
        _priority(row),
        run_mode if run_mode in _MODES.values() else _MODES.get(row.get("type", "")),
        names_of(row, "flowRunSpec/flowOutputSteps/flowOutputStep"),
        {
            attribute_of(each, "parameterId"): each.get("overrideValue", "")
            for each in row.iterfind("flowRunSpec/flowParameterSpecs/*")
        },
        failures=int(row.get("consecutiveFailedCount") or 0),
        shows_options=row.find("flowRunSpec/flowOutputSteps") is not None,
    )


def _linked_task(row: Element) -> LinkedTask:
    listed = sorted(row.iterfind("linkedTaskSteps/*"), key=lambda s: int(s.get("stepNumber", 0)))
    steps = tuple(
        replace(_task(task), stops_on_failure=step.get("stopDownstreamTasksOnFailure") != "false")
        for step in listed
        for task in step.iterfind("task/*")
    )
    is_whole = 0 < len(steps) == int(row.get("numSteps") or len(listed))
    return LinkedTask(attribute_of(row, "id"), _schedule_in(row), steps, is_whole)


def _subscription(row: Element) -> TableauSubscription:
    content, user = child_of(row, "content"), child_of(row, "user")
    return TableauSubscription(
        attribute_of(row, "id"),
        _schedule_in(row),
        content.get("type", "").lower(),
        attribute_of(content, "id"),
        user.get("id", ""),
        user.get("name", ""),
        row.get("subject", ""),
        row.get("message", ""),
        image=row.get("attachImage") != "false",
        pdf=row.get("attachPdf") == "true",
        orientation=row.get("pageOrientation", "").lower(),
        page_size=row.get("pageSizeOption", "").lower(),
        send_if_empty=content.get("sendIfViewEmpty") != "false",
        suspended=row.get("suspended") == "true",
        after_refresh=row.get("refreshExtractTriggered") == "true",
    )
