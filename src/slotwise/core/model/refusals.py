"""Why something that a user asked for was not done. The message is for that user.

The names of these classes are stored in the inbox's replies, so they must not change.
"""


class Refusal(Exception):
    pass


class NotFound(Refusal):
    """There is no such thing, or none that the caller may know of."""


class Conflict(Refusal):
    """It cannot be done in the present state."""


class Outdated(Conflict):
    """The definitions changed after this edit was checked against them."""


class Unavailable(Refusal):
    """It can be done later: Slotwise is switched off, or has no leader."""
