"""One HTTP request, sent once, and what its failure means."""

import json
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import httpx

from slotwise.executors.protocol import Unanswered, Unreachable
from slotwise.http_clients import read_body

MAX_REPLY_BYTES = 32 * 2**20


@dataclass(frozen=True, slots=True)
class HttpReply:
    status: int
    text: str
    date: str  # the server's clock, as its header gives it


class HttpClient:
    """Calls a cluster's masters and workers, with a new connection for each request."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._client = httpx.Client(
            verify=ssl.create_default_context(),
            trust_env=False,  # a cluster is not behind the proxy that leads to the internet
            # On a kept connection that has gone stale, a start would look like a lost reply.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def close(self) -> None:
        self._client.close()

    def send(
        self,
        address: str,
        path: str,
        *,
        post: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        within_s: float | None = None,
    ) -> HttpReply:
        """Send one request. Only a `post` can be `Unanswered`, as a read changes nothing."""
        timeout_s = min(within_s or self._timeout_s, self._timeout_s)
        deadline = time.monotonic() + timeout_s
        try:
            with self._client.stream(
                "GET" if post is None else "POST",
                address + path,
                # All in ASCII, since a master decodes it by its own locale.
                content=json.dumps(post) if post else None,
                headers={"Content-Type": "application/json", **(headers or {})},
                timeout=timeout_s,
            ) as response:
                text = read_body(response, deadline, MAX_REPLY_BYTES).decode(errors="replace")
                return HttpReply(response.status_code, text, response.headers.get("Date", ""))
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol) as error:
            raise Unreachable(f"Cannot connect to {address}: {error}.") from None
        except (httpx.InvalidURL, UnicodeError) as error:  # a worker gives its own address
            raise Unreachable(f"No request can be made to {address}: {error}.") from None
        except httpx.LocalProtocolError:  # its text would quote the header
            raise Unreachable("The token holds a character that HTTP does not allow.") from None
        except httpx.HTTPError as error:
            timed_out = isinstance(error, httpx.TimeoutException)
            cause = f"none came within {timeout_s:g} s" if timed_out else str(error).rstrip(".")
            failure = Unreachable if post is None else Unanswered
            raise failure(f"No reply from {address}: {cause}.") from None
