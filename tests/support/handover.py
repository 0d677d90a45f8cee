"""A stand-in Tableau and the real engine on one virtual clock, with a handover between them."""

from datetime import UTC, datetime, timedelta

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.config.file.reader import read_file
from slotwise.config.keys import Key
from slotwise.config.planning import Change, edits_of, plan_edit
from slotwise.config.renaming import plan_rename
from slotwise.config.tasks import origin
from slotwise.handover.cutover import CutoverProcedure
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.drift import find_drift
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.importer import prepare_import
from slotwise.handover.journal import CutoverJournal
from slotwise.handover.preview import preview_cutover
from slotwise.handover.report import ImportOptions
from slotwise.handover.sides import DirectTableauSide
from slotwise.standin.timetable import Schedule
from slotwise.store import definitions, import_records, stored_state
from slotwise.store.cluster.requests import Edit, SetCutOver


def _do_nothing(_text):
    pass


class HandoverRig:
    """Drives import, cutover and rollback. It also acts as the procedure's Slotwise server."""

    def __init__(self, rig, tableau, body, enter, folder):
        self.rig, self.tableau, self.timetable = rig, tableau, tableau.timetable
        self.finance = tableau.add_site("finance")
        self.journal_path = folder / "journal.json"
        self.known_sites, self.printed, self.durations = [], [], []
        self._enter = enter
        self.edit(Key("environment", "prod"), body)

    # Tableau's side.

    def schedule(self, name="Nightly", **keys):
        return self.timetable.add(Schedule(name, **keys))

    def refresh(self, schedule, path="Finance/Orders", site=None, owner=None, **keys):
        content = (site or self.finance).add_datasource(path, owner=owner)
        return self.timetable.refresh(schedule, content, **keys)

    def wait(self, seconds):
        self.rig.wait(seconds)
        self.tableau.jobs()

    # Slotwise's side.

    def documents(self):
        with self.rig.database.read() as connection:
            return definitions.load_documents(connection)

    def task(self, name):
        return self.documents()[Key("task", name)]

    def names(self, section="task"):
        return sorted(key.name for key in self.documents() if key.section == section)

    def edit(self, key, body):
        self._write(plan_edit(self.documents(), {key: body}))

    def change_task(self, name, **keys):
        self.edit(Key("task", name), self.task(name) | keys)

    def rename(self, old, new):
        self._write(plan_rename(self.documents(), Key("task", old), Key("task", new)))

    def store(self, key, body):
        """Write a definition unchecked, as an earlier release may have."""
        self._write([Change(key, None, body)])

    def apply(self, report):
        self.apply_text(report.file)

    def apply_text(self, text):
        documents = read_file(text.encode()).documents
        self._write(plan_edit(self.documents(), documents))

    def take_over(self, schedule_id, after):
        return self.rig.ask(SetCutOver((origin("prod", schedule_id),), True, after))

    def give_back(self, schedule_id):
        return self.rig.ask(SetCutOver((origin("prod", schedule_id),), False))

    # The handover.

    def read(self, timezone="UTC", **options):
        options = ImportOptions(timezone=timezone, **options)
        report, records, self.durations = prepare_import(
            self.deployment(), self.imported_work(), options, self.now, _do_nothing
        )
        with self.rig.database.write() as transaction:
            import_records.save_records(transaction, records)
        return report

    def take(self, **options):
        report = self.read(**options)
        self.apply(report)
        return report

    def preview(self, *names):
        return preview_cutover(
            self.deployment(), self.imported_work(), names, self.now, _do_nothing
        )

    def plan(self, name="Nightly"):
        return self.preview(name).plans[0]

    def procedure(self, with_server=True):
        connection = self.deployment().spec.connection()
        journal = CutoverJournal.open_for(self.journal_path, "prod", connection)
        theirs = DirectTableauSide(self.deployment().home, self.now)
        return CutoverProcedure(
            journal, theirs, self if with_server else None, self.printed.append, self.wait
        )

    def cut_over(self, name="Nightly"):
        return self.procedure().cut_over(self.plan(name))

    def roll_back(self, schedule, with_server=True):
        procedure = self.procedure(with_server)
        procedure.roll_back(procedure.journal.get(schedule.id))

    def drift(self):
        return find_drift(self.deployment(), self.imported_work(), _do_nothing)[0]

    def now(self):
        return self.rig.now

    def deployment(self):
        spec = TableauEnvironment.model_validate(self.documents()[Key("environment", "prod")])
        return TableauDeployment(spec, self.known_sites, self._enter, sleep=_do_nothing)

    def imported_work(self):
        with self.rig.database.read() as connection:
            return ImportedWork(
                "prod",
                definitions.load_documents(connection),
                definitions.setup_revision(connection),
                import_records.records_in_force(connection),
                stored_state.load_cutovers(connection),
            )

    def _write(self, changes):
        if not changes:
            return
        with self.rig.database.read() as connection:
            revision = definitions.setup_revision(connection)
        self.rig.ask(Edit([(*key, body) for key, body in edits_of(changes).items()], revision))


def distant_schedule(name, **keys):
    """Make a schedule whose next run is hours away, for tests that use the real clock."""
    return Schedule(name, start=f"{datetime.now(UTC) + timedelta(hours=6):%H}:00:00", **keys)
