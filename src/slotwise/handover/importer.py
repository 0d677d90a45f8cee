"""Turns Tableau's schedules and tasks into definitions, merged with those that are here.

It changes neither side. An import writes the result as a file to review, a sync applies it, and a
cutover's preview looks in it for what has changed.
"""

from collections import ChainMap, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from slotwise.config.documents import canonical_body
from slotwise.config.errors import ConfigError, Problem
from slotwise.config.keys import WORK_SECTIONS, Body, Key
from slotwise.config.references import ReferenceChecker
from slotwise.config.wording import Wording, as_sentence, in_form
from slotwise.config.work import content_of, kind_key_of
from slotwise.core.model.clock import Instant
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.drafts import (
    NotImportable,
    TaskDraft,
    TaskDrafter,
    addresses_of,
    content_tie,
    doubt_of,
    owner_key,
    priority_of,
)
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.names import NameAllocator
from slotwise.handover.reconciler import Reconciler, Version
from slotwise.handover.report import Level, Note
from slotwise.handover.schedule_importer import ScheduleImporter
from slotwise.handover.survey import (
    FLOW,
    HOW_TO_NAME_A_SITE,
    Progress,
    Survey,
    SurveyEntry,
    is_shared,
    read_schedule_times,
)
from slotwise.handover.unlisted import UnlistedWork
from slotwise.tableau.scheduled_work import LinkedTask, TableauSubscription, TableauTask

