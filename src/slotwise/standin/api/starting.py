"""Starting refreshes and flows."""

from xml.etree.ElementTree import Element

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.api.jobs import job_element
from slotwise.standin.backgrounders import Job
from slotwise.standin.estate import Content
from slotwise.standin.wire import ApiError, ApiReply, respond, tag


def refresh(call: ApiCall) -> ApiReply:
    content = call.content(call.path["type"])
    asked = call.body.find("{*}extractRefresh[@incremental='true']") is not None
    job = _queue_refresh(call, content, asked and call.version >= call.switches.incremental_from)
    return respond(job_element(call, job, just_queued=True), status=202)


def run_extract_task(call: ApiCall) -> ApiReply:
    task = call.site.extract_tasks.get(call.path["id"])
    if task is None:
        raise call.not_found("task")
    timetable = call.state.timetable
    schedule = timetable.work.get(task)
    if schedule and not schedule.active and not timetable.switches.runs_suspended_tasks:
        raise ApiError(403000, f"The schedule '{schedule.name}' is suspended.")
    job = _queue_refresh(call, task.content, task.incremental)
    if schedule and not schedule.active and timetable.switches.running_a_task_resumes:
        timetable.set_active(schedule, True)
    return respond(tag("job", id=job.id, mode="Asynchronous", type="RefreshExtract"))


def run_flow(call: ApiCall) -> ApiReply:
    flow = call.content("flow")
    _check_allowed(call, flow, needs_data_management=True)
    spec = call.body.find("{*}flowRunSpec")
    if spec is None or call.version < (3, 14):
        spec = tag("flowRunSpec", flowId=flow.id)
    mode = spec.get("runMode", "full")
    if spec.get("flowId") != flow.id or mode not in ("full", "incremental"):
        raise ApiError(400000, "The flow id or the run mode is not valid.")
    outputs, parameters = _outputs(spec, flow), _parameters(spec, flow)
    job = _new_job(call, flow, 0, call.switches.duplicate_flow_code)
    job.incremental, job.outputs, job.parameters = mode == "incremental", outputs, parameters
    call.state.backgrounders.submit(job)
    return respond(job_element(call, job, just_queued=True))


def _queue_refresh(call: ApiCall, content: Content, incremental: bool) -> Job:
    _check_allowed(call, content, call.switches.refresh_needs_data_management)
    if not content.has_extract:
        raise ApiError(call.switches.not_an_extract_code, f"'{content.name}' has no extract.")
    switches = call.switches
    job = _new_job(call, content, switches.run_now_priority, switches.duplicate_refresh_code)
    job.incremental = incremental
    call.state.backgrounders.submit(job)
    return job


def _check_allowed(call: ApiCall, content: Content, needs_data_management: bool) -> None:
    user, switches = call.session.user, call.switches
    if not user.may_run(content):
        raise ApiError(403004, f"'{user.name}' may not run '{content.name}'.")
    if needs_data_management and not switches.data_management:
        raise ApiError(switches.no_data_management_code, "The site is not licensed for this.")
    if not call.site.run_now_enabled and (switches.run_now_off_binds_admins or not call.by_admin):
        raise ApiError(switches.run_now_off_code, "Run Now is turned off.")


def _new_job(call: ApiCall, content: Content, priority: int, duplicate_code: int | None) -> Job:
    if duplicate_code and call.state.backgrounders.busy_with(content):
        detail = f"Job for '{content.name}' is already queued. Not queuing a duplicate."
        raise ApiError(duplicate_code, detail)
    job = call.state.new_job(content, priority)
    job.run_now, job.user = True, call.session.user
    return job


def _outputs(spec: Element, flow: Content) -> list[str] | None:
    if (steps := spec.find("{*}flowOutputSteps")) is None:
        return None
    ids = [step.get("id", "") for step in steps.iterfind("{*}flowOutputStep")]
    if not ids or not flow.outputs.keys() >= set(ids):
        raise ApiError(400000, "An output step is not valid.")
    return [flow.outputs[id] for id in ids]


def _parameters(spec: Element, flow: Content) -> dict[str, str]:
    given = {
        each.get("parameterId", ""): each.get("overrideValue", "")
        for each in spec.iterfind("{*}flowParameterSpecs/{*}flowParameterSpec")
    }
    names = {each.id: each.name for each in flow.parameters}
    if not names.keys() >= given.keys():
        raise ApiError(400000, "A parameter is not valid.")
    for each in flow.parameters:
        if each.required and each.id not in given:
            raise ApiError(400000, f"The parameter '{each.name}' needs a value.")
    return {names[id]: value for id, value in given.items()}


_REFRESH = "/sites/{site}/(?P<type>datasource|workbook)s/{id}/refresh"
_RUN_TASK = "/sites/{site}/tasks/extractRefreshes/{id}/runNow"
ROUTES = [
    Route("refresh", "POST", _REFRESH, (2, 8), refresh, "tasks:run"),
    Route("run_extract_task", "POST", _RUN_TASK, (2, 6), run_extract_task, "tasks:run"),
    Route("run_flow", "POST", "/sites/{site}/flows/{id}/run", (3, 3), run_flow, "flows:run"),
]
