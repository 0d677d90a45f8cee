"""Turning a task's work into the one request that starts it."""

from collections.abc import Iterable, Mapping
from urllib.parse import quote
from xml.etree.ElementTree import Element

from slotwise.config.work import ExtractWork, FlowWork
from slotwise.tableau import wire
from slotwise.tableau.content import ids_for_name
from slotwise.tableau.errors import Rejected, TableauRefused
from slotwise.tableau.site import Request, SiteClient

DUPLICATE = 409093
# Older versions ignore the flag, and refresh in full. Sources disagree on where that ends.
_DIRECT_INCREMENTAL_API = (3, 28)
_MAYBE_DIRECT_INCREMENTAL_API = (3, 25)
_FLOW_RUNS_API = (3, 10)  # needed to find a run whose start had no reply
_FLOW_OPTIONS_API = (3, 14)


def refresh_request(type: str, content: wire.Content, work: ExtractWork) -> Request[wire.Job]:
    flag = [wire.element("extractRefresh", incremental="true")] if work.mode != "full" else []
    return _refresh(content, f"/{type}s/{quote(content.id, safe='')}/refresh", *flag)


def has_direct_incremental(version: wire.Version, *, vouched_for: bool) -> bool:
    """Whether a refresh can be asked to be incremental. `vouched_for`: the admin has tried it."""
    return version >= (_MAYBE_DIRECT_INCREMENTAL_API if vouched_for else _DIRECT_INCREMENTAL_API)


def list_extract_tasks(site: SiteClient) -> list[wire.ExtractTask]:
    return site.get("list extract tasks", "/tasks/extractRefreshes", wire.read_extract_tasks)


def incremental_task_request(
    version: wire.Version, content: wire.Content, tasks: Iterable[wire.ExtractTask]
) -> Request[wire.Job]:
    """Run the content's incremental task in Tableau, which cannot turn into a full refresh."""
    for task in tasks:
        if task.incremental and task.target_id == content.id:
            return _refresh(content, f"/tasks/extractRefreshes/{quote(task.id, safe='')}/runNow")
    hint = (
        f"Give '{content.name}' an incremental refresh task in Tableau, which Slotwise will then "
        "run, or set the mode to full."
    )
    if version < _MAYBE_DIRECT_INCREMENTAL_API:
        cause = _too_old(version, "A direct incremental refresh", _MAYBE_DIRECT_INCREMENTAL_API)
        raise TableauRefused(f"{cause} {hint}")
    raise TableauRefused(
        f"On REST API {wire.format_version(version)} a direct incremental refresh may run in full. "
        f"{hint} Or try it on an extract that can take a full refresh, with "
        "`direct_incremental: true` on the environment in the set-up file."
    )


def check_flows_can_run(version: wire.Version, work: FlowWork) -> None:
    if version < _FLOW_RUNS_API:
        raise TableauRefused(_too_old(version, "Running a flow", _FLOW_RUNS_API))
    has_options = work.mode != "full" or work.outputs or work.parameters
    if has_options and version < _FLOW_OPTIONS_API:
        what = "Giving a flow a run mode, outputs or parameters"
        raise TableauRefused(_too_old(version, what, _FLOW_OPTIONS_API))


def flow_request(version: wire.Version, flow: wire.Content, work: FlowWork) -> Request[wire.Job]:
    spec = wire.element("flowRunSpec", flowId=flow.id, runMode=work.mode)
    parameters = [
        wire.element(
            "flowParameterSpec",
            parameterId=_id_of(name, "parameter", flow.parameters, flow),
            overrideValue=value,
        )
        for name, value in work.parameters.items()
    ]
    outputs = [
        wire.element("flowOutputStep", id=_id_of(name, "output", flow.outputs, flow))
        for name in work.outputs
    ]
    if parameters:
        spec.append(wire.element("flowParameterSpecs", *parameters))
    if outputs:
        spec.append(wire.element("flowOutputSteps", *outputs))
    body = wire.request_body(spec) if version >= _FLOW_OPTIONS_API else wire.request_body()
    path = f"/flows/{quote(flow.id, safe='')}/run"
    return Request(f"run '{flow.name}'", "POST", path, wire.read_job, body=body, acts=True)


def explain_rejection(error: Rejected, work: ExtractWork | FlowWork) -> TableauRefused:
    """Add the usual causes to a 403, since Tableau documents no code that tells them apart."""
    if error.status != 403:
        return error
    if isinstance(work, FlowWork):
        needs = "Running a flow through Tableau's API needs a Data Management licence"
    else:
        needs = "A refresh needs content that has an extract"
    return TableauRefused(
        f"{error} {needs}, permission for Slotwise's Tableau account, and Run Now turned on for "
        "the site."
    )


def _refresh(content: wire.Content, path: str, *body: Element) -> Request[wire.Job]:
    purpose = f"refresh '{content.name}'"
    return Request(purpose, "POST", path, wire.read_job, body=wire.request_body(*body), acts=True)


def _id_of(wanted: str, noun: str, names: Mapping[str, str], flow: wire.Content) -> str:
    ids = ids_for_name(names, wanted)
    if len(ids) == 1:
        return ids[0]
    if ids:
        raise TableauRefused(
            f"The flow '{flow.name}' has {len(ids)} {noun}s named '{wanted}'. "
            f"Give one of their ids: {', '.join(ids)}."
        )
    there = ", ".join(f"'{name}'" for name in sorted(names.values())) or "none"
    raise TableauRefused(f"The flow '{flow.name}' has no {noun} '{wanted}'. It has: {there}.")


def _too_old(version: wire.Version, what: str, needed: wire.Version) -> str:
    return "{} needs REST API {}.{}, and this Tableau has {}.{}.".format(what, *needed, *version)
