"""Why a run is waiting, or how it ended, in a sentence with the figures. Nothing here changes."""

from collections import Counter
from dataclasses import dataclass

from slotwise.core.board import Board
from slotwise.core.model.clock import Instant, format_duration, format_instant
from slotwise.core.model.runs import ACTIVE, ENDED, Reason, Run, Status
from slotwise.core.model.setup import CRITICAL_PRIORITY, Kind
from slotwise.core.model.state import Scope
from slotwise.core.queue import order
from slotwise.core.queue.environment_queue import EnvironmentQueue

_PLURALS = {Kind.SPARK: "Spark jobs"}


@dataclass(frozen=True, slots=True)
class Explanation:
    reason: Reason | None
    sentence: str
    ahead: int | None = None  # how many runs go first, where that is what it waits for


@dataclass(frozen=True, slots=True)
class Place:
    in_environment: int  # from 0
    in_site: int  # among its site's runs of its kind
    ahead: int  # leaving out other sites' runs that their limits hold back


class Explainer:
    """Orders each environment's queue once, however many runs are asked about."""

    def __init__(self, board: Board, now: Instant) -> None:
        self._board = board
        self._now = now
        self._places: dict[str, dict[int, Place]] = {}

    def explain(self, run: Run) -> Explanation:
        """`run` may be newer than the board: its status is taken as it is."""
        if run.status in ENDED:
            return Explanation(run.reason, _with_lost_replies(run.detail or _succeeded(run), run))
        if run.progress:
            return self._chain(run)
        if run.status in ACTIVE:
            return Explanation(run.reason, _with_lost_replies(_at_work(run, self._now), run))
        if run.environment not in self._board.queues:
            return Explanation(Reason.SLOTS, "It has just been queued.")
        reason, sentence = obstacle(self._board, run, self._now)
        place = self.places(self._board.queue_of(run)).get(run.id)
        if place is None or reason not in (Reason.SLOTS, Reason.SITE_LIMIT):
            return Explanation(reason, f"{sentence}.")
        ahead = place.in_site if reason is Reason.SITE_LIMIT else place.ahead
        return Explanation(reason, f"{sentence}; {_ahead(ahead)}.", ahead)

    def outage_cause(self, run: Run) -> str:
        """Of the outage that holds the run up, or that ended it. It may name any site."""
        if run.status in ENDED:
            return run.outage_cause
        if run.progress:
            steps = self._board.task_runs_of(run)
            return next(filter(None, map(self.outage_cause, steps)), "")
        return self._board.environment_state(run.environment or "").down_cause

    def places(self, queue: EnvironmentQueue) -> dict[int, Place]:
        """The runs that compete for the pool's slots, in order."""
        name = queue.environment.name
        if name not in self._places:
            self._places[name] = _places(queue, self._now)
        return self._places[name]

    def _chain(self, run: Run) -> Explanation:
        assert run.progress is not None
        if run.progress.step is None:
            turn = self._board.chain_runs.get(run.name, [run])[0]
            which = "An earlier run" if turn.id == run.id else f"Run {turn.id}"
            return Explanation(Reason.TARGET_BUSY, f"{which} of {run.name} has not ended yet.")
        at = f"At step {run.progress.step + 1} of {len(run.progress.steps)}"
        steps = [(step, self.explain(step)) for step in self._board.task_runs_of(run)]
        told = " ".join(f"{step.name} (run {step.id}): {why.sentence}" for step, why in steps[:5])
        reason = run.reason
        if run.status is Status.QUEUED:
            waits = (why.reason for step, why in steps if step.status is Status.QUEUED)
            reason = next(waits, Reason.SLOTS)
        return Explanation(reason, f"{at}, {told}" if told else f"{at}.")


def obstacle(board: Board, run: Run, now: Instant) -> tuple[Reason, str]:
    """What a waiting task's run must get past first."""
    queue = board.queue_of(run)
    state = board.environment_state(queue.environment.name)
    if run.status is Status.HELD:
        since = format_instant(state.down_since or run.held_since or now)
        return Reason.SERVER_DOWN, f"{run.environment} has been unreachable since {since}"
    if board.is_switched_off(run):
        what = "Slotwise" if board.switch.off else run.environment
        return Reason.SWITCHED_OFF, f"{what} is switched off"
    if pause := board.pause_of(run):
        scope = "" if pause.scope is Scope.NAME else f"The {pause.scope} "
        return Reason.PAUSED, f"{scope}{pause.name} is paused"
    if run.not_before is not None and run.not_before > now:
        return _delay(run, format_duration(run.not_before - now))
    if (until := state.throttled_until.get(run.site, now)) > now:
        return Reason.THROTTLED, (
            f"{run.environment} takes no more starts from {run.site} for "
            f"{format_duration(until - now)}"
        )
    return _competition(board, queue, run)


def _delay(run: Run, left: str) -> tuple[Reason, str]:
    if run.start_error:
        cause = run.start_error.rstrip(".")
        return Reason.RETRY_WAIT, f"Its start failed, and is tried again in {left}: {cause}"
    if not run.earlier_attempts and run.kind is Kind.SUBSCRIPTION:
        return Reason.TARGET_BUSY, f"{run.environment} may show the old data for another {left}"
    if not run.earlier_attempts:
        return Reason.TARGET_BUSY, (
            f"{run.environment} is already at work on this content; it is asked again in {left}"
        )
    failed = len(run.earlier_attempts)
    return Reason.RETRY_WAIT, (
        f"Attempt {failed + 1} is due in {left}; attempt {failed} failed: "
        f"{run.earlier_attempts[-1].detail.rstrip('.')}"
    )


