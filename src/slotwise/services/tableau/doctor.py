"""Whether Slotwise can do its work on each Tableau site. The leader makes the calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from slotwise.config.settings.notifications import notifications_of
from slotwise.config.work import ExtractWork, FlowWork, SubscriptionWork
from slotwise.core.model.refusals import NotFound
from slotwise.core.model.setup import Kind, Task
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.tableau.sites import (
    tableau_environment,
    tableau_environment_names,
    tableau_site,
)
from slotwise.services.views import View
from slotwise.tableau.doctor import (
    DoctorFinding,
    Verdict,
    check_connections,
    check_rendering,
    check_site,
    check_watching,
)
from slotwise.tableau.errors import TableauError
from slotwise.tableau.listing import list_active_sites

_MODELS: dict[Kind, type[ExtractWork | FlowWork]] = {Kind.EXTRACT: ExtractWork, Kind.FLOW: FlowWork}


class FindingView(View):
    check: str
    verdict: Verdict
    detail: str
    mend: str  # what to do about it


class SiteReport(View):
    environment: str
    site: str
    ok: bool  # no finding is a problem
    findings: list[FindingView]


def examine_sites(
    backend: Backend, caller: Caller, environment: str | None = None, site: str | None = None
) -> list[SiteReport]:
    """Check the sites in the set-up, or else the Default site, and those that Tableau lists.

    A `site` that is asked for by name is checked even if it is none of these.
    """
    access.require_admin(caller, "examine Tableau")
    setup = backend.snapshots.latest().setup
    if environment is None:
        chosen = tableau_environment_names(setup)
    else:
        names.require_environment(setup, environment)
        chosen = [environment]
    if not chosen:
        raise NotFound("There is no Tableau environment. Add one with `slotwise apply`.")
    tasks: dict[str, dict[str, list[Task]]] = {
        name: defaultdict(list, {each: [] for each in tableau_environment(backend, name).sites})
        for name in chosen
    }
    for _, task in sorted(setup.tasks.items()):
        if task.environment in tasks:
            tasks[task.environment][task.site].append(task)
    if site is None:
        return [each for name in chosen for each in _reports(backend, caller, name, tasks[name])]
    return [
        _report(name, site, _findings(backend, caller, name, site, tasks[name][site]))
        for name in [name for name in chosen if site in tasks[name]] or chosen
    ]


def _reports(
    backend: Backend, caller: Caller, environment: str, tasks: dict[str, list[Task]]
) -> Iterator[SiteReport]:
    """Check every site of one Tableau. Problems on a site that Slotwise does not use only warn."""
    spec, used = tableau_environment(backend, environment), sorted(tasks) or ["default"]
    for site in used:
        yield _report(environment, site, _findings(backend, caller, environment, site, tasks[site]))
    try:
        listed = list_active_sites(tableau_site(backend, caller, environment, used[0]))
    except TableauError:  # only a server administrator may list them
        return
    seen = {spec.content_url(site).lower() for site in used}
    for site in sorted(spec.site_for(url) for url in listed if url.lower() not in seen):
        findings = _findings(backend, caller, environment, site, [])
        yield _report(environment, site, map(_at_most_a_warning, findings))


def _findings(
    backend: Backend, caller: Caller, environment: str, site: str, tasks: list[Task]
) -> Iterator[DoctorFinding]:
    spec = tableau_environment(backend, environment)
    client = tableau_site(backend, caller, environment, site)
    jobs = {it.name: _MODELS[it.kind].model_validate(it.work) for it in tasks if it.kind in _MODELS}
    yield from check_watching(spec, backend.snapshots.latest().setup.count_cutovers(environment))
    yield from check_site(spec, site, client, jobs, {it.name: it.content_id for it in tasks})
    board = backend.snapshots.latest().board
    yield from check_connections([board.task_state(name) for name in jobs])
    mailings = [it.work for it in tasks if it.kind is Kind.SUBSCRIPTION]
    subscriptions = [SubscriptionWork.model_validate(work).subscription for work in mailings]
    has_mail = notifications_of(backend.documents()).mail is not None
    yield from check_rendering(spec, site, client, subscriptions, has_mail=has_mail)


def _at_most_a_warning(finding: DoctorFinding) -> DoctorFinding:
    return finding if finding.verdict is Verdict.OK else replace(finding, verdict=Verdict.WARNING)


def _report(environment: str, site: str, findings: Iterable[DoctorFinding]) -> SiteReport:
    views = [FindingView.model_validate(finding) for finding in findings]
    ok = all(view.verdict is not Verdict.PROBLEM for view in views)
    return SiteReport(environment=environment, site=site, ok=ok, findings=views)
