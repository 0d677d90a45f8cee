"""Every reason why a run may not start, in one ordered list.

Admission, `why`, the forecast and replay all read this list. Where several constraints block a
run, the first decides what happens to it, and is the one that `why` gives.
"""

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.constraints.controls import Pauses, Restored, SwitchedOff, WatchOnly
from slotwise.core.constraints.daily_hours import DailyHours
from slotwise.core.constraints.data import WaitingForData
from slotwise.core.constraints.delays import RetryDelay, TargetDelay
from slotwise.core.constraints.locks import SerialLock, TargetLock, TaskLock
from slotwise.core.constraints.outages import Outage, RunNowInOutage
from slotwise.core.constraints.rates import StartRate, Throttle
from slotwise.core.constraints.site_limit import SiteLimit
from slotwise.core.constraints.slots import Ceiling, Slots, YieldPolicy
from slotwise.core.constraints.source_access import SourceClosed, SourceDown
from slotwise.core.constraints.source_limit import SourceLimit
from slotwise.core.constraints.unused import Unused
from slotwise.core.model.blockers import Blocker

CONSTRAINTS: tuple[type[Constraint], ...] = (
    WatchOnly,
    Restored,
    WaitingForData,
    Unused,
    RunNowInOutage,
    DailyHours,
    Outage,
    SwitchedOff,
    Pauses,
    SourceClosed,
    SourceDown,
    RetryDelay,
    TargetDelay,
    Throttle,
    StartRate,
    TaskLock,
    TargetLock,
    SerialLock,
    SourceLimit,
    SiteLimit,
    Slots,
    YieldPolicy,
    Ceiling,
)

_BY_NAME = {constraint.name: constraint for constraint in CONSTRAINTS}


def describe(blocker: Blocker, reader: Reader) -> str:
    """The blocker in words, without a full stop, naming only what the reader may see."""
    return _BY_NAME[blocker.constraint].describe(blocker, reader)
