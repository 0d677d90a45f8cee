"""Unzips a request's body, without ever holding more than its limit."""

import zlib

from starlette.exceptions import HTTPException

from slotwise.config.errors import config_error

_GZIP = 16 + zlib.MAX_WBITS


def unzip(body: bytes, max_bytes: int) -> bytes:
    stream = zlib.decompressobj(_GZIP)
    try:
        plain = stream.decompress(body, max_bytes + 1)
    except zlib.error:
        raise config_error("the request says that it is gzip, but cannot be unzipped") from None
    if len(plain) > max_bytes:
        raise HTTPException(413, f"Unzipped, the request is larger than {max_bytes // 2**20} MB.")
    if not stream.eof or stream.unused_data:
        raise config_error("the request's gzip is cut short, or has more after its end")
    return plain
