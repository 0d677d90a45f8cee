"""Turns Tableau's schedules and tasks into definitions, merged with those that are here.

It changes neither side. An import writes the result as a file to review, a sync applies it, and a
cutover's preview looks in it for what has changed.
"""

from collections import ChainMap, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from slotwise.config.documents import canonical_body
from slotwise.config.errors import ConfigError, Problem
from slotwise.config.imported import digest_of
from slotwise.config.keys import WORK_SECTIONS, Body, Key
from slotwise.config.references import ReferenceChecker
from slotwise.config.settings.notifications import is_email
from slotwise.config.wording import Wording, as_sentence, in_form
from slotwise.config.work import WORK_BY_KIND_KEY, content_of, kind_key_of
from slotwise.core.model.clock import Instant
from slotwise.core.model.setup import Kind
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.drafts import NotImportable, TaskDraft, TaskDrafter, doubt_of, priority_of
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.merging import TABLEAUS_KEYS
from slotwise.handover.names import NameAllocator
from slotwise.handover.reconciler import Reconciler, Version
from slotwise.handover.report import Level, Note
from slotwise.handover.schedule_importer import ScheduleImporter
from slotwise.handover.survey import (
    HOW_TO_NAME_A_SITE,
    Progress,
    Survey,
    SurveyEntry,
    is_shared,
    read_schedule_times,
)
from slotwise.tableau.scheduled_work import LinkedTask, TableauSubscription, TableauTask
from slotwise.tableau.users import SiteUser

_Fingerprint: TypeAlias = tuple[str | None, str, str]
_PLACEHOLDER_NAME = "a draft that no task is named after"


@dataclass(frozen=True, slots=True)
class Choices:
    """What to import, and what the admin has said where Tableau is silent."""

    schedules: Collection[str] | None = None  # only work that is or was on these; None for all
    timezone: str | None = None
    flow_mode: str | None = None
    modes: Mapping[str, str] = field(default_factory=dict)  # by Tableau's id of the task
    is_reviewed: bool = True  # if not, nothing is added that a person should look at first


class LeftOut(NamedTuple):
    entry: SurveyEntry
    cause: str


