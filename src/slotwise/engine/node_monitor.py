"""Notices when a command's node can no longer report on it."""

from collections.abc import Collection, Sequence

from slotwise.core.board import Board
from slotwise.core.lifecycle import attempts
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.runs import AttemptRecord, Run
from slotwise.store.cluster import nodes
from slotwise.store.db.database import Database

CHECK_EVERY_S = 5.0
NOTIFY_AFTER_S = 15.0  # of silence, so that a node's restart sends no mail


class NodeMonitor:
    def __init__(self, database: Database, board: Board, own: nodes.NodeIdentity) -> None:
        self._database = database
        self._board = board
        self._own = own
        self._silent_since: dict[str | None, Instant] = {}  # by keeper
        self.next_at = -NEVER

    def check(self, runs: Collection[Run]) -> None:
        """Mark as unconfirmed those runs on other nodes whose node has gone silent."""
        board = self._board
        if not runs:
            self._silent_since.clear()
        if not runs or board.now < self.next_at:
            return
        self.next_at = board.now + CHECK_EVERY_S
        with self._database.read() as connection:
            members = nodes.members(connection)
        heard = {each.identity.keeper for each in members if each.is_heard(board.now)}
        known, self._silent_since = self._silent_since, {}
        for run in runs:
            attempt = run.attempt
            if attempt is None or attempt.id not in board.by_attempt or attempt.keeper in heard:
                continue
            since = self._silent_since[attempt.keeper] = known.get(attempt.keeper, board.now)
            cause = self._what_happened(attempt, members)
            attempts.mark_node_down(board, run, cause, notify=board.now - since >= NOTIFY_AFTER_S)

    def _what_happened(self, attempt: AttemptRecord, members: Sequence[nodes.Member]) -> str:
        old = next((each for each in members if each.identity.keeper == attempt.keeper), None)
        same_named = [it for it in members if it.identity.name == attempt.node and it is not old]
        if old is None:  # a node that replaces another under its name takes it off the list
            is_replaced = bool(same_named) or self._own.name == attempt.node
        else:
            is_replaced = any(each.started_at >= old.seen_at for each in same_named)
        if is_replaced:
            return (
                f"Its node, {attempt.node}, has come back with a new state folder, which holds no "
                "record of the command."
            )
        state = "has been stopped" if old and old.condition.stopped else "is silent"
        return f"Its node, {attempt.node}, {state}."
