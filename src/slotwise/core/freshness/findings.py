"""What is wrong with one task or chain, leaving aside the work upstream."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from slotwise.core.board import Board
from slotwise.core.input_map import Input
from slotwise.core.model.clock import MINUTE, NEVER, Instant
from slotwise.core.model.content import ContentKey
from slotwise.core.model.setup import Chain, Kind, Task
from slotwise.core.readiness import readiness_of, status_of

_SKEW_S = MINUTE  # by our clock, a job of Tableau's may seem to start before its firing


class State(StrEnum):
    """The worst comes first."""

    FAILING = "failing"
    BEHIND = "behind"
    UNKNOWN = "unknown"
    FRESH = "fresh"


class Fault(Enum):
    RUN_FAILED = auto()
    LOAD_FAILED = auto()
    LACKS_LOAD = auto()
    LACKS_FIRING = auto()
    TOO_OLD = auto()
    NO_SUCCESS = auto()
    NO_TASK = auto()  # an extract that nothing here refreshes
    NO_LINEAGE = auto()


RANKS = {state: rank for rank, state in enumerate(State)}
_STATES = {
    **dict.fromkeys((Fault.RUN_FAILED, Fault.LOAD_FAILED), State.FAILING),
    **dict.fromkeys((Fault.LACKS_LOAD, Fault.LACKS_FIRING, Fault.TOO_OLD), State.BEHIND),
    **dict.fromkeys((Fault.NO_SUCCESS, Fault.NO_TASK, Fault.NO_LINEAGE), State.UNKNOWN),
}


@dataclass(frozen=True, slots=True)
class Finding:
    fault: Fault
    since: Instant | None = None  # None if the state is unknown
    work: str | None = None  # the task or chain that has the fault
    input: Input | None = None
    content: ContentKey | None = None  # what has the fault, if no work has

    @property
    def state(self) -> State:
        return _STATES[self.fault]


def findings_of(board: Board, work: Task | Chain) -> Iterator[Finding]:
    """All but the failure of its own last run, which a sibling's success may make up for."""
    name, as_of = work.name, data_as_of(board, work)
    for it in inputs_of(board, work):
        if it.tables and (since := status_of(board, it).failed_since) is not None:
            yield Finding(Fault.LOAD_FAILED, since, name, it)
    if as_of is None:
        yield Finding(Fault.NO_SUCCESS, work=name)
        if any(is_left_to_tableau(board, it) for it in drivers_of(board, work)):
            return  # Tableau may have run it before Slotwise looked
    if lacking := lacking_loads(board, work):
        first, lack = min(lacking, key=lacking.__getitem__), board.task_state(name).refreshes.lack
        yield Finding(
            Fault.LACKS_LOAD, min(lacking[first], lack.since if lack else NEVER), name, first
        )
    if (due_at := first_unmet_firing(board, work, board.now)) is not None:
        yield Finding(Fault.LACKS_FIRING, due_at, name)
    if as_of is not None and (ready := readiness_of(board, name)) and ready.is_on:
        too_old_at = max(as_of, ready.served_at or as_of) + ready.rule.max_age_s
        if too_old_at <= board.now:
            yield Finding(Fault.TOO_OLD, too_old_at, name)


def siblings_of(board: Board, work: Task | Chain) -> list[Task | Chain]:
    """The tasks that refresh one extract, such as in full and incrementally. It is one of them."""
    if isinstance(work, Task) and work.kind is Kind.EXTRACT:
        names = board.input_map.tasks_on(work.environment, board.input_map.content_id_of(work))
        return [board.setup.tasks[it] for it in names] or [work]
    return [work]


def drivers_of(board: Board, work: Task | Chain) -> list[Task | Chain]:
    """The work itself, and the chains that have it as a step."""
    return [work, *(board.setup.chains[it] for it in board.input_map.chains_of(work.name))]


def inputs_of(board: Board, work: Task | Chain) -> list[Input]:
    """Its own inputs, and those of its chains."""
    inputs = (board.input_map.inputs_of(it.name) for it in drivers_of(board, work))
    return list(dict.fromkeys(it for each in inputs for it in each.known))


def data_as_of(board: Board, work: Task | Chain) -> Instant | None:
    times = (board.task_state(it.name).refreshes.data_as_of for it in siblings_of(board, work))
    return max(filter(None, times), default=None)


def lacking_loads(board: Board, work: Task | Chain) -> dict[Input, Instant]:
    """The inputs whose latest load came after its last success began, and when it came.

    Others' jobs have no mark, and are heard of late. So a task's success counts from its end.
    """
    mark = max(board.task_state(it.name).loads.mark for it in siblings_of(board, work))
    as_of, found = data_as_of(board, work) or -NEVER, {}
    for it in inputs_of(board, work):
        status = status_of(board, it)
        at = (status.heard_at if it.tables else status.loaded_at) or -NEVER
        if status.load_id > mark and (at >= as_of if it.tables else at > as_of):
            found[it] = at
    return found


def first_unmet_firing(board: Board, work: Task | Chain, until: Instant) -> Instant | None:
    """The first firing, of its own schedule or a chain's, that no success has followed."""
    as_of, setup, found = data_as_of(board, work), board.setup, NEVER
    scheduled = [it for it in drivers_of(board, work) if it.schedule]
    for driver in scheduled:
        recurrence = setup.schedules[driver.schedule or ""].recurrence
        met_at = max(as_of or -NEVER, board.task_state(driver.name).loads.served_at or -NEVER)
        if _is_off(board, driver):
            others = (it for each in siblings_of(board, work) for it in drivers_of(board, each))
            counts = as_of is not None and all(_is_off(board, it) for it in others if it.schedule)
        elif is_left_to_tableau(board, driver):
            met_at += _SKEW_S
            counts = as_of is not None
        else:
            counts = _may_lack_a_firing(board, work, driver, met_at)
        if counts and met_at > -NEVER:
            found = min(found, recurrence.next_after(met_at))
        elif counts:
            found = min(found, _last_firing(board, driver))
    return found if -NEVER < found <= until else None


def _last_firing(board: Board, work: Task | Chain) -> Instant:
    return board.setup.schedules[work.schedule or ""].recurrence.last_until(board.now)


def _may_lack_a_firing(
    board: Board, work: Task | Chain, driver: Task | Chain, met_at: Instant
) -> bool:
    """A firing is not lacked if it waits for a load, or if a run at work took it on."""
    if (ready := readiness_of(board, driver.name)) and not ready.schedule_decides:
        return False
    state = board.task_state(driver.name)
    was_skipped = (board.task_state(work.name).slowing.skipped_at or -NEVER) > met_at
    return bool(state.unmet_firings) or was_skipped or _last_firing(board, driver) > state.cursor


def _is_off(board: Board, work: Task | Chain) -> bool:
    return not (work.enabled and board.setup.schedules[work.schedule or ""].enabled)


def is_left_to_tableau(board: Board, work: Task | Chain) -> bool:
    return board.setup.is_tableaus(work) or board.setup.watched(work) is not None
