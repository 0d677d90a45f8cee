"""What a cutover would touch, and what stands in its way."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from pydantic import BaseModel

from slotwise.config.errors import quoted, suggestion
from slotwise.config.keys import Body
from slotwise.config.notifications import notifications_of
from slotwise.core.clock import Instant
from slotwise.core.refusals import Conflict, NotFound
from slotwise.executors.tableau.starting import has_direct_incremental
from slotwise.executors.tableau.timetable import LinkedTask, Schedule, Subscription, Task
from slotwise.handover import times
from slotwise.handover.estate import Estate
from slotwise.handover.holdings import Holdings, is_edited
from slotwise.handover.journal import Piece
from slotwise.handover.survey import TYPES, Entry, Progress, Survey, complete, is_shared, survey

_MOST_NAMED = 10


class Plan(BaseModel):
    """For one Tableau schedule."""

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
    native: list[str]  # scheduled here, and unknown to Tableau


def preview(
    estate: Estate,
    holdings: Holdings,
    wanted: Sequence[str],
    clock: Callable[[], Instant],
    progress: Progress,
) -> Preview:
    """`wanted` holds names or ids. With none, it is every schedule that has work."""
    found = survey(estate, progress)
    entries = found.by_schedule()
    known = list(filter(None, dict.fromkeys([*entries, *holdings.by_schedule])))
    ids = list(dict.fromkeys(_pick(name, known, found, holdings) for name in wanted)) or known
    complete(estate, found, ids, progress)
    plans = [_plan(id, entries.get(id, []), found, holdings, clock()) for id in ids]
    for plan in plans:
        plan.doubts += _doubts_of_starting(entries.get(plan.id, []), found, estate)
    return Preview(
        environment=holdings.environment,
        connection=estate.spec.connection(),
        plans=sorted(plans, key=lambda plan: (plan.name, plan.id)),
        native=[key.name for key in holdings.native()],
    )


def pieces(entries: Sequence[Entry], found: Survey) -> list[Piece]:
    return [
        Piece(id=entry.work.id, site=entry.site, label=found.label(entry), source=entry.source)
        for entry in entries
        if entry.fires
    ]


def _pick(wanted: str, known: Sequence[str], found: Survey, holdings: Holdings) -> str:
    if wanted in known or wanted in found.schedules or not is_shared(wanted):
        return wanted
    names = {id: _name(id, found, holdings) for id in known}
    fitting = [id for id in known if wanted in (names[id], holdings.schedule_name(id))]
    if len(fitting) > 1:
        raise Conflict(
            f"{quoted(wanted)} fits several schedules. Give an id: {', '.join(fitting)}."
        )
    if not fitting:
        mend = suggestion(wanted, names.values())
        raise NotFound(f"Tableau has no schedule {quoted(wanted)} with work on it. {mend}".strip())
    return fitting[0]


def _name(id: str, found: Survey, holdings: Holdings) -> str:
    theirs = found.schedules[id].name if id in found.schedules else None
    ours = holdings.schedule_name(id)
    return (theirs or ours if is_shared(id) else ours or theirs) or id


def _plan(id: str, entries: list[Entry], found: Survey, holdings: Holdings, now: Instant) -> Plan:
    schedule, work = found.schedules.get(id), pieces(entries, found)
    keys = holdings.by_schedule.get(id, [])
    after_refresh = [f"{it.site}: {found.label(it)}" for it in entries if it.waits_for_refresh]
    sites = {entry.site for entry in entries} | {key.site for key in keys}
    gaps = [
        gap
        for gap in found.gaps
        if (is_shared(id) or gap.site in sites) and (not schedule or schedule.type in gap.types)
    ]
    doubts = [gap.message for gap in gaps if not gap.is_certain]
    if after_refresh:
        doubts.append("Tableau may stop sending the subscriptions that follow its refreshes.")
    if schedule:
        doubts += _doubts_of_times(schedule, found, holdings, now)
    return Plan(
        id=id,
        name=_name(id, found, holdings),
        active=bool(schedule and schedule.active) if is_shared(id) else bool(work),
        cut_over=holdings.is_cut_over(id),
        times=_times(schedule, holdings.schedule(id)),
        sites=dict(sorted(Counter(entry.site for entry in entries).items())),
        work=work,
        after_refresh=after_refresh,
        blockers=[gap.message for gap in gaps if gap.is_certain]
        + list(_blockers(id, entries, found, holdings)),
        doubts=doubts + list(_doubts_of_work(id, entries, holdings)),
        held=[holdings.documents[key]["imported"]["id"] for key in keys],
        edited=[key.name for key in keys if is_edited(holdings.documents[key])],
    )


def _times(schedule: Schedule | None, ours: Body | None) -> Body | None:
    try:
        return times.translate(schedule, ours["timezone"]).body if schedule and ours else ours
    except times.Untranslatable:
        return ours


def _blockers(id: str, entries: list[Entry], found: Survey, holdings: Holdings) -> Iterator[str]:
    schedule = found.schedules.get(id)
    if schedule is None and is_shared(id):
        yield "Tableau no longer has this schedule."
    if schedule and schedule.type not in TYPES:
        yield f"Slotwise cannot take over a schedule of the type '{schedule.type}'."
    if id not in holdings.by_schedule:
        yield "Nothing of it is here. Import it, and apply the file."
        return
    missing, timeless = [], []
    for entry in (entry for entry in entries if entry.fires):
        key = holdings.by_id.get(entry.work.id)
        if key is None or holdings.schedule_id(key) != id:
            missing.append(f"{entry.site}: {found.label(entry)}")
        elif "schedule" not in (body := holdings.documents[key]) and body.get("enabled", True):
            timeless.append(key.name)
    if missing:
        yield f"Not imported: {_listed(missing)}. Import again, or move it to another schedule."
    if timeless:
        yield f"No schedule here: {_listed(timeless)}. Give each one, or `enabled: false`."
    mails = any("subscription" in holdings.documents[key] for key in holdings.firing(id))
    if mails and notifications_of(holdings.documents).mail is None:
        yield "It has subscriptions, and no mail server is set up. Add `notifications.mail`."


def _doubts_of_starting(entries: list[Entry], found: Survey, estate: Estate) -> Iterator[str]:
    """Tableau's schedules can start what its API cannot."""
    jobs = [entry for entry in entries if not isinstance(entry.work, Subscription)]
    sites = sorted({entry.site for entry in jobs})
    if shut := [site for site in sites if found.directories[site].refuses_run_now]:
        yield f"Run Now is off, so Tableau may refuse every start by Slotwise: {_listed(shut)}."
    if has_direct_incremental(estate.version, vouched_for=estate.spec.direct_incremental):
        return
    refreshes = [it.work for it in jobs if isinstance(it.work, Task) and it.work.type != "flow"]
    if any(task.mode == "incremental" for task in refreshes):
        yield (
            "Its incremental refreshes run through their tasks in Tableau, which may refuse that "
            "while it is suspended. Run one by hand straight after the cutover."
        )


