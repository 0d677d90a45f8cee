"""Gives tasks and chains other names. All that they have goes with them, and no work is touched."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace

from slotwise.core.board import Board
from slotwise.core.lifecycle import firing
from slotwise.core.lifecycle.chains import start_if_its_turn
from slotwise.core.model.renames import Renames
from slotwise.core.model.setup import Setup
from slotwise.core.model.state import Pause, Scope, TaskState

_MAX_FORMER_NAMES = 10


def plan(board: Board, new_names: Mapping[str, str], setup_revision: int) -> Renames:
    return Renames(
        new_names,
        {old: board.task_state(old).first_run_id for old in new_names},
        # No definition has a second slash in its name, and no two edits have one revision.
        {new: f"{new}/deleted-{setup_revision}" for new in new_names.values()},
    )


def rename(board: Board, renames: Renames) -> None:
    """Rename in the board's own set-up too, so that the rest of the edit is an ordinary one.

    A definition whose name is taken from it gets its retired name, and the edit then deletes that.
    """
    assert board.changes.renames is None, "each commit stores at most one edit's renames"
    touched = sorted({*renames.new_names, *renames.retired_names})
    board.changes.renames = renames
    board.changes.notices = [renames.notice(notice) for notice in board.changes.notices]
    _rename_steps(board, renames)
    board.setup = _renamed_setup(board.setup, renames)
    board.rename_estimates({name: renames.name_of(name) for name in touched})
    _rename_states(board, renames, touched)
    _rename_pauses(board, renames, touched)
    _rename_suspects(board, renames)
    _rename_given_up_starts(board, renames)
    _rename_writers(board, renames)
    board.map_sources()
    board.map_inputs()
    board.rename_runs(renames)
    firing.set_timers(board, touched)
    for name in renames.retired_names:
        if runs := board.chain_runs.get(name):
            start_if_its_turn(board, runs[0])  # it may have left an orphan behind


def forget_former_names(board: Board, names: set[str]) -> None:
    """Once a name has had another bearer, it no longer leads to the one that was renamed."""
    for state in board.task_states() if names else ():
        if not names.isdisjoint(state.former_names):
            kept = tuple(name for name in state.former_names if name not in names)
            board.change_task(state.name).former_names = kept


def _renamed_setup(setup: Setup, renames: Renames) -> Setup:
    tasks = (
        task if (name := renames.name_of(task.name)) == task.name else replace(task, name=name)
        for task in setup.tasks.values()
    )
    chains = (replace(chain, name=renames.name_of(chain.name)) for chain in setup.chains.values())
    return replace(
        setup, tasks={it.name: it for it in tasks}, chains={it.name: it for it in chains}
    )


def _rename_steps(board: Board, renames: Renames) -> None:
    chains = dict(board.setup.chains)
    for name, chain in board.setup.chains.items():
        if (steps := renames.steps(chain.steps)) != chain.steps:
            chains[name] = replace(chain, steps=steps)
            board.changes.chains_with_renamed_steps.append(renames.name_of(name))
            if (deferral := board.task_state(name).deferral) and deferral.resume:
                deferral.resume = renames.resume_point(deferral.resume)
                board.change_task(name)
    board.setup = replace(board.setup, chains=chains)


def _rename_states(board: Board, renames: Renames, touched: list[str]) -> None:
    moved = []
    for name in touched:
        # Work with no state has never been scheduled, so its first cursor may still be at any time.
        is_known = board.has_task_state(name)
        state = board.task_state(name) if is_known else TaskState(name, name.partition("/")[0], 0.0)
        if name in renames.new_names:
            former_names = (*state.former_names, name)[-_MAX_FORMER_NAMES:]
            moved.append(replace(state, name=renames.name_of(name), former_names=former_names))
        elif is_known and board.setup.find(renames.name_of(name)):
            moved.append(replace(state, name=renames.name_of(name)))
    for state in moved:
        board.replace_task_state(state)
    for name in touched:
        if name not in renames.retired_names:
            board.reset_task(name)
    forget_former_names(board, set(renames.retired_names))


def _rename_pauses(board: Board, renames: Renames, touched: list[str]) -> None:
    paused = {name: it for name in touched if (it := board.pauses.get(Pause(Scope.NAME, name)))}
    for name in paused:
        board.set_pause(Pause(Scope.NAME, name), None)
    for name, terms in paused.items():
        board.set_pause(Pause(Scope.NAME, renames.name_of(name)), terms)


def _rename_suspects(board: Board, renames: Renames) -> None:
    for name, failure in list(board.suspects.items()):
        if failure.run:
            # A copy, since the run itself is renamed too if it has not been stored yet.
            failure.run = deepcopy(failure.run)
            renames.apply_to(failure.run)
            board.change_task(name)


def _rename_writers(board: Board, renames: Renames) -> None:
    for key, table in board.tables.by_key.items():
        if table.writer and (name := renames.name_of(table.writer)) != table.writer:
            board.change_table(key).writer = name


def _rename_given_up_starts(board: Board, renames: Renames) -> None:
    for environment in board.queues:
        for start in board.environment_state(environment).given_up.values():
            if (name := renames.name_of(start.name, start.run_id)) != start.name:
                start.attempt.started_as = start.attempt.started_as or start.name
                start.name = name
                board.change_environment(environment)
