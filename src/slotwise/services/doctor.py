"""Whether Slotwise can do its work on each Tableau site. The leader makes the calls."""

from collections import defaultdict

from slotwise.config.work import ExtractWork, FlowWork
from slotwise.core.refusals import NotFound
from slotwise.core.setup import Kind, Setup
from slotwise.executors.tableau.doctor import Verdict, examine
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.consulting import tableau_environment, tableau_site
from slotwise.services.views import View

_WORK: dict[Kind, type[ExtractWork | FlowWork]] = {Kind.EXTRACT: ExtractWork, Kind.FLOW: FlowWork}


class FindingView(View):
    check: str
    verdict: Verdict
    detail: str
    mend: str


class SiteReport(View):
    environment: str
    site: str
    ok: bool  # no finding is a problem
    findings: list[FindingView]


def examine_sites(
    backend: Backend, caller: Caller, environment: str | None = None, site: str | None = None
) -> list[SiteReport]:
    """The sites that have tasks or that the environment names; with none, the Default site.

    A `site` that is asked for need not be in the set-up yet.
    """
    access.require_admin(caller, "examine Tableau")
    setup = backend.pictures.latest().setup
    if environment is None:
        chosen = sorted(name for name, it in setup.environments.items() if it.type == "tableau")
    else:
        names.require_environment(setup, environment)
        chosen = [environment]
    if not chosen:
        raise NotFound("There is no Tableau environment. Add one with `slotwise apply`.")
    specs = {name: tableau_environment(backend, name) for name in chosen}
    work = _work_by_site(setup)
    known = {*work, *((name, each) for name, spec in specs.items() for each in spec.sites)}
    places = []
    for name in chosen:
        places += [(name, each) for its, each in sorted(known) if its == name] or [
            (name, "default")
        ]
    if site is not None:
        places = [each for each in places if each[1] == site] or [(name, site) for name in chosen]
    reports = []
    for name, each in places:
        findings = examine(
            specs[name], each, tableau_site(backend, caller, name, each), work[name, each]
        )
        ok = all(finding.verdict is not Verdict.PROBLEM for finding in findings)
        views = [FindingView.model_validate(finding) for finding in findings]
        reports.append(SiteReport(environment=name, site=each, ok=ok, findings=views))
    return reports


def _work_by_site(setup: Setup) -> dict[tuple[str, str], dict[str, ExtractWork | FlowWork]]:
    work: dict[tuple[str, str], dict[str, ExtractWork | FlowWork]] = defaultdict(dict)
    for name, task in sorted(setup.tasks.items()):
        of_site = work[task.environment, task.site]
        if model := _WORK.get(task.kind):
            of_site[name] = model.model_validate(task.work)
    return work
