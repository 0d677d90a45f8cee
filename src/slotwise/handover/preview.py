"""What a cutover would touch, and what stands in its way."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from pydantic import BaseModel

from slotwise.config.errors import quoted, suggestion
from slotwise.config.keys import Body, Key
from slotwise.config.settings.notifications import notifications_of
from slotwise.core.model.clock import Instant
from slotwise.core.model.refusals import Conflict, NotFound
from slotwise.handover import times
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.drafts import doubt_of
from slotwise.handover.imported_work import ImportedWork, describe_duplicates
from slotwise.handover.importer import Choices, Importer
from slotwise.handover.journal import Piece
from slotwise.handover.merging import describe_conflicts
from slotwise.handover.names import listed
from slotwise.handover.reconciler import Reconciler, is_disabling
from slotwise.handover.survey import (
    TYPES,
    Progress,
    Survey,
    SurveyEntry,
    is_shared,
    read_schedule_times,
)
from slotwise.handover.sync import is_news
from slotwise.handover.unused_rules import lacks_rule
from slotwise.tableau.scheduled_work import (
    TableauSchedule,
    TableauSubscription,
    TableauTask,
)
from slotwise.tableau.start_requests import has_direct_incremental


class Plan(BaseModel):
    """What a cutover of one Tableau schedule would do, and what stands in its way."""

    id: str
    name: str
    active: bool  # in Tableau
    cut_over: bool
    times: Body | None  # Tableau's, or ours where it hides them
    sites: dict[str, int]  # how much work each has on it
    work: list[Piece]
    after_refresh: list[str]  # subscriptions that its refreshes set off
    blockers: list[str]
    doubts: list[str]  # the admin may accept these
    held: list[str]  # Tableau's ids of what is imported
    edited: list[str]  # names of what was changed here since


class Preview(BaseModel):
    environment: str
    connection: Body  # names its secrets, and holds none
    plans: list[Plan]
    native: list[str]  # started here by a schedule or by loads, and unknown to Tableau


def preview_cutover(
    deployment: TableauDeployment,
    survey: Survey,
    imported_work: ImportedWork,
    wanted: Sequence[str],
    clock: Callable[[], Instant],
    progress: Progress,
) -> Preview:
    """Plan the cutover of the `wanted` schedules, by name or id, or else of all that have work."""
    entries = survey.by_schedule()
    known = list(filter(None, dict.fromkeys([*entries, *imported_work.by_schedule])))
    ids = list(dict.fromkeys(_pick(name, known, survey, imported_work) for name in wanted)) or known
    reconciler = Reconciler(imported_work, clock())
    importer = Importer(survey, imported_work, reconciler, Choices(set(ids)))
    with_work = importer.read_schedules(deployment, progress)
    read_schedule_times(deployment, survey, sorted({*ids} - {*with_work}), progress)
    importer.add_all(with_work, clock(), progress)
    plans = [_plan(id, entries.get(id, []), survey, imported_work, clock()) for id in ids]
    is_without_rule = cache(lambda site: lacks_rule(imported_work, site, survey.catalogs[site]))
    for plan in plans:
        plan.doubts += _doubts_of_changes(plan.id, reconciler, imported_work)
        plan.doubts += _doubts_of_starting(entries.get(plan.id, []), survey, deployment)
        plan.doubts += _doubts_of_unused(entries.get(plan.id, []), is_without_rule)
    return Preview(
        environment=imported_work.environment,
        connection=deployment.spec.connection(),
        plans=sorted(plans, key=lambda plan: (plan.name, plan.id)),
        native=[key.name for key in imported_work.native()],
    )


def pieces(entries: Sequence[SurveyEntry], survey: Survey) -> list[Piece]:
    return [
        Piece(id=entry.work.id, site=entry.site, label=survey.label(entry), source=entry.source)
        for entry in entries
        if entry.fires
    ]


def _pick(wanted: str, known: Sequence[str], survey: Survey, imported_work: ImportedWork) -> str:
    """The id of the schedule that the admin named, by its id or by its name on either side."""
    if wanted in known or wanted in survey.schedules or not is_shared(wanted):
        return wanted
    names = {id: _name(id, survey, imported_work) for id in known}
    fitting = [id for id in known if wanted in (names[id], imported_work.schedule_name(id))]
    if len(fitting) > 1:
        raise Conflict(
            f"{quoted(wanted)} fits several schedules. Give an id: {', '.join(fitting)}."
        )
    if not fitting:
        hint = suggestion(wanted, names.values())
        raise NotFound(f"Tableau has no schedule {quoted(wanted)} with work on it. {hint}".strip())
    return fitting[0]


def _name(id: str, survey: Survey, imported_work: ImportedWork) -> str:
    theirs = survey.schedules[id].name if id in survey.schedules else None
    ours = imported_work.schedule_name(id)
    return (theirs or ours if is_shared(id) else ours or theirs) or id


def _plan(
    id: str, entries: list[SurveyEntry], survey: Survey, imported_work: ImportedWork, now: Instant
) -> Plan:
    schedule, work = survey.schedules.get(id), pieces(entries, survey)
    keys = imported_work.by_schedule.get(id, [])
    after_refresh = [f"{it.site}: {survey.label(it)}" for it in entries if it.waits_for_refresh]
    sites = {entry.site for entry in entries} | {key.site for key in keys}
    gaps = [
        gap
        for gap in survey.gaps
        if (is_shared(id) or gap.site in sites) and (not schedule or schedule.type in gap.types)
    ]
    doubts = [gap.message for gap in gaps if not gap.is_certain]
    if after_refresh:
        doubts.append("Tableau may stop sending the subscriptions that follow its refreshes.")
    if schedule:
        doubts += _doubts_of_times(schedule, survey, imported_work, now)
    return Plan(
        id=id,
        name=_name(id, survey, imported_work),
        active=bool(schedule and schedule.active) if is_shared(id) else bool(work),
        cut_over=imported_work.is_cut_over(id),
        times=_times(schedule, imported_work.schedule(id)),
        sites=dict(sorted(Counter(entry.site for entry in entries).items())),
        work=work,
        after_refresh=after_refresh,
        blockers=[gap.message for gap in gaps if gap.is_certain]
        + list(_blockers(id, entries, survey, imported_work)),
        doubts=doubts + list(_doubts_of_work(entries, survey, imported_work)),
        held=[imported_work.id_of(key) for key in keys],
        edited=[key.name for key in keys if imported_work.is_edited(key)],
    )


def _times(schedule: TableauSchedule | None, ours: Body | None) -> Body | None:
    try:
        return times.translate(schedule, ours["timezone"]).body if schedule and ours else ours
    except times.Untranslatable:
        return ours


def _blockers(
    id: str, entries: list[SurveyEntry], survey: Survey, imported_work: ImportedWork
) -> Iterator[str]:
    schedule = survey.schedules.get(id)
    if schedule is None and is_shared(id):
        yield "Tableau no longer has this schedule."
    if schedule and schedule.type not in TYPES:
        yield f"Slotwise cannot take over a schedule of the type '{schedule.type}'."
    if id not in imported_work.by_schedule:
        yield "Nothing of it is here. Import it, and apply the result."
        return
    missing, unscheduled = [], []
    for entry in (entry for entry in entries if entry.fires):
        key = imported_work.by_id.get(entry.work.id)
        if key is None or imported_work.schedule_id(key) != id:
            missing.append(f"{entry.site}: {survey.label(entry)}")
        elif "enabled" not in imported_work.documents[key] and not imported_work.has_own_start(key):
            unscheduled.append(key.name)
    if missing:
        yield f"Not imported: {listed(missing)}. Import again, or move it to another schedule."
    if unscheduled:
        yield (
            f"No schedule here: {listed(unscheduled)}. Give each a schedule or a `when`, or "
            "disable it."
        )
    for keys in imported_work.duplicates.values():
        if id in map(imported_work.schedule_id, keys):
            yield describe_duplicates(keys)
    mails = any("subscription" in imported_work.documents[key] for key in imported_work.firing(id))
    if mails and notifications_of(imported_work.documents).mail is None:
        yield "It has subscriptions, and no mail server is set up. Add one to the settings."


def _doubts_of_starting(
    entries: list[SurveyEntry], survey: Survey, deployment: TableauDeployment
) -> Iterator[str]:
    """Warn of work that Tableau's schedules can start, but its API may not."""
    jobs = [entry for entry in entries if not isinstance(entry.work, TableauSubscription)]
    sites = sorted({entry.site for entry in jobs})
    if refusing := [site for site in sites if survey.catalogs[site].refuses_run_now]:
        yield f"Run Now is off, so Tableau may refuse every start by Slotwise: {listed(refusing)}."
    if has_direct_incremental(deployment.version, vouched_for=deployment.spec.direct_incremental):
        return
    refreshes = [
        it.work for it in jobs if isinstance(it.work, TableauTask) and it.work.type != "flow"
    ]
    if any(task.mode == "incremental" for task in refreshes):
        yield (
            "Its incremental refreshes run through their tasks in Tableau, which may refuse that "
            "while it is suspended. Run one by hand straight after the cutover."
        )


