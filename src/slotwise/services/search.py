"""Matches what someone types into a search box with the names of work."""

import unicodedata
from collections.abc import Iterable

from slotwise.config.work import kind_key_of
from slotwise.core.model.setup import Chain, Kind, Task
from slotwise.services import names

MAX_SEARCH_CHARS = 500


class Search:
    """Words that must all be found, or a pattern with * and ?. Case and accents do not count."""

    def __init__(self, typed: str) -> None:
        folded = _fold(typed).strip()
        self._words = set(folded.split())
        self._pattern = names.matcher(folded) if "*" in folded or "?" in folded else None

    def finds(self, name: str, details: Iterable[str | None] = ()) -> bool:
        """The words may be in the name or the details. A pattern may leave out the name's site."""
        name = _fold(name)
        if self._pattern and (self._pattern(name) or self._pattern(name.partition("/")[2])):
            return True
        text = "\n".join([name, *map(_fold, filter(None, details))])
        return all(word in text for word in self._words)


def content_of(work: Task | Chain) -> str | None:
    """The path or id of the Tableau content that a task works on."""
    if isinstance(work, Chain) or work.kind in (Kind.COMMAND, Kind.SPARK):
        return None
    content = work.work[kind_key_of(work.work)]
    return content if isinstance(content, str) else content.get("view") or content.get("workbook")


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    # `upper` gives the Turkish dotless i the same capital as the dotted one.
    letters = unicodedata.normalize("NFKD", text).upper().casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
