"""Schedules, and the tasks and subscriptions on them."""

from collections.abc import Iterator
from functools import partial
from typing import TypeVar
from xml.etree.ElementTree import Element

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.api.lists import paged, shortened
from slotwise.standin.estate import ExtractTask
from slotwise.standin.timetable import FlowTask, LinkedTask, Schedule, Subscription
from slotwise.standin.wire import ApiError, ApiReply, format_time, respond, tag

T = TypeVar("T", FlowTask, LinkedTask, Subscription)
_WEEKDAYS_SHOWN_FROM = (3, 22)  # 3.21 also covers versions before the fix in 2023.3.5


def list_schedules(call: ApiCall) -> ApiReply:
    _check_shared(call)
    shared = [each for each in list(call.state.timetable.schedules.values()) if not each.inline]
    return paged(call, "schedules", shared, partial(_schedule, call))


def query_schedule(call: ApiCall) -> ApiReply:
    return respond(_schedule(call, _named(call), in_full=True))


def update_schedule(call: ApiCall) -> ApiReply:
    schedule = _named(call)
    if not call.session.user.server_admin:
        raise ApiError(403004, "Only server administrators may change a schedule.")
    asked = call.body.find("{*}schedule")
    if asked is None or asked.get("state") not in ("Active", "Suspended"):
        raise ApiError(400000, "The state is not valid.")
    call.state.timetable.set_active(schedule, asked.get("state") == "Active")
    return respond(_schedule(call, schedule, in_full=True))


def list_extract_tasks(call: ApiCall) -> ApiReply:
    mine = [
        _extract_task(call, task, call.state.timetable.work.get(task))
        for task in list(call.site.extract_tasks.values())
        if call.session.user.may_run(task.content)
    ]
    return respond(tag("tasks", *shortened(call, mine)))


def query_extract_task(call: ApiCall) -> ApiReply:
    task = call.site.extract_tasks.get(call.path["id"])
    if task is None:
        raise call.not_found("task")
    if not call.session.user.may_run(task.content):
        raise ApiError(403004, "The user may not see this task.")
    return respond(_extract_task(call, task, call.state.timetable.shown_schedule(task)))


def list_flow_tasks(call: ApiCall) -> ApiReply:
    listed = shortened(call, _flow_tasks(call))
    return respond(tag("tasks", *(_flow_task(call, *each) for each in listed)))


def query_flow_task(call: ApiCall) -> ApiReply:
    return respond(_flow_task(call, *_one_of(call, _flow_tasks(call))))


def list_linked_tasks(call: ApiCall) -> ApiReply:
    return paged(call, "linkedTasks", _linked_tasks(call), lambda each: _linked_task(call, *each))


def query_linked_task(call: ApiCall) -> ApiReply:
    return respond(tag("linkedTasks", _linked_task(call, *_one_of(call, _linked_tasks(call)))))


def list_subscriptions(call: ApiCall) -> ApiReply:
    mine = _subscriptions(call)
    return paged(call, "subscriptions", mine, lambda each: _subscription(call, *each))


def query_subscription(call: ApiCall) -> ApiReply:
    return respond(_subscription(call, *_one_of(call, _subscriptions(call))))


def _flow_tasks(call: ApiCall) -> list[tuple[FlowTask, Schedule]]:
    _check_flows(call)
    tasks = list(_work(call, FlowTask))
    if call.state.timetable.switches.lists_linked_steps:
        tasks += [(step, on) for linked, on in _work(call, LinkedTask) for step in linked.steps]
    return [(task, on) for task, on in tasks if _may_see(call, task)]


def _linked_tasks(call: ApiCall) -> list[tuple[LinkedTask, Schedule]]:
    _check_flows(call)
    return [(each, on) for each, on in _work(call, LinkedTask) if _may_see(call, each.steps[0])]


