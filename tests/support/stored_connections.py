"""Stores connections as if they had been read from Tableau."""

from slotwise.config.sources import host
from slotwise.core.lifecycle.source_use import learn_connections
from slotwise.core.model.hosts import Connections


def connect(rig, names, address="oracle://ora1.example.com:1521", content_ids=None):
    board = rig.board()
    found = {
        task.name: Connections(
            (host(address),),
            task.target,
            (content_ids or {}).get(task.name) or task.content_id or task.target,
            task.target.rpartition("/")[2],
            rig.now,
        )
        for task in map(board.setup.tasks.get, names)
    }
    learn_connections(board, found)
    rig.store(board.take_changes())
