"""Tracks failures to send, and decides when each message is tried again or given up.

A failure holds back as little as it can: all mail only if the server cannot be used at all, one
recipient's messages if they are put off, and otherwise the one message.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from slotwise.config.settings.notifications import is_email
from slotwise.core.model.clock import DAY, HOUR, MINUTE, NEVER, Instant
from slotwise.messages.errors import (
    MailServerDown,
    NotSent,
    SenderRefused,
    UnclearRefusal,
    Unconfirmed,
)
from slotwise.messages.routing import route_of
from slotwise.store.notifications.outbox import MAIL_SERVER, QueuedMessage

FIRST_RETRY_S = 5.0
LONGEST_RETRY_S = 5 * MINUTE
FIRST_REPEAT_S = MINUTE  # of a mail that may have arrived
LONGEST_REPEAT_S = DAY
STUCK_AFTER_S = 2 * MINUTE
ESCALATE_AFTER_S = 7 * DAY
ESCALATE_UNCLEAR_AFTER_S = HOUR
SLOW_DOWN_AFTER_ADDRESSES = 5

_Message = TypeVar("_Message", bound=QueuedMessage)


@dataclass(slots=True)
class FailureStreak:
    """The failures in a row of one route, address or message."""

    failure: NotSent
    recipient: str
    since: Instant
    failed_at: Instant
    mails_taken_before: int
    wait_s: float = 0.0
    tries: int = 0
    had_lasted_s: float = 0.0  # up to the try before the last, to leave out a jump of the clock

    @property
    def retry_at(self) -> Instant:
        return self.failed_at + self.wait_s

    @property
    def is_stuck(self) -> bool:
        return self.failed_at - self.since >= STUCK_AFTER_S


class Backoff:
    """The present failure streaks. It needs no lock: a route's thread touches only its own."""

    def __init__(self) -> None:
        self._streaks: dict[str | int, FailureStreak] = {}  # by route, address or message id
        self._mails_taken = 0
        self._failing_addresses: set[str] = set()  # since the last mail was taken
        self._mail_failed_at: Instant = -NEVER

    def begin_round(self, waiting: Collection[QueuedMessage], now: Instant) -> None:
        """Forget messages that are gone, and follow a clock that was set back."""
        ids = {message.id for message in waiting}
        self._streaks = {
            key: it for key, it in self._streaks.items() if isinstance(key, str) or key in ids
        }
        for streak in self._streaks.values():
            streak.since, streak.failed_at = min(streak.since, now), min(streak.failed_at, now)
        self._mail_failed_at = min(self._mail_failed_at, now)

    def failed_alone(self, message: QueuedMessage) -> bool:
        """Whether only this message failed, so that its recipient's later ones go ahead of it."""
        return message.id in self._streaks

    def any_failed_alone(self, recipient: str) -> bool:
        others = self._streaks.copy().items()
        return any(isinstance(key, int) and it.recipient == recipient for key, it in others)

    def opens_at(self, recipient: str) -> Instant:
        """When this recipient and their route may next be tried."""
        streaks = (self._streaks.get(key) for key in (recipient, route_of(recipient)))
        return max((streak.retry_at for streak in streaks if streak), default=-NEVER)

    def ready_at(self, message: QueuedMessage) -> Instant:
        """When the waits of the message, its recipient and their route are all over."""
        own = self._streaks.get(message.id)
        return max(self.opens_at(message.recipient), own.retry_at if own else -NEVER)

    def next_try_at(self, message: QueuedMessage) -> Instant:
        at, recipient = self.ready_at(message), message.recipient
        is_retry = is_email(recipient) and (
            message.id in self._streaks or recipient in self._streaks
        )
        # A server that refuses everyone is not asked again for each of a thousand addresses.
        if is_retry and len(self._failing_addresses) >= SLOW_DOWN_AFTER_ADDRESSES:
            at = max(at, self._mail_failed_at + FIRST_RETRY_S)
        return at

    def to_try(self, messages: Sequence[_Message], now: Instant) -> list[_Message]:
        """Which of one recipient's messages to send now.

        One that had an unclear refusal is tried before any later one, even if it is not due.
        """
        due = {message.id for message in messages if self.next_try_at(message) <= now}
        last = max(due, default=0)
        return [
            it
            for it in messages
            if it.id in due or (it.id < last and self._had_unclear_refusal(it))
        ]

    def record_failure(
        self, message: QueuedMessage, failure: NotSent, now: Instant
    ) -> FailureStreak:
        recipient = message.recipient
        key: str | int = (
            message.id if isinstance(failure, UnclearRefusal | Unconfirmed) else recipient
        )
        if isinstance(failure, MailServerDown):
            key = MAIL_SERVER
        elif is_email(recipient):
            self._streaks.pop(MAIL_SERVER, None)
            self._failing_addresses.add(recipient)
            self._mail_failed_at = now
        streak = self._streaks.setdefault(
            key, FailureStreak(failure, recipient, now, now, self._mails_taken)
        )
        streak.had_lasted_s = streak.failed_at - streak.since
        streak.failure, streak.failed_at = failure, now
        streak.tries += 1
        if isinstance(failure, Unconfirmed):
            streak.wait_s = min(max(4 * streak.wait_s, FIRST_REPEAT_S), LONGEST_REPEAT_S)
        else:
            streak.wait_s = min(max(2 * streak.wait_s, FIRST_RETRY_S), LONGEST_RETRY_S)
        return streak

    def record_success(self, message: QueuedMessage) -> bool:
        """Return whether this success ends a failure streak."""
        if is_email(message.recipient):
            self._retry_refused_now()
            self._mails_taken += 1
            self._failing_addresses.clear()
        keys = (message.id, message.recipient, route_of(message.recipient))
        ended = [self._streaks.pop(key, None) for key in keys]
        return any(ended)

    def should_give_up(self, streak: FailureStreak) -> bool:
        """Whether to give up and tell the next level. Never while the server takes no mail."""
        if self.stuck_route(streak) == MAIL_SERVER:
            return False
        if isinstance(streak.failure, UnclearRefusal):
            return (
                self._other_mail_was_taken(streak)
                and streak.had_lasted_s >= ESCALATE_UNCLEAR_AFTER_S
            )
        return streak.had_lasted_s >= ESCALATE_AFTER_S

    def stuck_route(self, streak: FailureStreak) -> str:
        """What a streak is blamed on: the mail server, one address or a channel."""
        if isinstance(streak.failure, MailServerDown):
            return MAIL_SERVER
        is_general = isinstance(streak.failure, SenderRefused) or len(self._failing_addresses) > 1
        if is_general and not self._other_mail_was_taken(streak):
            return route_of(streak.recipient)
        return streak.recipient

    def _retry_refused_now(self) -> None:
        """The first mail that is taken after a refusal is a sign that the server is fixed."""
        for streak in self._streaks.copy().values():
            is_refused = is_email(streak.recipient) and not isinstance(streak.failure, Unconfirmed)
            if is_refused and not self._other_mail_was_taken(streak):
                streak.wait_s = 0.0

    def _other_mail_was_taken(self, streak: FailureStreak) -> bool:
        return self._mails_taken > streak.mails_taken_before

    def _had_unclear_refusal(self, message: QueuedMessage) -> bool:
        streak = self._streaks.get(message.id)
        return streak is not None and isinstance(streak.failure, UnclearRefusal)
