"""A stand-in with a scratch data source and schedule, on a clock that only sleeping moves."""

from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.verify.plan import VerifyOptions, plan_verification
from slotwise.handover.verify.procedure import verify
from slotwise.handover.verify.scratch import Scratch
from slotwise.standin import Plan, StandIn
from slotwise.standin.timetable import Schedule
from slotwise.tableau.environment_sessions import EnvironmentSessions
from slotwise.tableau.relay import RelayedSite
from tests.support.tableau import ManualClock, connected_app_keys, environment_body

SITE, PATH, SCHEDULE = "zq-site", "zq-project/zq-source", "zq-schedule"  # no sentence has `zq`
CHANGES = ("refresh", "run_extract_task", "cancel_job", "update_schedule")
QUARTERLY = {"frequency": "Hourly", "start": "00:00:00", "end": "23:00:00", "every_minutes": 15}


def _do_nothing(_text):
    pass


class Scene:
    """Its clock starts at 22:50 UTC on Monday, 5 April 2027: the next firing ends the window."""

    def __init__(self, tableau, clock, folder):
        self.tableau, self.clock, self.folder = tableau, clock, folder
        self.site = tableau.add_site(SITE)
        self.content = self.site.add_datasource(PATH, Plan(duration_s=6))
        self.site.add_datasource("zq-project/zq-other")
        tableau.admin.name, tableau.token.name = "zq-user", "zq-token"
        self.token, self.settings = tableau.token, {}
        self.options = {"content": PATH, "site": SITE, "schedule": SCHEDULE, "timezone": "UTC"}
        self.times, self.incremental, self.cut_over = QUARTERLY, True, False
        self.checkpoint, self.schedule = _do_nothing, None

    def without_schedule(self):
        self.options["schedule"] = None

    def as_owner(self):
        self.without_schedule()
        self.token = self.tableau.add_user("zq-owner", [self.site])
        self.content.owner = self.token.user

    def as_connected_app(self):
        self.without_schedule()
        self.settings = connected_app_keys(self.tableau.add_connected_app(), self.folder, "zq-user")

    def add_schedule(self):
        if self.schedule is None:
            timetable = self.tableau.timetable
            self.schedule = timetable.add(Schedule(SCHEDULE, **self.times))
            self.schedule.updated_at -= 3600
            if self.options["schedule"]:
                timetable.refresh(self.schedule, self.content, incremental=self.incremental)
        return self.schedule

    def turn_watch_only_on(self):
        self.sessions.adjust(self.sessions.spec.model_copy(update={"watch_only": True}))

    def sleep(self, seconds):
        """Backgrounders take jobs only as time passes, so a new job is pending for a moment."""
        self.tableau.set_backgrounders(2)
        self.clock.now += seconds
        self.tableau.set_backgrounders(0)

    def verify(self, before=lambda: None):
        """Plan, call `before`, and carry the plan out."""
        self.add_schedule()
        body = environment_body(self.tableau, self.folder, self.token) | self.settings
        spec = TableauEnvironment.model_validate(body)
        with closing(EnvironmentSessions(spec, clock=self.clock, timer=self.clock)) as sessions:
            self.sessions = sessions

            def enter(site):
                return RelayedSite(spec.content_url(site), partial(sessions.relay_request, site))

            deployment = TableauDeployment(spec, [SITE], enter, self.sleep)
            options = VerifyOptions(**self.options)
            self.plan = plan_verification(
                deployment, "zq-prod", options, lambda _: self.cut_over, _do_nothing
            )
            before()
            site = deployment.site(SITE)
            scratch = Scratch(
                self.plan,
                site,
                self.clock,
                self.sleep,
                self.checkpoint,
                lambda: sessions.spec.watch_only,
            )
            return verify(deployment, enter(SITE).session_info, scratch)

    def is_as_it_was(self):
        ours = [job for job in self.tableau.jobs() if job.user]
        return self.schedule.active and all(job.ended_at is not None for job in ours)


@contextmanager
def open_scene(folder):
    clock = ManualClock()
    clock.now = datetime(2027, 4, 5, 22, 50, tzinfo=UTC).timestamp()
    with StandIn(backgrounders=0, clock=clock) as tableau:
        yield Scene(tableau, clock, folder)


def summary(verification):
    """The outcome of each assumption, and each fact."""
    report = verification.report
    return {finding.id: str(finding.outcome) for finding in report.findings} | report.facts


def finding(verification, id):
    return next(each for each in verification.report.findings if each.id == id)
