"""Tableau's XML, read into plain records. Times here are on Tableau's clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypeAlias
from xml.etree.ElementTree import Element, ParseError, tostring

from defusedxml.ElementTree import fromstring

from slotwise.core.model.clock import Instant
from slotwise.core.model.jobs import JobState
from slotwise.core.model.setup import DEFAULT_PRIORITY, Kind

Version: TypeAlias = tuple[int, int]

FULL_REFRESH = "refresh_extracts"
INCREMENTAL_REFRESH = "increment_extracts"
FLOW = "run_flow"
SUBSCRIPTION = "single_subscription_notify"
KINDS = {
    FULL_REFRESH: Kind.EXTRACT,
    INCREMENTAL_REFRESH: Kind.EXTRACT,
    FLOW: Kind.FLOW,
    SUBSCRIPTION: Kind.SUBSCRIPTION,
}
# In the order in which a job passes through them.
UNFINISHED = {"Pending": JobState.PENDING, "InProgress": JobState.RUNNING}
_STATUSES = UNFINISHED | {
    "Success": JobState.SUCCEEDED,
    "Failed": JobState.FAILED,
    "Cancelled": JobState.CANCELLED,
}
_FINISH_CODES = {
    0: JobState.SUCCEEDED,
    1: JobState.FAILED,
    2: JobState.CANCELLED,
    3: JobState.SUCCEEDED,  # through Bridge
}
INCREMENTAL_TASKS = {"IncrementExtractTask", "IncrementalRefresh", "IncrementalExtract"}


@dataclass(frozen=True, slots=True)
class Job:
    """A job, as Query Job, the job list or a flow run shows it. Each leaves some of it out."""

    id: str
    state: JobState
    type: str = ""
    created_at: Instant | None = None
    started_at: Instant | None = None
    ended_at: Instant | None = None
    title: str = ""
    priority: int = DEFAULT_PRIORITY
    target_id: str | None = None
    flow_run_id: str | None = None
    finish_code: int | None = None
    notes: str = ""

    @property
    def unfinished(self) -> bool:
        return self.state in UNFINISHED.values()


@dataclass(frozen=True, slots=True)
class JobPage:
    rows: list[Job]
    total: int  # of all pages, as Tableau counts them
    has_more: bool


@dataclass(frozen=True, slots=True)
class Content:
    """A data source, workbook or flow."""

    id: str
    name: str
    project_id: str
    project_name: str
    owner_id: str | None = None
    # Names by id. They are filled in only for a flow that was read by its id.
    outputs: Mapping[str, str] = field(default_factory=dict)
    parameters: Mapping[str, str] = field(default_factory=dict)
    created_at: Instant | None = None
    updated_at: Instant | None = None
    owner_name: str | None = None
    content_url: str = ""
    webpage_url: str = ""


@dataclass(frozen=True, slots=True)
class Project:
    id: str
    name: str
    parent_id: str | None


@dataclass(frozen=True, slots=True)
class ExtractTask:
    id: str
    target_id: str | None
    incremental: bool


@dataclass(frozen=True, slots=True)
class SiteSettings:
    id: str
    content_url: str
    active: bool
    # None where Tableau does not say.
    run_now_enabled: bool | None
    scheduling_flows_enabled: bool | None


@dataclass(frozen=True, slots=True)
class Grant:
    """The session that Tableau grants at a sign-in."""

    token: str = field(repr=False)
    site_id: str
    user_id: str


def element(name: str, /, *children: Element, **attributes: str) -> Element:
    made = Element(name, attributes)
    made.extend(children)
    return made


def request_body(*children: Element) -> bytes:
    body: bytes = tostring(element("tsRequest", *children), encoding="utf-8")
    return body


def format_version(version: Version) -> str:
    return "{}.{}".format(*version)


def format_time(stamp: Instant) -> str:
    return f"{datetime.fromtimestamp(stamp, UTC):%Y-%m-%dT%H:%M:%SZ}"


# Every reader raises ValueError for a reply that lacks what it must have.


def parse(body: bytes) -> Element:
    """Parse a reply into its `tsResponse` element, with the namespaces removed."""
    try:
        root = fromstring(body)
    except (ParseError, LookupError) as error:  # the latter for an unknown encoding
        raise ValueError("it is not XML") from error
    for each in root.iter():
        each.tag = each.tag.rpartition("}")[2]
    if root.tag != "tsResponse":
        raise ValueError("it is not a tsResponse")
    return root


def read_error(root: Element) -> tuple[int, str] | None:
    if (error := root.find("error")) is None:
        return None
    texts = (error.findtext(name, "").strip() for name in ("summary", "detail"))
    return int(attribute_of(error, "code")), ": ".join(filter(None, texts))


def read_version(root: Element) -> Version:
    major, minor = (child_of(root, "serverInfo/restApiVersion").text or "").split(".")[:2]
    return int(major), int(minor)


def read_grant(root: Element) -> Grant:
    credentials = child_of(root, "credentials")
    site, user = child_of(credentials, "site"), child_of(credentials, "user")
    return Grant(
        attribute_of(credentials, "token"), attribute_of(site, "id"), attribute_of(user, "id")
    )


def read_site(root: Element) -> SiteSettings:
    return _site(child_of(root, "site"))


def read_sites(root: Element) -> list[SiteSettings]:
    return [_site(row) for row in rows_of(root, "sites")]


def read_more_pages(root: Element) -> bool | None:
    """Whether another page follows, or None if the reply does not say."""
    if (paging := root.find("pagination")) is None:
        return None
    number, size = int(attribute_of(paging, "pageNumber")), int(attribute_of(paging, "pageSize"))
    return number * size < int(attribute_of(paging, "totalAvailable"))


def read_job(root: Element) -> Job:
    job = child_of(root, "job")
    started_at, ended_at = time_of(job, "startedAt"), time_of(job, "completedAt")
    code = int(job.attrib["finishCode"]) if job.get("finishCode") else None
    errors = job.findall("statusNotes/statusNote[@type='errorCode']")
    notes = [note.text or "" for note in job.iter("notes")]
    notes += [note.get("text") or f"Error code {note.get('value')}" for note in errors]
    # As in Tableau's own client, a finish code counts only once the job has completed.
    if ended_at is None:
        state = JobState.PENDING if started_at is None and code != 0 else JobState.RUNNING
    elif code == 0 and errors:
        state = JobState.FAILED
    else:
        state = _FINISH_CODES.get(-1 if code is None else code, JobState.UNREADABLE)
    flow = job.find("runFlowJobType")
    return Job(
        attribute_of(job, "id"),
        state,
        job.get("type", ""),
        time_of(job, "createdAt"),
        started_at,
        ended_at,
        title=_target_attributes(job).get("name", ""),
        target_id=_target_id(job),
        flow_run_id=None if flow is None else flow.get("flowRunId"),
        finish_code=code,
        notes="\n".join(filter(None, map(str.strip, notes))),
    )


def read_jobs(root: Element) -> list[Job]:
    return [
        Job(
            attribute_of(row, "id"),
            _STATUSES.get(row.get("status", ""), JobState.UNREADABLE),
            row.get("jobType", ""),
            time_of(row, "createdAt"),
            time_of(row, "startedAt"),
            time_of(row, "endedAt"),
            row.get("title", ""),
            int(row.get("priority") or DEFAULT_PRIORITY),
        )
        for row in rows_of(root, "backgroundJobs")
    ]


def read_job_page(root: Element) -> JobPage:
    rows, paging = read_jobs(root), root.find("pagination")
    total = len(rows) if paging is None else int(attribute_of(paging, "totalAvailable"))
    return JobPage(rows, total, bool(rows and read_more_pages(root)))


def read_flow_run(root: Element) -> Job:
    return _flow_run(child_of(root, "flowRun"))


def read_flow_runs(root: Element) -> list[Job]:
    return [_flow_run(row) for row in rows_of(root, "flowRuns")]


def read_projects(root: Element) -> list[Project]:
    return [
        Project(attribute_of(row, "id"), row.get("name", ""), row.get("parentProjectId"))
        for row in rows_of(root, "projects")
    ]


def read_content(type: str, root: Element) -> Content:
    item = child_of(root, type)
    outputs = names_of(root, ".//flowOutputStep")
    return _content(item, outputs, names_of(item, "parameters/parameter"))


def read_contents(type: str, root: Element) -> list[Content]:
    return [_content(row, {}, {}) for row in rows_of(root, f"{type}s")]


def read_extract_tasks(root: Element) -> list[ExtractTask]:
    return [
        ExtractTask(attribute_of(row, "id"), _target_id(row), row.get("type") in INCREMENTAL_TASKS)
        for row in root.iterfind("tasks/task/extractRefresh")
    ]


def names_of(parent: Element, path: str) -> dict[str, str]:
    return {attribute_of(each, "id"): each.get("name", "") for each in parent.iterfind(path)}


def rows_of(root: Element, name: str) -> list[Element]:
    """The rows of a list. Raises for an empty reply, as reading that as none could repeat a job."""
    if root.find(name) is None and root.find("pagination") is None:
        raise ValueError(f"it has no {name}")
    return root.findall(f"{name}/*")


def child_of(parent: Element, path: str) -> Element:
    if (child := parent.find(path)) is None:
        raise ValueError(f"it has no {path}")
    return child


def attribute_of(owner: Element, name: str) -> str:
    if not (value := owner.get(name)):
        raise ValueError(f"its {owner.tag} has no {name}")
    return value


def time_of(owner: Element, name: str) -> Instant | None:
    if not (text := owner.get(name)):
        return None
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _site(site: Element) -> SiteSettings:
    flags = {"true": True, "false": False}
    return SiteSettings(
        attribute_of(site, "id"),
        site.get("contentUrl", ""),
        site.get("state") != "Suspended",
        flags.get(site.get("runNowEnabled", "")),
        flags.get(site.get("schedulingFlowsEnabled", "")),
    )


def _flow_run(run: Element) -> Job:
    return Job(
        attribute_of(run, "backgroundJobId"),
        _STATUSES.get(run.get("status", ""), JobState.UNREADABLE),
        started_at=time_of(run, "startedAt"),
        ended_at=time_of(run, "completedAt"),
        target_id=run.get("flowId"),
        flow_run_id=attribute_of(run, "id"),
    )


def _content(item: Element, outputs: Mapping[str, str], parameters: Mapping[str, str]) -> Content:
    found, owner = item.find("project"), item.find("owner")
    project = {} if found is None else found.attrib  # a personal space is no project
    return Content(
        attribute_of(item, "id"),
        item.get("name", ""),
        project.get("id", ""),
        project.get("name", ""),
        None if owner is None else owner.get("id"),
        outputs,
        parameters,
        time_of(item, "createdAt"),
        time_of(item, "updatedAt"),
        None if owner is None else owner.get("name"),
        item.get("contentUrl", ""),
        item.get("webpageUrl", ""),
    )


def _target_id(parent: Element) -> str | None:
    return _target_attributes(parent).get("id")


def _target_attributes(parent: Element) -> Mapping[str, str]:
    targets = (each for each in parent.iter() if each.tag in ("datasource", "workbook", "flow"))
    return next((target.attrib for target in targets), {})
