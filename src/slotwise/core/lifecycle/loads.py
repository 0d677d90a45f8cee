"""Records loads, whoever reports them, and has the work that reads them looked at again."""

from dataclasses import replace

from slotwise.core.board import Alarm, Board
from slotwise.core.model.clock import Instant
from slotwise.core.model.loads import (
    LONGEST_UNDER_WAY_S,
    Load,
    LoadRecord,
    Outcome,
    Report,
    Reporter,
    TableState,
    Way,
)
from slotwise.core.model.notices import Cause
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Task
from slotwise.core.model.status import Status
from slotwise.core.model.tables import plain_name, source_of, table_key


def record(board: Board, report: Report, reporter: Reporter) -> int:
    """Take in a report whose key is new. Returns how many of its loads were not repeats."""
    loads = [it for it in report.loads if source_of(it.table) in board.setup.sources]
    _learn_views(board, loads)
    news = [load for load in loads if _record(board, load, report.way, reporter)]
    note_writer(board, report, reporter)
    done = {table_key(it.table) for it in loads if it.outcome is not Outcome.TESTED}
    for load in news:
        key = table_key(load.table)
        is_loaded = board.tables.by_key[key].outcome is Outcome.LOADED
        for view_key in board.tables.views_of(key):
            _review_readers(board, view_key)
            if is_loaded and view_key not in done:
                done.add(view_key)
                view = board.tables.by_key[view_key]
                of_view = Load(view.name, at=load.at, failed_tests=view.failed_tests)
                _record(board, of_view, Way.VIEW, reporter)
    return len(news)


def note_writer(board: Board, report: Report, reporter: Reporter) -> None:
    """Learn which tables a task writes from its dbt results, also if those are a repeat."""
    if report.way is not Way.DBT or reporter.task is None:
        return
    built = (table_key(it.table) for it in report.loads if it.outcome is not Outcome.TESTED)
    tables = board.tables.by_key
    if new := [key for key in built if key in tables and tables[key].writer != reporter.task]:
        for key in new:
            board.change_table(key).writer = reporter.task
        board.map_inputs()


def on_run_ended(board: Board, run: Run) -> None:
    """A run's result is a load for the work after it, and of the tables that it writes."""
    if not board.has_record(run):
        return
    outcome = Outcome.LOADED if run.did_work else Outcome.FAILED
    if run.did_work or run.has_failed:
        _note_output(board, run.name, outcome, run.ended_at)
    elif run.found_nothing and board.task_state(run.name).loads.output.failed_since is not None:
        board.change_task(run.name).loads.output.failed_since = None
        _review_followers(board, run.name)
    task = board.task_of(run)
    was_cut_short = run.status is Status.CANCELLED and any(it.began_at for it in run.attempts)
    if task and (run.did_work or run.has_failed or was_cut_short):
        _record_writes(board, task, outcome, run.ended_at, run.id)


def on_attempt_failed(board: Board, run: Run) -> None:
    """Its tables may be half written until its retry succeeds."""
    if task := board.task_of(run):
        _record_writes(board, task, Outcome.FAILED, board.now, run.id)


def on_external_success(board: Board, task: Task, ended_at: Instant) -> None:
    """Someone else's job has done a task's work, which is a load as its own success would be."""
    output = board.task_state(task.name).loads.output
    if ended_at > (output.failed_since or output.loaded_at or 0.0):
        _note_output(board, task.name, Outcome.LOADED, ended_at)
        _record_writes(board, task, Outcome.LOADED, ended_at, None)


def note_unread(board: Board, run: Run, problem: str) -> None:
    """Note whether a command's loads could be read. Its owner is told when they first cannot."""
    if board.has_record(run) and bool(problem) != board.task_state(run.name).loads.told_unread:
        board.change_task(run.name).loads.told_unread = bool(problem)
        if problem:
            board.notify(Cause.LOADS_UNREAD, run, problem)


def take_over(board: Board) -> None:
    for key, table in board.tables.by_key.items():
        if table.status.under_way_since is not None:
            _set_alarm(board, key, table)


def time_out(board: Board, key: str) -> None:
    """A load that never ends has failed, since its job may have died halfway."""
    load = Load(board.tables.by_key[key].name, Outcome.FAILED)
    record(board, Report((load,), Way.TIMEOUT), Reporter())


