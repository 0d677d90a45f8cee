"""Moves the stored runs of renamed tasks and chains to their new names."""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam, select, update

from slotwise.core.model.renames import Renames
from slotwise.core.model.status import Status
from slotwise.store.runs.search import unindexed
from slotwise.store.runs.storage import from_row, to_row
from slotwise.store.tables.work import runs

# Of each chain. Each is rewritten by itself, and a chain that keeps failing may have very many.
MAX_RESUMABLE_RUNS = 1000

_MOVE = (
    update(runs)
    .where(runs.c.name == bindparam("old"), runs.c.id >= bindparam("from_id"))
    .values(name=bindparam("new"))
)
_REWRITE = update(runs).filter_by(id=bindparam("run_id")).values(particulars=bindparam("rewritten"))


def rename_runs(connection: Connection, renames: Renames) -> None:
    """Each move is to a name that no run has, or `runs_one_per_firing` could refuse it."""
    make_way, arrive = [], []
    for old, new in renames.new_names.items():
        from_id = renames.first_run_ids[old]
        if old in renames.retired_names:  # another takes its name
            meanwhile = f"{old}/renaming"
            make_way.append((old, meanwhile, from_id))
            arrive.append((meanwhile, new, from_id))
        else:
            arrive.append((old, new, from_id))
    retire = [(name, retired, 0) for name, retired in renames.retired_names.items()]
    moves = (*make_way, *retire, *arrive)
    connection.execute(_MOVE, [{"old": old, "new": new, "from_id": id} for old, new, id in moves])


def rename_resumable_steps(
    connection: Connection, renames: Renames, chains: Collection[str]
) -> None:
    """Rename the steps in the ended runs of these chains that a retry would resume."""
    may_resume = unindexed(runs.c.status).in_([Status.FAILED, Status.CANCELLED])
    latest = select(runs).where(may_resume).order_by(runs.c.id.desc()).limit(MAX_RESUMABLE_RUNS)
    for chain in chains:
        rows = []
        for run in map(from_row, connection.execute(latest.where(runs.c.name == chain))):
            if run.progress and run.progress.resume:
                run.progress = renames.progress(run.progress)
                rows.append({"run_id": run.id, "rewritten": to_row(run)["particulars"]})
        if rows:
            connection.execute(_REWRITE, rows)
