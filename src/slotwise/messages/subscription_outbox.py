"""Queues a subscription's mail in the outbox.

A mail and the record that its recipient is served are written in one transaction. So however often
a run is interrupted, and whichever node continues it, each recipient's mail is queued once.
"""

from dataclasses import replace
from typing import NamedTuple

from slotwise.config.settings.notifications import notifications_of
from slotwise.core.model.clock import DAY, Instant
from slotwise.core.model.runs import Run
from slotwise.messages.errors import NotSent
from slotwise.messages.subscription_mail import SubscriptionMail
from slotwise.store.db.database import Connection, Database
from slotwise.store.definitions import address_documents
from slotwise.store.notifications import mailings, outbox
from slotwise.store.notifications.outbox import QueuedMessage
from slotwise.store.runs import storage

REMEMBER_SERVED_S = 30 * DAY
MAX_WAITING_BYTES = 1000 * 10**6


class NoLongerWanted(Exception):
    """The attempt has ended, or has been asked to stop."""


class OutstandingMail(NamedTuple):
    """The mail of a run that the mail server has not taken, by recipient."""

    refusals: dict[str, str]
    waiting: set[str]
    are_stuck: bool  # all of those that wait


class SubscriptionOutbox:
    """What the subscription executor uses to queue mail and to follow its delivery."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, run_id: int, attempt_id: str) -> set[str]:
        """Check that mail can be sent. Returns whom this run, or one it retries, has served."""
        now = self._database.now()
        with self._database.write() as transaction:
            mailings.forget(transaction.connection, now - REMEMBER_SERVED_S)
        with self._database.read() as connection:
            run = _wanted_run(connection, run_id, attempt_id)
            if notifications_of(address_documents(connection)).mail is None:
                raise NotSent("No mail server is set up. An admin can add one in the settings.")
            return mailings.served_by(connection, mailings.first_run_id(connection, run))

    def post(
        self, attempt_id: str, recipient: str, address: str, subscription_mail: SubscriptionMail
    ) -> None:
        """Queue a mail once. `recipient` must be the same for one person however they are named."""
        now = self._database.now()
        with self._database.write() as transaction:
            connection = transaction.connection
            run = _wanted_run(connection, subscription_mail.run_id, attempt_id)
            if mailings.waiting_bytes(connection) >= MAX_WAITING_BYTES:
                raise NotSent(
                    f"{MAX_WAITING_BYTES // 10**6:,} MB of pictures are already waiting for the "
                    "mail server. Retry once it has taken them."
                )
            first_run_id = mailings.first_run_id(connection, run)
            if mailings.claim(connection, first_run_id, recipient, now):
                content = replace(subscription_mail, task=run.name, owner=run.owner).stored()
                message_id = outbox.add_message(connection, address, content)
                mailings.attach(connection, message_id, subscription_mail.files)
                mailings.link_to_claim(connection, message_id, first_run_id, recipient)
                transaction.notify(outbox.OUTBOX)

    def outstanding(self, run_id: int, attempt_id: str) -> OutstandingMail:
        with self._database.read() as connection:
            run = _wanted_run(connection, run_id, attempt_id)
            first_run_id = mailings.first_run_id(connection, run)
            # In this order, a mail that is refused between the two is not taken for sent.
            waiting = mailings.waiting_addresses(connection, first_run_id)
            refusals = mailings.refusals(connection, first_run_id)
            routes = {one.route for one in outbox.list_stuck_routes(connection)}
        are_stuck = outbox.MAIL_SERVER in routes or routes.issuperset(waiting.values())
        return OutstandingMail(refusals, waiting.keys() - refusals.keys(), are_stuck)


def record_undelivered(
    connection: Connection,
    message: QueuedMessage,
    subscription_mail: SubscriptionMail,
    cause: str,
    now: Instant,
) -> None:
    """Record that a mail was given up. Its run fails, or if it has ended, its owner is told."""
    # All who may see the run read this, but they may not see the address. The mail server's own
    # reply may quote it, so it has to be replaced in the text.
    refusal = cause.replace(message.recipient, subscription_mail.recipient)
    is_recorded = mailings.record_refusal(connection, message.id, refusal)
    run = storage.get_run(connection, subscription_mail.run_id)
    if not (is_recorded and run and run.attempt and mailings.is_wanted(run, run.attempt.id)):
        renamed = replace(subscription_mail, task=run.name) if run else subscription_mail
        outbox.write_notices(connection, [renamed.undelivered(cause, now)])


def _wanted_run(connection: Connection, run_id: int, attempt_id: str) -> Run:
    run = storage.get_run(connection, run_id)
    if run is None or not mailings.is_wanted(run, attempt_id):
        raise NoLongerWanted
    return run
