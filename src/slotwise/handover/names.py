"""Makes valid, unique names for imported work. Tableau's may hold anything, and may repeat."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import count

from slotwise.config.fields.values import MAX_NAME_CHARS

_ROOM_FOR_A_NUMBER = 10
_MAX_LISTED = 10


def printable_line(text: str) -> str:
    """One line, with nothing that could steer a terminal or end a comment."""
    return " ".join("".join(it if it.isprintable() else " " for it in text).split())


def listed(names: Sequence[str]) -> str:
    more = f"; and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return "; ".join(names[:_MAX_LISTED]) + more


class NameAllocator:
    """Hands out names that differ in more than case, so that people do not confuse them."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {name.casefold() for name in taken}
        self._numbers: dict[str, count[int]] = {}

    def take(self, *choices: str) -> str:
        """The first choice that is free, or else the last with a number."""
        cleaned = [cleaned_name(choice) for choice in choices]
        name = next((each for each in cleaned if each.casefold() not in self._taken), cleaned[-1])
        while name.casefold() in self._taken:
            name = f"{cleaned[-1]} ({next(self._numbers.setdefault(cleaned[-1], count(2)))})"
        self._taken.add(name.casefold())
        return name


def cleaned_name(text: str) -> str:
    name = unicodedata.normalize("NFC", printable_line(re.sub(r"[/*?]", "-", text)))
    name = name[: MAX_NAME_CHARS - _ROOM_FOR_A_NUMBER].strip()
    return name if name.strip(".") else "unnamed"
