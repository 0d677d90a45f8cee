"""Turns what a program printed for a terminal into plain text. The keeper imports this."""

import re

_MAX_SEQUENCE_BYTES = 4096
_CONTROL = rb"(?:\x1b\[|\xc2\x9b)[0-?]{0,256}[ -/]{0,8}"  # a colour, or a move of the cursor
_STRING = rb"\x1b[\]PX^_][^\x07\x1b\n]{0,4000}"  # a window's title, or a link's address
_SHORT = rb"\x1b[ -/]{0,8}"

_FIRST_BYTES = b"\x1b\xc2\x07\x08\x0e\x0f"
_SEQUENCE = re.compile(
    rb"%b[@-~]?|%b(?:\x07|\x1b\\)|%b[0-~]?|[\x07\x08\x0e\x0f]" % (_CONTROL, _STRING, _SHORT)
)
_UNFINISHED = re.compile(rb"(?:%b|%b\x1b?|%b|\xc2)\Z" % (_CONTROL, _STRING, _SHORT))
_TO_FIRST_COLUMN = re.compile(rb"\x1b\[[01]?G")
_CUT_SEQUENCE = re.compile(r"(?<= bytes of output cut\]\n)\[?[0-9;]*[mK]")
_OVERWRITTEN = re.compile(r"^.*\r(?=[^\r\n])", re.MULTILINE)


class EscapeStripper:
    """Takes escape sequences out of a stream, with the same result however the stream is split."""

    def __init__(self) -> None:
        self._held = b""  # the stream's end, while it could still grow into a sequence

    def feed(self, chunk: bytes, *, final: bool = False) -> bytes:
        data = self._held + chunk
        if not any(byte in data for byte in _FIRST_BYTES):  # far quicker than the patterns
            return data
        unfinished = None if final else _UNFINISHED.search(data[-_MAX_SEQUENCE_BYTES:])
        self._held = unfinished[0] if unfinished else b""
        settled = data.removesuffix(self._held)
        return _SEQUENCE.sub(b"", _TO_FIRST_COLUMN.sub(b"\r", settled))


def without_escapes(text: str) -> str:
    """The text without escape sequences, or what is left of one that was cut in two."""
    if text.isprintable():
        return text
    whole = _CUT_SEQUENCE.sub("", text) if "\x1b" in text else text
    data = EscapeStripper().feed(whole.encode(errors="surrogatepass"), final=True)
    return data.decode(errors="surrogatepass")


def without_overwritten(text: str) -> str:
    """The text with only the last state of each line that was redrawn, as a progress bar is."""
    return _OVERWRITTEN.sub("", text)
