"""What a person chose: watching only, the on-off switch, pauses, and a restore from a backup."""

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Chain, Task
from slotwise.core.model.state import Pause, Scope
from slotwise.core.model.status import Reason, Status
from slotwise.core.queue.environment_queue import EnvironmentQueue, Stage

MAY_HAVE_RUN = "Slotwise was restored from a backup, and this may already have run"


class WatchOnly(Constraint):
    """Skips all work that needs a watch-only environment."""

    name = "watch_only"
    reason = Reason.WATCH_ONLY
    stage = Stage.PLACEMENT
    status = Status.SKIPPED

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        return self._blocker(run, queue.environment.name) if queue.environment.watch_only else None

    def check_work(self, run: Run, *work: Task | Chain) -> Blocker | None:
        """The same for a run that is in no queue, such as a chain's, by what it has yet to do."""
        environment = self.board.setup.watched(*work)
        return self._blocker(run, environment) if environment else None

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        text = f"{blocker.subject} is watch-only, so Slotwise starts no work that needs it"
        if blocker.figures["cut_over"]:
            text += ". Its schedule is cut over, so Tableau does not run it either"
        return text

    def _blocker(self, run: Run, environment: str) -> Blocker:
        definition = self.board.definition_of(run)
        cut_over = definition is not None and definition.origin in self.board.setup.cutovers
        return self.make_blocker(environment, cut_over=cut_over)


class Restored(Constraint):
    """Skips what waits until a restored installation is switched on."""

    name = "restored"
    reason = Reason.MISSED
    stage = Stage.PLACEMENT
    status = Status.SKIPPED

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        return self.make_blocker("Slotwise") if self.board.switch.restored else None

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        return MAY_HAVE_RUN


class SwitchedOff(Constraint):
    """Nothing starts while Slotwise, or the run's environment, is switched off."""

    name = "switched_off"
    reason = Reason.SWITCHED_OFF
    stage = Stage.PLACEMENT

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        if self.board.switch.off:
            return self.make_blocker("Slotwise")
        return None if queue.environment.enabled else self.make_blocker(queue.environment.name)

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        return f"{blocker.subject} is switched off"


class Pauses(Constraint):
    """A run waits while its task, site or environment is paused, or every chain that wants it."""

    name = "paused"
    reason = Reason.PAUSED
    stage = Stage.PLACEMENT

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        pauses = self.board.pauses
        if not pauses:
            return None
        for pause in (
            Pause(Scope.NAME, run.name),
            Pause(Scope.SITE, run.site),
            Pause(Scope.ENVIRONMENT, queue.environment.name),
        ):
            if pause in pauses:
                return self.make_blocker(pause.name, scope=pause.scope.value)
        chains = self.board.awaited.get(run.id, [])
        is_only_for_chains = bool(chains) and len(chains) == run.waiters
        if is_only_for_chains and all(Pause(Scope.NAME, it.name) in pauses for it in chains):
            return self.make_blocker(chains[0].name, by=(chains[0].ref,), scope=Scope.NAME.value)
        return None

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        if not all(map(reader.sees, blocker.by)):
            return "Its chain is paused"
        scope = blocker.figures["scope"]
        return f"{'' if scope == Scope.NAME else f'The {scope} '}{blocker.subject} is paused"
