"""Records whom each run of a subscription has served, and stores the files of its mail.

A recipient is served once their mail is in the outbox. A run and its retries make one mailing.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from slotwise.core.model.clock import Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.status import ACTIVE, Status
from slotwise.store.db.database import upsert
from slotwise.store.runs import storage
from slotwise.store.tables.outbox import attachments, messages, served_recipients
from slotwise.store.tables.work import runs as run_rows

_MAX_RETRIES_FOLLOWED = 100


class Attachment(NamedTuple):
    name: str
    media_type: str
    data: bytes


def is_wanted(run: Run, attempt_id: str) -> bool:
    """Whether this is the run's current attempt, and nobody has asked it to stop."""
    attempt = run.attempt if run.status in ACTIVE else None
    return attempt is not None and attempt.id == attempt_id and attempt.stop is None


def first_run_id(connection: Connection, run: Run) -> int:
    """The id of the run whose unfinished mailing this run continues, or else its own."""
    for _ in range(_MAX_RETRIES_FOLLOWED):
        # A request that was coalesced into a retry wants new pictures for everyone.
        earlier = None if run.last_asked_at > run.queued_at else _retried(connection, run)
        if earlier is None or earlier.status is Status.SUCCEEDED:
            break
        run = earlier
    return run.id


def served_by(connection: Connection, run_id: int) -> set[str]:
    found = select(served_recipients.c.recipient).filter_by(run_id=run_id, refusal=None)
    return set(connection.scalars(found))


def claim(connection: Connection, run_id: int, recipient: str, now: Instant) -> bool:
    """Claim the right to queue a recipient's mail. It is granted once, or after a refusal."""
    added = upsert(connection, served_recipients).values(run_id=run_id, recipient=recipient, at=now)
    claimed = added.on_conflict_do_update(
        index_elements=list(served_recipients.primary_key),
        set_={"at": now, "refusal": None},
        where=served_recipients.c.refusal.is_not(None),
    )
    return connection.execute(claimed.returning(served_recipients.c.run_id)).first() is not None


def link_to_claim(connection: Connection, message_id: int, run_id: int, recipient: str) -> None:
    """Record which claim a message is for."""
    linked = update(messages).values(served_run_id=run_id, served_recipient=recipient)
    connection.execute(linked.filter_by(id=message_id))


def record_refusal(connection: Connection, message_id: int, refusal: str) -> bool:
    """Record on its claim why a message was given up. Returns False if it has no claim."""
    key = select(messages.c.served_run_id, messages.c.served_recipient).filter_by(id=message_id)
    run_id, recipient = connection.execute(key).first() or (None, None)
    recorded = (
        update(served_recipients)
        .filter_by(run_id=run_id, recipient=recipient)
        .values(refusal=refusal)
    )
    return connection.execute(recorded).rowcount > 0


def waiting_addresses(connection: Connection, run_id: int) -> dict[str, str]:
    """The address of each recipient whose mail from this run is still in the outbox."""
    waiting = select(messages.c.served_recipient, messages.c.recipient)
    return dict(connection.execute(waiting.filter_by(served_run_id=run_id)).all())


def refusals(connection: Connection, run_id: int) -> dict[str, str]:
    """Why the run's mail was given up, by recipient."""
    refused = select(served_recipients.c.recipient, served_recipients.c.refusal).where(
        served_recipients.c.refusal.is_not(None)
    )
    return dict(connection.execute(refused.filter_by(run_id=run_id)).all())


def forget(connection: Connection, before: Instant) -> None:
    connection.execute(delete(served_recipients).where(served_recipients.c.at < before))


def attach(connection: Connection, message_id: int, files: Sequence[Attachment]) -> None:
    rows = [
        {"message_id": message_id, "position": position, "size": len(file.data), **file._asdict()}
        for position, file in enumerate(files)
    ]
    connection.execute(insert(attachments), rows)


def attachments_of(connection: Connection, message_id: int) -> list[Attachment]:
    wanted = select(*(attachments.c[name] for name in Attachment._fields))
    rows = connection.execute(wanted.filter_by(message_id=message_id).order_by("position"))
    return [Attachment(*row) for row in rows]


def waiting_bytes(connection: Connection) -> int:
    return int(connection.scalar(select(func.sum(attachments.c.size))) or 0)


def _retried(connection: Connection, run: Run) -> Run | None:
    earlier_id = run.retry_of or _step_that_failed(connection, run)
    earlier = storage.get_run(connection, earlier_id) if earlier_id else None
    while earlier and earlier.coalesced_into:
        earlier = storage.get_run(connection, earlier.coalesced_into)
    return earlier


def _step_that_failed(connection: Connection, step: Run) -> int | None:
    """The run of this step in the chain's run that is being retried.

    It counts only if the chain resumes at this very step, as an earlier one may bring new data.
    """
    chain = storage.get_run(connection, step.parent_id) if step.parent_id else None
    if not (chain and chain.retry_of and chain.progress):
        return None
    if step.name not in chain.progress.steps[chain.progress.began_from.step].tasks:
        return None
    same = select(func.max(run_rows.c.id)).filter_by(parent_id=chain.retry_of, name=step.name)
    found: int | None = connection.scalar(same)
    return found
