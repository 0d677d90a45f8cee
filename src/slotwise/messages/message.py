"""A message, and its forms: plain text, HTML and chat."""

import re
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from email.message import EmailMessage
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from pydantic import TypeAdapter

from slotwise.core.clock import Instant

CHAT_ENTRIES = 5
CHAT_LINE_CHARS = 200

_TERMINAL_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_BREAK = "\u200b"  # of no width
_INERT = str.maketrans({"`": "ˋ", "@": f"@{_BREAK}", "<": f"<{_BREAK}", "]": f"]{_BREAK}"})


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    when: str
    details: tuple[str, ...]
    link: str | None = None


@dataclass(frozen=True, slots=True)
class NextStep:
    purpose: str
    command: str


@dataclass(frozen=True, slots=True)
class Message:
    at: Instant
    subject: str
    heading: str  # unlike the subject, it holds none of the users' text
    lead: str  # nor does this
    entries: tuple[Entry, ...] = ()
    unlisted: int = 0
    steps: tuple[NextStep, ...] = ()
    link: str | None = None
    instead_of: str | None = None  # an address that could not be reached
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_stored(stored: Mapping[str, Any]) -> "Message":
        return _MESSAGE.validate_python(stored)

    def as_text(self) -> str:
        return TEMPLATES.get_template("mail.txt").render(message=self)

    def as_html(self) -> str:
        return TEMPLATES.get_template("mail.html").render(message=self)

    def write_into(self, mail: EmailMessage) -> None:
        mail.set_content(self.as_text())
        mail.add_alternative(self.as_html(), subtype="html")

    def as_chat(self) -> str:
        entries = self.entries[:CHAT_ENTRIES]
        unlisted = self.unlisted + len(self.entries) - len(entries)
        template = TEMPLATES.get_template("chat.txt")
        return template.render(message=self, entries=entries, unlisted=unlisted)


def one_line(text: str, most_chars: int) -> str:
    """Users' text with nothing left in it that a header, a log or a terminal would act on."""
    line = _UNPRINTABLE.sub("\ufffd", " ".join(_TERMINAL_COLOURS.sub("", text).split()))
    if len(line) <= most_chars:
        return line
    half = (most_chars - 3) // 2  # the cause of an error is as often at its end
    return f"{line[:half]} … {line[-half:]}"


def _code_span(text: str) -> str:
    """Chat services format nothing in a code span, but some still find mentions and links."""
    return f"`{text.translate(_INERT)}`"


_MESSAGE = TypeAdapter(Message)
TEMPLATES = Environment(
    loader=PackageLoader("slotwise.messages"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters["code"] = _code_span
TEMPLATES.filters["short"] = lambda text: one_line(text, CHAT_LINE_CHARS)