class Importer:
    def __init__(
        self, survey: Survey, imported_work: ImportedWork, reconciler: Reconciler, choices: Choices
    ) -> None:
        self.notes: list[Note] = []
        self.left_out: list[LeftOut] = []
        self.placed: dict[str, Key] = {}  # by Tableau's id
        self.schedules = ScheduleImporter(
            imported_work,
            reconciler,
            self._note,
            choices.timezone,
            hides_weekdays=survey.hides_weekdays,
        )
        self._survey, self._imported_work = survey, imported_work
        self._reconciler, self._choices = reconciler, choices
        self._stored = dict(imported_work.documents)
        taken = defaultdict(list)
        for key in self._stored:
            if key.section in WORK_SECTIONS:
                taken[key.site].append(key.name.partition("/")[2])
        self._names = {site: NameAllocator(taken[site]) for site in survey.catalogs}
        # Publishing again can give a task a new id, and its fingerprint then still matches.
        self._unlisted: dict[_Fingerprint, list[Key]] = defaultdict(list)
        for id, key in imported_work.by_id.items():
            if id not in survey.listed and key.site in survey.catalogs and self._covers(key):
                self._unlisted[_fingerprint(key.site, self._stored[key])].append(key)

    def read_schedules(self, deployment: TableauDeployment, progress: Progress) -> list[str]:
        """Read the times of the schedules that are needed, and give their ids."""
        entries = (entry for site in self._survey.catalogs for entry in self._entries(site))
        ids = list(dict.fromkeys(entry.schedule_id for entry in entries if entry.schedule_id))
        read_schedule_times(deployment, self._survey, ids, progress)
        return sorted(ids, key=lambda id: (self._survey.schedules[id].name, id))

    def add_all(self, schedule_ids: Sequence[str], now: Instant, progress: Progress) -> None:
        for id in schedule_ids:
            self.schedules.add(self._survey.schedules[id], now)
        for number, site in enumerate(self._survey.catalogs, 1):
            progress(f"Reading the content of site {number:,} of {len(self._survey.catalogs):,}")
            self._add_site(site)
        documents = self._reconciler.documents
        used = {body.get("schedule") for body in documents.values()}
        for key in [key for key in documents if key not in self._stored]:
            if key.section == "schedule" and key.name not in used:
                del documents[key]

    def _covers(self, key: Key) -> bool:
        wanted = self._choices.schedules
        is_wanted = wanted is None or self._imported_work.schedule_id(key) in wanted
        return is_wanted or self._reconciler.winner(key) is not None

    def _entries(self, site: str) -> list[SurveyEntry]:
        wanted, by_id = self._choices.schedules, self._imported_work.by_id
        return [
            entry
            for entry in self._survey.entries[site]
            if wanted is None
            or entry.schedule_id in wanted
            or (entry.work.id in by_id and self._covers(by_id[entry.work.id]))
        ]

    def _add_site(self, site: str) -> None:
        catalog, entries = self._survey.catalogs[site], self._entries(site)
        if entries and (problem := self._problem_of_new(Key("site", site))):
            cause = f"{as_sentence(problem.cause)} {HOW_TO_NAME_A_SITE}"
            self._note(Level.LEFT_OUT, site, cause)
            self.left_out += (LeftOut(entry, cause) for entry in entries)
            return
        drafter = TaskDrafter(self._imported_work.environment, catalog)
        labelled = [(self._survey.label(entry), entry) for entry in entries]
        for label, entry in sorted(labelled, key=lambda each: (each[0], each[1].work.id)):
            try:
                self._add(entry, drafter)
            except (NotImportable, ConfigError) as error:
                cause = error.args[0] if isinstance(error, NotImportable) else str(error)
                self._note(Level.LEFT_OUT, f"{site}: {label}", cause)
                self.left_out.append(LeftOut(entry, cause))
        for key in (key for keys in self._unlisted.values() for key in keys if key.site == site):
            self._add_unlisted(key, drafter)
        for message in catalog.errors:
            self._note(Level.UNSEEN, site, f"{message} Some paths or owners are missing.")

    def _add(self, entry: SurveyEntry, drafter: TaskDrafter) -> None:
        work, existing = entry.work, self._imported_work.by_id.get(entry.work.id)
        if work.schedule is None:
            if existing:
                self._disable(existing, "Tableau no longer has it on a schedule")
                return
            raise NotImportable("Tableau shows no schedule for it.")
        grouped = self._survey.schedules[entry.schedule_id]
        if not is_shared(entry.schedule_id) and work.schedule.next_run_at != grouped.next_run_at:
            text = "Its next run differs from that of others with its times. Check its time zone."
            self._note(Level.CHECK, f"{entry.site}: {self._survey.label(entry)}", text)
        if isinstance(work, TableauTask):
            self._place("task", entry, drafter.task(work, self._mode(work)))
            return
        if isinstance(work, LinkedTask):
            draft, steps = self._draft_chain(entry, work, drafter)
        else:
            draft, steps = drafter.subscription(work, grouped.priority), {}
        if not grouped.type:  # it has its schedule's priority, and that could not be read
            draft = replace(draft, unknown=[*draft.unknown, "priority"])
        is_suspended = isinstance(work, TableauSubscription) and work.suspended
        if existing and is_suspended and not is_shared(entry.schedule_id):
            # Suspending it there is how it is handed over, so it stays on its schedule here.
            entry = replace(entry, schedule_id=self._imported_work.schedule_id(existing))
            draft = replace(draft, unknown=[*draft.unknown, "enabled", "schedule"])
        self._place("chain" if steps else "task", entry, draft, steps)

    def _draft_chain(
        self, entry: SurveyEntry, linked: LinkedTask, drafter: TaskDrafter
    ) -> tuple[TaskDraft, dict[str, str]]:
        """Place a linked task's steps. Gives the chain's draft, and their names by id."""
        if not linked.is_whole:
            raise NotImportable("Tableau does not show all its steps.")
        drafts = [
            (step, drafter.task(task, self._mode(task)))
            for step, task in zip(entry.steps, linked.steps, strict=True)
        ]
        # So that a chain is never half made.
        if linked.id not in self._imported_work.by_id:
            self._check_new(entry, {})
        for step, draft in drafts:
            body = self._checked("task", entry.site, draft.body)
            if step.work.id not in self._imported_work.by_id:
                self._check_new(step, body)
        keys = [self._place("task", step, draft, is_step=True) for step, draft in drafts]
        placed = list(zip(linked.steps, keys, strict=True))
        body = {
            "steps": [
                {"task": key.name.partition("/")[2], "stop_on_failure": step.stops_on_failure}
                for step, key in placed
            ],
            "priority": priority_of(self._survey.schedules[entry.schedule_id].priority),
        }
        draft = TaskDraft((f"{drafts[0][1].names[0]} (linked)",), body)
        return draft, {step.id: key.name for step, key in placed}

    def _mode(self, task: TableauTask) -> str | None:
        """The task's mode as Tableau shows it, or else as the admin has chosen.

        A choice for this task comes first, then that of an earlier import, then that for all flows.
        """
        key = self._imported_work.by_id.get(task.id)
        earlier = self._stored[key].get("mode", "full") if key else None
        for_all = self._choices.flow_mode if task.type == "flow" else None
        return task.mode or self._choices.modes.get(task.id) or earlier or for_all

    def _place(
        self,
        section: str,
        entry: SurveyEntry,
        draft: TaskDraft,
        steps: Mapping[str, str] | None = None,
        *,
        is_step: bool = False,
    ) -> Key:
        """Add a draft under a new name, or merge it into its earlier import."""
        # Linked tasks may share a step, and a list that changes between pages may repeat a row.
        if placed := self.placed.get(entry.work.id):
            if (placed.section, placed.site) != (section, entry.site):
                raise NotImportable(f"Tableau gives it the same id as {placed.name}.")
            return placed
        owner = self._survey.owner(entry)
        body = self._checked(section, entry.site, draft.body | _owner_key(owner))
        if not is_step and (schedule := self.schedules.names.get(entry.schedule_id)):
            body["schedule"] = schedule
        body["imported"] = {
            "environment": self._imported_work.environment,
            "schedule": entry.schedule_id,
            "id": entry.work.id,
        }
        unknown = [*draft.unknown, *([] if owner else ["owner"])]
        key = self._imported_work.by_id.get(entry.work.id) or self._republished(entry.site, body)
        if key is None:
            self._check_new(entry, body)
            key = Key(section, f"{entry.site}/{self._names[entry.site].take(*draft.names)}")
            doubt = doubt_of(entry.work, body, self._survey.catalogs[entry.site])
            for caveat in filter(None, [*draft.caveats, doubt]):
                self._note(Level.CHECK, key.name, caveat)
            body["imported"] |= _content_tie(content_of(body), draft.content_id)
            self._reconciler.add(key, Version(body, (), _addresses(owner), steps or {}))
        else:
            stored, old_id = self._stored[key], self._imported_work.schedule_id(key)
            if is_step and old_id in self._survey.listed[entry.work.id]:
                body["imported"]["schedule"] = old_id  # it is a step on several
            elif not is_step and "schedule" in stored and old_id == entry.schedule_id:
                unknown += [] if self.schedules.is_followed(old_id) else ["schedule"]
            is_path_known = section == "chain" or kind_key_of(body) not in unknown
            path = content_of(body) if is_path_known else stored["imported"].get("path")
            body["imported"] |= _content_tie(path, draft.content_id)
            self._reconciler.update(key, Version(body, unknown, _addresses(owner), steps or {}))
        self.placed[entry.work.id] = key
        return key

    def _check_new(self, entry: SurveyEntry, body: Body) -> None:
        """Refuse to add, with nobody to review it, work that might not be what its owner meant."""
        if self._choices.is_reviewed:
            return
        work, catalog = entry.work, self._survey.catalogs[entry.site]
        record = self._imported_work.record(work.id)
        if not is_shared(entry.schedule_id):
            raise NotImportable("Tableau runs it.")
        if record and record.applied_in is not None:
            self._reconciler.remember(record)
            raise NotImportable("It was deleted here. To retire it, import it and disable it.")
        if entry.schedule_id not in self.schedules.names:
            raise NotImportable("Its schedule has no times here.")
        if isinstance(work, TableauTask) and catalog.item(work) is None:
            raise NotImportable("Tableau does not list its content.")
        if doubt := doubt_of(work, body, catalog):
            raise NotImportable(doubt)

    def _republished(self, site: str, body: Body) -> Key | None:
        matches = self._unlisted.get(_fingerprint(site, body), [])
        if key := next(filter(self._is_gone, matches), None):
            matches.remove(key)
        return key

    def _add_unlisted(self, key: Key, drafter: TaskDrafter) -> None:
        body = self._stored[key]
        if is_shared(self._imported_work.schedule_id(key)) or "subscription" in body:
            base = self._imported_work.base(key, self._imported_work.id_of(key)) or {}
            is_news = body.get("enabled", True) and base.get("enabled", True)
            if is_news and "schedule" in body and self._is_gone(key):
                self._disable(key, "Tableau no longer has it")
        elif key.section == "task":  # deleting it there is how it is handed over
            self._follow_content(key, drafter)

    def _follow_content(self, key: Key, drafter: TaskDrafter) -> None:
        """Take the path and the owner from the content, where there is no task to read."""
        stored, catalog = self._stored[key], self._survey.catalogs[key.site or ""]
        type = kind_key_of(stored)
        if WORK_BY_KIND_KEY[type].kind not in (Kind.EXTRACT, Kind.FLOW):
            return
        id = stored["imported"].get("content_id") or stored[type]
        by_path = None if "content_id" in stored["imported"] else catalog.at_path(type, id)
        if item := catalog.items(type).get(id) or by_path:
            draft, owner = drafter.content(type, item.id), catalog.owner(item)
            if not draft.unknown:
                body = draft.body | _owner_key(owner)
                tie = stored["imported"] | _content_tie(body[type], item.id)
                version = Version(
                    body | {"imported": tie}, TABLEAUS_KEYS - body.keys(), _addresses(owner)
                )
                self._reconciler.update(key, version)

    def _disable(self, key: Key, cause: str) -> None:
        self._reconciler.disable(key)
        if key in self._reconciler.documents:
            self._note(Level.CHECK, key.name, f"{cause}, so this disables it.")

    def _is_gone(self, key: Key) -> bool:
        body = self._stored[key]
        kind = Kind.CHAIN if key.section == "chain" else WORK_BY_KIND_KEY[kind_key_of(body)].kind
        return self._survey.is_gone(key.site, kind, self._imported_work.id_of(key))

    def _checked(self, section: str, site: str, raw: Body) -> Body:
        """Validate a draft, so that one task that `apply` would refuse does not spoil the rest."""
        key = Key(section, f"{site}/{_PLACEHOLDER_NAME}")
        body = canonical_body(key, raw)
        merged = ChainMap(
            {key: body, Key("site", site): {}}, self._reconciler.documents, self._stored
        )
        for problem in ReferenceChecker(self._stored, merged).problems(key):
            cause, hint = problem.cause, problem.hint
            in_pages = f"{as_sentence(in_form(cause))} {in_form(hint)}"
            raise NotImportable(Wording(f"{as_sentence(cause)} {hint}", in_pages))
        return body

    def _problem_of_new(self, site: Key) -> Problem | None:
        if site in self._stored:
            return None
        return next(ReferenceChecker(self._stored, {**self._stored, site: {}}).problems(site), None)

    def _note(self, level: Level, about: str, text: str) -> None:
        page_text = None if in_form(text) == text else in_form(text)
        self.notes.append(Note(level=level, about=about, text=text, page_text=page_text))


def _owner_key(owner: SiteUser | None) -> Body:
    return {"owner": owner.name} if owner and owner.name else {}


def _addresses(owner: SiteUser | None) -> dict[str, str]:
    has_address = owner and owner.name != owner.contact_email and is_email(owner.contact_email)
    return {owner.name: owner.contact_email} if owner and has_address else {}


def _content_tie(path: str | None, id: str | None) -> Body:
    """A task that names its content by id needs no more."""
    return {"path": path, "content_id": id} if path and id and path != id else {}


def _fingerprint(site: str | None, body: Body) -> _Fingerprint:
    what = ("datasource", "workbook", "flow", "mode", "steps", "subscription")
    return site, body["imported"]["schedule"], digest_of({key: body.get(key) for key in what})