def _competition(board: Board, queue: EnvironmentQueue, run: Run) -> tuple[Reason, str]:
    if turn := board.turns.awaited_by(run):
        holder = board.turns.holders[turn]
        if turn[0] == "serial":
            # Whoever may see this run may not know the names of another site, or another owner.
            is_known = (holder.site, holder.owner) == (run.site, run.owner)
            who = f"{holder.name} (run {holder.id})" if is_known else "another"
            return Reason.SERIAL, f"{turn[1]} runs one task at a time, and {who} is running"
        same = "this task" if turn[0] == "task" else "the same content"
        if turn[0] == "task" and board.is_orphan(holder):
            same = "an earlier task of this name"
        return Reason.TARGET_BUSY, f"Run {holder.id} is at work on {same}"
    if queue.is_at_limit(run.site, run.kind):
        limit = queue.environment.limits.of(run.site).concurrent[run.kind]
        late = queue.external_jobs.late[run.site, run.kind]
        outside = _outside(queue.external_jobs.load[run.site, run.kind] - late, late)
        if since := board.environment_state(queue.environment.name).unread_since.get(run.site):
            outside += f", as last seen before {format_instant(since)}"
        return Reason.SITE_LIMIT, (
            f"{run.site} is running {queue.load(run.site, run.kind)} of {limit} "
            f"{_PLURALS.get(run.kind, f'{run.kind}s')}{outside}"
        )
    slots = queue.environment.slots
    sentence = f"{run.environment} has {slots - queue.free_slots()} of {slots} slots in use"
    late = queue.external_jobs.late.total()
    sentence += _outside(queue.external_jobs.running - late, late)
    if pending := len(queue.external_jobs.pending):
        sentence += f", and {pending} more of its own jobs pending"
    return Reason.SLOTS, sentence


def _places(queue: EnvironmentQueue, now: Instant) -> dict[int, Place]:
    def key(run: Run) -> tuple[float, ...]:
        rank = order.rank(run, queue.environment, queue.estimates, now)
        urgent_at = order.urgent_at(run, queue.environment)
        if rank[0] > CRITICAL_PRIORITY and urgent_at <= now:
            return CRITICAL_PRIORITY + 0.5, urgent_at, *rank[2:]
        return rank

    competing = (
        run
        for of_site in queue.waiting.values()
        for run in of_site.values()
        if run.waiting_since is not None and (run.not_before or now) <= now
    )
    places: dict[int, Place] = {}
    seen: Counter[tuple[str, Kind]] = Counter()
    ahead = 0
    for index, run in enumerate(sorted(competing, key=key)):
        places[run.id] = Place(index, seen[run.site, run.kind], ahead)
        seen[run.site, run.kind] += 1
        ahead += not queue.is_at_limit(run.site, run.kind)
    return places


def _at_work(run: Run, now: Instant) -> str:
    attempt = run.attempt
    assert attempt is not None
    if attempt.unconfirmed_since is not None:
        unread = format_duration(now - attempt.unconfirmed_since)
        return f"It keeps its slot, though its state has been unknown for {unread}: {run.detail}"
    if attempt.stop:
        return f"{attempt.detail} It keeps its slot until the stop is confirmed."
    if attempt.follows:
        then = "will do this work" if attempt.covered else "must end before this run can start"
        return f"Job {attempt.job_id} was already on {run.environment}, and {then}."
    if run.status is Status.STARTING:
        return f"It is being started on {run.environment}."
    if attempt.began_at is None:
        pending = format_duration(now - attempt.sent_at)
        return f"{run.environment} has accepted it, and has kept it waiting for {pending}."
    return f"It has been running for {format_duration(now - attempt.began_at)}."


def _with_lost_replies(sentence: str, run: Run) -> str:
    notes = [
        f"A start sent at {format_instant(each.sent_at)} had no reply, and was given up"
        + (f"; job {each.job_id} showed later." if each.job_id else ".")
        for each in run.given_up[-1:]
    ]
    if run.attempt and run.attempt.adopted:
        notes.append(
            f"The reply to its start was lost, so it adopted job {run.attempt.job_id}, which was "
            "started on the same content at that time. Slotwise never cancels an adopted job."
        )
    return " ".join([f"{sentence.rstrip('.')}.", *notes]) if notes else sentence


def _succeeded(run: Run) -> str:
    started_at = run.started_at or run.queued_at
    took = format_duration((run.ended_at or started_at) - started_at)
    return f"It succeeded in {took}, after a wait of {format_duration(started_at - run.queued_at)}."


def _ahead(count: int) -> str:
    if count == 0:
        return "this one is next"
    return "1 run is ahead of this one" if count == 1 else f"{count:,} runs are ahead of this one"


def _outside(others: int, late: int) -> str:
    counts = {"started outside Slotwise": others, "from a start that arrived late": late}
    told = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    return f" ({told})" if told else ""
