"""A message, and its forms: plain text, HTML and chat."""

import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from email.message import EmailMessage
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from pydantic import TypeAdapter

from slotwise.core.model.clock import Instant
from slotwise.core.model.terminal import without_escapes

CHAT_ENTRIES = 5
CHAT_LINE_CHARS = 200

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_BREAK = "\u200b"  # a zero-width space
# These keep chat services from reading users' text as markup, a mention or a link.
_INERT = str.maketrans({"`": "ˋ", "@": f"@{_BREAK}", "<": f"<{_BREAK}", "]": f"]{_BREAK}"})
_BREAK_AFTER = re.compile(r":(?=//)|\bwww(?=\.)|\\$", re.IGNORECASE)
_INERT_IN_CARDS = str.maketrans({"*": "\u2217", "~": "\u223c", "{": "{" + _BREAK})
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")  # inside a word, an underscore is plain


@dataclass(frozen=True, slots=True)
class MessageEntry:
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
    entries: tuple[MessageEntry, ...] = ()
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
        return self._as_post(_code_span, self.link and _plain_link(self.link))

    def as_teams_card(self) -> str:
        """Text for a Teams card, which has no code spans, finds no links, and joins lines."""
        link = self.link and f"[Open in Slotwise]({_plain_link(self.link)})"
        return self._as_post(_card_span, link).replace("\n", "\n\n")

    def _as_post(self, code: Callable[[str], str], link: str | None) -> str:
        entries = self.entries[:CHAT_ENTRIES]
        unlisted = self.unlisted + len(self.entries) - len(entries)
        template = TEMPLATES.get_template("chat.txt")
        return template.render(
            message=self, entries=entries, unlisted=unlisted, code=code, link=link
        )


def one_line(text: str, most_chars: int) -> str:
    """Shorten users' text to one line that is safe in a header, a log or a terminal."""
    line = _UNPRINTABLE.sub("\ufffd", " ".join(without_escapes(text).split()))
    if len(line) <= most_chars:
        return line
    half = (most_chars - 3) // 2  # the cause of an error is as often at its end
    return f"{line[:half]} … {line[-half:]}"


def _code_span(text: str) -> str:
    """Put users' text in a code span, and break up the mentions and links that still work there."""
    inert = _BREAK_AFTER.sub(rf"\g<0>{_BREAK}", text.translate(_INERT))
    return f"`{inert}`"


def _card_span(text: str) -> str:
    return _code_span(_EMPHASIS.sub("\u02cd", text.translate(_INERT_IN_CARDS)))


def _plain_link(link: str) -> str:
    """Escape what chat would take for emphasis in a link's query, which may hold a site's name."""
    page, mark, query = link.partition("?")
    return page + mark + _EMPHASIS.sub("%5F", query).replace("~", "%7E")


_MESSAGE = TypeAdapter(Message)
TEMPLATES = Environment(
    loader=PackageLoader("slotwise.messages"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters["short"] = lambda text, lines=1: one_line(text, lines * CHAT_LINE_CHARS)
