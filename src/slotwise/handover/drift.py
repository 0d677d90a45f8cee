"""Finds drift: whatever keeps imported work from running as its owners in Tableau expect."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from slotwise.config.keys import WORK_SECTIONS, Key
from slotwise.config.planning import Change, describe_change
from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.setup import When
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.imported_work import ImportedWork, describe_duplicates
from slotwise.handover.importer import LeftOut
from slotwise.handover.merging import describe_conflicts
from slotwise.handover.names import listed
from slotwise.handover.survey import (
    Progress,
    Survey,
    SurveyEntry,
    is_shared,
    read_schedule_times,
    survey_tableau,
)
from slotwise.handover.sync import SyncPlan, is_news
from slotwise.plurals import pluralize
from slotwise.store.drift import DriftFinding

DUPLICATE, UNREAD = "duplicate/", "unread/"  # each begins the key of such a finding
HELD = "held"  # the key of the finding that asks before many tasks are disabled
CONFIRM_AFTER_S = MINUTE  # during a cutover, a schedule is briefly active on neither side
_UNREAD_FOR_S = HOUR
_IF_RENAMED = "If it was renamed, give its new `content_url` under the environment's `sites`."


@dataclass(frozen=True, slots=True)
class DetectedDrift:
    key: str  # identifies the finding from one check to the next
    about: str
    detail: str
    owners: tuple[tuple[str, str], ...] = ()  # each owner, with one of their sites
    site: str | None = None  # if it can be found only in that site's lists
    settles: list[str] | None = None  # the definitions for which an admin must choose a side
    tell_after_s: float = CONFIRM_AFTER_S


def survey_for_drift(
    deployment: TableauDeployment, imported_work: ImportedWork, progress: Progress
) -> Survey:
    ids = {*imported_work.by_schedule, *imported_work.cut_over}
    survey = survey_tableau(deployment, progress, expected=ids)
    # A subscription names its schedule without its state, and a list may be short.
    unsure = [id for id in sorted(ids) if not (it := survey.schedules.get(id)) or not it.type]
    read_schedule_times(deployment, survey, unsure, progress)
    return survey


def find_drift(survey: Survey, ours: ImportedWork) -> list[DetectedDrift]:
    """Work that is active on both sides or on neither, and sites that cannot be read."""
    entries = survey.by_schedule()
    findings = [it for id in ours.by_schedule for it in _of_schedule(id, entries[id], survey, ours)]
    findings += [
        DetectedDrift(DUPLICATE + id, keys[0].name, describe_duplicates(keys), _owners(keys, ours))
        for id, keys in ours.duplicates.items()
    ]
    return findings + [unread(*each) for each in _unread_sites(survey, ours).items()]


def may_still_hold(survey: Survey, plan: SyncPlan) -> Callable[[DriftFinding], bool]:
    """Tells whether a finding is missing from a check only because its subject was not read."""
    unsure = {_key_of(kind, key) for key in plan.unsure for kind in ("conflict", "change")}
    unread_sites = {site for site in survey.catalogs if not survey.has_read(site)}
    return lambda finding: finding.key in unsure or finding.site in unread_sites


def _unread_sites(survey: Survey, ours: ImportedWork) -> dict[str | None, str]:
    """Why each site, or with None the whole server, is not being followed."""
    named = {gap.site for gap in survey.gaps} | survey.catalogs.keys()
    causes: dict[str | None, str] = {
        key.site: f"Tableau no longer lists the site {key.site}. {_IF_RENAMED}"
        for id in ours.cut_over
        for key in ours.firing(id)
        if key.site not in named
    }
    has_shared = any(map(is_shared, ours.cut_over))
    gaps = (it for it in survey.gaps if it.is_certain and ours.cut_over and (it.site or has_shared))
    return causes | {gap.site: gap.message for gap in gaps}


def _key_of(kind: str, key: Key) -> str:
    return f"{kind}/{key.section}/{key.name}"


def keys_of_schedule(id: str) -> list[str]:
    """The keys of the findings that a cutover or a rollback of this schedule puts right."""
    return [f"both/{id}", f"neither/{id}"]


def unread(site: str | None, cause: str) -> DetectedDrift:
    """The finding of a site, or of a whole Tableau, whose changes cannot be followed."""
    detail = f"Changes in Tableau are not being brought over. {cause}"
    about = f"site {site}" if site else "the sync"
    return DetectedDrift(UNREAD + (site or ""), about, detail, tell_after_s=_UNREAD_FOR_S)


def left_by_sync(
    plan: SyncPlan, survey: Survey, ours: ImportedWork, *, is_applied: bool
) -> Iterator[DetectedDrift]:
    """What a sync did not bring over. `ours` is as it was before."""
    moved = dict(_moved_out(plan, survey, ours)) if is_applied else {}
    for key, conflicts in plan.conflicts.items():
        outcome = moved.get(key, "It stays as it is here until an admin chooses.")
        detail = (
            f"The {key.section} {key.name} has changed both here and in Tableau: "
            f"{describe_conflicts(conflicts)}. {outcome}"
        )
        id, owners = _key_of("conflict", key), _owners([key], ours) if key in moved else ()
        yield DetectedDrift(id, key.name, detail, owners, settles=[key.name], tell_after_s=0.0)
    for key in sorted(moved.keys() - plan.conflicts.keys()):
        if ours.inputs.when_of(key.name) is not When.SCHEDULED:
            detail = f"The {key.section} {key.name} no longer runs on loads. {moved[key]}"
            id, owners = _key_of("moved", key), _owners([key], ours)
            yield DetectedDrift(id, key.name, detail, owners, tell_after_s=0.0)
    if names := [key.name for key in plan.held]:
        detail = (
            f"Tableau no longer runs {pluralize(len(names), 'task')}: {listed(names)}. That may "
            "only be tidying up, so Slotwise goes on running this work until an admin chooses."
        )
        yield DetectedDrift(
            HELD, pluralize(len(names), "task"), detail, settles=names, tell_after_s=0.0
        )
    yield from (_left_out(each, survey, ours) for each in plan.left_out)
    for id, detail in plan.untranslatable.items():
        yield DetectedDrift(f"times/{id}", f"schedule {ours.schedule_name(id)}", detail)
    if not is_applied:
        yield from _unapplied(plan, ours)


def _moved_out(plan: SyncPlan, survey: Survey, ours: ImportedWork) -> Iterator[tuple[Key, str]]:
    """The work that a sync hands back to Tableau, with what to say of it."""
    for key, after in plan.edits.items():
        if key.section not in WORK_SECTIONS or key not in ours.documents or not ours.is_on(key):
            continue
        id = after["imported"]["schedule"]
        if ours.is_cut_over(ours.schedule_id(key)) and not ours.is_cut_over(id):
            schedule = survey.schedules[id]
            runs = "only Tableau runs it, by the clock" if schedule.active else "it runs nowhere"
            move = f"It was moved in Tableau to '{schedule.name}', which is not cut over"
            yield key, f"{move}, so {runs}. Move it back, or cut that schedule over."


def _of_schedule(
    id: str, entries: list[SurveyEntry], survey: Survey, ours: ImportedWork
) -> Iterator[DetectedDrift]:
    schedule, firing = survey.schedules.get(id), ours.firing(id)
    theirs = [entry for entry in entries if entry.fires]
    name = schedule.name if schedule and is_shared(id) else ours.schedule_name(id) or id
    about, is_ours = f"schedule {name}", ours.is_cut_over(id) and not ours.only_watches
    is_theirs = bool(schedule and schedule.active) if is_shared(id) else bool(theirs)
    both_key, neither_key = keys_of_schedule(id)
    if is_theirs and is_ours:
        both = {ours.by_id.get(entry.work.id) for entry in theirs}
        if is_shared(id):  # what a list has left out is most likely still there
            both |= {key for key in firing if ours.id_of(key) not in survey.listed}
        if doubled := [key for key in firing if key in both]:
            detail = (
                f"'{name}' is active in both Tableau and Slotwise. "
                f"{_while_both_are_active(doubled, ours)} Run `slotwise tableau cutover` again, or "
                "`slotwise tableau rollback`."
            )
            yield DetectedDrift(
                both_key,
                about,
                detail,
                _owners(doubled, ours),
                None if is_shared(id) else doubled[0].site,
            )
    elif (
        not (is_theirs or is_ours) and firing and (is_shared(id) or survey.has_read(firing[0].site))
    ):
        fix = "turn off `watch_only`" if ours.is_cut_over(id) else "run `slotwise tableau cutover`"
        detail = (
            f"'{name}' is active in neither Tableau nor Slotwise, so {_who_runs(firing)} "
            f"nowhere. Resume it in Tableau, or {fix}."
        )
        yield DetectedDrift(neither_key, about, detail, _owners(firing, ours))


def _while_both_are_active(keys: list[Key], ours: ImportedWork) -> str:
    sentences = []
    if scheduled := [key for key in keys if not ours.runs_on_loads(key)]:
        sentences.append(f"Slotwise stands down, so {_who_runs(scheduled)} only in Tableau.")
    if on_loads := [key for key in keys if ours.runs_on_loads(key)]:
        sentences.append(f"Runs on loads go ahead, so {_who_runs(on_loads)} on both sides.")
    return " ".join(sentences)


def _left_out(left_out: LeftOut, survey: Survey, ours: ImportedWork) -> DetectedDrift:
    entry, cause = left_out
    if key := ours.by_id.get(entry.work.id):
        detail = f"{key.name} no longer follows Tableau, and runs here as it is. {cause}"
        return DetectedDrift(f"stuck/{entry.work.id}", key.name, detail, site=entry.site)
    label, owner = survey.label(entry), survey.owner(entry)
    detail = (
        f"On the site {entry.site}, {label} is on '{survey.schedules[entry.schedule_id].name}', "
        f"which Slotwise has taken over. It does not run until an admin imports it. {cause}"
    )
    owners = ((owner.contact_email or owner.name, entry.site),) if owner else ()
    return DetectedDrift(
        f"new/{entry.work.id}", f"{entry.site}: {label}", detail, owners, entry.site
    )


def _unapplied(plan: SyncPlan, ours: ImportedWork) -> Iterator[DetectedDrift]:
    addresses = {name: it for record in plan.records for name, it in record.addresses.items()}
    for key, after in plan.edits.items():
        before, owners = ours.documents.get(key), []
        if before is None and key.section in WORK_SECTIONS:
            what = "is new in Tableau, and runs nowhere"
            if owner := after.get("owner"):
                owners = [(addresses.get(owner) or owner, key.site or "")]
        elif before is not None and is_news(before, after):
            fields = describe_change(Change(key, before, after), {}).fields
            shown = "; ".join(str(it) for it in fields if not it.field.startswith("imported."))
            what = f"has changed in Tableau ({shown or 'it was published again or moved'})"
        else:
            continue
        detail = f"The {key.section} {key.name} {what}. `slotwise tableau sync` brings that over."
        site = key.site if before is None else None
        yield DetectedDrift(_key_of("change", key), key.name, detail, tuple(owners), site)


def _who_runs(keys: list[Key]) -> str:
    """Such as "a runs", or "a and 2 more run"."""
    others = f" and {len(keys) - 1:,} more run" if len(keys) > 1 else " runs"
    return keys[0].name + others


def _owners(keys: list[Key], imported_work: ImportedWork) -> tuple[tuple[str, str], ...]:
    sites = {imported_work.documents[key].get("owner"): key.site or "" for key in keys}
    return tuple((owner, site) for owner, site in sites.items() if owner)