def _doubts_of_unused(
    entries: list[SurveyEntry], is_without_rule: Callable[[str], bool]
) -> Iterator[str]:
    tasks = ((it.site, it.work) for it in entries if isinstance(it.work, TableauTask))
    sites = {site for site, task in tasks if task.type != "flow" and task.mode != "incremental"}
    if lacking := sorted(filter(is_without_rule, sites)):
        yield (
            f"Tableau stops unused refreshes, which would run again here: {listed(lacking)}. "
            "Import again, to carry its rule over."
        )


def _doubts_of_times(
    schedule: TableauSchedule, survey: Survey, imported_work: ImportedWork, now: Instant
) -> Iterator[str]:
    pattern, due = imported_work.pattern(schedule.id), schedule.next_run_at
    if pattern is None:
        keys = imported_work.by_schedule.get(schedule.id, ())
        is_needed = any("schedule" in imported_work.documents[key] for key in keys)
        if schedule.active and is_needed:
            yield "Its schedule here is disabled, so nothing would fire."
    elif not schedule.active:
        if not imported_work.is_cut_over(schedule.id):
            yield "Tableau has it suspended already, so a rollback would leave it suspended."
    elif due is None:
        yield "Tableau does not say when it runs next, so the times could not be compared."
    elif not times.agrees_with_next_run(pattern, due, now):
        yield times.describe_disagreement(pattern, due, now)
    if schedule.active and (
        doubt := imported_work.moved_firing(schedule.id, now, to_tableau=False)
    ):
        yield doubt
    if doubt := times.weekday_warning(schedule, survey.hides_weekdays):
        yield doubt


