"""Sends the messages in the outbox, and keeps away from what is down."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

from slotwise.config.notifications import Notifications, is_email
from slotwise.core.clock import DAY, MINUTE, NEVER, Instant
from slotwise.messages import chat
from slotwise.messages.failures import Deferred, MailServerDown, NotSent, Refused
from slotwise.messages.letter import Letter
from slotwise.messages.mail import mail_session
from slotwise.messages.message import Message
from slotwise.messages.routing import LOG
from slotwise.store import mailings, outbox
from slotwise.store.database import Database
from slotwise.store.outbox import Unsent

FIRST_RETRY_S = 5.0
LONGEST_RETRY_S = 5 * MINUTE
PASS_ON_AFTER_S = 7 * DAY
RECIPIENTS_PER_ROUND = 50
ROUTES_AT_ONCE = 16

_MAIL_SERVER = "@"  # neither an address nor a channel's name

Send: TypeAlias = Callable[[str, Message | Letter], None]

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Outage:
    since: Instant
    retry_at: Instant = 0.0
    wait_s: float = FIRST_RETRY_S


@contextmanager
def open_route(settings: Notifications, address: str) -> Iterator[Send]:
    """Gives a function that sends to this address, or to any other on the same route."""
    if not is_email(address):
        yield lambda to, message: _post(settings, to, message)
    elif settings.mail:
        with mail_session(settings.mail) as send:
            yield send
    else:
        yield _refuse_mail


def _post(settings: Notifications, name: str, message: Message | Letter) -> None:
    assert isinstance(message, Message), "letters go by mail"
    if name == LOG:
        log.warning("Nobody can be told of this: %s\n%s", message.subject, message.as_text())
    elif name in settings.channels:
        chat.post(name, settings.channels[name], message)
    else:
        raise Refused(f"There is no channel {name}. Add it under notifications.channels.")


def _refuse_mail(address: str, _message: Message | Letter) -> None:
    raise Refused(f"No mail server is set up to reach {address}. Add notifications.mail.")


class Delivery:
    """Made anew when the settings change, so that a mended route is tried at once."""

    def __init__(
        self, database: Database, settings: Notifications, may_send: Callable[[], bool]
    ) -> None:
        self.settings = settings
        self._database = database
        self._may_send = may_send
        self._outages: dict[str, _Outage] = {}  # of the mail server, an address or a channel

    def next_try_at(self, recipient: str) -> Instant:
        outages = (self._outages.get(key) for key in (recipient, _route(recipient)))
        return max((outage.retry_at for outage in outages if outage), default=-NEVER)

    def send(self, recipients: Collection[str], now: Instant) -> None:
        """One round. Routes go side by side, so that one that hangs holds up no other."""
        # Channels first: they are few, and must not queue behind a thousand owners.
        chosen = sorted(recipients, key=lambda to: (is_email(to), to))[:RECIPIENTS_PER_ROUND]
        by_route = defaultdict(list)
        with self._database.read() as connection:
            for unsent in outbox.unsent_messages(connection, chosen):
                by_route[_route(unsent.recipient)].append(unsent)
        with ThreadPoolExecutor(ROUTES_AT_ONCE, thread_name_prefix="courier") as pool:
            for sending in [pool.submit(self._send_all, one, now) for one in by_route.values()]:
                sending.result()

    def _send_all(self, queue: list[Unsent], now: Instant) -> None:
        try:
            with open_route(self.settings, queue[0].recipient) as send:
                for unsent in queue:
                    if not self._may_send():
                        return
                    # What follows a message that was put off waits for it, to keep the order.
                    if self.next_try_at(unsent.recipient) <= now:
                        self._send_one(send, unsent, now)
        except MailServerDown as failure:
            self._back_off(_MAIL_SERVER, failure, now)

    def _send_one(self, send: Send, unsent: Unsent, now: Instant) -> None:
        recipient, given_up = unsent.recipient, None
        letter = Letter.from_stored(unsent.content)
        if letter and not (letter := self._with_files(letter, unsent.id)).files:
            return  # the other courier of a handover has just sent it
        try:
            send(recipient, letter or Message.from_stored(unsent.content))
        except MailServerDown:
            raise
        except Refused as failure:
            log.warning("%s The message is passed on.", failure)
            given_up = str(failure)
        except Exception as failure:  # one message that cannot be sent must not stop the others
            if not isinstance(failure, Deferred):  # and its text may hold a channel's URL
                failure = Deferred(f"Sending to {recipient} met a {type(failure).__name__}.")
            if now - self._back_off(recipient, failure, now).since < PASS_ON_AFTER_S:
                return
            log.warning("%s After a week of this, the message is passed on.", failure)
            given_up = str(failure)
        else:
            if self._outages.pop(recipient, None):
                log.info("Messages reach %s again.", recipient)
        if is_email(recipient) and self._outages.pop(_MAIL_SERVER, None) is not None:
            log.info("The mail server works again.")
        with outbox.courier_turn(self._database) as connection:
            if given_up and letter:  # its pictures are for nobody else, so only the news goes on
                outbox.write_notices(connection, [letter.undelivered(given_up, now)])
            (outbox.pass_on if given_up else outbox.remove_message)(connection, unsent.id)

    def _with_files(self, letter: Letter, message_id: int) -> Letter:
        with self._database.read() as connection:
            return replace(letter, files=tuple(mailings.attachments_of(connection, message_id)))

    def _back_off(self, key: str, failure: NotSent, now: Instant) -> _Outage:
        if key not in self._outages:
            log.warning("%s Messages are kept, and tried again.", failure)
        outage = self._outages.setdefault(key, _Outage(since=now))
        outage.retry_at = now + outage.wait_s
        outage.wait_s = min(outage.wait_s * 2, LONGEST_RETRY_S)
        return outage


def _route(recipient: str) -> str:
    return _MAIL_SERVER if is_email(recipient) else recipient
