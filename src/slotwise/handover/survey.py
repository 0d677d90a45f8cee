"""Reads which work Tableau has on which schedule, and notes what it would not show.

This survey is of scheduled work. It has nothing to do with an executor's survey of running jobs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TypeAlias
from xml.etree.ElementTree import Element

from slotwise.config.imported import digest
from slotwise.core.model.setup import Kind
from slotwise.handover.catalog import SiteCatalog, list_counted
from slotwise.handover.deployment import TableauDeployment
from slotwise.tableau import scheduled_work, wire
from slotwise.tableau.errors import BadReply, Rejected, TableauRefused
from slotwise.tableau.jobs import check_can_list_jobs
from slotwise.tableau.scheduled_work import (
    LinkedTask,
    TableauSchedule,
    TableauSubscription,
    TableauTask,
    Work,
)
from slotwise.tableau.site import Row, SiteClient
from slotwise.tableau.users import SiteUser

Progress: TypeAlias = Callable[[str], None]

EXTRACT, FLOW, SUBSCRIPTION = TYPES = ("Extract", "Flow", "Subscription")  # of schedules
HOW_TO_NAME_A_SITE = "In the set-up file, map a name to it under the environment's `sites`."
_UNSHARED_PREFIX = "own-"
_TURNED_OFF = (403, 404)  # a site without flows, linked tasks or subscriptions will not list them
_NO_SUCH_SCHEDULE = (403, 404, 405)  # it is gone, or this server cannot show one
_LINKED_TASKS_FROM_API = (3, 15)
_NOT_DIGESTED = ("schedule", "failures", "shows_options")  # journals hold the digests
_WEEKDAYS_FROM_API = (3, 22)  # 3.21 is every 2023.3, and only 2023.3.5 fixed it


def _fields_for_digest(fields: list[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in fields if name not in _NOT_DIGESTED}


def is_shared(schedule_id: str) -> bool:
    """Whether this is a real schedule in Tableau.

    Otherwise the id is made up, for one site's tasks that each carry the same times, as on Cloud.
    """
    return not schedule_id.startswith(_UNSHARED_PREFIX)


@dataclass(frozen=True, slots=True)
class SurveyEntry:
    """One task, linked task or subscription, with its site and its schedule."""

    site: str
    schedule_id: str
    work: Work

    @property
    def waits_for_refresh(self) -> bool:
        return isinstance(self.work, TableauSubscription) and self.work.after_refresh

    @property
    def fires(self) -> bool:
        return scheduled_work.is_on_a_timer(self.work)

    @property
    def source(self) -> str:
        """A digest of what the work does, leaving out its schedule and its count of failures."""
        return digest(asdict(self.work, dict_factory=_fields_for_digest))

    @property
    def steps(self) -> list["SurveyEntry"]:
        steps = self.work.steps if isinstance(self.work, LinkedTask) else ()
        return [replace(self, work=step) for step in steps]


@dataclass(frozen=True, slots=True)
class SurveyGap:
    """Something that Tableau did not show, or may not have shown."""

    message: str
    is_certain: bool  # something was surely not read; otherwise, only perhaps
    types: Sequence[str] = TYPES  # the types of schedule whose work may be missing
    site: str | None = None
    is_turned_off: bool = False  # the site seems not to have such work at all


_SERVER_GAP = SurveyGap("", is_certain=False)


@dataclass
class Survey:
    """All the scheduled work that was found in one Tableau."""

    schedules: dict[str, TableauSchedule] = field(default_factory=dict)
    # These two are by site.
    entries: dict[str, list[SurveyEntry]] = field(default_factory=lambda: defaultdict(list))
    catalogs: dict[str, SiteCatalog] = field(default_factory=dict)
    gaps: list[SurveyGap] = field(default_factory=list)
    hides_weekdays: bool = False  # this version omits those of hourly and daily schedules

    def by_schedule(self) -> dict[str, list[SurveyEntry]]:
        grouped = defaultdict(list)
        for entries in self.entries.values():
            for entry in entries:
                grouped[entry.schedule_id].append(entry)
        return grouped

    def label(self, entry: SurveyEntry) -> str:
        work = entry.work
        if isinstance(work, TableauSubscription):
            return f"the subscription '{work.subject}' of {work.user_name}"
        if isinstance(work, LinkedTask):
            paths = ", ".join(self._path(entry.site, step) for step in work.steps)
            return f"the linked task {work.id} ({paths})"
        what = "flow task" if work.type == "flow" else "refresh"
        mode = f"{work.mode} " if work.mode else ""
        return f"the {mode}{what} of {self._path(entry.site, work)}"

    def owner(self, entry: SurveyEntry) -> SiteUser | None:
        work = entry.work
        if isinstance(work, TableauSubscription):
            known = self.catalogs[entry.site].people.get(work.user_id)
            return known or SiteUser(work.user_id, work.user_name)
        tasks = work.steps if isinstance(work, LinkedTask) else (work,)
        catalog = self.catalogs[entry.site]
        return catalog.owner(catalog.item(tasks[0])) if tasks else None

    def has_read(self, site: str | None) -> bool:
        """Whether all of a site's lists came, and none was short."""
        return site in self.catalogs and not any(
            gap.site == site and not gap.is_turned_off for gap in self.gaps
        )

    def is_gone(self, site: str | None, kind: Kind, id: str) -> bool:
        """Whether Tableau itself says so. A list proves nothing, since it may have come short."""
        if site is None or site not in self.catalogs or id in self.listed:
            return False
        try:
            return scheduled_work.query_work(self.catalogs[site].site, kind, id) is None
        except (TableauRefused, BadReply):
            return False

    @cached_property
    def listed(self) -> dict[str, set[str]]:
        """The ids of the schedules that each task, step or subscription is on, by its id."""
        found = defaultdict(set)
        for entry in (entry for entries in self.entries.values() for entry in entries):
            for each in (entry, *entry.steps):
                found[each.work.id].add(entry.schedule_id)
        return dict(found)

    def _path(self, site: str, task: TableauTask) -> str:
        item = self.catalogs[site].item(task)
        return f"'{item.path}'" if item else f"{task.type or 'task'} {task.content_id or task.id}"


