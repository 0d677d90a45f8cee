"""Sends a test message directly, without the outbox, so that the user learns the outcome."""

import time

from slotwise.config.keys import Documents
from slotwise.config.settings.notifications import Notifications, is_email, notifications_of
from slotwise.core.model.refusals import Conflict
from slotwise.messages.delivery import open_route
from slotwise.messages.errors import MailServerDown, NotSent, SlowToConfirm
from slotwise.messages.message import Message


def send_test_message(documents: Documents, address: str | None = None) -> str:
    """Send to an e-mail address or a channel, by default to each admin. Returns what was done."""
    settings = notifications_of(documents)
    addresses = settings.admins if address is None else [_checked(settings, address.strip())]
    if not addresses:
        raise Conflict(
            "There are no admins to send to. Give an address, or add notifications.admins."
        )
    sent, failures, mail_is_down = [], [], False
    for recipient in addresses:
        if mail_is_down and is_email(recipient):
            continue
        try:
            _send(settings, recipient)
            sent.append(recipient)
        except NotSent as failure:
            failures.append(str(failure))
            mail_is_down |= isinstance(failure, MailServerDown)
    done = [f"Sent a test message to {', '.join(sent)}."] if sent else []
    if failures:
        raise Conflict(" ".join(failures + done))
    return done[0]


def _send(settings: Notifications, recipient: str) -> None:
    try:
        with open_route(settings, recipient) as send:
            send(recipient, _test_message(settings.url))
    except SlowToConfirm as slow:
        slow.confirmation.read()


def _checked(settings: Notifications, address: str) -> str:
    if address.isprintable() and (is_email(address) or address in settings.channels):
        return address
    # Never echoed: it may be a webhook's URL.
    known = ", ".join(settings.channels) or "there are none"
    raise Conflict(
        f"That is neither an e-mail address nor a channel under notifications.channels ({known})."
    )


def _test_message(url: str | None) -> Message:
    lead = "This is a test. Messages from Slotwise reach you here."
    return Message(time.time(), subject="Test message", heading="Test message", lead=lead, link=url)
