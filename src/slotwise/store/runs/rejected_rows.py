"""Finds which rows of a failed commit the database refuses, by trying each and undoing it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from slotwise.core.model.runs import Run
from slotwise.store.db.database import Transaction
from slotwise.store.runs.outputs import AttemptOutput, save_outputs
from slotwise.store.runs.storage import save_runs

T = TypeVar("T")

# An unusable database raises `DatabaseDown` instead. Unencodable text is a `ValueError`.
ROW_ERRORS = (DBAPIError, OverflowError, ValueError)
_NO_OUTPUT = "The database refused to store this output."


def refused_runs(transaction: Transaction, runs: Iterable[Run]) -> list[tuple[Run, str]]:
    """Return each run that the database refuses, with the cause."""
    tried = ((run, _try_save(transaction, save_runs, run)) for run in runs)
    return [(run, cause) for run, cause in tried if cause]


def storable_outputs(
    transaction: Transaction, outputs: Iterable[AttemptOutput]
) -> list[AttemptOutput]:
    """Return the outputs, with a short note in place of any text that the database refuses."""
    return [
        replace(each, text=_NO_OUTPUT) if _try_save(transaction, save_outputs, each) else each
        for each in outputs
    ]


def _try_save(
    transaction: Transaction, save: Callable[[Transaction, Sequence[T]], None], row: T
) -> str | None:
    """Save a row and roll it back. Return the cause if the database refuses it."""
    savepoint = transaction.connection.begin_nested()
    try:
        save(transaction, [row])
    except ROW_ERRORS as error:
        # Keep only the first line. The rest may quote the row, and so a command's output.
        return repr(str(getattr(error, "orig", error)).partition("\n")[0])
    finally:
        savepoint.rollback()
    return None