def survey_tableau(
    deployment: TableauDeployment,
    progress: Progress,
    sites: Sequence[str] = (),
    expected: Iterable[str] = (),
) -> Survey:
    """Read the scheduled work of the named sites, or else of every site that can be found.

    `expected` are the ids of schedules whose state matters even if they have no work.
    """
    survey = Survey(hides_weekdays=deployment.version < _WEEKDAYS_FROM_API)
    names = list(dict.fromkeys(sites)) or _sites(deployment, survey)
    for number, name in enumerate(names, 1):
        progress(f"Reading the tasks of site {number:,} of {len(names):,}")
        _read_site(deployment, name, survey)
    if any(map(is_shared, [*survey.schedules, *expected])) and not deployment.spec.is_cloud:
        _list_schedules(deployment, survey)
    return survey


def read_schedule_times(
    deployment: TableauDeployment, survey: Survey, ids: Sequence[str], progress: Progress
) -> None:
    """Adds the times of these schedules, which no list shows."""
    ids = [] if deployment.spec.is_cloud else list(filter(is_shared, ids))
    for number, id in enumerate(ids, 1):
        progress(f"Reading schedule {number:,} of {len(ids):,}")
        try:
            survey.schedules[id] = scheduled_work.query_schedule(deployment.home, id)
        except (Rejected, BadReply) as error:
            is_absent = isinstance(error, Rejected) and error.status in _NO_SUCH_SCHEDULE
            if not is_absent:
                survey.gaps.append(SurveyGap(str(error), is_certain=True))


def _sites(deployment: TableauDeployment, survey: Survey) -> list[str]:
    if deployment.spec.is_cloud:  # which lists no sites, and has no schedule that they share
        return deployment.known_sites or ["default"]
    try:
        listed = _list_checking_total(deployment.home, "sites", "/sites", wire.read_sites, survey)
    except Rejected as error:
        hint = "Only a server administrator can see the work of every site."
        survey.gaps.append(SurveyGap(f"{error} {hint}", is_certain=True))
        return deployment.known_sites or ["default"]
    names = []
    for site in listed:
        name, url = deployment.name_of(site.content_url), site.content_url
        if name is None:
            message = f"The site '{url}' needs a name. {HOW_TO_NAME_A_SITE}"
            survey.gaps.append(SurveyGap(message, is_certain=True))
        elif not site.active:
            message = f"The site '{name}' is suspended, so its tasks cannot be read."
            survey.gaps.append(SurveyGap(message, is_certain=False, site=name))
        else:
            names.append(name)
    return sorted(names)


def _list_schedules(deployment: TableauDeployment, survey: Survey) -> None:
    read = scheduled_work.read_schedules
    try:
        listed = _list_checking_total(deployment.home, "schedules", "/schedules", read, survey)
    except (Rejected, BadReply):  # each task has named its own
        return
    survey.schedules |= {schedule.id: schedule for schedule in listed}


