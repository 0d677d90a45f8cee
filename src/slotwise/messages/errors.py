"""Why a message was not sent. The text gives the cause and the mend, and never a secret."""

from typing import Protocol


class NotSent(Exception):
    pass


class MailServerDown(NotSent):
    """No mail can be sent just now, whoever it is for."""


class ConnectionEnded(NotSent):
    """It was not tried, since an earlier mail has used up the connection."""


class Deferred(NotSent):
    """This address or channel may take it later."""


class SenderRefused(Deferred):
    """The mail server objects to the sender, though perhaps only for this address."""


class UnclearRefusal(NotSent):
    """The mail server refused it, and did not make clear whether it would take any other."""


class Unconfirmed(NotSent):
    """The mail server got all of it, and never said whether it took it."""


class MessageRefused(NotSent):
    """This address will never take it."""


class Confirmation(Protocol):
    """The mail server's answer to a mail that it has got, on a connection kept open for it."""

    def has_come(self) -> bool: ...

    def read(self) -> None:
        """Raises `NotSent` unless the mail was taken. Closes the connection."""

    def close(self) -> None: ...


class SlowToConfirm(NotSent):
    """Whoever catches this must read or close the confirmation."""

    def __init__(self, confirmation: Confirmation) -> None:
        super().__init__("The mail server has not confirmed the mail yet.")
        self.confirmation = confirmation
