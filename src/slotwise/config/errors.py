"""Errors in a set-up, with hints that help its author to fix them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self, TypeAlias

KeyPath: TypeAlias = tuple[str | int, ...]
"""Keys and list positions, from the outside in."""

MAX_PROBLEMS = 20
_MAX_SHOWN_CHARS = 80
_MAX_COMPARED_NAMES = 5000
_MAX_LISTED_NAMES = 40
# These look like typos of `http` and `fifo`, but mean something else.
_NEVER_TYPOS = frozenset({"https", "filo"})


@dataclass(frozen=True, slots=True)
class Problem:
    """One error in a set-up: where it is, what is wrong, and how to fix it."""

    path: KeyPath
    line: int | None
    cause: str
    hint: str = ""
    file: str = ""
    missing: tuple[str, str] | None = None  # the key of what it refers to, if that is the cause
    cycle: tuple[tuple[str, str], ...] = ()  # the keys of the work on it, if that is the cause

    @property
    def field(self) -> str:
        """The path as text, such as `steps[2].task`."""
        parts = (
            f"[{part}]" if isinstance(part, int) else f".{shorten(part)}" for part in self.path
        )
        return "".join(parts).removeprefix(".")

    @property
    def message(self) -> str:
        return f"{self.cause}. {self.hint}".rstrip()

    def under(self, prefix: KeyPath) -> Self:
        return replace(self, path=(*prefix, *self.path))

    def __str__(self) -> str:
        place = [self.file, f"line {self.line}" if self.line else "", self.field]
        return ": ".join([*filter(None, place), self.message])


class ConfigError(ValueError):
    """The problems that make a set-up invalid.

    It consumes only as many as it shows, so a generator that searches for them stops early.
    """

    def __init__(self, problems: Iterable[Problem]) -> None:
        found = list(islice(problems, MAX_PROBLEMS + 1))
        super().__init__(found)
        self.problems = sorted(found[:MAX_PROBLEMS], key=lambda it: (it.file, it.line or 0))
        self.has_more = len(found) > MAX_PROBLEMS

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems]
        if self.has_more:
            more = f"There are more problems than these {MAX_PROBLEMS}."
            file = self.problems[0].file
            lines.append(f"{file}: {more}" if file and file == self.problems[-1].file else more)
        return "\n".join(lines)


def config_error(
    cause: str, hint: str = "", *, at: KeyPath = (), line: int | None = None
) -> ConfigError:
    """Make an error with one problem. In a validator, `at` is relative to the validated value."""
    return ConfigError([Problem(at, line, cause, hint)])


def raise_any(problems: Iterable[Problem]) -> None:
    error = ConfigError(problems)
    if error.problems:
        raise error


def printable(text: str) -> str:
    """Escape the characters of a user's text that are not safe to print in a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str) -> str:
    return printable(text if len(text) <= _MAX_SHOWN_CHARS else text[:_MAX_SHOWN_CHARS] + "…")


def quoted(text: str) -> str:
    return f'"{shorten(text)}"'


def suggestion(typed: str, known: Iterable[str], otherwise: str = "") -> str:
    """A hint that names the known name that was probably meant.

    If there is none, the hint is `otherwise`, or else the list of known names if it is short.
    """
    names = {name.casefold(): name for name in islice(known, _MAX_COMPARED_NAMES)}
    typed = typed[:_MAX_SHOWN_CHARS].casefold()
    for close in difflib.get_close_matches(typed, names, 5, 0.7):
        if _is_typo(_words(typed), _words(close)):
            return f"Did you mean {quoted(names[close])}?"
    if otherwise or not 0 < len(names) <= _MAX_LISTED_NAMES:
        return otherwise
    return f"Use one of: {', '.join(map(shorten, names.values()))}."


def _words(name: str) -> list[str]:
    bare = "".join(
        it for it in unicodedata.normalize("NFKD", name) if not unicodedata.combining(it)
    )
    return re.findall(r"\d+|[^\W\d_]+", bare)


def _is_typo(typed: list[str], known: list[str]) -> bool:
    """A different word, prefix or number is not a typo: `no_proxy`, `biweekly`, `prod-2`."""
    if "".join(typed) == "".join(known):
        return True
    return len(typed) == len(known) and all(map(_is_same_word, typed, known))


def _is_same_word(typed: str, known: str) -> bool:
    if typed == known:
        return True
    if typed.isdigit() or typed[0] != known[0] or typed in _NEVER_TYPOS:
        return False
    return difflib.SequenceMatcher(None, typed, known).ratio() >= 0.75