def _subscriptions(call: ApiCall) -> list[tuple[Subscription, Schedule]]:
    return [
        (each, on)
        for each, on in _work(call, Subscription)
        if each.site is call.site and (call.by_admin or each.user is call.session.user)
    ]


def _one_of(call: ApiCall, listed: list[tuple[T, Schedule]]) -> tuple[T, Schedule]:
    if found := next((each for each in listed if each[0].id == call.path["id"]), None):
        return found
    raise call.not_found("task")


def _work(call: ApiCall, kind: type[T]) -> Iterator[tuple[T, Schedule]]:
    every = list(call.state.timetable.work.items())
    return ((work, on) for work, on in every if isinstance(work, kind))


def _may_see(call: ApiCall, task: FlowTask) -> bool:
    return task.content.site is call.site and call.session.user.may_run(task.content)


def _check_shared(call: ApiCall) -> None:
    if call.session and call.switches.cloud:
        raise ApiError(call.switches.cloud_schedules_code, "This server has no shared schedules.")


def _check_flows(call: ApiCall) -> None:
    if not call.site.flows_enabled:
        raise ApiError(403000, "Scheduling flows is turned off for this site.")


def _named(call: ApiCall) -> Schedule:
    _check_shared(call)
    schedule = call.state.timetable.schedules.get(call.path["id"])
    if schedule is None or schedule.inline:
        raise ApiError(404023, f"The schedule '{call.path['id']}' could not be found.")
    return schedule


def _format_if_set(skewed_time: float | None) -> str | None:
    return format_time(skewed_time) if skewed_time else None


def _schedule(call: ApiCall, schedule: Schedule, *, in_full: bool = False) -> Element:
    next_run = _format_if_set(call.state.timetable.shown_next_run(schedule))
    if schedule.inline:
        details = None if schedule.type == "Flow" else _details(call, schedule)
        return tag("schedule", details, frequency=schedule.frequency, nextRunAt=next_run)
    return tag(
        "schedule",
        _details(call, schedule) if in_full else None,
        id=schedule.id,
        name=schedule.name,
        state="Active" if schedule.active else "Suspended",
        priority=schedule.priority,
        updatedAt=_format_if_set(call.state.timetable.shown_updated_at(schedule)),
        type=schedule.type,
        frequency=schedule.frequency,
        nextRunAt=next_run,
        executionOrder=("Serial" if schedule.serial else "Parallel") if in_full else None,
    )


