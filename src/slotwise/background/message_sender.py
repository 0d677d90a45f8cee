"""Sends the messages in the outbox. It has its own thread, so that no run waits for mail."""

import logging
from collections.abc import Callable, Iterable

from slotwise.background.loop import BackgroundLoop
from slotwise.core.model.clock import MINUTE, NEVER, Instant
from slotwise.messages import batching, pacing
from slotwise.messages.delivery import Delivery
from slotwise.messages.routing import AddressBook, EmailDirectory
from slotwise.store.clock_changes import rewind_digests
from slotwise.store.db.database import Connection, Database
from slotwise.store.definitions import SETUP, address_documents, setup_revision
from slotwise.store.notifications import digests, outbox

POLL_EVERY_S = 5.0  # a notification can be missed, and a takeover sends none
GIVE_WAY_S = 0.005  # a pause between writes, or the engine would not get SQLite's one write lock
ROUNDS_PER_STEP = 20
BATCHES_PER_ROUND = 400
MAX_CLOCK_SKEW_S = MINUTE

log = logging.getLogger(__name__)


class MessageSender(BackgroundLoop):
    """Turns notices into messages and sends them. One that a stop interrupts stays queued."""

    def __init__(
        self,
        database: Database,
        leads: Callable[[], bool],
        default_url: str | None = None,
        directory: Callable[[], EmailDirectory] = EmailDirectory,
    ) -> None:
        topics = (outbox.OUTBOX, SETUP)
        super().__init__("message sender", database, leads, idle_s=POLL_EVERY_S, woken_by=topics)
        self._default_url = default_url and default_url.rstrip("/")
        self._directory = directory
        self._revision: int | None = None
        self._address_book = AddressBook({})
        self._delivery = Delivery(database, self._address_book.settings, self._may_work)

    def step(self, now: Instant) -> Instant:
        """Do all that is due, and return the time when more will be, or NEVER.

        This drives the sender on a virtual clock, in place of its thread. A notice's quiet period
        counts from the step that first sees it.
        """
        for _ in range(ROUNDS_PER_STEP):
            if not self._may_work():
                return NEVER
            if (next_at := self._round(now)) > now:
                return next_at
        return now

    def _round(self, now: Instant) -> Instant:
        """Address notices, write messages and send some. Returns the time for the next round."""
        with self._database.read() as connection:
            self._read_settings(connection)
            has_notices = outbox.has_notices(connection)
            unsent = outbox.queued_messages(connection)
            stuck_routes = {one.route for one in outbox.list_stuck_routes(connection)}
            waiting = digests.waiting_digests(connection)
        future = now + MAX_CLOCK_SKEW_S
        if has_notices or any(pacing.last_change_at(digest) > future for digest in waiting):
            with outbox.sender_transaction(self._database) as connection:
                rewind_digests(connection, now, beyond=future)
            self._address_book.directory = self._directory()
            self._address_notices(now)
            with self._database.read() as connection:
                waiting = digests.waiting_digests(connection)

        # Notices keep gathering behind an unsent message, so that no flood follows an outage.
        blocked_recipients = self._delivery.blocked_recipients(unsent)
        due = [
            (pacing.due_at(d), d.recipient)
            for d in waiting
            if d.recipient not in blocked_recipients
        ]
        if ready := dict.fromkeys(recipient for at, recipient in due if at <= now):
            self._write_messages(ready, now)
            with self._database.read() as connection:
                unsent = outbox.queued_messages(connection)
        return min([self._delivery.send(unsent, stuck_routes, now), *(at for at, _ in due)])

    def _write_messages(self, recipients: Iterable[str], now: Instant) -> None:
        url = self._address_book.settings.url or self._default_url
        for recipient in recipients:
            with outbox.sender_transaction(self._database) as connection:
                batching.write_messages(connection, recipient, url, now)
            self._stopping.wait(GIVE_WAY_S)

    def _address_notices(self, now: Instant) -> None:
        for _ in range(BATCHES_PER_ROUND):
            with outbox.sender_transaction(self._database) as connection:
                taken = batching.address_notices(connection, self._address_book, now)
            if taken < batching.NOTICES_PER_BATCH or not self._may_work():
                return
            self._stopping.wait(GIVE_WAY_S)

    def _read_settings(self, connection: Connection) -> None:
        revision = setup_revision(connection)
        if revision == self._revision:
            return
        self._address_book = AddressBook(address_documents(connection))
        settings = self._address_book.settings
        if self._revision is None and settings.mail is None:
            log.warning(
                "No mail is set up, so owners hear of no failure. Messages go to %s. "
                "Add notifications.mail to the set-up.",
                "the channels, or else to this log" if settings.channels else "this log",
            )
        self._delivery.apply_settings(settings)
        self._revision = revision

    def _tick(self) -> float:
        """Do a single round, since sending takes time and the next needs a fresh `now`."""
        return min(self._round(self._database.now()) - self._database.now(), POLL_EVERY_S)
