"""The leader's courier: it empties the outbox on a thread of its own, so that no run waits."""

import logging
import threading
from collections.abc import Callable

from slotwise.core.clock import NEVER, Instant
from slotwise.messages import gathering, pacing
from slotwise.messages.delivery import Delivery
from slotwise.messages.routing import AddressBook, Directory
from slotwise.store import digests, outbox
from slotwise.store.database import Connection, Database, DatabaseDown
from slotwise.store.definitions import SETUP, setup_revision

LOOK_EVERY_S = 5.0  # a ring can be missed, and none tells of a takeover
REST_S = 0.2  # between steps, however often the bell rings
GIVE_WAY_S = 0.005  # between transactions, or the engine would not get SQLite's one write lock
ROUNDS_PER_STEP = 20
BATCHES_PER_ROUND = 400
STOP_WITHIN_S = 5.0

log = logging.getLogger(__name__)


class Courier:
    def __init__(
        self,
        database: Database,
        leads: Callable[[], bool],
        default_url: str | None = None,
        directory: Callable[[], Directory] = Directory,
    ) -> None:
        self._database = database
        self._leads = leads
        self._default_url = default_url and default_url.rstrip("/")
        self._directory = directory
        self._revision: int | None = None
        self._book = AddressBook({})
        self._delivery = Delivery(database, self._book.settings, self._may_work)
        self._woken = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="courier", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """A message caught in the middle of being sent stays in the outbox."""
        self._stopping.set()
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join(STOP_WITHIN_S)

    def step(self, now: Instant) -> Instant:
        """Does all that is due, and gives the time when more will be, or NEVER.

        A notice's quiet period counts from the step that first sees it.
        """
        for _ in range(ROUNDS_PER_STEP):
            if not self._may_work():
                return NEVER
            if (next_at := self._round(now)) > now:
                return next_at
        return now

    def _round(self, now: Instant) -> Instant:
        """Addresses notices, writes messages and sends some. Gives the time for the next round."""
        with self._database.read() as connection:
            self._read_settings(connection)
            has_notices = outbox.has_notices(connection)
            awaiting = outbox.awaiting_recipients(connection)
            waiting = digests.waiting_digests(connection)
        if has_notices:
            self._book.directory = self._directory()
            self._address_notices(now)
            with self._database.read() as connection:
                waiting = digests.waiting_digests(connection)

        # Behind an unsent message notices go on gathering, so an outage ends in no flood.
        due = [(pacing.due_at(d), d.recipient) for d in waiting if d.recipient not in awaiting]
        for recipient in dict.fromkeys(recipient for at, recipient in due if at <= now):
            with outbox.courier_turn(self._database) as connection:
                url = self._book.settings.url or self._default_url
                gathering.write_messages(connection, recipient, url, now)
            awaiting.add(recipient)
            self._stopping.wait(GIVE_WAY_S)

        tries = [(self._delivery.next_try_at(recipient), recipient) for recipient in awaiting]
        if ready := [recipient for at, recipient in tries if at <= now]:
            self._delivery.send(ready, now)
        return min((at for at, _ in due + tries), default=NEVER)

    def _address_notices(self, now: Instant) -> None:
        for _ in range(BATCHES_PER_ROUND):
            with outbox.courier_turn(self._database) as connection:
                taken = gathering.address_notices(connection, self._book, now)
            if taken < gathering.NOTICES_PER_BATCH or not self._may_work():
                return
            self._stopping.wait(GIVE_WAY_S)

    def _read_settings(self, connection: Connection) -> None:
        revision = setup_revision(connection)
        if revision == self._revision:
            return
        self._book = AddressBook(outbox.address_documents(connection))
        settings = self._book.settings
        if self._revision is None and settings.mail is None:
            log.warning(
                "No mail is set up, so owners hear of no failure. Messages go to %s. "
                "Add notifications.mail to the set-up.",
                "the channels, or else to this log" if settings.channels else "this log",
            )
        if settings != self._delivery.settings:
            self._delivery = Delivery(self._database, settings, self._may_work)
        self._revision = revision

    def _may_work(self) -> bool:
        return not self._stopping.is_set() and self._leads()

    def _run(self) -> None:
        bell, wake = self._database.bell, self._woken.set
        last_fault = None
        with bell.listening(outbox.OUTBOX, wake), bell.listening(SETUP, wake):
            while not self._stopping.is_set():
                self._woken.clear()
                wait_s = LOOK_EVERY_S
                try:
                    wait_s = min(wait_s, self._live_round())
                    last_fault = None
                except DatabaseDown as error:
                    log.debug("The courier waits for the database: %s", error)
                except Exception as error:
                    if type(error) is not last_fault:
                        log.exception("The courier met a fault, and keeps trying.")
                    last_fault = type(error)
                self._stopping.wait(REST_S)
                self._woken.wait(wait_s - REST_S)

    def _live_round(self) -> float:
        """One round at a time, as sending takes real time. Gives the seconds until the next."""
        if not self._may_work():
            return LOOK_EVERY_S
        return self._round(self._database.now()) - self._database.now()