def _note_output(board: Board, name: str, outcome: Outcome, at: Instant | None) -> None:
    output = board.note_on_task(name).loads.output
    output.note(outcome, board.next_load_id(), at or board.now, board.now)
    _review_followers(board, name)


def _review_followers(board: Board, name: str) -> None:
    if board.input_map.asked_for:  # else the map need not be worked out
        board.review(*board.input_map.followers_of(name))


def _record_writes(
    board: Board, task: Task, outcome: Outcome, at: Instant | None, run_id: int | None
) -> None:
    if task.writes:
        report = Report(tuple(Load(it, outcome, at) for it in task.writes), Way.WRITES)
        record(board, report, Reporter(task=task.name, run_id=run_id))


def _learn_views(board: Board, loads: list[Load]) -> None:
    has_changed = False
    for load in (it for it in loads if it.selects_from is not None):
        key, under = (
            table_key(load.table),
            tuple(sorted(set(map(table_key, load.selects_from or ())))),
        )
        known = board.tables.by_key.get(key)
        if under != (known.selects_from if known else ()):
            view, has_changed = board.change_table(key), True
            view.name = plain_name(load.table)
            board.tables.set_selects_from(view, under)
    if has_changed:
        board.map_inputs()


def _record(board: Board, load: Load, way: Way, reporter: Reporter) -> bool:
    key, now = table_key(load.table), board.now
    old = board.tables.by_key.get(key) or TableState("")
    is_broken, failed_tests = _failures(old, load)
    outcome = load.outcome
    if outcome is not Outcome.UNDER_WAY:
        outcome = Outcome.FAILED if is_broken or failed_tests else Outcome.LOADED
    if load.outcome is Outcome.TESTED and failed_tests == old.failed_tests:
        return False
    if load.version is not None and (load.version, outcome) == (old.version, old.outcome):
        return False
    if way is Way.WATCHES and load.version == old.watched_version:
        return False
    before, table = replace(old.status), board.change_table(key)
    table.name, table.outcome, table.version = plain_name(load.table), outcome, load.version
    table.is_broken, table.failed_tests = is_broken, failed_tests
    table.watched_version = load.version if way is Way.WATCHES else table.watched_version
    number, at = board.next_load_id(), min(load.at or now, now)
    table.status.note(outcome, number, at, now)
    if load.outcome is Outcome.TESTED:
        table.status.is_reported = before.is_reported
        table.status.under_way_since = before.under_way_since
    elif outcome is not Outcome.UNDER_WAY:
        _pass_to_other_spellings(board, key, is_loaded=load.outcome is Outcome.LOADED)
    _set_alarm(board, key, table)
    board.changes.loads.append(
        LoadRecord(number, table.name, outcome, at, now, way, load.version, reporter)
    )
    _review_readers(board, key)
    return True


def _pass_to_other_spellings(board: Board, key: str, *, is_loaded: bool) -> None:
    """A load ends the trouble that was reported under a longer or a shorter name of its table."""
    for other in board.tables.keys_matching(key):
        status = board.tables.by_key[other].status
        if other != key and (status.under_way_since or (is_loaded and status.failed_since)):
            table = board.change_table(other)
            status.under_way_since = None
            if is_loaded:
                status.failed_since, table.is_broken, table.failed_tests = None, False, ()
                table.outcome, table.version = Outcome.LOADED, None
            _set_alarm(board, other, table)
            _review_readers(board, other, *board.tables.views_of(other))


def _review_readers(board: Board, *keys: str) -> None:
    for key in keys if board.input_map.asked_for else ():
        board.review(*board.input_map.readers_of(key))


def _failures(old: TableState, load: Load) -> tuple[bool, tuple[str, ...]]:
    """Whether the table's loading has failed after this load, and which of its tests have."""
    if load.outcome is Outcome.LOADED:
        return False, tuple(sorted(load.failed_tests))
    tests = {*old.failed_tests, *load.failed_tests}.difference(load.passed_tests)
    return old.is_broken or load.outcome is Outcome.FAILED, tuple(sorted(tests))


def _set_alarm(board: Board, key: str, table: TableState) -> None:
    if (since := table.status.under_way_since) is None:
        board.alarms.clear((Alarm.LOAD, key))
    else:
        board.alarms.set((Alarm.LOAD, key), since + LONGEST_UNDER_WAY_S)