def _doubts_of_work(
    entries: list[SurveyEntry], survey: Survey, imported_work: ImportedWork
) -> Iterator[str]:
    """Warn of work that Tableau runs, and that Slotwise would run differently or not at all."""
    disabled, without_inputs, by_doubt = [], [], defaultdict(list)
    for entry in (entry for entry in entries if entry.fires):
        for each in (entry, *entry.steps):
            if (key := imported_work.by_id.get(each.work.id)) is None:
                continue
            body = imported_work.documents[key]
            if each is entry and not imported_work.is_on(key):
                is_schedules_doubt = imported_work.pattern(entry.schedule_id) is None
                if not body.get("enabled", True) or ("schedule" in body and not is_schedules_doubt):
                    disabled.append(key.name)
                continue
            if each is entry and imported_work.lacks_inputs(key):
                without_inputs.append(key.name)
            if doubt := doubt_of(each.work, body, survey.catalogs[entry.site]):
                by_doubt[doubt].append(key.name)
    if disabled:
        yield f"Disabled here, so would fire on neither side: {listed(disabled)}."
    if without_inputs:
        yield (
            f"No schedule here and no known inputs, so nothing would start: "
            f"{listed(without_inputs)}. Name the inputs of each, or give it a schedule."
        )
    yield from (f"{listed(names)}: {doubt}" for doubt, names in by_doubt.items())


def _doubts_of_changes(
    id: str, reconciler: Reconciler, imported_work: ImportedWork
) -> Iterator[str]:
    """Warn of what an import would change now, such as the path of content that has moved."""
    keys = list(imported_work.by_schedule.get(id, ()))
    if name := imported_work.schedule_name(id):
        keys.append(Key("schedule", name))
    changed, gone = [], []
    for key in keys:
        before, after = imported_work.documents[key], reconciler.documents.get(key)
        if after is not None and is_disabling(before, after):
            gone.append(key.name)
        elif after is not None and is_news(before, after):
            differing = sorted(it for it in before | after if before.get(it) != after.get(it))
            shown = ", ".join(it for it in differing if it != "imported")
            changed.append(f"{key.name} ({shown or 'published again'})")
        if conflicts := reconciler.conflicts.get(key):
            yield f"{key.name} differs on the two sides: {describe_conflicts(conflicts)}."
    if changed:
        yield f"Changed in Tableau since the import: {listed(changed)}. Import again."
    if gone:
        yield f"No longer run by Tableau, so would be disabled here: {listed(gone)}."
