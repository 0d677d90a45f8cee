"""Sources that are closed by their timetable, or are down."""

from dataclasses import replace

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import NEVER, Instant, format_duration, format_instant
from slotwise.core.model.closures import Timetable, timetable
from slotwise.core.model.runs import Run
from slotwise.core.model.status import Reason, Status
from slotwise.core.queue.environment_queue import EnvironmentQueue, Stage


class SourceClosed(Constraint):
    """A run does not start in a closure. Nor does it start just before one, unless by Run now."""

    name = "source_closed"
    reason = Reason.SOURCE_CLOSED
    stage = Stage.PLACEMENT

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        if not run.sources:
            return None
        now, times = self.board.now, self._timetable(run)
        if (span := times.next_span(now)) is None:
            return None
        subject = " or ".join(span.sources)
        if times.is_never_open:
            return replace(self.make_blocker(subject), status=Status.FAILED)
        takes_s = _takes_s(run, queue)
        if (until := times.first_start(now, takes_s)) <= now:
            return None
        return self.make_blocker(
            subject, until=until, closes_at=span.start, opens_at=span.end, takes_s=takes_s
        )

    def blocks_from(self, run: Run, queue: EnvironmentQueue) -> Instant:
        span = self._timetable(run).next_span(self.board.now) if run.sources else None
        if span is None or span.start <= self.board.now:
            return NEVER
        too_late_at = span.start - _takes_s(run, queue) + 1.0
        return too_late_at if self.board.now < too_late_at < span.start else span.start

    def _timetable(self, run: Run) -> Timetable:
        sources = map(self.board.setup.sources.get, run.sources)
        return timetable(tuple(it for it in sources if it and it.closed), self.board.now)

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        figures, source = blocker.figures, f"The source {blocker.subject}"
        if blocker.until is None:
            return f"{source} is closed at all times, so this can never start"
        takes, until = format_duration(figures["takes_s"]), format_instant(blocker.until)
        if blocker.at < figures["closes_at"]:
            closes = f"{source} closes at {format_instant(figures['closes_at'])}"
            return f"{closes}, and this is expected to take {takes}, so it waits until {until}"
        text = f"{source} is closed until {format_instant(figures['opens_at'])}"
        if blocker.until > figures["opens_at"]:
            text += f", and the first opening with room for this run's {takes} begins at {until}"
        return text


class SourceDown(Constraint):
    """While a source is down, only the run that `source_outages` has chosen as a trial starts."""

    name = "source_down"
    reason = Reason.SOURCE_DOWN
    stage = Stage.PLACEMENT

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        for state in map(self.board.source_state, run.sources):
            if state.down_since is not None and state.trial != run.id:
                trial = self.board.live.get(state.trial or 0)
                return self.make_blocker(
                    state.name,
                    by=(trial.ref,) if trial else (),
                    since=state.down_since,
                    next_trial_at=state.next_trial_at,
                )
        return None

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        since, next_at = blocker.figures["since"], blocker.figures["next_trial_at"]
        text = f"The source {blocker.subject} has been down since {format_instant(since)}"
        if blocker.by:
            trial = blocker.by[0]
            who = f"{trial.name} (run {trial.run_id})" if reader.sees(trial) else "another run"
            return f"{text}, and {who} is trying it"
        if next_at and next_at > blocker.at:
            return f"{text}, and is tried again in {format_duration(next_at - blocker.at)}"
        return f"{text}, and is tried again as soon as one of its runs can start"


def _takes_s(run: Run, queue: EnvironmentQueue) -> float:
    """How much of an opening the run needs."""
    return 0.0 if run.run_now_at is not None else queue.estimates.expected_s(run.name, run.site)
