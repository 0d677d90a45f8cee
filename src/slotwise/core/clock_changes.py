"""Keeps timeouts, delays and schedules right when the clock jumps.

Times that measure how long something has lasted move with the jump. Cursors stay where they are, so
that no firing is repeated. Only a cursor that would hold its schedule up for long is moved back.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from slotwise.core.model.clock import (
    DAY,
    HOUR,
    MINUTE,
    ClockChange,
    Instant,
    format_duration,
    format_instant,
)
from slotwise.core.model.loads import LoadStatus
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.refreshes import Lack, Refreshes
from slotwise.core.model.runs import AttemptRecord, Run
from slotwise.core.model.state import (
    Changes,
    EnvironmentState,
    PauseTerms,
    Rewind,
    StoredState,
    TaskState,
)
from slotwise.core.model.status import Status

LONGEST_HOLD_S = 90 * MINUTE  # longer than a mistake over daylight saving time
_LONGEST_DAY_S = DAY + HOUR

_OF_RUNS = (
    *("queued_at", "started_at", "last_asked_at", "arrived_at", "run_now_at"),
    *("waiting_since", "held_since", "not_before", "released_at"),
)
_OF_ATTEMPTS = (
    *("sent_at", "reached_at", "began_at", "ended_at"),
    *("charged_until", "unconfirmed_since", "stop_asked_at"),
)
_OF_LOADS = (
    *("started_at", "waits_since", "unknown_since", "due_since"),
    *("retry_at", "gave_up_at", "told_stuck_at"),
)
_OF_SLOWING = ("taken_over_at", "told_at", "slowed_at", "ran_at", "skipped_at")
_OF_REFRESHES = ("data_as_of", "ended_at", "failed_since", "last_failed_at")


def has_cursors_far_ahead(stored: StoredState, now: Instant) -> bool:
    return any(state.cursor > now + LONGEST_HOLD_S for state in stored.tasks.values())


def shift_times(stored: StoredState, by_s: float, now: Instant, *, is_exact: bool) -> Changes:
    """The changes to store after a jump. `by_s` is not exact if no node led at the time."""
    changes = Changes(notices=[_notice(now, _what_happened(stored, by_s, now))])
    for run in stored.runs:
        _shift_run(run, by_s)
        if run.attempt and run.status is Status.STARTING and not is_exact:
            run.attempt.undated = True
        changes.runs[run.id] = run
    for environment in stored.environments.values():
        _shift_environment(environment, by_s, now)
        changes.environments[environment.name] = environment
    for source in stored.sources.values():
        _shift(source, ["down_since", "up_since", "trial_since", "next_trial_at"], by_s)
        source.tried_at = {name: at + by_s for name, at in source.tried_at.items()}
        source.reservations = []  # they are made again
        changes.sources[source.name] = source
    for key, table in stored.tables.items():
        if (status := _shifted_status(table.status, by_s, now)) != table.status:
            changes.tables[key] = replace(table, status=status)
    for content in stored.content.values():
        if use := content.use:  # a jump forward must not make it look unused
            use = replace(
                use, idle_since=use.idle_since + by_s, used_at=use.used_at and use.used_at + by_s
            )
            changes.content[content.key] = replace(content, use=use)
    changes.pauses = {pause: _shifted_pause(it, by_s) for pause, it in stored.pauses.items()}
    undone = undo_rewinds(stored, now).tasks
    for task in stored.tasks.values():
        if (moved := _shifted_task(undone.get(task.name, task), by_s, now)) != task:
            changes.tasks[task.name] = moved
    for bucket, seconds in stored.usage_s.items():
        if bucket.start > now + LONGEST_HOLD_S:  # or it would count against every day until then
            changes.usage_s[bucket] = -seconds
    return changes


def undo_rewinds(stored: StoredState, now: Instant) -> Changes:
    """Put cursors forward again if the clock soon returns to where it was before a jump back.

    The clock was then only wrong for a while, and the firings up to the old cursor have been made.
    """
    changes = Changes()
    for state in stored.tasks.values():
        if (rewound := state.rewound) and state.cursor - rewound.to < DAY:
            is_back = now >= rewound.cursor - LONGEST_HOLD_S
            if is_back and now - state.cursor > LONGEST_HOLD_S:
                cursor = max(state.cursor, rewound.cursor)
                changes.tasks[state.name] = replace(state, cursor=cursor, rewound=None)
    return changes


def brief_jump_notice(change: ClockChange, now: Instant) -> Notice:
    """The admins' notice of a jump that was put right before Slotwise followed it."""
    side = "ahead" if change.by_s > 0 else "behind"
    return _notice(
        now,
        f"The clock was {format_duration(abs(change.by_s))} {side} for "
        f"{format_duration(change.lasted_s or 0.0)}, and was then put right. Slotwise kept to the "
        "right time meanwhile, so no work was affected.",
    )


