"""A run's statuses, reasons and triggers, and the one table of how its status may change."""

from collections.abc import Mapping
from enum import StrEnum


class Status(StrEnum):
    QUEUED = "queued"
    HELD = "held"
    STARTING = "starting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    COALESCED = "coalesced"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    LOST = "lost"


class Reason(StrEnum):
    SLOTS = "slots"
    SITE_LIMIT = "site_limit"
    TARGET_BUSY = "target_busy"
    SERIAL = "serial"
    PAUSED = "paused"
    SWITCHED_OFF = "switched_off"
    THROTTLED = "throttled"
    RETRY_WAIT = "retry_wait"
    SERVER_DOWN = "server_down"
    UNCONFIRMED = "unconfirmed"
    ERROR = "error"
    START_FAILED = "start_failed"
    TIMEOUT = "timeout"
    USER = "user"
    DAILY_LIMIT = "daily_limit"
    EXPIRED = "expired"
    MISSED = "missed"
    UPSTREAM_FAILED = "upstream_failed"
    SUSPENDED = "suspended"
    STOOD_DOWN = "stood_down"
    WATCH_ONLY = "watch_only"
    SOURCE_LIMIT = "source_limit"
    SOURCE_CLOSED = "source_closed"
    SOURCE_DOWN = "source_down"
    NOTHING_TO_DO = "nothing_to_do"
    WAITING_FOR_DATA = "waiting_for_data"
    SPACED_OUT = "spaced_out"
    UNCHANGED = "unchanged"
    UNUSED = "unused"


class Trigger(StrEnum):
    SCHEDULE = "schedule"
    CATCH_UP = "catch_up"
    MANUAL = "manual"
    API = "api"
    CHAIN = "chain"
    RETRY = "retry"  # of many runs at once; a single retry is `manual`
    LOAD = "load"


WAITING = frozenset({Status.QUEUED, Status.HELD})
ACTIVE = frozenset({Status.STARTING, Status.RUNNING})
ENDED = frozenset(Status) - WAITING - ACTIVE
UNSUCCESSFUL = ENDED - {Status.SUCCEEDED, Status.COALESCED}
# Waits whose end cannot be foreseen. Someone chose them, or the admins have been told.
UNTIL_SOMEONE_ACTS = frozenset(
    {Reason.PAUSED, Reason.SWITCHED_OFF, Reason.SERVER_DOWN, Reason.SOURCE_DOWN}
)
DATA_WAITS = frozenset({Reason.WAITING_FOR_DATA, Reason.SPACED_OUT})  # these want no slot yet
LEFT_TO_TABLEAU = frozenset({Reason.STOOD_DOWN, Reason.WATCH_ONLY})  # skipped, and no failure
# These leave no work undone.
HARMLESS_SKIPS = LEFT_TO_TABLEAU | {Reason.NOTHING_TO_DO, Reason.UNCHANGED, Reason.UNUSED}
SCHEDULED = frozenset({Trigger.SCHEDULE, Trigger.CATCH_UP})
AUTOMATIC = SCHEDULED | {Trigger.LOAD}  # a run that nothing else has asked for waits for its data


_UNSTARTED_ENDS = {Status.COALESCED, Status.FAILED, Status.CANCELLED, Status.SKIPPED}
TRANSITIONS: Mapping[Status, frozenset[Status]] = {
    # Only a chain's run goes from waiting straight to running, as it has no start of its own.
    Status.QUEUED: frozenset({Status.HELD, Status.STARTING, Status.RUNNING, *_UNSTARTED_ENDS}),
    Status.HELD: frozenset({Status.QUEUED, Status.RUNNING, *_UNSTARTED_ENDS}),
    Status.STARTING: frozenset({Status.RUNNING, *WAITING, *ENDED}),
    Status.RUNNING: WAITING | ENDED,
    **dict.fromkeys(ENDED, frozenset()),
}
