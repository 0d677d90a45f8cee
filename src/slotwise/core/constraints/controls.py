"""What a person chose: watching only, the on-off switch, pauses, and a restore from a backup."""

from dataclasses import replace

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import format_instant
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Chain, Task
from slotwise.core.model.state import Scope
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
    """A run waits while any pause holds it. The blocker is of the one that lasts longest.

    It gives no `until`, since a pause may end sooner. `lifecycle/pausing.py` releases the run.
    """

    name = "paused"
    reason = Reason.PAUSED
    stage = Stage.PLACEMENT

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        board = self.board
        if not (board.pauses and (pauses := board.pauses_of(run))):
            return None
        scope, name = pause = max(pauses, key=lambda it: board.pauses[it].ends_at)
        terms = board.pauses[pause]
        chains = board.awaited.get(run.id, ()) if scope is Scope.NAME else ()
        blocker = self.make_blocker(
            name,
            by=tuple(it.ref for it in chains if it.name == name),
            scope=scope.value,
            actor=terms.actor,
            reason=terms.reason,
            ends_at=terms.until,
        )
        return replace(blocker, reason=Reason.SOURCE_CLOSED) if scope is Scope.SOURCE else blocker

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        scope = blocker.figures["scope"]
        actor, reason, ends_at = map(blocker.figures.get, ("actor", "reason", "ends_at"))
        until = f"until {format_instant(ends_at) if ends_at else 'it is resumed'}"
        if not all(map(reader.sees, blocker.by)):  # the reason may name the chain
            return f"Its chain is paused {until}" if ends_at else "Its chain is paused"
        what = blocker.subject if scope == Scope.NAME else f"The {scope} {blocker.subject}"
        by, why = f" by {actor}" if actor else "", f': "{reason}"' if reason else ""
        return f"{what} is paused{by} {until}{why}"
