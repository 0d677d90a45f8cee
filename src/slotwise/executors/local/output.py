"""A command's output: masked first, then made valid text, then capped."""

import codecs
from collections.abc import Iterable, Iterator

HEAD_BYTES = 64 * 1024
TAIL_BYTES = 192 * 1024
MASK = b"***"
# A shorter line of a secret, such as a JSON key file's `}`, is too common to hide.
SHORTEST_SECRET_LINE = 8


class Masker:
    """Hides secrets in a stream, with the same result however the stream is split."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = {
            form.encode(errors="surrogateescape") for secret in secrets for form in _forms(secret)
        }
        self._held = b""  # the stream's end, while it could still grow into a secret
        self._hidden = 0  # how much of that lies under a mask already given out

    def feed(self, chunk: bytes, *, final: bool = False) -> bytes:
        data = self._held + chunk
        settled = len(data) if final else self._first_unsettled(data)
        parts, position = [], self._hidden
        for start, end in sorted(self._matches(data, before=settled)):
            if start >= position:  # overlapping secrets share one mask
                parts += [data[position:start], MASK]
            position = max(position, end)
        parts.append(data[position:settled])
        self._held, self._hidden = data[settled:], max(position - settled, 0)
        return b"".join(parts)

    def _matches(self, data: bytes, before: int) -> Iterator[tuple[int, int]]:
        for secret in self._secrets:
            start = data.find(secret)
            while 0 <= start < before:
                yield start, start + len(secret)
                start = data.find(secret, start + 1)

    def _first_unsettled(self, data: bytes) -> int:
        first = len(data)
        for secret in self._secrets:
            start = data.find(secret[0], max(len(data) - len(secret) + 1, 0), first)
            while start >= 0 and not secret.startswith(data[start:]):
                start = data.find(secret[0], start + 1, first)
            if start >= 0:
                first = start
        return first


def _forms(secret: str) -> Iterator[str]:
    """A secret, and its lines: programs often print those with a prefix or other line ends."""
    if whole := secret.strip():
        yield whole
    for line in secret.splitlines():
        if len(line.strip()) >= SHORTEST_SECRET_LINE:
            yield line.strip()


class Output:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._masker = Masker(secrets)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._kept = bytearray()  # the head, then the tail
        self._cut_bytes = 0

    def feed(self, chunk: bytes, *, final: bool = False) -> None:
        text = self._decoder.decode(self._masker.feed(chunk, final=final), final)
        self._kept += text.replace("\0", "\ufffd").encode()
        excess = len(self._kept) - HEAD_BYTES - TAIL_BYTES
        if excess > 0:
            del self._kept[HEAD_BYTES : HEAD_BYTES + excess]
            self._cut_bytes += excess

    def text(self) -> str:
        if not self._cut_bytes:
            return self._kept.decode()
        # The cut may fall inside a character.
        head = self._kept[:HEAD_BYTES].decode(errors="ignore")
        tail = self._kept[HEAD_BYTES:].decode(errors="ignore")
        return f"{head}\n[{self._cut_bytes:,} bytes of output cut]\n{tail}"