def _doubts_of_times(
    schedule: Schedule, found: Survey, holdings: Holdings, now: Instant
) -> Iterator[str]:
    pattern, due = holdings.pattern(schedule.id), schedule.next_run_at
    if pattern is None:
        if schedule.active and holdings.schedule_name(schedule.id):
            yield "Its schedule here has `enabled: false`, so nothing would fire."
    elif not schedule.active:
        if not holdings.is_cut_over(schedule.id):
            yield "Tableau has it suspended already, so a rollback would leave it suspended."
    elif due is None:
        yield "Tableau does not say when it runs next, so the times could not be compared."
    elif not times.agrees(pattern, due, now):
        yield times.disagreement(pattern, due, now)
    if doubt := times.weekday_doubt(schedule, found.hides_weekdays):
        yield doubt


def _doubts_of_work(id: str, entries: list[Entry], holdings: Holdings) -> Iterator[str]:
    sources = {entry.work.id: entry.source for entry in entries}
    steps = {it.id for e in entries if isinstance(e.work, LinkedTask) for it in e.work.steps}
    changed, gone = [], []
    for key in holdings.firing(id):
        imported = holdings.documents[key]["imported"]
        if imported["id"] in sources:
            if imported.get("source") not in (None, sources[imported["id"]]):
                changed.append(key.name)
        elif imported["id"] not in steps:
            gone.append(key.name)
    if changed:
        yield f"Changed in Tableau since the import: {_listed(changed)}. Import again."
    if gone and is_shared(id):
        yield f"No longer on it in Tableau, but would fire here: {_listed(gone)}."


def _listed(names: Sequence[str]) -> str:
    more = f"; and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return "; ".join(names[:_MOST_NAMED]) + more
