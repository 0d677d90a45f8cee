"""Reading an HTTP reply within a size and a time."""

import time

import httpx


def read_body(response: httpx.Response, deadline: float, most_bytes: int) -> bytes:
    """httpx's timeout is for each read, which a trickle would never trip."""
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > most_bytes:
            raise httpx.ReadError(f"it was over {most_bytes // 2**20} MB")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("too slow")
    return bytes(body)
