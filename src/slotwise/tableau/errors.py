"""The failures that this package tells apart, each a case of one in the protocol."""

from slotwise.executors.protocol import Refused, Unreachable


class Rejected(Refused):
    """Tableau's own error. Its text is localised, so only the code is ever matched."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code
        self.status = code // 1000


class OutOfScope(Rejected):
    """A connected app's fresh session does not cover the call."""


class BadReply(Unreachable):
    """A read was answered, but with nothing of use. Other reads may still work."""


class NoReply(Unreachable):
    """A read, or a connection, was waited for until the time was up."""


class NoSuchContent(Refused):
    """A path or id names no content, or more than one."""
