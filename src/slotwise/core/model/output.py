"""How much of a command's output is kept, and how a cut is shown. The keeper imports this."""

HEAD_BYTES = 64 * 1024
TAIL_BYTES = 192 * 1024

_CUT_BEGINS, _CUT_ENDS = "\n[", " bytes of output cut]\n"
_MAX_CHARACTER_BYTES = 4


def join_parts(head: bytes | bytearray, cut_bytes: int, tail: bytes | bytearray) -> str:
    """The kept output as text, with a line that says how much was cut from the middle."""
    if not cut_bytes:
        return (head + tail).decode()
    cut = f"{_CUT_BEGINS}{cut_bytes:,}{_CUT_ENDS}"
    # The cut may fall inside a character.
    return head.decode(errors="ignore") + cut + tail.decode(errors="ignore")


def split_parts(text: str) -> list[tuple[int, bytes]]:
    """The parts of the whole output that `join_parts` kept, each with its byte offset."""
    data = text.encode(errors="replace")
    if len(data) <= HEAD_BYTES + TAIL_BYTES:  # the line about a cut takes it past this
        return [(0, data)]
    begins = _CUT_BEGINS.encode()
    # Take the last match, as the head may end with the same characters.
    head_end = data.rindex(begins, HEAD_BYTES - _MAX_CHARACTER_BYTES, HEAD_BYTES + len(begins))
    count, _, tail = data[head_end + len(begins) :].partition(_CUT_ENDS.encode())
    total_bytes = HEAD_BYTES + int(count.replace(b",", b"")) + TAIL_BYTES
    return [(0, data[:head_end]), (total_bytes - len(tail), tail)]
