"""Works out what a mail server's rejection blames: the sender, the recipient or the mail.

Servers refuse a sender with the codes that they use for an unknown recipient, and at any step. So
a mail is given up only if the reply clearly blames its recipient or its size or form.
"""

import re
from enum import Enum, auto


class RejectionCause(Enum):
    SENDER = auto()
    RECIPIENT = auto()
    SIZE = auto()
    FORM = auto()
    TEMPORARY = auto()
    UNCLEAR = auto()


_SIGN_IN_FIRST, _TOO_BIG = 530, 552
_MAX_CHARS = 1000

# Enhanced status codes (RFC 3463), without their first digit. 1.90 is Exchange's daily limit,
# and 4.5 is Gmail's.
_STATUS = re.compile(r"\s*#?[45]\.(\d+\.\d+)\b")
_OF_SENDERS = {"1.7", "1.8", "1.90", "4.5"}
_OF_RECIPIENTS = {"1.1", "1.2", "1.3", "1.4", "1.6", "1.10", "2.1"}
_OF_SIZES = {"2.3", "3.4"}

_ADDRESSES_AND_LINKS = re.compile(r"[^\s<>:]*@[^\s<>:]*|https?://\S+")
_NAMES_SENDER = re.compile(
    r"\bsender\b|\bfrom address\b|\bmail from\b|sendas|storedrv.*(quota|spam)"
)
_HINTS_AT_SENDER = re.compile(
    r"authenticat|client host|\bhelo\b|\brate\b|\bdaily\b|\bhourly\b|\bper (day|hour|minute)\b"
    r"|\b(sending|submission|relay) (limit|quota)"
)
_MAY_MEAN_SENDER = re.compile(r"\b(your|this) account\b|\bsending\b|\boutgoing\b|\brelay")
_HINTS_AT_RECIPIENT = re.compile(
    r"(unknown|invalid|no such|bad) (local )?(user|recipient|address|mailbox)|unroute?able"
    r"|(user|recipient|address|mailbox|account).*"
    r"(unknown|not found|not exist|unavailable|disabled|is full)"
)


def classify_rejection(code: int, reply: str, *, answers_recipient: bool) -> RejectionCause:
    """What a reply blames. `answers_recipient` says that it is the reply to RCPT."""
    words = _ADDRESSES_AND_LINKS.sub("", reply[:_MAX_CHARS].lower())
    status = found[1] if (found := _STATUS.match(reply)) else ""
    is_final = code >= 500
    if code == _SIGN_IN_FIRST or status in _OF_SENDERS or _NAMES_SENDER.search(words):
        return RejectionCause.SENDER
    if is_final and status in _OF_RECIPIENTS:
        return RejectionCause.RECIPIENT
    if _HINTS_AT_SENDER.search(words):
        return RejectionCause.SENDER
    if not is_final:
        return RejectionCause.TEMPORARY
    if status not in _OF_SIZES and _MAY_MEAN_SENDER.search(words):
        return RejectionCause.UNCLEAR
    if code == _TOO_BIG or status in _OF_SIZES:
        return RejectionCause.SIZE
    if status.startswith("6."):
        return RejectionCause.FORM
    # Exchange answers 5.4.1 for an address that is not in its directory.
    if answers_recipient and (status in ("1.0", "2.2", "4.1") or _HINTS_AT_RECIPIENT.search(words)):
        return RejectionCause.RECIPIENT
    return RejectionCause.UNCLEAR
