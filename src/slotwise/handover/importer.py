"""Turns Tableau's schedules and tasks into a file to review. It changes neither side."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from slotwise.config.documents import canonical_body
from slotwise.config.errors import ConfigError, Problem
from slotwise.config.imported import digest_of
from slotwise.config.keys import Body, Key
from slotwise.config.references import ReferenceChecker
from slotwise.config.settings.notifications import is_email
from slotwise.config.wording import Wording, as_sentence, in_form
from slotwise.core.model.clock import DAY, Instant
from slotwise.handover import times
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.drafts import NotImportable, TaskDraft, TaskDrafter, priority_of
from slotwise.handover.history import DurationSample, HistoryCollector
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.names import NameAllocator
from slotwise.handover.report import (
    ImportOptions,
    Level,
    NextFiring,
    Note,
    Report,
    basis_of,
    count_added,
    file_text,
)
from slotwise.handover.survey import (
    HOW_TO_NAME_A_SITE,
    Progress,
    Survey,
    SurveyEntry,
    is_shared,
    read_schedule_times,
    survey_tableau,
)
from slotwise.store.import_records import UNKNOWN, ImportRecord
from slotwise.tableau.scheduled_work import (
    LinkedTask,
    TableauSchedule,
    TableauSubscription,
    TableauTask,
)

_Fingerprint: TypeAlias = tuple[str | None, str, str]
_PLACEHOLDER_NAME = "a draft that no task is named after"
# The keys that Tableau has a say in, even where an import leaves them at their defaults.
_TABLEAUS_KEYS = ("mode", "outputs", "parameters", "priority", "owner")


class PreparedImport(NamedTuple):
    report: Report
    records: list[ImportRecord]
    durations: list[DurationSample]


def prepare_import(
    deployment: TableauDeployment,
    imported_work: ImportedWork,
    options: ImportOptions,
    clock: Callable[[], Instant],
    progress: Progress,
) -> PreparedImport:
    survey = survey_tableau(deployment, progress, options.sites)
    used = [id for id in survey.by_schedule() if id]
    read_schedule_times(deployment, survey, used, progress)
    schedules = sorted((survey.schedules[id] for id in used), key=lambda it: (it.name, it.id))
    times.check_zone(schedules, options.timezone)
    importer = _Importer(survey, imported_work, options, clock())
    for schedule in schedules:
        importer.add_schedule(schedule, clock())
    history = HistoryCollector(clock() - options.history_days * DAY, len(survey.catalogs))
    for number, (site, catalog) in enumerate(survey.catalogs.items(), 1):
        progress(f"Reading the content and jobs of site {number:,} of {len(survey.catalogs):,}")
        tasks = importer.add_site(site)
        if options.history_days:
            history.read(site, catalog, tasks)
    return PreparedImport(importer.report(history), importer.records, history.durations())


class _Importer:
    def __init__(
        self, survey: Survey, imported_work: ImportedWork, options: ImportOptions, now: Instant
    ) -> None:
        self.records: list[ImportRecord] = []
        self._survey, self._imported_work, self._options = survey, imported_work, options
        self._now = now
        self._stored = dict(imported_work.documents)
        self._documents: dict[Key, Body] = {}
        self._notes: list[Note] = []
        self._firings: list[NextFiring] = []
        self._schedule_names: dict[str, str] = {}  # by Tableau's id
        self._placed: dict[str, Key] = {}  # by Tableau's id
        self._in_use = {body.get("schedule") for body in self._stored.values()}
        taken = defaultdict(list)
        for key in self._stored:
            if key.section in ("schedule", "task", "chain"):
                taken[key.site].append(key.name.rpartition("/")[2])
        self._names: dict[str | None, NameAllocator] = {
            site: NameAllocator(taken[site]) for site in (None, *survey.catalogs)
        }
        self._unmatched = self._find_unmatched()

    def add_schedule(self, schedule: TableauSchedule, now: Instant) -> None:
        about = f"schedule '{schedule.name}'"
        existing = self._imported_work.schedule_name(schedule.id)
        try:
            translation = times.translate(schedule, self._options.timezone)
        except times.Untranslatable as error:
            if existing:
                self._schedule_names[schedule.id] = existing
            else:
                rest = "It stays with Tableau, unless you give its tasks a schedule here."
                self._note(Level.LEFT_OUT, about, f"{error} {rest}")
            return
        name = existing or self._name(schedule, translation.body)
        self._schedule_names[schedule.id] = name
        if existing is None:
            self._documents[Key("schedule", name)] = translation.body
            doubt = times.weekday_warning(schedule, self._survey.hides_weekdays)
            for text in filter(None, [doubt, *translation.caveats]):
                self._note(Level.CHECK, about, text)
        ours = self._imported_work.schedule(schedule.id) or translation.body
        pattern, theirs = times.pattern_of(ours), times.pattern_of(translation.body)
        if pattern != theirs:
            there, here = (f"{it.describe()} ({it.zone.key})" for it in (theirs, pattern))
            text = f"Tableau has it {there}, and Slotwise {here}."
            self._note(Level.KEPT, about, text)
        due = schedule.next_run_at if schedule.active else None
        agrees = None if due is None else times.agrees_with_next_run(pattern, due, now)
        if due is not None and not agrees:
            self._note(Level.CHECK, about, times.describe_disagreement(pattern, due, now))
        firing = NextFiring(schedule=name, theirs=due, ours=pattern.next_after(now), agrees=agrees)
        self._firings.append(firing)

    def add_site(self, site: str) -> list[tuple[TableauTask, Key, Body]]:
        """Import one site. Returns its refreshes and flows, each with its task's key and body."""
        if self._survey.entries[site] and (problem := self._problem_of_new(Key("site", site))):
            self._note(Level.LEFT_OUT, site, f"{as_sentence(problem.cause)} {HOW_TO_NAME_A_SITE}")
            return []
        catalog = self._survey.catalogs[site]
        drafter, tasks = TaskDrafter(self._imported_work.environment, catalog), []
        labelled = [(self._survey.label(entry), entry) for entry in self._survey.entries[site]]
        for label, entry in sorted(labelled, key=lambda each: (each[0], each[1].work.id)):
            try:
                tasks += self._add(entry, drafter)
            except NotImportable as error:
                self._note(Level.LEFT_OUT, f"{site}: {label}", *error.args)
            except ConfigError as error:
                self._note(Level.LEFT_OUT, f"{site}: {label}", str(error))
        for message in catalog.errors:
            self._note(Level.UNSEEN, site, f"{message} Some paths or owners are missing.")
        return [(task, key, self._documents.get(key) or self._stored[key]) for task, key in tasks]

    def report(self, history: HistoryCollector) -> Report:
        self._note_gone()
        used = {body.get("schedule") for body in self._documents.values()}
        self._documents = {
            key: body
            for key, body in self._documents.items()
            if key.section != "schedule" or (key.name in used and key not in self._stored)
        }
        # Cloud lists no sites, and has no schedule that another site could share.
        ids = [*self._survey.schedules, *self._imported_work.by_schedule]
        is_cloud = ids and not any(map(is_shared, ids))
        gaps = [gap for gap in self._survey.gaps if gap.site or not is_cloud]
        unseen = [gap.message for gap in gaps] + history.errors
        notes = [Note(level=Level.UNSEEN, about="", text=text) for text in unseen] + self._notes
        return Report(
            file=file_text(self._imported_work.environment, self._documents, notes),
            basis=basis_of(self._documents, self._stored),
            added=count_added(self._documents, self._stored),
            changed=sum(key in self._stored for key in self._documents),
            unchanged=len(set(self._placed.values()) - self._documents.keys()),
            notes=sorted(notes, key=lambda note: list(Level).index(note.level)),
            firings=self._firings,
            history=history.as_csv(),
            jobs=history.count,
        )

    def _name(self, schedule: TableauSchedule, body: Body) -> str:
        """Name a schedule. One from an earlier import is reused if all its tasks were deleted."""
        key = Key("schedule", schedule.name)
        is_spare = self._stored.get(key) == body and schedule.name not in self._in_use
        name = schedule.name if is_spare else self._names[None].take(schedule.name)
        self._in_use.add(name)
        return name

    def _add(self, entry: SurveyEntry, drafter: TaskDrafter) -> list[tuple[TableauTask, Key]]:
        work = entry.work
        if work.schedule is None:
            raise NotImportable("Tableau shows no schedule for it.")
        grouped = self._survey.schedules[entry.schedule_id]
        if not work.schedule.id and work.schedule.next_run_at != grouped.next_run_at:
            text = "Its next run differs from that of others with its times. Check its time zone."
            self._note(Level.CHECK, f"{entry.site}: {self._survey.label(entry)}", text)
        if isinstance(work, LinkedTask):
            return self._add_chain(entry, work, drafter)
        if not isinstance(work, TableauSubscription):
            return [(work, self._place("task", entry, drafter.task(work, self._mode(work))))]
        existing = self._imported_work.by_id.get(work.id)
        if existing and work.suspended and not is_shared(entry.schedule_id):
            self._placed[work.id] = existing  # suspending it there is how it is handed over
        else:
            self._place("task", entry, drafter.subscription(work, grouped.priority))
        return []

    def _add_chain(
        self, entry: SurveyEntry, linked: LinkedTask, drafter: TaskDrafter
    ) -> list[tuple[TableauTask, Key]]:
        if not linked.is_whole:
            raise NotImportable("Tableau does not show all its steps.")
        drafts = [drafter.task(step, self._mode(step)) for step in linked.steps]
        for draft in drafts:  # so that a chain is never half made
            self._checked("task", entry.site, draft)
        placed = []
        for step, draft in zip(linked.steps, drafts, strict=True):
            key = self._place("task", replace(entry, work=step), draft, is_step=True)
            placed.append((step, key))
        body = {
            "steps": [
                {"task": key.name.partition("/")[2], "stop_on_failure": step.stops_on_failure}
                for step, key in placed
            ],
            "priority": priority_of(self._survey.schedules[entry.schedule_id].priority),
        }
        self._place("chain", entry, TaskDraft((f"{drafts[0].names[0]} (linked)",), body), placed)
        return placed

    def _mode(self, task: TableauTask) -> str | None:
        """The task's mode as Tableau shows it, or else as the admin has chosen.

        A choice for this task comes first, then that of an earlier import, then that for all flows.
        """
        key = self._imported_work.by_id.get(task.id)
        earlier = self._stored[key].get("mode", "full") if key else None
        for_all = self._options.flow_mode if task.type == "flow" else None
        return task.mode or self._options.modes.get(task.id) or earlier or for_all

    def _place(
        self,
        section: str,
        entry: SurveyEntry,
        draft: TaskDraft,
        steps: Sequence[tuple[TableauTask, Key]] = (),
        *,
        is_step: bool = False,
    ) -> Key:
        """Put a draft in the file, under a new name or merged into its earlier import."""
        # Linked tasks may share a step, and a list that changes between pages may repeat a row.
        if placed := self._placed.get(entry.work.id):
            if (placed.section, placed.site) != (section, entry.site):
                raise NotImportable(f"Tableau gives it the same id as {placed.name}.")
            return placed
        owner = self._survey.owner(entry)
        draft = replace(draft, body=draft.body | {"owner": (owner and owner.name) or None})
        body = self._checked(section, entry.site, draft)
        if not is_step and (schedule := self._schedule_names.get(entry.schedule_id)):
            body["schedule"] = schedule
        body["imported"] = {
            "environment": self._imported_work.environment,
            "schedule": entry.schedule_id,
            "id": entry.work.id,
        }
        has_address = owner and owner.name != owner.contact_email and is_email(owner.contact_email)
        record = ImportRecord(
            environment=self._imported_work.environment,
            id=entry.work.id,
            digest=digest_of(body),
            source=entry.source,
            addresses={body["owner"]: owner.contact_email} if owner and has_address else {},
            steps={step.id: key.name for step, key in steps},
            read_at=self._now,
        )
        matches = self._unmatched.get(_fingerprint(entry.site, body))
        key = self._imported_work.by_id.get(entry.work.id) or (matches.pop() if matches else None)
        if key is None:
            key = Key(section, f"{entry.site}/{self._names[entry.site].take(*draft.names)}")
            for caveat in draft.caveats:
                self._note(Level.CHECK, key.name, caveat)
            self.records.append(record)
        else:
            self.records += self._records_for(key, record)
            body = self._merged(key, body, is_step)
        if body != self._stored.get(key):
            self._documents[key] = body
        self._placed[entry.work.id] = key
        return key

    def _checked(self, section: str, site: str, draft: TaskDraft) -> Body:
        """Validate a draft, so that one task that `apply` would refuse does not spoil the file."""
        key = Key(section, f"{site}/{_PLACEHOLDER_NAME}")
        body = canonical_body(key, draft.body)
        merged = ChainMap({key: body, Key("site", site): {}}, self._documents, self._stored)
        for problem in ReferenceChecker(self._stored, merged).problems(key):
            cause, hint = problem.cause, problem.hint
            in_pages = f"{as_sentence(in_form(cause))} {in_form(hint)}"
            raise NotImportable(Wording(f"{as_sentence(cause)} {hint}", in_pages))
        return body

    def _problem_of_new(self, site: Key) -> Problem | None:
        if site in self._stored:
            return None
        return next(ReferenceChecker(self._stored, {**self._stored, site: {}}).problems(site), None)

    def _records_for(self, key: Key, theirs: ImportRecord) -> list[ImportRecord]:
        """The records of a stored task. Those that leave nothing to apply are in force at once."""
        ours, revision = self._stored[key], self._imported_work.revision
        if theirs.digest == digest_of(ours):
            return [replace(theirs, applied_in=revision)]
        if not self._imported_work.is_edited(key):
            return [theirs]
        # It stays as it is, and so does what it is compared with.
        earlier = self._imported_work.record(key) or replace(theirs, digest=UNKNOWN)
        addresses = {
            name: it for name, it in earlier.addresses.items() if name == ours.get("owner")
        }
        kept = replace(
            theirs,
            digest=earlier.digest,
            steps=earlier.steps,
            addresses=addresses | theirs.addresses,
            applied_in=revision,
        )
        return [kept] if kept.digest == theirs.digest else [kept, theirs]

    def _merged(self, key: Key, theirs: Body, is_step: bool) -> Body:
        """Merge Tableau's changes into a stored task, unless they would undo an edit made here."""
        ours, is_edited = self._stored[key], self._imported_work.is_edited(key)
        before, after = ours["imported"], theirs["imported"]
        merged = {**ours, "imported": after} if is_edited else dict(theirs)
        if is_edited and not self._imported_work.is_as_imported(key, theirs):
            self._note_differences(key, ours, theirs)
        moved = is_step or before["schedule"] != after["schedule"] or not self._has_times(key)
        merged.pop("schedule", None)
        schedule = (theirs if moved else ours).get("schedule")
        return merged | {"schedule": schedule} if schedule else merged

    def _note_differences(self, key: Key, ours: Body, theirs: Body) -> None:
        compared = {*theirs, *_TABLEAUS_KEYS} - {"imported", "schedule"}
        if differing := sorted(name for name in compared if ours.get(name) != theirs.get(name)):
            record = self._imported_work.record(key)
            text = (
                "It has changed both here and in Tableau."
                if record and record.digest != UNKNOWN
                else "It was not imported here, so either side may have changed."
            )
            self._note(Level.KEPT, key.name, f"{text} They differ in: {', '.join(differing)}.")

    def _has_times(self, key: Key) -> bool:
        return self._imported_work.schedule_name(self._imported_work.schedule_id(key)) is not None

    def _find_unmatched(self) -> dict[_Fingerprint, list[Key]]:
        """The imported work whose id Tableau no longer has, by fingerprint.

        Republishing can give a task a new id, and the fingerprint then still matches it.
        """
        entries = [entry for found in self._survey.entries.values() for entry in found]
        ids = {each.work.id for entry in entries for each in (entry, *entry.steps)}
        unmatched = defaultdict(list)
        for id, key in self._imported_work.by_id.items():
            if id not in ids:
                unmatched[_fingerprint(key.site, self._stored[key])].append(key)
        return unmatched

    def _note_gone(self) -> None:
        unsure = {gap.site for gap in self._survey.gaps}
        for key in (key for keys in self._unmatched.values() for key in keys):
            is_read = key.site in self._survey.catalogs and key.site not in unsure
            if is_read and is_shared(self._imported_work.schedule_id(key)):
                self._note(Level.KEPT, key.name, "Tableau no longer has it. Delete it here too.")

    def _note(self, level: Level, about: str, text: str) -> None:
        page_text = None if in_form(text) == text else in_form(text)
        self._notes.append(Note(level=level, about=about, text=text, page_text=page_text))


def _fingerprint(site: str | None, body: Body) -> _Fingerprint:
    what = ("datasource", "workbook", "flow", "mode", "steps", "subscription")
    return site, body["imported"]["schedule"], digest_of({key: body.get(key) for key in what})