def _notice(now: Instant, detail: str) -> Notice:
    return Notice(Cause.CLOCK_JUMPED, now, detail)


def _what_happened(stored: StoredState, by_s: float, now: Instant) -> str:
    if by_s > 0:
        return (
            f"The clock jumped forward by {format_duration(by_s)}, to {format_instant(now)}. The "
            "firings in between are treated as after downtime."
        )
    amount = f" by {format_duration(-by_s)}" if by_s else ""
    what = f"The clock was set back{amount}, to {format_instant(now)}."
    if has_cursors_far_ahead(stored, now):
        return f"{what} Schedules fire from now on, so firings made while it was ahead come again."
    return f"{what} Firings that were already made are not repeated."


def _shift_run(run: Run, by_s: float) -> None:
    _shift(run, _OF_RUNS, by_s)
    _shift_attempts([*run.attempts, *run.given_up], by_s)


def _shift_attempts(attempts: Iterable[AttemptRecord], by_s: float) -> None:
    for attempt in attempts:
        _shift(attempt, _OF_ATTEMPTS, by_s)


def _shift_environment(state: EnvironmentState, by_s: float, now: Instant) -> None:
    _shift(state, ["down_since"], by_s)
    for by_site in (state.throttled_until, state.unread_since):
        by_site.update({site: at + by_s for site, at in by_site.items()})
    if by_s < 0:  # after a jump forward, the time may really have passed, and jobs ended in it
        state.recorded_until = {site: at + by_s for site, at in state.recorded_until.items()}
    for readings in state.readings.values():
        _shift(readings, ["listed_at", "described_at", "counted_at"], by_s)
    for starts in state.recent_starts.values():
        starts[:] = [at + by_s for at in starts]
    for site, jobs in state.outside_jobs.items():
        state.outside_jobs[site] = tuple(
            replace(
                it, created_at=it.created_at + by_s, began_at=it.began_at and it.began_at + by_s
            )
            for it in jobs
        )
    for site, (seconds, counted_at) in state.outside_time.items():
        state.outside_time[site] = seconds, counted_at + by_s
    for start in state.given_up.values():
        start.given_up_at += by_s
        _shift_attempts([start.attempt], by_s)
    warned = state.hours_told.items()
    state.hours_told = {site: it for site, it in warned if it[0] <= now + _LONGEST_DAY_S}


def _shifted_pause(terms: PauseTerms, by_s: float) -> PauseTerms:
    """A pause for two hours still lasts two hours, and one until 06:00 still ends at 06:00."""
    return replace(
        terms,
        since=terms.since and terms.since + by_s,
        remind_at=terms.remind_at and terms.remind_at + by_s,
        until=terms.until + by_s if terms.until and terms.is_duration else terms.until,
    )


def _shifted_task(state: TaskState, by_s: float, now: Instant) -> TaskState:
    state = replace(state, succeeded_at=state.succeeded_at and min(state.succeeded_at, now))
    _shift(state, ["suspended_at", "tried_at"], by_s)
    loads = state.loads
    state.loads = replace(
        loads,
        output=_shifted_status(loads.output, by_s, now),
        served_at=loads.served_at and min(loads.served_at, now),
    )
    _shift(state.loads, _OF_LOADS, by_s)
    times = {it: at + by_s for it in _OF_SLOWING if (at := getattr(state.slowing, it))}
    state.slowing = replace(state.slowing, **times)
    if state.suspect:
        state.suspect = replace(state.suspect)
        _shift(state.suspect, ["at", "tell_by"], by_s)
    if state.cursor > now + LONGEST_HOLD_S:
        state.rewound = Rewind(state.cursor, now)
        state.cursor, state.rewinds = now, state.rewinds + 1
    state.refreshes = _not_ahead(state.refreshes, now, max(now, state.cursor))
    if state.deferral and state.deferral.until > now + _LONGEST_DAY_S:
        state.deferral = replace(state.deferral, until=now)
    return state


def _not_ahead(last: Refreshes, now: Instant, fired_until: Instant) -> Refreshes:
    """Loads are put back to now. A success goes to just before, or it would seem to have them."""
    times: dict[str, Any] = {
        it: min(at, now - 1) for it in _OF_REFRESHES if (at := getattr(last, it))
    }
    return replace(
        last,
        lack=last.lack and Lack(min(last.lack.heard_at, now), min(last.lack.since, now)),
        met_until=last.met_until and min(last.met_until, fired_until),
        **times,
    )


def _shifted_status(status: LoadStatus, by_s: float, now: Instant) -> LoadStatus:
    status = replace(
        status,
        loaded_at=status.loaded_at and min(status.loaded_at, now),
        heard_at=status.heard_at and min(status.heard_at, now),
    )
    _shift(status, ["failed_since", "under_way_since"], by_s)
    return status


def _shift(record: object, fields: Iterable[str], by_s: float) -> None:
    for field in fields:
        if at := getattr(record, field):
            setattr(record, field, at + by_s)
