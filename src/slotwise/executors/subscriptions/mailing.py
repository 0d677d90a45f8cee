"""Renders a subscription for each recipient in turn, and queues the mail."""

import threading
import time

from slotwise.config.environments import render_credentials
from slotwise.config.wording import in_form
from slotwise.config.work import SubscriptionWork
from slotwise.core.model.clock import MINUTE
from slotwise.executors.protocol import Attempt
from slotwise.executors.subscriptions.exports import ExportSource, export, find_source
from slotwise.executors.subscriptions.recipients import Recipient, RecipientResolver
from slotwise.executors.subscriptions.sessions import (
    CannotSignIn,
    MailingStopped,
    RenderSessions,
    StillThrottled,
)
from slotwise.messages.message import one_line
from slotwise.messages.subscription_mail import SubscriptionMail
from slotwise.messages.subscription_outbox import OutstandingMail, SubscriptionOutbox
from slotwise.store.notifications.mailings import Attachment
from slotwise.tableau.auth import ImpersonatedUser
from slotwise.tableau.errors import BadReply, TableauError, TableauRefused, TableauUnreachable

GIVE_UP_AFTER = 5  # recipients in a row for whom Tableau was down or refused the sign-in
# A run holds a slot while it waits, so it fails if none of its mail has gone for this long.
MAX_WAIT_S = 15 * MINUTE
WAIT_WHEN_STUCK_S = 5.0
POLL_EVERY_S = 0.25
_MAX_NAMED = 5
_CAUSE_CHARS = 600


class Mailing:
    """One attempt at a subscription. It skips recipients that an earlier attempt has mailed."""

    def __init__(
        self, attempt: Attempt, sessions: RenderSessions, subscription_outbox: SubscriptionOutbox
    ) -> None:
        self.stop = threading.Event()
        self._attempt = attempt
        self._sessions = sessions
        self._subscription_outbox = subscription_outbox
        self._subscription = SubscriptionWork.model_validate(attempt.work).subscription
        self._lines: dict[str, str] = {}  # what became of each recipient
        self._failed: list[str] = []
        self._mailed: set[str] = set()
        self._keys: dict[str, str] = {}  # of those mailed, by their name in the task
        self._waiting: list[str] = []
        self._shared_files: tuple[Attachment, ...] = ()  # rendered once, as the service account

    def run(self) -> str | None:
        """Send the subscription. Returns why some recipients got nothing, or None.

        Raises for a failure that affects all the remaining recipients.
        """
        self._mailed = self._subscription_outbox.begin(self._attempt.run_id, self._attempt.id)
        try:
            self._mail_all(*self._look_up())
        finally:
            self._shared_files = ()
        self._record_undelivered(self._await_mail_server())
        return self._failure_summary()

    @property
    def reaches_someone(self) -> bool:
        """Whether any recipient's mail has gone, or is kept to go."""
        return len(self._lines) > len(self._failed)

    def output_text(self) -> str:
        """A line for each recipient. Another thread may ask for it at any time."""
        names = self._subscription.to
        return "".join(f"{name}: {self._lines.get(name, 'not reached.')}\n" for name in names)

    def _mail_all(self, source: ExportSource, resolver: RecipientResolver) -> None:
        blocked = 0
        for name in self._subscription.to:
            if self.stop.is_set():
                raise MailingStopped
            try:
                recipient = resolver.recipient(name)
                self._lines[name] = self._mail(name, recipient, source)
                self._keys[name] = recipient.key
                blocked = 0
            except TableauError as error:
                self._fail(name, str(error))
                blocked += _is_blocking(error)
                if blocked == GIVE_UP_AFTER or isinstance(error, StillThrottled):
                    return

    def _look_up(self) -> tuple[ExportSource, RecipientResolver]:
        site, personal = self._attempt.site, self._subscription.is_personal
        if found := render_credentials.render_problem(self._sessions.spec, site, personal=personal):
            raise TableauRefused(f"Nothing was rendered: {found.cause}. {in_form(found.hint)}")
        with self._sessions.open(site, self.stop) as client:
            source = find_source(client, self._subscription, self._attempt.content_id)
            resolver = RecipientResolver(client, self._subscription)
            if not personal:
                self._shared_files = export(client, source, self._subscription)
            return source, resolver

    def _mail(self, name: str, recipient: Recipient, source: ExportSource) -> str:
        if recipient.key in self._mailed:
            return "mail was queued earlier."
        attempt, subscription = self._attempt, self._subscription
        files = self._shared_files or self._render_as(recipient.person, source)
        subscription_mail = SubscriptionMail(
            at=time.time(),
            subject=subscription.subject or one_line(source.name, 200),
            text=subscription.message,
            link=source.link,
            task=attempt.name,
            run_id=attempt.run_id,
            recipient=name,
            files=files,
        )
        if self.stop.is_set():
            raise MailingStopped
        self._subscription_outbox.post(
            attempt.id, recipient.key, recipient.address, subscription_mail
        )
        self._mailed.add(recipient.key)
        whom = "them" if subscription.is_personal else "the service account"
        return f"mail queued with {', '.join(file.name for file in files)}, rendered as {whom}."

    def _render_as(
        self, person: ImpersonatedUser | None, source: ExportSource
    ) -> tuple[Attachment, ...]:
        assert person is not None
        with self._sessions.open(self._attempt.site, self.stop, person) as client:
            return export(client, source, self._subscription)

    def _await_mail_server(self) -> OutstandingMail:
        left, moved_at_s = None, 0.0
        while True:
            outstanding = self._subscription_outbox.outstanding(
                self._attempt.run_id, self._attempt.id
            )
            if outstanding.waiting != left:
                left, moved_at_s = outstanding.waiting, time.monotonic()
            max_wait_s = WAIT_WHEN_STUCK_S if outstanding.are_stuck else MAX_WAIT_S
            if not left or time.monotonic() - moved_at_s >= max_wait_s:
                return outstanding
            if self.stop.wait(POLL_EVERY_S):
                raise MailingStopped

    def _record_undelivered(self, outstanding: OutstandingMail) -> None:
        for name, key in self._keys.items():
            if key in outstanding.refusals:
                self._fail(name, outstanding.refusals[key])
            elif key in outstanding.waiting:
                self._lines[name] += " The mail server has not taken it yet."
                self._waiting.append(name)

    def _fail(self, name: str, cause: str) -> None:
        self._lines[name] = f"not sent. {one_line(cause, _CAUSE_CHARS)}"
        self._failed.append(name)

    def _failure_summary(self) -> str | None:
        sentences = [self._describe_failed()] if self._failed else []
        if self._waiting:
            sentences.append(
                f"The mail server has not taken the mail for {len(self._waiting)} of "
                f"{len(self._subscription.to)} recipients. That mail is kept, and goes as soon as "
                "the server takes it. A retry does not send it twice."
            )
        return " ".join(sentences) or None

    def _describe_failed(self) -> str:
        total, mailed = len(self._subscription.to), len(self._lines) - len(self._failed)
        sentences = [f"No mail was sent to {total - mailed} of {total} recipients."]
        sentences += [f"{name}: {self._lines[name]}" for name in self._failed[:_MAX_NAMED]]
        if (more := total - mailed - len(self._failed[:_MAX_NAMED])) > 0:
            sentences.append(f"The output lists {more} more.")
        return " ".join([*sentences, "A retry mails only those who got nothing."])


def _is_blocking(error: TableauError) -> bool:
    """Whether repeating this failure would take hours, or have Tableau lock an account."""
    is_down = isinstance(error, TableauUnreachable) and not isinstance(error, BadReply)
    return is_down or isinstance(error, CannotSignIn)
