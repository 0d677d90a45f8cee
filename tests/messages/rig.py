"""A message sender, its database and a mail server, in virtual time."""

from itertools import count

from sqlalchemy import func, select

from slotwise.background.message_sender import MessageSender
from slotwise.config.documents import canonical_body
from slotwise.config.keys import SETTINGS, Key
from slotwise.core.model.notices import Cause, Notice
from slotwise.store.definitions import save_documents
from slotwise.store.notifications.outbox import add_notices
from slotwise.store.tables import outbox
from tests.store.syncs import skip_disk_syncs

URL = "https://slotwise.example.com"
OWNER, MANAGER, ADMIN = "owner@example.com", "manager@example.com", "admin@example.com"


def settings(**notifications):
    return {SETTINGS: canonical_body(SETTINGS, {"notifications": notifications})}


class SenderRig:
    def __init__(self, database, smtp):
        self.database, self.smtp = database, smtp
        skip_disk_syncs(database)
        self.now = 1_800_000_000.0
        self._revisions, self._run_ids = count(1), count(1)
        self.set_up()
        self.restart()

    def set_up(self, notify=(MANAGER,), **changes):
        usual = {"url": URL, "admins": [ADMIN], "mail": self.smtp.settings()}
        documents = settings(**{**usual, **changes})
        documents[Key("site", "finance")] = {"notify": list(notify)}
        with self.database.write() as transaction:
            save_documents(transaction, documents, next(self._revisions))

    def restart(self, **options):
        self.sender = MessageSender(self.database, lambda: True, **options)

    def notice(self, cause=Cause.FAILED, name="finance/orders", **changes):
        usual = {
            "detail": "It exited with 3.",
            "environment": "prod",
            "site": name and name.partition("/")[0],
            "run_id": name and next(self._run_ids),
            "owner": OWNER,
        }
        return Notice(cause, self.now, name=name, **{**usual, **changes})

    def add(self, notices):
        with self.database.write() as transaction:
            add_notices(transaction, notices)

    def add_notice(self, *arguments, then_s=30, **changes):
        self.add([self.notice(*arguments, **changes)])
        self.wait(then_s)

    def wait(self, seconds):
        """Steps only when the sender asks to, as its thread does."""
        until = self.now + seconds
        while (next_at := self.sender.step(self.now)) <= until:
            self.now = next_at
        self.now = until

    def rows(self, *tables):
        tables = tables or (outbox.notices, outbox.addressed_notices, outbox.messages)
        with self.database.read() as connection:
            return sum(connection.scalar(select(func.count()).select_from(t)) for t in tables)
