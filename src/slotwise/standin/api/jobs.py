"""Reading and cancelling jobs."""

from collections.abc import Iterable
from functools import partial
from xml.etree.ElementTree import Element

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.api.lists import COMPARISONS, FilterField, conditions, paged, select
from slotwise.standin.backgrounders import Job, Status
from slotwise.standin.wire import ApiError, ApiReply, respond, tag


def list_jobs(call: ApiCall) -> ApiReply:
    call.require_admin("list jobs")
    fields: dict[str, FilterField[Job]] = {
        "jobType": FilterField(lambda job: job.type),
        "status": FilterField(lambda job: job.status, ["eq"]),
        "title": FilterField(lambda job: job.content.name, ["eq", "has"]),
        "subtitle": FilterField(lambda job: job.content.type.title(), ["eq", "has"]),
        "notes": FilterField(_error, ["has"]),
        "priority": FilterField(lambda job: job.priority, COMPARISONS, int),
        "progress": FilterField(progress, COMPARISONS, int),
        "createdAt": FilterField(lambda job: call.timestamp(job.created_at), COMPARISONS),
        "startedAt": FilterField(lambda job: call.timestamp(job.started_at), COMPARISONS),
    }
    by_end = call.switches.completed_at_filter
    if by_end == "works":
        fields["completedAt"] = FilterField(lambda job: call.timestamp(job.ended_at), COMPARISONS)
    elif by_end == "empty":
        fields["completedAt"] = FilterField(lambda job: None, COMPARISONS)
    jobs = select(call, jobs_of_site(call), fields, ["completedAt"] if by_end == "ignored" else [])
    return paged(call, "backgroundJobs", jobs, partial(_list_row, call))


def query_job(call: ApiCall) -> ApiReply:
    job = _job(call)
    if not job.queryable:
        raise ApiError(400031, f"There was a problem querying job '{job.id}'.")
    return respond(job_element(call, job))


def cancel_job(call: ApiCall) -> ApiReply:
    job = _job(call)
    if job.ended_at is not None and call.switches.cancel_ended_code is not None:
        raise ApiError(call.switches.cancel_ended_code, f"Job '{job.id}' has already ended.")
    call.state.backgrounders.cancel(job, call.request.at)
    return respond()


def jobs_of_site(call: ApiCall) -> list[Job]:
    backgrounders = call.state.backgrounders
    jobs: Iterable[Job] = backgrounders.jobs.values()
    # A long benchmark should measure its client, not a scan of the history here.
    if ("status", "eq", Status.PENDING) in conditions(call):
        jobs = backgrounders.pending
    elif ("status", "eq", Status.IN_PROGRESS) in conditions(call):
        jobs = backgrounders.running
    return [job for job in jobs if job.content.site is call.site and call.state.retains(job)]


def progress(job: Job) -> int:
    return 100 if job.status in (Status.SUCCESS, Status.FAILED) else 0


def job_element(call: ApiCall, job: Job, *, just_queued: bool = False) -> Element:
    flow = job.content.type == "flow"
    error = None if just_queued else _error(job)
    noted = error is not None and job.plan.error_in_status_note
    named = job.status is not Status.PENDING or call.switches.pending_jobs_name_target
    work = tag(
        "runFlowJobType" if flow else "extractRefreshJob",
        tag(job.content.type, id=job.content.id, name=job.content.name) if named else None,
        tag("notes", error) if error and not noted else None,
        flowRunId=job.flow_run_id if flow else None,
    )
    note = tag("statusNote", type="errorCode", value=1, text=error)
    return tag(
        "job",
        work,
        tag("statusNotes", note) if noted else None,
        id=job.id,
        mode="Asynchronous",
        type="RunFlow" if flow else "RefreshExtract",
        createdAt=call.timestamp(job.created_at),
        **({} if just_queued else _state_attributes(call, job)),
    )


def _state_attributes(call: ApiCall, job: Job) -> dict[str, object]:
    completed_at = job.ended_at
    if job.content.bridge and call.switches.bridge_completed_at_once:
        completed_at = completed_at or job.started_at
    return {
        "progress": progress(job),
        "startedAt": None if job.plan.omit_started_at else call.timestamp(job.started_at),
        "completedAt": call.timestamp(completed_at),
        "finishCode": _finish_code(job),
    }


def _finish_code(job: Job) -> int | None:
    return {
        Status.PENDING: None,
        Status.IN_PROGRESS: 0 if job.content.bridge else None,
        Status.SUCCESS: 3 if job.content.bridge else 0,
        Status.FAILED: 0 if job.plan.error_in_status_note else 1,
        Status.CANCELLED: 2,
    }[job.status]


def _error(job: Job) -> str | None:
    return job.plan.error if job.status is Status.FAILED else None


def _job(call: ApiCall) -> Job:
    job = call.state.backgrounders.jobs.get(call.path["id"])
    if job is None or job.content.site is not call.site or not call.state.retains(job):
        raise ApiError(call.switches.cleaned_up_code, f"Job '{call.path['id']}' was not found.")
    user = call.session.user
    if not call.by_admin and not (call.switches.owners_query_jobs and job.user is user):
        raise ApiError(403004, f"'{user.name}' may not see job '{job.id}'.")
    return job


def _list_row(call: ApiCall, job: Job) -> Element:
    titled = call.switches.job_titles
    return tag(
        "backgroundJob",
        id=job.id,
        status=job.status,
        createdAt=call.timestamp(job.created_at),
        startedAt=call.timestamp(job.started_at),
        endedAt=call.timestamp(job.ended_at),
        priority=job.priority,
        jobType=job.listed_type or job.type,
        title=job.content.name if titled else None,
        subtitle=job.content.type.title() if titled else None,
    )


ROUTES = [
    Route("list_jobs", "GET", "/sites/{site}/jobs", (3, 1), list_jobs, "jobs:read"),
    Route("query_job", "GET", "/sites/{site}/jobs/{id}", (2, 6), query_job, "jobs:read"),
    Route("cancel_job", "PUT", "/sites/{site}/jobs/{id}", (3, 1), cancel_job, "jobs:update"),
]
