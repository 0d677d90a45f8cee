"""Sends the messages in the outbox, and backs off from routes that fail."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

from slotwise.config.settings.notifications import Notifications, is_email
from slotwise.core.model.clock import MINUTE, NEVER, Instant, format_duration, format_instant
from slotwise.core.model.notices import Cause, Notice
from slotwise.messages import chat, subscription_outbox
from slotwise.messages.backoff import Backoff
from slotwise.messages.errors import (
    Confirmation,
    ConnectionEnded,
    Deferred,
    MailServerDown,
    MessageRefused,
    NotSent,
    SlowToConfirm,
    Unconfirmed,
)
from slotwise.messages.message import Message
from slotwise.messages.routing import LOG, route_name, route_of
from slotwise.messages.smtp.session import mail_session
from slotwise.messages.subscription_mail import SubscriptionMail
from slotwise.store.db.database import Connection, Database
from slotwise.store.notifications import mailings, outbox
from slotwise.store.notifications.outbox import (
    MAIL_SERVER,
    QueuedMessage,
    StuckRouteRecord,
    UnsentMessage,
)

RECIPIENTS_PER_ROUND = 50
ROUTES_AT_ONCE = 16
AWAIT_CONFIRMATION_S = 10 * MINUTE  # as RFC 5321 advises, so that no mail is sent twice
POLL_CONFIRMATIONS_S = 1.0
MAX_AWAITED = 10  # each holds a connection

Send: TypeAlias = Callable[[str, Message | SubscriptionMail], None]

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Awaited:
    """A mail that the server has received, but has not yet confirmed."""

    unsent: UnsentMessage
    confirmation: Confirmation
    since: Instant


@contextmanager
def open_route(settings: Notifications, address: str) -> Iterator[Send]:
    """Yield a function that sends to this address, or to any other on the same route."""
    if not is_email(address):
        yield lambda to, message: _post(settings, to, message)
    elif settings.mail:
        with mail_session(settings.mail) as send:
            yield send
    else:
        yield _refuse_mail


def _post(settings: Notifications, name: str, message: Message | SubscriptionMail) -> None:
    assert isinstance(message, Message), "subscriptions go by mail"
    if name == LOG:
        log.warning("Nobody can be told of this: %s\n%s", message.subject, message.as_text())
    elif name in settings.channels:
        chat.post(name, settings.channels[name], message)
    else:
        raise MessageRefused(f"There is no channel {name}. Add it in the settings.")


def _refuse_mail(address: str, _message: Message | SubscriptionMail) -> None:
    raise MessageRefused(f"No mail server is set up to reach {address}. Add one in the settings.")


class Delivery:
    """Sends queued messages in rounds, and retries those that fail.

    If one is given up, its notices are passed on to the next level of recipients.
    """

    def __init__(
        self, database: Database, settings: Notifications, may_send: Callable[[], bool]
    ) -> None:
        self._settings = settings
        self._database = database
        self._may_send = may_send
        self._backoff = Backoff()
        self._awaited: dict[int, _Awaited] = {}  # by message
        self._stuck: set[str] = set()  # as the round began

    def apply_settings(self, settings: Notifications) -> None:
        """Changed settings may have fixed a route, so everything is then tried again at once."""
        if settings != self._settings:
            self._settings, self._backoff = settings, Backoff()

    def blocked_recipients(self, waiting: Collection[QueuedMessage]) -> set[str]:
        """The recipients whose next message would only wait behind one of these."""
        return {
            message.recipient
            for message in waiting
            if message.id not in self._awaited and not self._backoff.failed_alone(message)
        }

    def send(
        self, waiting: Collection[QueuedMessage], stuck_routes: set[str], now: Instant
    ) -> Instant:
        """Send one round of messages, and return the time for the next round."""
        self._backoff.begin_round(waiting, now)
        self._stuck = stuck_routes
        self._forget_unused_routes(waiting)
        if self._check_confirmations(now):
            return now
        tries = [(self._backoff.next_try_at(it), it) for it in waiting if self._has_room_for(it)]
        if due := [message for at, message in tries if at <= now]:
            # Channels go first, or they might queue behind a thousand owners. Next is mail that
            # has not failed, so that one which ends the connection cannot hold up the others.
            due.sort(key=lambda it: (is_email(it.recipient), self._backoff.ready_at(it), it.id))
            recipients = list(dict.fromkeys(message.recipient for message in due))
            self._send_to(recipients[:RECIPIENTS_PER_ROUND], now)
            return now
        poll_at = now + POLL_CONFIRMATIONS_S if self._awaited else NEVER
        return min([poll_at, *(at for at, _ in tries)])

    def _has_room_for(self, message: QueuedMessage) -> bool:
        is_full = len(self._awaited) >= MAX_AWAITED and is_email(message.recipient)
        return message.id not in self._awaited and not is_full

    def _forget_unused_routes(self, waiting: Collection[QueuedMessage]) -> None:
        """A route is no longer stuck once all its messages have been passed on."""
        recipients = {message.recipient for message in waiting}
        if unused := self._stuck - recipients - set(map(route_of, recipients)):
            with outbox.sender_transaction(self._database) as connection:
                outbox.clear_stuck(connection, unused)

    def _check_confirmations(self, now: Instant) -> bool:
        """Deal with the confirmations that have come or timed out. Returns whether any has."""
        before = len(self._awaited)
        for one in list(self._awaited.values()):
            one.since = min(one.since, now)
            if one.confirmation.has_come():
                del self._awaited[one.unsent.id]
                self._try(one.confirmation.read, one.unsent, now)
            elif now - one.since >= AWAIT_CONFIRMATION_S:
                del self._awaited[one.unsent.id]
                one.confirmation.close()
                within = format_duration(AWAIT_CONFIRMATION_S)
                cause = f"The mail server did not confirm the mail for {one.unsent.recipient}"
                self._retry_later(one.unsent, Unconfirmed(f"{cause} within {within}."), now)
        return len(self._awaited) < before

    def _send_to(self, recipients: Sequence[str], now: Instant) -> None:
        """Send on all routes in parallel, so that one that hangs holds up no other."""
        queues: dict[str, list[UnsentMessage]] = {recipient: [] for recipient in recipients}
        with self._database.read() as connection:
            for unsent in outbox.unsent_messages(connection, recipients):
                if unsent.id not in self._awaited:
                    queues[unsent.recipient].append(unsent)
        by_route = defaultdict(list)
        for queue in filter(None, queues.values()):
            by_route[route_of(queue[0].recipient)].append(queue)
        with ThreadPoolExecutor(ROUTES_AT_ONCE, thread_name_prefix="delivery") as executor:
            for sending in [executor.submit(self._send_all, one, now) for one in by_route.values()]:
                sending.result()

    def _send_all(self, queues: Sequence[Sequence[UnsentMessage]], now: Instant) -> None:
        """Send one route's queues, one for each recipient. If it closes, the rest wait a round."""
        try:
            with open_route(self._settings, queues[0][0].recipient) as send:
                for unsent in (it for one in queues for it in self._backoff.to_try(one, now)):
                    if not self._may_send():
                        return
                    # What follows a message that was put off waits for it, to keep the order.
                    if self._backoff.opens_at(unsent.recipient) <= now:
                        self._send_one(send, unsent, now)
        except ConnectionEnded:
            return
        except MailServerDown as failure:
            self._retry_later(queues[0][0], failure, now)

    def _send_one(self, send: Send, unsent: UnsentMessage, now: Instant) -> None:
        mail = SubscriptionMail.from_stored(unsent.content)
        if mail:
            with self._database.read() as connection:
                mail = replace(mail, files=tuple(mailings.attachments_of(connection, unsent.id)))
            if not mail.files:
                return  # during a change of leader, the other node has just sent it
        self._try(
            lambda: send(unsent.recipient, mail or Message.from_stored(unsent.content)), unsent, now
        )

    def _try(self, sending: Callable[[], None], unsent: UnsentMessage, now: Instant) -> None:
        try:
            sending()
        except (MailServerDown, ConnectionEnded):
            raise
        except SlowToConfirm as slow:
            self._awaited[unsent.id] = _Awaited(unsent, slow.confirmation, now)
        except MessageRefused as failure:
            log.warning("%s The message is passed on.", failure)
            self._give_up(unsent, failure, now)
        except NotSent as failure:
            self._retry_later(unsent, failure, now)
        except Exception as error:  # it must not stop the others, and its text may hold a URL
            cause = f"Sending to {unsent.recipient} met a {type(error).__name__}."
            self._retry_later(unsent, Deferred(cause), now)
        else:
            self._record_sent(unsent, now)

    def _record_sent(self, unsent: UnsentMessage, now: Instant) -> None:
        recipient, route = unsent.recipient, route_of(unsent.recipient)
        if self._backoff.record_success(unsent):
            log.info("Messages reach %s again.", route_name(recipient))
        unstuck = self._stuck & {route, recipient}
        if recipient in unstuck and self._backoff.any_failed_alone(recipient):
            unstuck.remove(recipient)
        with outbox.sender_transaction(self._database) as connection:
            outbox.remove_message(connection, unsent.id)
            if unstuck:
                _report_unstuck(connection, unstuck, now)

    def _retry_later(self, unsent: UnsentMessage, failure: NotSent, now: Instant) -> None:
        streak = self._backoff.record_failure(unsent, failure, now)
        if streak.tries == 1:
            log.warning("%s Messages are kept, and tried again.", failure)
        if self._backoff.should_give_up(streak):
            lasted = format_duration(now - streak.since)
            log.warning("%s After %s of this, the message is passed on.", failure, lasted)
            self._give_up(unsent, failure, now)
        elif streak.is_stuck:
            found = StuckRouteRecord(self._backoff.stuck_route(streak), streak.since, str(failure))
            reported_route: str | None = found.route
            if found.route == MAIL_SERVER and all(map(is_email, self._settings.admins)):
                # No other route reaches them, but a server that is up may still take their mail.
                reported_route = None if isinstance(failure, MailServerDown) else unsent.recipient
            with outbox.sender_transaction(self._database) as connection:
                _report_stuck(connection, found, reported_route, now)

    def _give_up(self, unsent: UnsentMessage, failure: NotSent, now: Instant) -> None:
        with outbox.sender_transaction(self._database) as connection:
            if subscription_mail := SubscriptionMail.from_stored(unsent.content):
                subscription_outbox.record_undelivered(
                    connection, unsent, subscription_mail, str(failure), now
                )
            outbox.escalate(connection, unsent.id)


def _report_stuck(
    connection: Connection, found: StuckRouteRecord, reported_route: str | None, now: Instant
) -> None:
    """Record a stuck route. If it is new, tell the admins of `reported_route`, if given."""
    if outbox.mark_stuck(connection, found) and reported_route:
        detail = f"Stuck since {format_instant(found.since)}. {found.cause}"
        notice = Notice(Cause.ROUTE_STUCK, now, detail, name=route_name(reported_route))
        outbox.write_notices(connection, [notice])


def _report_unstuck(connection: Connection, routes: Collection[str], now: Instant) -> None:
    for ended in outbox.clear_stuck(connection, routes):
        detail = f"They had been stuck since {format_instant(ended.since)}. {ended.cause}"
        notice = Notice(Cause.ROUTE_BACK, now, detail, name=route_name(ended.route))
        outbox.write_notices(connection, [notice])