def _details(call: ApiCall, schedule: Schedule) -> Element:
    intervals: list[dict[str, object]] = []
    if minutes := schedule.every_minutes:
        intervals.append({"minutes": minutes} if minutes < 60 else {"hours": minutes // 60})
    if schedule.customized:
        intervals.append({"monthDay": "Customized Monthly"})
    elif schedule.frequency == "Monthly":
        weekday = next(iter(schedule.weekdays), None)
        intervals += [{"monthDay": day, "weekDay": weekday} for day in schedule.month_days]
    elif schedule.frequency == "Weekly" or call.switches.api_version >= _WEEKDAYS_SHOWN_FROM:
        intervals += [{"weekDay": day} for day in schedule.weekdays]
    listed = tag("intervals", *(tag("interval", **each) for each in intervals))
    return tag(
        "frequencyDetails", listed if intervals else None, start=schedule.start, end=schedule.end
    )


def _extract_task(call: ApiCall, task: ExtractTask, schedule: Schedule | None) -> Element:
    refresh = tag(
        "extractRefresh",
        _schedule(call, schedule) if schedule else None,
        tag(task.content.type, id=task.content.id),
        id=task.id,
        priority=task.priority,
        consecutiveFailedCount=task.failures,
        type="IncrementExtractTask" if task.incremental else "RefreshExtractTask",
    )
    return tag("task", refresh)


def _flow_task(call: ApiCall, task: FlowTask, schedule: Schedule | None) -> Element:
    """Render a flow task. A linked task's step has no schedule, and shows no options."""
    flow, mode = task.content, "incremental" if task.incremental else "full"
    outputs = [
        tag("flowOutputStep", id=id, name=name)
        for id, name in flow.outputs.items()
        if name in task.outputs
    ]
    parameters = [
        tag("flowParameterSpec", parameterId=each.id, overrideValue=task.parameters[each.name])
        for each in flow.parameters
        if each.name in task.parameters
    ]
    switches = call.state.timetable.switches
    options = [tag("flowOutputSteps", *outputs), tag("flowParameterSpecs", *parameters)]
    spec = tag(
        "flowRunSpec",
        *(options if switches.shows_flow_options else ()),
        flowId=flow.id,
        runMode=mode if switches.shows_flow_mode else None,
    )
    run = tag(
        "flowRun",
        _schedule(call, schedule) if schedule else None,
        tag("flow", id=flow.id, name=flow.name),
        spec if schedule and (switches.shows_flow_options or switches.shows_flow_mode) else None,
        id=task.id,
        priority=task.priority,
        consecutiveFailedCount=0,
        type="RunFlowTask",
    )
    return tag("task", run)


def _linked_task(call: ApiCall, linked: LinkedTask, schedule: Schedule) -> Element:
    steps = [
        tag(
            "linkedTaskSteps",
            _flow_task(call, step, None),
            id=f"{linked.id}-{number}",
            stepNumber=number,
            stopDownstreamTasksOnFailure=step.stops_downstream,
        )
        for number, step in enumerate(linked.steps, 1)
    ]
    on, listed = _schedule(call, schedule), tag("linkedTaskSteps", *steps)
    return tag("linkedTasks", on, listed, id=linked.id, numSteps=len(steps))


def _subscription(call: ApiCall, each: Subscription, on: Schedule) -> Element:
    return tag(
        "subscription",
        tag(
            "content",
            id=each.content_id,
            type=each.content_type,
            sendIfViewEmpty=each.send_if_empty,
        ),
        _schedule(call, on) if on.inline else tag("schedule", id=on.id, name=on.name),
        tag("user", id=each.user.id, name=each.user.name),
        id=each.id,
        subject=each.subject,
        message=each.message or None,
        attachImage=each.image,
        attachPdf=each.pdf,
        pageOrientation=each.orientation,
        pageSizeOption=each.page_size,
        suspended=each.suspended,
        refreshExtractTriggered=each.after_refresh or None,
    )


_REFRESHES, _FLOWS = "/sites/{site}/tasks/extractRefreshes", "/sites/{site}/tasks/runFlow"
_LINKED, _SUBSCRIPTIONS = "/sites/{site}/tasks/linked", "/sites/{site}/subscriptions"
_ID, _READ, _READ_FLOWS = "/{id}", "tasks:read", "flow_tasks:read"
ROUTES = [
    Route("list_schedules", "GET", "/schedules", (2, 2), list_schedules),
    Route("query_schedule", "GET", "/schedules/{id}", (3, 8), query_schedule),
    Route("update_schedule", "PUT", "/schedules/{id}", (2, 3), update_schedule),
    Route("list_extract_tasks", "GET", _REFRESHES, (2, 6), list_extract_tasks, _READ),
    Route("query_extract_task", "GET", _REFRESHES + _ID, (2, 6), query_extract_task, _READ),
    Route("list_flow_tasks", "GET", _FLOWS, (3, 3), list_flow_tasks, _READ_FLOWS),
    Route("query_flow_task", "GET", _FLOWS + _ID, (3, 3), query_flow_task, _READ_FLOWS),
    Route("list_linked_tasks", "GET", _LINKED, (3, 15), list_linked_tasks),
    Route("query_linked_task", "GET", _LINKED + _ID, (3, 15), query_linked_task),
    Route("list_subscriptions", "GET", _SUBSCRIPTIONS, (2, 3), list_subscriptions, _READ),
    Route("query_subscription", "GET", _SUBSCRIPTIONS + _ID, (2, 3), query_subscription, _READ),
]
