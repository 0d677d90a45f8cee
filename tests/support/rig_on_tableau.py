"""The real engine and Tableau's executor on the stand-in, all in one virtual time."""

from contextlib import ExitStack, closing, contextmanager

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.model.clock import NEVER
from slotwise.executors.tableau.executor import TableauExecutor
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.freshness import report
from slotwise.services.runs.external_jobs import ExternalFilter, page_of_jobs
from slotwise.standin import StandIn
from tests.support.rig import Rig
from tests.support.tableau import environment_body

ADMIN = Caller("admin", is_admin=True)


def freshness_of(rig, name):
    """An admin's answer at this instant, from what is stored."""
    with closing(Backend(rig.database)) as backend:
        [answer] = report.ask(backend, ADMIN, [name])
    return answer


class _Polled(TableauExecutor):
    """Has the two methods by which the rig asks a scripted environment for news."""

    def take_ends(self):
        return []

    def next_end_at(self):
        return NEVER


class RigOnTableau(Rig):
    def __init__(self, database, folder, stack):
        super().__init__(database)
        self._folder, self._stack, self._spec = folder, stack, None
        self.tableau = stack.enter_context(StandIn(8, clock=lambda: self.now))

    def set_up(self, tasks=None, sections=None, **keys):
        """Apply the tasks. A site is then polled every 15 s, and its ended jobs listed every 4m."""
        body = environment_body(self.tableau, self._folder, slots=8, poll_every="15s") | keys
        self._spec = TableauEnvironment.model_validate(body)
        self._connect()
        self.apply(tasks or {}, prod=body, **(sections or {}))

    def crash(self, until):
        self._connect()
        super().crash(until)

    def page(self, caller=ADMIN, limit=10_000, **wanted):
        with closing(Backend(self.database)) as backend:
            return page_of_jobs(backend, caller, ExternalFilter(**wanted), limit)

    def listed(self, caller=ADMIN, **wanted):
        return self.page(caller, **wanted).jobs

    def learnt(self):
        """The count and the total seconds of each task's durations."""
        known = self.board().queues["prod"].estimates.known
        return {name: (it.count, it.total_s) for name, it in known.items() if "/" in name}

    def _connect(self):
        def now():
            return self.now

        executor = _Polled(
            self._spec, clock=now, timer=now, sites=lambda: self.engine.planner.sites["prod"]
        )
        self.worlds["prod"] = self._stack.enter_context(closing(executor))


@contextmanager
def rig_on_tableau(database, folder):
    with ExitStack() as stack:
        yield RigOnTableau(database, folder, stack)
