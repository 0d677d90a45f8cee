"""Sending one HTTP request, and reading its reply within a size and a time."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import httpx


class InvalidRequest(Exception):
    """The request could not be put into HTTP, so it certainly did nothing.

    Its text completes "The request was not sent: ...", and quotes nothing, as a header is secret.
    """


@contextmanager
def stream_request(
    client: httpx.Client, method: str, url: str, **parts: Any
) -> Iterator[httpx.Response]:
    """As `client.stream`, but what goes wrong before anything is sent is `InvalidRequest`."""
    bad_address = InvalidRequest("its address is too long, or is not one that HTTP allows")
    bad_header = InvalidRequest("its token holds a character that HTTP does not allow")
    try:
        address = httpx.URL(url)
        if params := parts.pop("params", None):
            address = address.copy_merge_params(params)
    except (httpx.InvalidURL, UnicodeError):
        raise bad_address from None
    try:
        request = client.build_request(method, address, **parts)
    except UnicodeError:
        raise bad_header from None
    try:
        response = client.send(request, stream=True)
    except (httpx.UnsupportedProtocol, UnicodeError):  # the latter for a host such as a..b
        raise bad_address from None
    except httpx.LocalProtocolError:
        raise bad_header from None
    with closing(response):
        yield response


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
