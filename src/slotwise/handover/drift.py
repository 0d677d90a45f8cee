"""Finds drift: work that fires in both Tableau and Slotwise, or in neither."""

from collections.abc import Iterator
from dataclasses import dataclass

from slotwise.config.keys import Key
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.imported_work import ImportedWork, describe_duplicates
from slotwise.handover.survey import (
    Progress,
    Survey,
    SurveyEntry,
    is_shared,
    read_schedule_times,
    survey_tableau,
)

DUPLICATE = "duplicate/"  # begins the key of such a finding


@dataclass(frozen=True, slots=True)
class DetectedDrift:
    key: str  # identifies the finding from one check to the next
    about: str
    detail: str
    owners: tuple[tuple[str, str], ...]  # each owner, with one of their sites


def find_drift(
    deployment: TableauDeployment, imported_work: ImportedWork, progress: Progress
) -> tuple[list[DetectedDrift], bool]:
    """The findings, and whether everything was read. If not, earlier findings may still hold."""
    survey = survey_tableau(deployment, progress)
    entries = survey.by_schedule()
    # A subscription names its schedule without its state, and a list may be short.
    unsure = [
        id
        for id in imported_work.by_schedule
        if not (it := survey.schedules.get(id)) or not it.type
    ]
    read_schedule_times(deployment, survey, unsure, progress)
    findings = [
        finding
        for id in list(imported_work.by_schedule)
        for finding in _findings(id, entries.get(id, []), survey, imported_work)
    ]
    findings += [*_moved(survey, imported_work), *find_duplicates(imported_work)]
    return findings, not any(gap.is_certain and gap.site for gap in survey.gaps)


def find_duplicates(ours: ImportedWork) -> list[DetectedDrift]:
    """Work that fires twice in Slotwise alone. Tableau need not be read for this."""
    return [
        DetectedDrift(DUPLICATE + id, keys[0].name, describe_duplicates(keys), _owners(keys, ours))
        for id, keys in ours.duplicates.items()
    ]


def _findings(
    id: str, entries: list[SurveyEntry], survey: Survey, ours: ImportedWork
) -> Iterator[DetectedDrift]:
    schedule, firing = survey.schedules.get(id), ours.firing(id)
    theirs = [entry for entry in entries if entry.fires]
    name = schedule.name if schedule and is_shared(id) else ours.schedule_name(id) or id
    about, is_ours = f"schedule {name}", ours.is_cut_over(id)
    is_theirs = bool(schedule and schedule.active) if is_shared(id) else bool(theirs)
    unread = {gap.site for gap in survey.gaps if gap.is_certain}
    if is_theirs and is_ours:
        both = {ours.by_id.get(entry.work.id) for entry in theirs}
        if doubled := [key for key in firing if key in both]:
            detail = (
                f"'{name}' is active in both Tableau and Slotwise, so {_who_runs(doubled)} "
                "twice. Run `slotwise tableau cutover` again, or `slotwise tableau rollback`."
            )
            yield DetectedDrift(f"both/{id}", about, detail, _owners(doubled, ours))
    elif is_ours:
        for entry in theirs:
            key = ours.by_id.get(entry.work.id)
            if key is None or ours.schedule_id(key) != id:
                yield _added_after_cutover(entry, name, survey)
    elif not is_theirs and firing and (is_shared(id) or firing[0].site not in unread):
        detail = (
            f"'{name}' is active in neither Tableau nor Slotwise, so {_who_runs(firing)} "
            "nowhere. Resume it in Tableau, or run `slotwise tableau cutover`."
        )
        yield DetectedDrift(f"neither/{id}", about, detail, _owners(firing, ours))


def _moved(survey: Survey, ours: ImportedWork) -> Iterator[DetectedDrift]:
    """Tasks that fire here, and that someone has put on an active schedule in Tableau."""
    firing = {key for id in ours.by_schedule if ours.is_cut_over(id) for key in ours.firing(id)}
    for id, entries in survey.by_schedule().items():
        schedule = survey.schedules.get(id)
        for entry in entries if schedule and schedule.active else ():
            key = ours.by_id.get(entry.work.id)
            if key in firing and entry.fires and ours.schedule_id(key) != id:
                detail = (
                    f"{key.name} was moved to an active schedule in Tableau, so it runs both there "
                    "and in Slotwise, until an admin imports again and applies the result."
                )
                yield DetectedDrift(
                    f"moved/{entry.work.id}", key.name, detail, _owners([key], ours)
                )


def _added_after_cutover(entry: SurveyEntry, schedule_name: str, survey: Survey) -> DetectedDrift:
    label, owner = survey.label(entry), survey.owner(entry)
    detail = (
        f"On the site {entry.site}, {label} was put on '{schedule_name}', which is suspended "
        "because Slotwise has taken it over. It does not run until an admin imports again and "
        "applies the result."
    )
    owners = ((owner.contact_email or owner.name, entry.site),) if owner else ()
    return DetectedDrift(f"new/{entry.work.id}", f"{entry.site}: {label}", detail, owners)


def _who_runs(keys: list[Key]) -> str:
    """Such as "a runs", or "a and 2 more run"."""
    others = f" and {len(keys) - 1:,} more run" if len(keys) > 1 else " runs"
    return keys[0].name + others


def _owners(keys: list[Key], imported_work: ImportedWork) -> tuple[tuple[str, str], ...]:
    sites = {imported_work.documents[key].get("owner"): key.site or "" for key in keys}
    return tuple((owner, site) for owner, site in sites.items() if owner)
