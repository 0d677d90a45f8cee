"""Decodes a history's bytes, and warns the user when the encoding may be wrong."""

import codecs
from collections.abc import Iterable

from bs4 import UnicodeDammit

from slotwise.config.errors import quoted
from slotwise.replay.history.model import HistoryError

_ENCODINGS_WITHOUT_BOM = ["utf-8", "cp1252"]  # the first valid one is used
_HEADER_CHARS = 200
_MAX_NAMES_SHOWN = 3
_ENCODING_HINT = "name its encoding with --encoding, such as windows-1250 or windows-1254"


def decode_text(data: bytes, encoding: str | None) -> tuple[str, str | None]:
    """Returns the text and, unless the file is Unicode, the encoding that it was read in."""
    if encoding is None:
        detected = UnicodeDammit(data, user_encodings=_ENCODINGS_WITHOUT_BOM)
        encoding = detected.original_encoding or ""
        is_guess = encoding not in _ENCODINGS_WITHOUT_BOM and not encoding.startswith("utf-")
        if is_guess:
            raise HistoryError(
                f"The file is not Unicode, Windows-1252 or xlsx. If it is text, {_ENCODING_HINT}."
            )
    try:
        text = data.decode(encoding).lstrip("\ufeff")
    except UnicodeError as error:
        raise HistoryError(f"The file is not in {encoding}: {error}. Check --encoding.") from None
    if "\0" in text[:_HEADER_CHARS].partition("\n")[0]:
        raise HistoryError(
            "This is neither text nor an xlsx workbook. Save it as CSV in UTF-8. If it is UTF-16 "
            "with no byte-order mark, add --encoding utf-16-le."
        )
    name = codecs.lookup(encoding).name
    return text, None if name.startswith("utf") else name.replace("cp125", "Windows-125")


def encoding_note(code_page: str, names: Iterable[str] = ()) -> str:
    """Says which code page was used, with sample names by which the user can check it.

    Code pages share some letters, so the samples are chosen to cover as many letters as possible.
    """
    letters = {name: {it for it in name if not it.isascii()} for name in dict.fromkeys(names)}
    shown: list[str] = []
    seen: set[str] = set()
    for _ in range(_MAX_NAMES_SHOWN):
        name = max(letters, key=lambda name: len(letters[name] - seen), default=None)
        if name is not None and letters[name] - seen:
            shown.append(quoted(name))
            seen |= letters[name]
    sample = f", with names such as {', '.join(shown)}" if shown else ""
    return (
        f"The file was read as {code_page}, not as Unicode{sample}. "
        f"If that is wrong, {_ENCODING_HINT}."
    )
