"""What a verification would do, and the refusal of a schedule that is not safe to suspend."""

from collections.abc import Callable, Iterator
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from slotwise.config.errors import quoted, suggestion
from slotwise.config.fields.model import Model
from slotwise.config.fields.times import ZoneName
from slotwise.config.fields.values import Name, verbatim
from slotwise.core.model.clock import MINUTE
from slotwise.core.model.refusals import Conflict, NotFound
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.names import listed
from slotwise.handover.survey import EXTRACT, Progress, Survey, is_shared, survey_tableau
from slotwise.tableau import wire
from slotwise.tableau.content import Catalog, Target, list_projects, path_of
from slotwise.tableau.scheduled_work import TableauSchedule, TableauTask

JOB_WAIT_S = 10 * MINUTE
FIRING_WAIT_S = 20 * MINUTE
WATCH_S = 2 * MINUTE  # how long a schedule is given to fire
_TableauName = Annotated[str, BeforeValidator(verbatim)]


class VerifyOptions(Model):
    content: _TableauName
    site: Name | None = None
    schedule: _TableauName | None = None
    timezone: ZoneName | None = None  # of the schedule


class ScratchSchedule(BaseModel):
    id: str
    name: str
    task_id: str  # a refresh of the scratch data source


class VerifyPlan(BaseModel):
    """What the admin agrees to. Unlike the report, it has names."""

    environment: str
    options: VerifyOptions
    site: str
    content_id: str
    content_name: str
    path: str
    schedule: ScratchSchedule | None
    watch_only: bool
    steps: list[str] = []
    undo: list[str] = []  # for the admin, should the server stop in mid-way


def plan_verification(
    deployment: TableauDeployment,
    environment: str,
    options: VerifyOptions,
    is_cut_over: Callable[[str], bool],
    progress: Progress,
) -> VerifyPlan:
    """Find the scratch data source and schedule. This only reads."""
    name = options.site or _only_site(deployment)
    site = deployment.site(name)
    content = Catalog().find(site, Target("datasource", options.content))
    schedule = None
    if options.schedule is not None:
        survey = survey_tableau(deployment, progress)
        schedule = _scratch_schedule(options.schedule, content, survey, is_cut_over)
    plan = VerifyPlan(
        environment=environment,
        options=options,
        site=name,
        content_id=content.id,
        content_name=content.name,
        path=path_of(content, list_projects(site)),
        schedule=schedule,
        watch_only=deployment.spec.watch_only,
    )
    return plan.model_copy(update={"steps": list(_steps(plan)), "undo": list(_undo(plan))})


def _only_site(deployment: TableauDeployment) -> str:
    if len(sites := deployment.known_sites) > 1:
        raise Conflict(f"Say which site has the data source, with --site: {listed(sites)}.")
    return sites[0] if sites else "default"


def _scratch_schedule(
    wanted: str, content: wire.Content, survey: Survey, is_cut_over: Callable[[str], bool]
) -> ScratchSchedule:
    if gaps := [gap.message for gap in survey.gaps if EXTRACT in gap.types]:
        raise Conflict(
            f"Slotwise cannot tell whether other work is on {quoted(wanted)}, so it will not "
            f"suspend it. Fix this, or leave out --schedule: {listed(gaps)}"
        )
    schedule = _pick(wanted, survey)
    name = quoted(schedule.name)
    if is_cut_over(schedule.id):
        raise Conflict(f"{name} is cut over. Make a schedule for the scratch data source alone.")
    tasks, others = [], []
    for entry in survey.by_schedule()[schedule.id]:
        if isinstance(entry.work, TableauTask) and entry.work.content_id == content.id:
            tasks.append(entry.work)
        else:
            others.append(f"{entry.site}: {survey.label(entry)}")
    if others:
        raise Conflict(f"{name} has other work, which suspending it would stop: {listed(others)}.")
    if not tasks:
        raise Conflict(f"{name} has no refresh of the data source. Add one in Tableau.")
    if not schedule.active:
        raise Conflict(
            f"{name} is suspended, perhaps by a verification that was cut off. Resume it in "
            "Tableau first."
        )
    task = min(tasks, key=lambda task: (task.mode != "incremental", task.id))
    return ScratchSchedule(id=schedule.id, name=schedule.name, task_id=task.id)


def _pick(wanted: str, survey: Survey) -> TableauSchedule:
    shared = [each for each in survey.schedules.values() if is_shared(each.id)]
    fitting = [each for each in shared if wanted in (each.id, each.name)]
    if len(fitting) > 1:
        ids = ", ".join(each.id for each in fitting)
        raise Conflict(f"{quoted(wanted)} fits several schedules. Give an id: {ids}.")
    if not fitting:
        hint = suggestion(wanted, [each.name for each in shared])
        raise NotFound(f"Tableau has no schedule {quoted(wanted)}. {hint}".strip())
    return fitting[0]


def _steps(plan: VerifyPlan) -> Iterator[str]:
    yield (
        f"Read the data source '{plan.path}' on the site '{plan.site}', some lists, one other "
        "site, and some ids that do not exist."
    )
    if plan.watch_only:
        yield "Change nothing, as `watch_only` is on. It must be off for the other checks."
        return
    if plan.schedule:
        yield f"Suspend the schedule '{plan.schedule.name}', which has no other work on any site."
        yield (
            f"If its next time is within {FIRING_WAIT_S / MINUTE:.0f} minutes, wait for that to "
            "pass, so that it misses a firing."
        )
    yield (
        "Refresh the data source up to five times, one of them incrementally, and cancel up to "
        f"three of those jobs. A job that takes over {JOB_WAIT_S / MINUTE:.0f} minutes is "
        "cancelled too. A refresh cannot be undone."
    )
    if plan.schedule:
        yield "Refresh it once more, by running its task on that schedule."
        yield "Resume the schedule, and see whether it fires."


def _undo(plan: VerifyPlan) -> Iterator[str]:
    if plan.watch_only:
        return
    if plan.schedule:
        yield f"If the schedule '{plan.schedule.name}' is suspended, resume it in Tableau."
    yield f"If '{plan.path}' is being refreshed, let that end, or cancel it on Tableau's Jobs page."
