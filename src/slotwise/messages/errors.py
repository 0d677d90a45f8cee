"""Why a message was not sent. The text gives the cause and the fix, and never a secret."""

from typing import Protocol


class NotSent(Exception):
    pass


class MailServerDown(NotSent):
    """No mail can be sent just now, whoever it is for."""


class ConnectionEnded(NotSent):
    """The mail was not tried, since an earlier one closed the connection or still holds it."""


class Deferred(NotSent):
    """This address or channel may take the message later."""


class SenderRefused(Deferred):
    """The mail server objects to the sender, though perhaps only for this address."""


class UnclearRefusal(NotSent):
    """The mail server refused the mail, and did not make clear whether it would take any other."""


class Unconfirmed(NotSent):
    """The mail server got the whole mail, and never said whether it took it."""


class MessageRefused(NotSent):
    """This address will never take the message."""


class Confirmation(Protocol):
    """The mail server's answer to a mail that it has got, on a connection kept open for it."""

    def has_come(self) -> bool: ...

    def read(self) -> None:
        """Raises `NotSent` unless the mail was taken. Closes the connection."""

    def close(self) -> None: ...


class SlowToConfirm(NotSent):
    """The server has not answered yet. Whoever catches this must read or close `confirmation`."""

    def __init__(self, confirmation: Confirmation) -> None:
        super().__init__("The mail server has not confirmed the mail yet.")
        self.confirmation = confirmation
