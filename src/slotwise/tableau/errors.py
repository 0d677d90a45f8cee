"""The ways in which a call to Tableau can fail.

The four direct subclasses of `TableauError` say whether the call may have taken effect, and
whether it is worth repeating. The others name particular causes.
"""


class TableauError(Exception):
    """A call failed. The message is shown to users, so it names the cause and holds no secret."""


class TableauUnreachable(TableauError):
    """The call did not get through, and certainly did nothing."""


class TableauRefused(TableauError):
    """What was asked is not possible or not allowed, and the call certainly did nothing."""


class TableauUnanswered(TableauError):
    """The call may or may not have taken effect."""


class TableauThrottled(TableauError):
    """The call did nothing, and Tableau wants no more calls from the site for `wait_s`."""

    def __init__(self, message: str, wait_s: float) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Rejected(TableauRefused):
    """Tableau answered with an error code. Its text is localised, so match only the code."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code
        self.status = code // 1000


class OutOfScope(Rejected):
    """A connected app's scopes do not cover the call, even after signing in again."""


class NoSuchContent(TableauRefused):
    """A path or id matches no content, or more than one item."""


class BadReply(TableauUnreachable):
    """A read got a reply that cannot be used. Other reads may still work."""


class NoReply(TableauUnreachable):
    """A read or a connection timed out."""


class CredentialsRefused(TableauUnreachable):
    """The credentials were refused on every site that they were tried on."""
