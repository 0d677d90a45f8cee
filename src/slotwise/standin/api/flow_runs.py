"""Reading and cancelling flow runs."""

from xml.etree.ElementTree import Element

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.api.jobs import jobs_of_site, progress
from slotwise.standin.api.lists import COMPARISONS, FilterField, conditions, page_of, select
from slotwise.standin.backgrounders import Job, Status
from slotwise.standin.wire import ApiError, ApiReply, respond, tag


def list_flow_runs(call: ApiCall) -> ApiReply:
    for name, op, value in conditions(call):
        if (name, op) == ("flowId", "eq") and value not in call.site.content:
            raise ApiError(404027, f"The flow '{value}' could not be found.")
    fields: dict[str, FilterField[Job]] = {
        "flowId": FilterField(lambda job: job.content.id),
        "userId": FilterField(lambda job: job.user and job.user.id),
        "progress": FilterField(progress, COMPARISONS, int),
        "startedAt": FilterField(lambda job: call.timestamp(job.started_at), COMPARISONS),
        "completedAt": FilterField(lambda job: call.timestamp(job.ended_at), COMPARISONS),
    }
    page, _, _ = page_of(call, select(call, _visible(call), fields))
    # There is no `pagination`, and each item's tag is the plural too.
    return respond(tag("flowRuns", *(_run(call, job, "flowRuns") for job in page)))


def query_flow_run(call: ApiCall) -> ApiReply:
    return respond(_run(call, _named(call), "flowRun"))


def cancel_flow_run(call: ApiCall) -> ApiReply:
    job, user = _named(call), call.session.user
    if not call.switches.cancel_flow_runs:
        raise ApiError(403136, "Cancelling flow runs is turned off.")
    if not call.by_admin and job.user is not user:
        raise ApiError(403137, f"'{user.name}' may not cancel this flow run.")
    if job.ended_at is not None:
        raise ApiError(403135, "The flow run has already finished.", status=200)
    call.state.backgrounders.cancel(job, call.request.at)
    return respond()


def _visible(call: ApiCall) -> list[Job]:
    flows = (job for job in jobs_of_site(call) if job.content.type == "flow")
    if not call.switches.pending_flow_runs_listed:
        flows = (job for job in flows if job.status is not Status.PENDING)
    return [job for job in flows if call.session.user.may_run(job.content)]


def _named(call: ApiCall) -> Job:
    for job in _visible(call):
        if job.flow_run_id == call.path["id"]:
            return job
    raise ApiError(404036, f"The flow run '{call.path['id']}' could not be found.")


def _run(call: ApiCall, job: Job, name: str) -> Element:
    return tag(
        name,
        id=job.flow_run_id,
        flowId=job.content.id,
        status=job.status,
        startedAt=call.timestamp(job.started_at),
        completedAt=call.timestamp(job.ended_at) or "",
        progress=progress(job),
        backgroundJobId=job.id,
    )


_RUNS = "/sites/{site}/flows/runs"
ROUTES = [
    Route("list_flow_runs", "GET", _RUNS, (3, 10), list_flow_runs, "flow_runs:read"),
    Route("query_flow_run", "GET", _RUNS + "/{id}", (3, 10), query_flow_run, "flow_runs:read"),
    Route("cancel_flow_run", "PUT", _RUNS + "/{id}", (3, 10), cancel_flow_run, "flow_runs:update"),
]