def _read_site(deployment: TableauDeployment, name: str, survey: Survey) -> None:
    site = deployment.site(name)
    survey.catalogs[name] = SiteCatalog(site)
    for type, read in ((EXTRACT, _refreshes), (FLOW, _flows), (SUBSCRIPTION, _subscriptions)):
        # Subscriptions that follow a refresh are on an extract schedule.
        gap = SurveyGap("", False, (EXTRACT, type) if type == SUBSCRIPTION else (type,), name)
        try:
            for work in read(deployment, site, survey, gap):
                _add_entry(survey, name, type, work, is_cloud=deployment.spec.is_cloud)
        except Rejected as error:
            is_off = type != EXTRACT and error.status in _TURNED_OFF
            message = f"{name}: {error}"
            survey.gaps.append(
                replace(gap, message=message, is_certain=not is_off, is_turned_off=is_off)
            )
        except BadReply as error:
            survey.gaps.append(replace(gap, message=f"{name}: {error}", is_certain=True))
        except TableauRefused as error:
            survey.gaps.append(SurveyGap(f"{name}: {error}", is_certain=True, site=name))
            return


def _refreshes(
    _deployment: TableauDeployment, site: SiteClient, survey: Survey, gap: SurveyGap
) -> Sequence[Work]:
    try:
        check_can_list_jobs(site)
    except Rejected:  # and Tableau would silently leave out other people's tasks
        message = f"{gap.site}: only an administrator of the site sees other people's tasks."
        survey.gaps.append(SurveyGap(message, is_certain=True, site=gap.site))
    return site.get("list extract tasks", "/tasks/extractRefreshes", scheduled_work.read_tasks)


def _flows(
    deployment: TableauDeployment, site: SiteClient, survey: Survey, gap: SurveyGap
) -> Sequence[Work]:
    tasks = {
        it.id: it for it in site.get("list flow tasks", "/tasks/runFlow", scheduled_work.read_tasks)
    }
    if deployment.version < _LINKED_TASKS_FROM_API:
        return list(tasks.values())

    def in_full(step: TableauTask) -> TableauTask:
        """A step may be listed as a flow task too, and then with its options."""
        return replace(tasks.get(step.id, step), stops_on_failure=step.stops_on_failure)

    read = scheduled_work.read_linked_tasks
    try:
        rows = _list_checking_total(site, "linked tasks", "/tasks/linked", read, survey, gap)
    except Rejected as error:
        if error.status not in _TURNED_OFF:
            raise
        survey.gaps.append(replace(gap, message=f"{gap.site}: {error}", is_turned_off=True))
        return list(tasks.values())
    linked = [replace(each, steps=tuple(map(in_full, each.steps))) for each in rows]
    steps = {step.id for each in linked for step in each.steps}
    return [*(task for task in tasks.values() if task.id not in steps), *linked]


def _subscriptions(
    _deployment: TableauDeployment, site: SiteClient, survey: Survey, gap: SurveyGap
) -> Sequence[Work]:
    read = scheduled_work.read_subscriptions
    return _list_checking_total(site, "subscriptions", "/subscriptions", read, survey, gap)


def _add_entry(survey: Survey, site: str, type: str, work: Work, *, is_cloud: bool) -> None:
    schedule = work.schedule
    if schedule is None:
        id = ""
    elif schedule.id and not is_cloud:  # Cloud gives a flow's schedule an id, but no way to use it
        id = schedule.id
        survey.schedules.setdefault(id, schedule)
    else:
        details = schedule.details and asdict(schedule.details)
        id = _UNSHARED_PREFIX + digest([site.lower(), type, schedule.frequency, details or work.id])
        start = f" {schedule.details.start:%H:%M}" if schedule.details else ""
        name = f"{site} {schedule.frequency.lower()}{start}"
        survey.schedules.setdefault(id, replace(schedule, id=id, name=name, type=type))
    survey.entries[site].append(SurveyEntry(site, id, work))


def _list_checking_total(
    site: SiteClient,
    noun: str,
    path: str,
    read: Callable[[Element], list[Row]],
    survey: Survey,
    gap: SurveyGap = _SERVER_GAP,
) -> list[Row]:
    """Read a paged list, and note a gap if it has fewer rows than Tableau counts.

    `gap` is the one to note, less its message. The list is that of its site, or else of the server.
    """
    rows, total = list_counted(site, noun, path, read, of_site=gap.site is not None)
    if total > len(rows):
        message = f"Tableau counts {total:,} {noun}, but listed only {len(rows):,}."
        survey.gaps.append(replace(gap, message=f"{gap.site}: {message}" if gap.site else message))
    return rows
