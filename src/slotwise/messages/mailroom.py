"""Where a subscription hands in its letters.

A letter and the note that its recipient is served are one transaction. So however often a run is
interrupted, and whichever node goes on with it, each recipient's letter is queued once.
"""

from dataclasses import replace

from slotwise.config.notifications import notifications_of
from slotwise.core.clock import DAY
from slotwise.core.runs import Run
from slotwise.messages.failures import NotSent
from slotwise.messages.letter import Letter
from slotwise.store import mailings, outbox, runs
from slotwise.store.database import Connection, Database

REMEMBER_SERVED_S = 30 * DAY
MAX_WAITING_BYTES = 1000 * 10**6


class NoLongerWanted(Exception):
    """The attempt has ended, or has been asked to stop."""


class Mailroom:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, run_id: int, attempt_id: str) -> set[str]:
        """The recipients that this run, or one that it retries, has served already."""
        now = self._database.now()
        with self._database.write() as transaction:
            mailings.forget(transaction.connection, now - REMEMBER_SERVED_S)
        with self._database.read() as connection:
            run = _wanted_run(connection, run_id, attempt_id)
            if notifications_of(outbox.address_documents(connection)).mail is None:
                raise NotSent("No mail server is set up. An admin can add notifications.mail.")
            return mailings.served_by(connection, mailings.first_run_id(connection, run))

    def post(self, attempt_id: str, recipient: str, address: str, letter: Letter) -> None:
        """`recipient` is the same for one person however they are named."""
        now = self._database.now()
        with self._database.write() as transaction:
            connection = transaction.connection
            run = _wanted_run(connection, letter.run_id, attempt_id)
            if mailings.waiting_bytes(connection) >= MAX_WAITING_BYTES:
                raise NotSent(
                    f"{MAX_WAITING_BYTES // 10**6:,} MB of pictures are already waiting for the "
                    "mail server. Retry once it has taken them."
                )
            if mailings.claim(connection, mailings.first_run_id(connection, run), recipient, now):
                content = replace(letter, owner=run.owner).stored()
                message_id = outbox.add_message(connection, address, content)
                mailings.attach(connection, message_id, letter.files)
                transaction.ring(outbox.OUTBOX)


def _wanted_run(connection: Connection, run_id: int, attempt_id: str) -> Run:
    run = runs.get_run(connection, run_id)
    if run is None or not mailings.is_wanted(run, attempt_id):
        raise NoLongerWanted
    return run
