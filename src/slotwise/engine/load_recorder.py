"""Passes reports of loads to the core, apart from those whose key has been heard before."""

from slotwise.core.board import Board
from slotwise.core.lifecycle import loads
from slotwise.core.model.loads import Report, Reporter
from slotwise.store import loads as stored_loads
from slotwise.store.db.database import Database


class LoadRecorder:
    def __init__(self, database: Database, board: Board) -> None:
        self._database = database
        self._board = board

    def record(self, report: Report, reporter: Reporter) -> int:
        """Returns how many of the report's loads were new."""
        if report.key is not None:
            if self._is_repeat(report.key):
                loads.note_writer(self._board, report, reporter)
                return 0
            self._board.changes.report_keys[report.key] = self._board.now
        return loads.record(self._board, report, reporter)

    def _is_repeat(self, key: str) -> bool:
        if key in self._board.changes.report_keys:
            return True
        with self._database.read() as connection:
            return stored_loads.has_report_key(connection, key)
