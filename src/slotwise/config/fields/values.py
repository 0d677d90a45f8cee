"""Parsers for text, names and numbers. A file gives scalars as text, and the API as JSON."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from pydantic import BeforeValidator

from slotwise.config.errors import ConfigError, config_error, quoted, suggestion
from slotwise.config.fields.model import as_mapping, missing_space_problem

MAX_NAME_CHARS = 200

# PostgreSQL holds neither NUL nor half a surrogate pair; U+FFFE and U+FFFF are not characters.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff\ufffe\uffff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_WHOLE = re.compile(r"[-+]?[0-9]{1,15}")

T = TypeVar("T")


def text(raw: object) -> str:
    if isinstance(raw, str):
        if _UNSTORABLE.search(raw):
            raise config_error("the text holds NUL or a broken character", "Take it out.")
        return str(raw)
    if isinstance(raw, bool | int | float):
        return str(raw).lower()
    if raw is None:
        raise config_error("the value is missing", 'Write "" for empty text.')
    found = "a list" if isinstance(raw, list | tuple) else "keys and values"
    raise config_error(
        f"expected text, found {found}", "Quote text that holds brackets or a colon."
    )


def line(raw: object) -> str:
    """Read one line of text, which is trimmed and must not be empty."""
    if type(raw) is str and raw.isprintable() and (trimmed := raw.strip()):
        return trimmed  # printable text would pass the slower checks too
    return verbatim(text(raw).strip())


def verbatim(raw: object) -> str:
    """Read a name from another system, keeping its spaces and accents exactly as they are."""
    typed = text(raw).strip("\r\n")  # a block in YAML ends with a line break
    if not typed.strip():
        raise config_error("the value is empty")
    if _CONTROL.search(typed):
        raise config_error("the text holds a line break or a control character", "Take it out.")
    return typed


def is_verbatim(name: str) -> bool:
    """Whether a name can be written in the set-up just as it is."""
    return bool(name.strip()) and not _CONTROL.search(name) and not _UNSTORABLE.search(name)


def label(raw: object) -> str:
    """Read a short line in one Unicode form, so that it compares equal however it was typed."""
    typed = unicodedata.normalize("NFC", line(raw))
    if len(typed) > MAX_NAME_CHARS:
        raise config_error(f"a name has at most {MAX_NAME_CHARS} characters")
    return typed


def name(raw: object) -> str:
    typed = label(raw)
    if "/" in typed:
        raise config_error('a name cannot hold "/"', "It parts a site from its task; use a dash.")
    if typed in (".", ".."):
        raise config_error(f"{quoted(typed)} cannot be a name, since no link could point to it")
    return typed


def work_name(raw: object) -> str:
    """Read the name of a site, task or chain. It has no wildcards, since commands take globs."""
    typed = name(raw)
    if "*" in typed or "?" in typed:
        raise config_error('this name cannot hold "*" or "?"', "They stand for several names.")
    return typed


def whole_number(raw: object, least: int, most: int, alternative: str = "") -> int:
    typed = text(raw).strip().removesuffix(".0")
    if _WHOLE.fullmatch(typed) and least <= int(typed) <= most:
        return int(typed)
    raise config_error(f"expected a whole number from {least} to {most:,}{alternative}")


def whole_between(least: int, most: int) -> BeforeValidator:
    return BeforeValidator(lambda raw: whole_number(raw, least, most))


def choice(raw: object, choices: Iterable[str], what: str) -> str:
    typed, known = line(raw).lower(), list(choices)
    if typed not in known:
        raise config_error(f"unknown {what} {quoted(typed)}", suggestion(typed, known))
    return typed


def one_of(choices: Iterable[str], what: str) -> BeforeValidator:
    return BeforeValidator(lambda raw: choice(raw, choices, what))


def read_at(part: str | int, read: Callable[[Any], T], raw: object) -> T:
    """Reads a value that lies under a key or at a list position."""
    try:
        return read(raw)
    except ConfigError as error:
        raise ConfigError(problem.under((part,)) for problem in error.problems) from None


def read_list(raw: object, read: Callable[[Any], T]) -> list[T]:
    """Reads a list, or a single value as a list of one."""
    if not isinstance(raw, list | tuple):
        return [read(raw)]
    return [read_at(index, read, item) for index, item in enumerate(raw)]


def read_comma_list(raw: object, read: Callable[[Any], T]) -> list[T]:
    """Reads a list, one value, or several values separated by commas."""
    return read_list(raw.split(",") if isinstance(raw, str) and "," in raw else raw, read)


def sorted_set_of(read: Callable[[Any], str]) -> BeforeValidator:
    """A validator for a list in which order and repeats mean nothing."""
    return BeforeValidator(lambda raw: sorted(set(read_list(raw, read))))


def keyed_by(read_key: Callable[[Any], str]) -> BeforeValidator:
    """A validator for a mapping whose keys the user chooses. `read_key` reads each key."""

    def read(raw: object) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for typed, value in as_mapping(raw).items():
            if value is None and (problem := missing_space_problem(str(typed))):
                raise ConfigError([problem])
            key = read_at(str(typed), read_key, typed)
            if key in result:
                raise config_error("this name is given twice", "Keep one.", at=(str(typed),))
            result[key] = value
        return result

    return BeforeValidator(read)


def web_address(raw: object) -> str:
    """Read an HTTP or HTTPS address. Errors never repeat it, since it may hold a password."""
    typed = line(raw)
    try:
        parts = urlsplit(typed)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in typed:
        raise config_error("expected a web address", "Write it as https://host.example.com.")
    if "@" in parts.netloc:
        raise config_error("the address holds a user name or a password", "Take it out.")
    if parts.query or parts.fragment:
        raise config_error(
            "the address names a page", 'Leave out everything from the "#" or "?" on.'
        )
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


Text = Annotated[str, BeforeValidator(text)]
Line = Annotated[str, BeforeValidator(line)]
Label = Annotated[str, BeforeValidator(label)]
Name = Annotated[str, BeforeValidator(name)]
WebAddress = Annotated[str, BeforeValidator(web_address)]
