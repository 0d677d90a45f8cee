"""Stores what each attempt printed.

The complete output is one row. While the attempt runs, its output is stored in pieces, so that each
update writes little more than what is new.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, func, select, tuple_

from slotwise.core.model.output import HEAD_BYTES, TAIL_BYTES, join_parts, split_parts
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import Transaction
from slotwise.store.tables.work import output_pieces as pieces
from slotwise.store.tables.work import outputs

SMALL_PIECE_BYTES = 256  # a smaller last piece is extended, or each printed dot would be a row
_BATCH = 500

_OUTPUTS = BulkWriter(outputs, replacing("text", "complete", where=~outputs.c.complete))
_PIECES = BulkWriter(pieces, replacing("text", "end_byte"))
_OF_RUNS = pieces.c.run_id.in_(bindparam("run_ids", expanding=True))
_ATTEMPT = (pieces.c.run_id, pieces.c.site, pieces.c.attempt_id)
_LAST_PIECES = (
    select(pieces.c.attempt_id, func.max(pieces.c.start_byte), func.max(pieces.c.end_byte))
    .where(_OF_RUNS)
    .group_by(pieces.c.attempt_id)
)
_DELETE_MIDDLE = delete(pieces).where(
    *(column == bindparam(column.name) for column in _ATTEMPT),
    pieces.c.start_byte.between(HEAD_BYTES, bindparam("tail_start")),
    pieces.c.end_byte <= bindparam("tail_start"),
)
# Skips locked pieces, so that the leader never waits for a node. They are purged with their run.
_DELETE_REPLACED = delete(pieces).where(
    tuple_(*pieces.primary_key).in_(
        select(*pieces.primary_key)
        .where(_OF_RUNS, pieces.c.attempt_id.in_(bindparam("attempt_ids", expanding=True)))
        .with_for_update(skip_locked=True)
    )
)


@dataclass(frozen=True, slots=True)
class AttemptOutput:
    """All that an attempt has printed so far. It is complete once the attempt has ended."""

    run_id: int
    site: str
    attempt_id: str
    text: str
    complete: bool


def save_outputs(transaction: Transaction, new: Sequence[AttemptOutput]) -> None:
    """Save outputs. A partial output that arrives late never replaces the complete one."""
    for complete, save in ((False, _save_so_far), (True, _save_complete)):
        latest = list({it.attempt_id: it for it in new if it.complete == complete}.values())
        for first in range(0, len(latest), _BATCH):
            save(transaction.connection, latest[first : first + _BATCH])


def outputs_of(connection: Connection, run_id: int) -> dict[str, str]:
    """Return a run's outputs by attempt id. Attempts that printed nothing are left out."""
    rows = connection.execute(select(outputs).where(outputs.c.run_id == run_id)).all()
    texts = {row.attempt_id: row.text for row in rows}
    complete = {row.attempt_id for row in rows if row.complete}
    by_attempt = defaultdict(list)
    query = select(pieces).where(pieces.c.run_id == run_id).order_by(pieces.c.start_byte)
    for piece in connection.execute(query):
        by_attempt[piece.attempt_id].append(piece)
    return texts | {key: _joined(its) for key, its in by_attempt.items() if key not in complete}


def _save_complete(connection: Connection, new: Sequence[AttemptOutput]) -> None:
    _OUTPUTS.write(connection, map(asdict, new))
    ids = {"run_ids": [it.run_id for it in new], "attempt_ids": [it.attempt_id for it in new]}
    connection.execute(_DELETE_REPLACED, ids)


def _save_so_far(connection: Connection, new: Sequence[AttemptOutput]) -> None:
    run_ids = [it.run_id for it in new]
    complete = select(outputs.c.attempt_id).where(outputs.c.run_id.in_(run_ids), outputs.c.complete)
    ended = set(connection.scalars(complete))
    found = connection.execute(_LAST_PIECES, {"run_ids": run_ids})
    last = {attempt_id: (start, end) for attempt_id, start, end in found}
    added = [
        piece
        for output in new
        if output.attempt_id not in ended
        for piece in _new_pieces(output, *last.get(output.attempt_id, (0, 0)))
    ]
    _PIECES.write(connection, added)
    cuts = [
        {column.name: piece[column.name] for column in _ATTEMPT} | {"tail_start": tail_start}
        for piece in added
        if (tail_start := piece["end_byte"] - TAIL_BYTES) > HEAD_BYTES
    ]
    if cuts:
        connection.execute(_DELETE_MIDDLE, cuts)


def _new_pieces(output: AttemptOutput, last_start: int, last_end: int) -> Iterator[dict[str, Any]]:
    resume = last_start if last_end - last_start < SMALL_PIECE_BYTES else last_end
    for start, data in split_parts(output.text):
        if start + len(data) > last_end:
            skipped = max(resume - start, 0)
            yield {
                "run_id": output.run_id,
                "site": output.site,
                "attempt_id": output.attempt_id,
                "start_byte": start + skipped,
                "end_byte": start + len(data),
                "text": data[skipped:].decode(),
            }


def _joined(in_order: Sequence[Row[Any]]) -> str:
    total_bytes = in_order[-1].end_byte
    tail_start = max(total_bytes - TAIL_BYTES, HEAD_BYTES)
    head, tail = _between(in_order, 0, HEAD_BYTES), _between(in_order, tail_start, total_bytes)
    return join_parts(head, tail_start - HEAD_BYTES, tail)


def _between(in_order: Sequence[Row[Any]], start: int, end: int) -> bytes:
    """Return the bytes from `start` to `end`, out of pieces that may overlap."""
    parts = []
    for piece in in_order:
        if piece.start_byte < end and piece.end_byte > start:
            data = piece.text.encode()
            parts.append(data[max(start - piece.start_byte, 0) : end - piece.start_byte])
            start = piece.end_byte
    return b"".join(parts)
