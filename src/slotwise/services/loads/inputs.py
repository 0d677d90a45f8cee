"""The inputs of a task, a chain or a run, as a caller may see them."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from slotwise.core.board import Board
from slotwise.core.input_map import Input, Origin
from slotwise.core.model.loads import Ground, InputRef, LoadStatus
from slotwise.core.model.runs import Run
from slotwise.core.model.status import WAITING
from slotwise.core.readiness import readiness_of_run, status_of
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.loads.nearest import NearestNames
from slotwise.services.loads.visible import visible_tables
from slotwise.services.view_filter import ViewFilter
from slotwise.services.views import Time, View

MAX_LISTED = 5  # of one input's matches, and of its failed tests
MAX_LOOKED_UP = 20  # unreported tables whose nearest names are found

InputKind = Literal["table", "task", "chain", "work"]  # `work` may be hidden, or gone


class InputState(StrEnum):
    """In the order in which inputs are listed."""

    FAILED = "failed"
    UNDER_WAY = "under_way"
    UNREPORTED = "unreported"
    NEW = "new"
    SERVED = "served"  # the last success has its latest load


class Named(View):
    name: str | None  # None for work that the caller may not see
    kind: InputKind
    loaded_at: Time | None  # of the latest load that did not fail


class InputView(Named):
    origin: Origin
    state: InputState
    since: Time | None  # when it failed, or came under way
    failed_tests: list[str]
    match_count: int  # how many reported tables, or tasks, it stands for
    matches: list[str]  # the first of them, if there are several
    nearest: list[str]  # for a table in `reads` that has never been reported


class StartCauseView(View):
    ground: Ground
    inputs: list[Named]  # those that were loaded or, on another ground, those that were not
    more: int


def input_views(
    board: Board, caller: Caller, name: str, inputs: Iterable[Input]
) -> list[InputView]:
    """Describe inputs of the work called `name`. Those that need attention come first."""
    mark, states = board.task_state(name).loads.mark, list(InputState)
    statuses = {it: status_of(board, it) for it in inputs}
    unknown = [it for it in statuses if it.origin is Origin.READS and not statuses[it].is_reported]
    nearest = _nearest(board, caller, unknown[:MAX_LOOKED_UP])
    views = [
        _input_view(board, caller, it, status, _state(status, mark), nearest.get(it, []))
        for it, status in statuses.items()
    ]
    return sorted(views, key=lambda it: (states.index(it.state), not it.matches, it.name or ""))


def awaited_inputs(backend: Backend, caller: Caller, run: Run) -> list[InputView]:
    """The inputs that keep a run waiting, since they lack a load, have failed or are under way."""
    if not (run.waits_for_data and run.status in WAITING):
        return []
    board = backend.snapshots.latest().board
    if (ready := readiness_of_run(board, run)) is None or not access.sees(caller, ready.work):
        return []
    missing = ready.missing if ready.lacks_data else []
    return input_views(board, caller, run.name, [*ready.failed, *ready.under_way, *missing])


def start_cause_of(caller: Caller, run: Run) -> StartCauseView | None:
    def named(ref: InputRef) -> Named:
        is_hidden = ref.task is not None and not access.sees(caller, ref.task)
        name = None if is_hidden else ref.name
        return Named(name=name, kind="work" if ref.task else "table", loaded_at=ref.at)

    if (cause := run.start_cause) is None or run.status in WAITING:
        return None
    inputs = list(map(named, cause.inputs))
    return StartCauseView(ground=cause.ground, inputs=inputs, more=cause.more)


def _state(status: LoadStatus, mark: int) -> InputState:
    if status.failed_since is not None:
        return InputState.FAILED
    if status.under_way_since is not None:
        return InputState.UNDER_WAY
    if not status.is_reported:
        return InputState.UNREPORTED
    return InputState.NEW if status.load_id > mark else InputState.SERVED


def _input_view(
    board: Board,
    caller: Caller,
    wanted: Input,
    status: LoadStatus,
    state: InputState,
    nearest: list[str],
) -> InputView:
    tables = {it.name: it for key in wanted.tables for it in board.tables.matching(key)}
    work = (board.setup.find(name) for name in wanted.tasks)
    seen = [it.name for it in work if it and access.sees(caller, it)]
    kind: InputKind = "table" if wanted.tables else "work"
    if seen:
        kind = "chain" if seen[0] in board.setup.chains else "task"
    count = len(tables) or len(wanted.tasks)
    return InputView(
        name=wanted.name if wanted.tables else next(iter(seen), None),
        kind=kind,
        loaded_at=status.loaded_at,
        origin=wanted.origin,
        state=state,
        since=status.failed_since or status.under_way_since,
        failed_tests=[test for it in tables.values() for test in it.failed_tests][:MAX_LISTED],
        match_count=count,
        matches=sorted([*tables, *seen])[:MAX_LISTED] if count > 1 else [],
        nearest=nearest,
    )


def _nearest(board: Board, caller: Caller, unknown: list[Input]) -> dict[Input, list[str]]:
    tables = board.tables.by_key
    if not (unknown and tables):
        return {}
    names = NearestNames(list(filter(visible_tables(board, ViewFilter(caller, None)), tables)))
    return {it: [tables[key].name for key in names.find(it.tables[0])] for it in unknown}
