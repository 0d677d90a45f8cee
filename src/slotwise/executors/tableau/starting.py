"""Turning a task's work into the one request that starts it."""

from collections.abc import Mapping
from urllib.parse import quote

from slotwise.config.work import ExtractWork, FlowWork
from slotwise.executors.protocol import Refused
from slotwise.executors.tableau import wire
from slotwise.executors.tableau.content import ids_named
from slotwise.executors.tableau.errors import Rejected
from slotwise.executors.tableau.session import Site
from slotwise.executors.tableau.transport import Request

DUPLICATE = 409093
_DIRECT_INCREMENTAL_API = (3, 25)  # older versions ignore the flag, and refresh in full
_FLOW_RUNS_API = (3, 10)  # needed to find a run whose start had no reply
_FLOW_OPTIONS_API = (3, 14)


def refresh_request(
    site: Site, type: str, content: wire.Content, work: ExtractWork
) -> Request[wire.Job]:
    path, body = f"/{type}s/{quote(content.id, safe='')}/refresh", wire.request()
    if work.mode == "incremental":
        if site.session.version >= _DIRECT_INCREMENTAL_API:
            body = wire.request(wire.element("extractRefresh", incremental="true"))
        else:
            task = _incremental_task(site, content)
            path = f"/tasks/extractRefreshes/{quote(task.id, safe='')}/runNow"
    return Request(f"refresh '{content.name}'", "POST", path, wire.read_job, body=body, acts=True)


def check_flows_can_run(site: Site, work: FlowWork) -> None:
    if site.session.version < _FLOW_RUNS_API:
        raise Refused(_too_old(site, "Running a flow", _FLOW_RUNS_API))
    has_options = work.mode != "full" or work.outputs or work.parameters
    if has_options and site.session.version < _FLOW_OPTIONS_API:
        what = "Giving a flow a run mode, outputs or parameters"
        raise Refused(_too_old(site, what, _FLOW_OPTIONS_API))


def flow_request(site: Site, flow: wire.Content, work: FlowWork) -> Request[wire.Job]:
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
    body = wire.request(spec) if site.session.version >= _FLOW_OPTIONS_API else wire.request()
    path = f"/flows/{quote(flow.id, safe='')}/run"
    return Request(f"run '{flow.name}'", "POST", path, wire.read_job, body=body, acts=True)


def explained(error: Rejected, work: ExtractWork | FlowWork) -> Refused:
    """Tableau documents no code for the usual causes of a 403, so they are all named."""
    if error.status != 403:
        return error
    if isinstance(work, FlowWork):
        needs = "Running a flow through Tableau's API needs a Data Management licence"
    else:
        needs = "A refresh needs content that has an extract"
    return Refused(
        f"{error} {needs}, permission for the token's user, and Run Now turned on for the site."
    )


def _incremental_task(site: Site, content: wire.Content) -> wire.ExtractTask:
    for task in site.get("list extract tasks", "/tasks/extractRefreshes", wire.read_extract_tasks):
        if task.incremental and task.target_id == content.id:
            return task
    raise Refused(
        f"{_too_old(site, 'A direct incremental refresh', _DIRECT_INCREMENTAL_API)} "
        f"Give '{content.name}' an incremental refresh task in Tableau, which Slotwise will then "
        "run, or set `mode: full`."
    )


def _id_of(wanted: str, noun: str, names: Mapping[str, str], flow: wire.Content) -> str:
    ids = ids_named(names, wanted)
    if len(ids) == 1:
        return ids[0]
    if ids:
        raise Refused(
            f"The flow '{flow.name}' has {len(ids)} {noun}s named '{wanted}'. "
            f"Give one of their ids: {', '.join(ids)}."
        )
    there = ", ".join(f"'{name}'" for name in sorted(names.values())) or "none"
    raise Refused(f"The flow '{flow.name}' has no {noun} '{wanted}'. It has: {there}.")


def _too_old(site: Site, what: str, needed: wire.Version) -> str:
    return "{} needs REST API {}.{}, and this Tableau has {}.{}.".format(
        what, *needed, *site.session.version
    )