_WAS_DELETED = Wording(
    "It was deleted here. If `slotwise apply` keeps it so, add --overwrite to bring it back.",
    "It was deleted here, and this brings it back.",
)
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
        self.covered = list(filter(self._covers, imported_work.by_id.values()))
        self._unlisted = UnlistedWork(self.covered, survey, imported_work, reconciler)

    def read_schedules(self, deployment: TableauDeployment, progress: Progress) -> list[str]:
        """Read the times of the schedules that are needed, and give their ids."""
        entries = (entry for site in self._survey.catalogs for entry in self._entries(site))
        ids = {entry.schedule_id for entry in entries if entry.schedule_id}
        for id in self._imported_work.by_schedule.keys() & self._survey.schedules.keys():
            name = self._imported_work.schedule_name(id)
            if name and self._reconciler.winner(Key("schedule", name)):
                ids.add(id)
        read_schedule_times(deployment, self._survey, sorted(ids), progress)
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

        def is_named(entry: SurveyEntry) -> bool:
            keys = (by_id.get(it.work.id) for it in entry.steps)
            return any(key and self._reconciler.winner(key) for key in keys)

        return [
            entry
            for entry in self._survey.entries[site]
            if wanted is None
            or entry.schedule_id in wanted
            or (entry.work.id in by_id and self._covers(by_id[entry.work.id]))
            or is_named(entry)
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
        for key in self._unlisted.merge(site, drafter):
            self._note(Level.CHECK, key.name, "Tableau no longer has it, so this disables it.")
        for message in catalog.errors:
            self._note(Level.UNSEEN, site, f"{message} Some paths or owners are missing.")

    def _add(self, entry: SurveyEntry, drafter: TaskDrafter) -> None:
        work, existing = entry.work, self._imported_work.by_id.get(entry.work.id)
        if work.schedule is None:
            raise NotImportable("Tableau shows no schedule for it.")
        grouped = self._survey.schedules[entry.schedule_id]
        if not is_shared(entry.schedule_id) and work.schedule.next_run_at != grouped.next_run_at:
            text = "Its next run differs from that of others with its times. Check its time zone."
            self._note(Level.CHECK, f"{entry.site}: {self._survey.label(entry)}", text)
        if isinstance(work, TableauTask):
            if not self._may_be_a_step(entry, work):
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

    def _may_be_a_step(self, entry: SurveyEntry, task: TableauTask) -> bool:
        """Steps are listed among the flow tasks too. Only their linked task shows what they are."""
        ours, site = self._imported_work, entry.site
        if (key := ours.by_id.get(task.id)) is None:
            if self._choices.is_reviewed or task.type != "flow":
                return False
            has_chains = any(it.site == site for it in ours.chains_by_step)
            gaps = (it for it in self._survey.gaps if it.site == site and FLOW in it.types)
            return any(has_chains or not it.is_turned_off for it in gaps)
        return "schedule" not in self._stored[key] and any(
            ours.id_of(chain) not in self._survey.listed and not self._unlisted.is_gone(chain)
            for chain in ours.chains_by_step.get(key, ())
        )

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
        body = self._checked(section, entry.site, draft.body | owner_key(owner))
        if not is_step and (schedule := self.schedules.names.get(entry.schedule_id)):
            body["schedule"] = schedule
        body["imported"] = {
            "environment": self._imported_work.environment,
            "schedule": entry.schedule_id,
            "id": entry.work.id,
        }
        unknown = [*draft.unknown, *([] if owner else ["owner"])]
        theirs = Version(body, unknown, addresses_of(owner), steps or {})
        if key := self._imported_work.by_id.get(entry.work.id):
            self._update(key, entry, draft, theirs, is_step=is_step)
        elif key := self._unlisted.find_republished(entry.site, body):
            self._note_doubt(key, entry, body)  # the new task may differ in what is not shown
            self._unlisted.forget(key)
            self._update(key, entry, draft, theirs, is_step=is_step)
        else:
            self._check_new(entry, body)
            key = Key(section, f"{entry.site}/{self._names[entry.site].take(*draft.names)}")
            was_deleted = self._reconciler.remember_if_deleted(entry.work.id)
            for caveat in [*draft.caveats, *([_WAS_DELETED] if was_deleted else [])]:
                self._note(Level.CHECK, key.name, caveat)
            self._note_doubt(key, entry, body)
            body["imported"] |= content_tie(content_of(body), draft.content_id)
            self._reconciler.add(key, theirs)
        self.placed[entry.work.id] = key
        return key

    def _update(
        self, key: Key, entry: SurveyEntry, draft: TaskDraft, theirs: Version, *, is_step: bool
    ) -> None:
        stored, old_id = self._stored[key], self._imported_work.schedule_id(key)
        tie = theirs.body["imported"]
        if is_step and old_id in self._survey.listed[entry.work.id]:
            tie["schedule"] = old_id  # it may be a step on several
        has_stayed = not is_step and old_id == entry.schedule_id
        has_own_times = "schedule" in stored and not self.schedules.is_followed(old_id)
        if has_stayed and (has_own_times or self._imported_work.runs_on_loads(key)):
            theirs = replace(theirs, unknown=[*theirs.unknown, "schedule"])
        is_path_known = key.section == "chain" or kind_key_of(theirs.body) not in theirs.unknown
        path = content_of(theirs.body) if is_path_known else stored["imported"].get("path")
        tie |= content_tie(path, draft.content_id)
        self._reconciler.update(key, theirs)
        # With the keys that were set here, it may be invalid although Tableau's version is not.
        if merged := self._reconciler.documents.pop(key, None):
            self._require_valid(key, merged)
            self._reconciler.documents[key] = merged

    def _note_doubt(self, key: Key, entry: SurveyEntry, body: Body) -> None:
        if doubt := doubt_of(entry.work, body, self._survey.catalogs[entry.site]):
            if not self._choices.is_reviewed:
                raise NotImportable(doubt)
            self._note(Level.CHECK, key.name, doubt)

    def _check_new(self, entry: SurveyEntry, body: Body) -> None:
        """Refuse to add, with nobody to review it, work that might not be what its owner meant."""
        work, catalog = entry.work, self._survey.catalogs[entry.site]
        was_deleted = self._reconciler.remember_if_deleted(work.id)
        if self._choices.is_reviewed:
            return
        if not is_shared(entry.schedule_id):
            raise NotImportable("Tableau runs it.")
        if was_deleted:
            raise NotImportable("It was deleted here. To retire it, import it and disable it.")
        if entry.schedule_id not in self.schedules.names:
            raise NotImportable("Its schedule has no times here.")
        if isinstance(work, TableauTask) and catalog.item(work) is None:
            raise NotImportable("Tableau does not list its content.")
        if doubt := doubt_of(work, body, catalog):
            raise NotImportable(doubt)

    def _checked(self, section: str, site: str, raw: Body) -> Body:
        key = Key(section, f"{site}/{_PLACEHOLDER_NAME}")
        self._require_valid(key, body := canonical_body(key, raw))
        return body

    def _require_valid(self, key: Key, body: Body) -> None:
        """One task that `apply` would refuse must not spoil the rest."""
        own = {key: body, Key("site", key.site or ""): {}}
        merged = ChainMap(own, self._reconciler.documents, self._stored)
        for problem in ReferenceChecker(self._stored, merged).problems(key):
            cause, hint = problem.cause, problem.hint
            in_pages = f"{as_sentence(in_form(cause))} {in_form(hint)}"
            raise NotImportable(Wording(f"{as_sentence(cause)} {hint}", in_pages))

    def _problem_of_new(self, site: Key) -> Problem | None:
        if site in self._stored:
            return None
        return next(ReferenceChecker(self._stored, {**self._stored, site: {}}).problems(site), None)

    def _note(self, level: Level, about: str, text: str) -> None:
        page_text = None if in_form(text) == text else in_form(text)
        self.notes.append(Note(level=level, about=about, text=text, page_text=page_text))
