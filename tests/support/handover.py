"""A stand-in Tableau and the real engine on one virtual clock, with a handover between them."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from sqlalchemy import update

from slotwise.background.drift import DriftWatcher
from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.config.file.reader import read_file
from slotwise.config.keys import SETTINGS, Key
from slotwise.config.planning import Change, edits_of, plan_edit
from slotwise.config.renaming import plan_rename
from slotwise.config.tasks import origin
from slotwise.engine.calls import make_call
from slotwise.executors.tableau.executor import TableauExecutor
from slotwise.handover.cutover import CutoverProcedure
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.drift import find_drift, left_by_sync, survey_for_drift
from slotwise.handover.import_file import prepare_import
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.journal import CutoverJournal
from slotwise.handover.merging import Side
from slotwise.handover.preview import preview_cutover
from slotwise.handover.report import ImportOptions
from slotwise.handover.sides import DirectTableauSide
from slotwise.handover.survey import survey_tableau
from slotwise.handover.sync import plan_sync
from slotwise.standin.timetable import Schedule, Subscription
from slotwise.store import definitions, import_records, stored_state
from slotwise.store.cluster.requests import Edit, SetCutOver
from slotwise.store.tables.handover import drift_findings
from tests.support.tableau import environment_body


def _do_nothing(_text):
    pass


class HandoverRig:
    """Drives import, cutover and rollback. It also acts as the procedure's Slotwise server."""

    def __init__(self, rig, tableau, body, enter, folder):
        self.rig, self.tableau, self.timetable = rig, tableau, tableau.timetable
        self.finance = tableau.add_site("finance")
        self.journal_path = folder / "journal.json"
        self.known_sites, self.printed, self.durations = [], [], []
        self._enter, self._asked = enter, set()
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
        report, records, self.durations, _ = prepare_import(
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
        deployment, ours = self.deployment(), self.imported_work()
        survey = survey_tableau(deployment, _do_nothing)
        return preview_cutover(deployment, survey, ours, names, self.now, _do_nothing)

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
        """The findings of a check that only reports."""
        return self.sync(applies=False).findings

    def sync(self, *, applies=True, keep=(), take=()):
        deployment, ours = self.deployment(), self.imported_work()
        winners = dict.fromkeys(keep, Side.SLOTWISE) | dict.fromkeys(take, Side.TABLEAU)
        survey = survey_for_drift(deployment, ours, _do_nothing)
        plan = plan_sync(
            deployment,
            survey,
            ours,
            self.now(),
            _do_nothing,
            lambda key: winners.get(key.name),
            self._asked,
        )
        changes = plan_edit(ours.documents, plan.edits if applies else {})
        if applies:
            with self.rig.database.write() as transaction:
                import_records.save_records(transaction, plan.records)
            self._write(changes)
            self._asked = {key.name for key in plan.held}
        findings = find_drift(survey, self.imported_work())
        findings += left_by_sync(plan, survey, ours, is_applied=applies)
        return SimpleNamespace(
            plan=plan, changed=[it.key.name for it in changes], findings=findings
        )

    def run_on_tableau(self, but_for_site=""):
        """Send the runs to the stand-in through the real executor, instead of to a script."""
        spec = TableauEnvironment.model_validate(self.documents()[Key("environment", "prod")])
        token = self.tableau.add_token("executor", self.tableau.admin)
        folder = self.journal_path.parent
        own = {"token": environment_body(self.tableau, folder, token)["token"]}
        executor = TableauExecutor(
            TableauEnvironment.model_validate(spec.body() | own), clock=self.now, timer=self.now
        )

        def executor_of(call):
            is_real = call.environment == "prod" and call.site != but_for_site
            return executor if is_real else self.rig.worlds[call.environment]

        self.rig.make = lambda calls: [make_call(it, executor_of(it), lambda: True) for it in calls]
        return executor

    def subscribe(self, schedule, user="ann", *, to_view=False, **keys):
        """Subscribe a new user to a new workbook, or to its view. Slotwise can send it."""
        prod = Key("environment", "prod")
        app = {"client_id": "c", "secret_id": "s", "user": "renderer", "secret_env": "UNUSED"}
        self.edit(prod, self.documents()[prod] | {"render_with": {"connected_app": app}})
        self.edit(SETTINGS, {"notifications": {"mail": {"host": "mail", "from": "a@example.com"}}})
        person = self.tableau.add_user(user, [self.finance]).user
        content, type = self.finance.add_workbook(f"Finance/Board of {user}"), "Workbook"
        if to_view:
            content, type = self.tableau.view_catalog.add_view(content, "Overview"), "View"
        subscription = Subscription(self.finance, person, "Board", content.id, type, **keys)
        self.timetable.work[subscription] = schedule
        return subscription

    def now(self):
        return self.rig.now

    def deployment(self):
        spec = TableauEnvironment.model_validate(self.documents()[Key("environment", "prod")])
        return TableauDeployment(spec, self.known_sites, self._enter, sleep=_do_nothing)

    def imported_work(self):
        inputs = self.rig.board().input_map
        with self.rig.database.read() as connection:
            return ImportedWork(
                "prod",
                definitions.load_documents(connection),
                definitions.setup_revision(connection),
                import_records.records_in_force(connection),
                stored_state.load_cutovers(connection),
                inputs,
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


def check_a_minute_later(backend):
    """Make the leader's sync and check for drift. Returns whether another must follow soon."""
    with backend.database.write() as transaction:
        earlier = update(drift_findings).values(found_at=drift_findings.c.found_at - 60)
        transaction.connection.execute(earlier)
    return DriftWatcher(backend, lambda: True).run_once()
