"""One attempt at a subscription: each recipient in turn, from wherever an earlier one stopped."""

import threading
import time

from slotwise.config import rendering
from slotwise.config.work import SubscriptionWork
from slotwise.executors.protocol import Attempt, ExecutorError, Refused, Unreachable
from slotwise.executors.subscriptions.exports import Subject, export, find_subject
from slotwise.executors.subscriptions.recipients import Directory, Recipient
from slotwise.executors.subscriptions.sessions import (
    CannotSignIn,
    Sessions,
    StillThrottled,
    Stopped,
)
from slotwise.executors.tableau.errors import BadReply
from slotwise.executors.tableau.signing import Person
from slotwise.messages.letter import Letter
from slotwise.messages.mailroom import Mailroom
from slotwise.messages.message import one_line
from slotwise.store.mailings import Attachment

GIVE_UP_AFTER = 5  # recipients in a row who could not even be asked for
_MOST_NAMED = 5
_CAUSE_CHARS = 600


class Mailing:
    def __init__(self, attempt: Attempt, sessions: Sessions, mailroom: Mailroom) -> None:
        self.stop = threading.Event()
        self._attempt = attempt
        self._sessions = sessions
        self._mailroom = mailroom
        self._subscription = SubscriptionWork.model_validate(attempt.work).subscription
        self._lines: dict[str, str] = {}  # what became of each recipient
        self._failed: list[str] = []
        self._served: set[str] = set()
        self._common: tuple[Attachment, ...] = ()  # the service account's, for everyone

    def carry_out(self) -> str | None:
        """Why some got nothing, or None. Raises for a cause that holds for all who remain."""
        self._served = self._mailroom.begin(self._attempt.run_id, self._attempt.id)
        try:
            self._serve_all(*self._look_up())
        finally:
            self._common = ()
        return self._trouble()

    def account(self) -> str:
        """A line for each recipient. Another thread may ask for it at any time."""
        names = self._subscription.to
        return "".join(f"{name}: {self._lines.get(name, 'not reached.')}\n" for name in names)

    def _serve_all(self, subject: Subject, directory: Directory) -> None:
        shut_out = 0
        for name in self._subscription.to:
            if self.stop.is_set():
                raise Stopped
            try:
                self._lines[name] = self._serve(name, directory.recipient(name), subject)
                shut_out = 0
            except ExecutorError as error:
                self._lines[name] = f"not sent. {one_line(str(error), _CAUSE_CHARS)}"
                self._failed.append(name)
                shut_out += _is_shut_out(error)
                if shut_out == GIVE_UP_AFTER or isinstance(error, StillThrottled):
                    return

    def _look_up(self) -> tuple[Subject, Directory]:
        site, personal = self._attempt.site, self._subscription.is_personal
        if found := rendering.obstacle(self._sessions.spec, site, personal=personal):
            raise Refused(f"Nothing was rendered: {found.cause}. {found.mend}")
        with self._sessions.open(site, self.stop) as there:
            subject = find_subject(there, self._subscription)
            directory = Directory(there, self._subscription)
            if not personal:
                self._common = export(there, subject, self._subscription)
            return subject, directory

    def _serve(self, name: str, recipient: Recipient, subject: Subject) -> str:
        if recipient.key in self._served:
            return "mail was queued earlier."
        attempt, subscription = self._attempt, self._subscription
        files = self._common or self._render_as(recipient.person, subject)
        letter = Letter(
            at=time.time(),
            subject=subscription.subject or one_line(subject.name, 200),
            text=subscription.message,
            link=subject.link,
            task=attempt.name,
            run_id=attempt.run_id,
            recipient=name,
            files=files,
        )
        if self.stop.is_set():
            raise Stopped
        self._mailroom.post(attempt.id, recipient.key, recipient.address, letter)
        self._served.add(recipient.key)
        whom = "them" if subscription.is_personal else "the service account"
        return f"mail queued with {', '.join(file.name for file in files)}, rendered as {whom}."

    def _render_as(self, person: Person | None, subject: Subject) -> tuple[Attachment, ...]:
        assert person is not None
        with self._sessions.open(self._attempt.site, self.stop, person) as there:
            return export(there, subject, self._subscription)

    def _trouble(self) -> str | None:
        if not self._failed:
            return None
        total, mailed = len(self._subscription.to), len(self._lines) - len(self._failed)
        told = [f"Mail was queued for {mailed} of {total} recipients."]
        told += [f"{name}: {self._lines[name]}" for name in self._failed[:_MOST_NAMED]]
        if (more := total - mailed - len(self._failed[:_MOST_NAMED])) > 0:
            told.append(f"The output lists {more} more.")
        return " ".join([*told, "A retry mails only those who got nothing."])


def _is_shut_out(error: ExecutorError) -> bool:
    """Going on would take hours, or have Tableau lock an account."""
    is_down = isinstance(error, Unreachable) and not isinstance(error, BadReply)
    return is_down or isinstance(error, CannotSignIn)
