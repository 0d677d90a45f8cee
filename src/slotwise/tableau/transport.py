"""Sends one HTTP request, once, and classifies its failure.

A request that changes nothing can only be refused or find Tableau unreachable. One that starts or
stops work counts as unanswered unless it certainly did nothing. A gateway's 502 or 503 is not
certain: it also sends them when Tableau took the request and then hung up.

Every request passes here, so this is where `watch_only` is enforced. It goes by the HTTP method,
which no caller can leave out. The Metadata API and the usage statistics take their queries by POST,
but can change nothing.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from email.utils import parsedate_to_datetime
from functools import partial
from http.cookiejar import CookieJar
from typing import NamedTuple, TypeVar, cast

import httpx

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.model.clock import DAY, Instant, format_duration
from slotwise.http_clients import (
    HttpSettingError,
    InvalidRequest,
    client_for,
    read_body,
    stream_request,
)
from slotwise.tableau import metadata, wait_budget, wire
from slotwise.tableau.errors import (
    BadReply,
    NoReply,
    Rejected,
    TableauError,
    TableauRefused,
    TableauThrottled,
    TableauUnanswered,
    TableauUnreachable,
)
from slotwise.tableau.site import (
    JSON_QUERIES,
    DownloadRequest,
    JsonQuery,
    MetadataRequest,
    Request,
    UsageRequest,
)
from slotwise.tableau.skew import ClockSkew

T = TypeVar("T")
MAX_REPLY_BYTES = 64 * 2**20
MAX_TEXT_CHARS = 4000
DEFAULT_THROTTLE_S = 60.0
_KEEP_ALIVE_S = 2.0  # shorter than any gateway's own, so that we hang up first
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_SECRETS_KEPT = 8
_SESSION_PATHS = frozenset({"/auth/signin", "/auth/switchSite", "/auth/signout"})


class _Clients(NamedTuple):
    for_reads: httpx.Client
    for_actions: httpx.Client


class Transport:
    """Sends requests to one Tableau, and masks secrets in its errors. Thread-safe.

    Give `is_watch_only` if the definition can be edited while the transport is in use.
    """

    def __init__(
        self,
        spec: TableauEnvironment,
        clock: Callable[[], Instant] = time.time,
        *,
        is_watch_only: Callable[[], bool] | None = None,
    ) -> None:
        self.url = spec.url.rstrip("/")
        self.skew = ClockSkew()
        self.clock = clock
        self.timeout_s = spec.request_timeout_s
        self._is_watch_only = is_watch_only or (lambda: spec.watch_only)
        self._ca_file = spec.ca_file
        self._proxy = spec.proxy
        self._secrets: tuple[str, ...] = ()
        self._clients: _Clients | None = None  # made when needed, as the CA file may be missing
        self._lock = threading.Lock()
        self._in_flight = 0
        self._is_closed = False

    def close(self) -> None:
        """Close the connections as soon as no request is using them. No request is cut off."""
        with self._lock:
            self._is_closed = True
            if self._clients and not self._in_flight:
                for client in self._clients:
                    client.close()
                self._clients = None

    def add_secrets(self, *secrets: str) -> None:
        with self._lock:
            older = [secret for secret in self._secrets if secret not in secrets]
            self._secrets = (*older, *secrets)[-_SECRETS_KEPT:]

    def redact(self, text: str) -> str:
        """Make untrusted text safe to show. Secrets are masked first, as a cut could split one."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text if len(text) <= MAX_TEXT_CHARS else text[:MAX_TEXT_CHARS] + "…"

    def send(self, request: Request[T], prefix: str, token: str | None = None) -> T:
        if self._is_watch_only() and not _changes_nothing(request):
            raise TableauRefused(
                f"The environment is watch-only, so Tableau was not asked to {request.purpose}."
            )
        began_s = time.monotonic()
        prefix = "" if isinstance(request, JsonQuery) else prefix
        try:
            return self._send(request, f"{self.url}{prefix}{request.path}", token)
        except (TableauUnreachable, TableauUnanswered):
            wait_budget.spend(time.monotonic() - began_s)
            raise

    def _send(self, request: Request[T], url: str, token: str | None) -> T:
        response, body = self._exchange(request, url, token)
        if response.status_code == 429:
            raise self._throttled(response)
        if isinstance(request, DownloadRequest):
            return cast(T, self._file(request, response, body))
        if isinstance(request, MetadataRequest):
            return cast(T, self._json(request, response, body))
        if isinstance(request, UsageRequest):
            return cast(T, self._usage(request, response, body))
        try:
            root = wire.parse(body or b"<tsResponse/>")
            error = wire.read_error(root)
            if error is None and response.is_success:
                return request.read(root)
        except ValueError as problem:
            raise self._unusable(request, response, str(problem)) from None
        if error is None:
            raise self._unusable(request, response, "it names no error")
        raise self._failure(request, response, *error)

    def _file(self, request: DownloadRequest, response: httpx.Response, body: bytes) -> bytes:
        if response.status_code == 200 and body.startswith(request.magic):
            return body
        self._raise_if_error(request, response, body)
        raise self._unusable(request, response, "it is not a file of that format")

    def _json(self, request: MetadataRequest, response: httpx.Response, body: bytes) -> bytes:
        if metadata.is_answer(response.status_code, body):
            return body
        self._raise_if_error(request, response, body)
        if (status := response.status_code) in (401, 403, 404):
            raise self._failure(request, response, status * 1000, response.reason_phrase)
        raise self._unusable(request, response, "it is not the answer to a query")

    def _usage(self, request: UsageRequest, response: httpx.Response, body: bytes) -> bytes:
        self._raise_if_error(request, response, body)
        if response.is_success:
            return body
        if response.is_client_error and (status := response.status_code) != 408:
            raise self._failure(request, response, status * 1000, response.reason_phrase)
        raise self._unusable(request, response, "it has no statistics")

    def _raise_if_error(self, request: Request[T], response: httpx.Response, body: bytes) -> None:
        with contextlib.suppress(ValueError):
            if error := wire.read_error(wire.parse(body)):
                raise self._failure(request, response, *error)

    @contextlib.contextmanager
    def _client(self, request: Request[T]) -> Iterator[httpx.Client]:
        with self._lock:
            clients = self._clients = self._clients or self._connect()
            self._in_flight += 1
        try:
            yield clients.for_actions if request.acts else clients.for_reads
        finally:
            with self._lock:
                self._in_flight -= 1
            if self._is_closed:
                self.close()

    def _connect(self) -> _Clients:
        cookies = CookieJar()  # shared, for a load balancer's sake
        client = partial(
            client_for, self.url, proxy=self._proxy, ca_file=self._ca_file, cookies=cookies
        )
        kept = httpx.Limits(max_keepalive_connections=1, keepalive_expiry=_KEEP_ALIVE_S)
        # On a kept connection that has gone stale, a start would look like a lost reply.
        fresh = httpx.Limits(max_keepalive_connections=0)
        return _Clients(for_reads=client(limits=kept), for_actions=client(limits=fresh))

    def _not_connected(self, error: httpx.HTTPError) -> TableauUnreachable:
        through = f" through the proxy {self._proxy}" if self._proxy else ""
        message = f"Cannot connect to {self.url}{through}: {error}"
        if "CERTIFICATE_VERIFY_FAILED" in message:
            message += ". If a private CA signed it, give that as the certificate authority file."
        timed_out = isinstance(error, httpx.TimeoutException)
        return (NoReply if timed_out else TableauUnreachable)(self.redact(message))

    def _exchange(
        self, request: Request[T], url: str, token: str | None
    ) -> tuple[httpx.Response, bytes]:
        headers = {"Accept": "application/xml", "Content-Type": "application/xml"}
        if isinstance(request, JsonQuery):
            headers = {"Accept": request.reply_type, "Content-Type": request.body_type}
        if token is not None:
            headers["X-Tableau-Auth"] = token
        if not (timeout_s := wait_budget.remaining_s(self.timeout_s)):
            raise NoReply(
                f"Tableau has not answered in time, so it was not asked to {request.purpose}."
            )
        parts = {"params": request.query, "content": request.body, "headers": headers}
        sent_at, deadline = self.clock(), time.monotonic() + timeout_s
        try:
            with (
                self._client(request) as client,
                stream_request(client, request.method, url, timeout=timeout_s, **parts) as response,
            ):
                with contextlib.suppress(ValueError):
                    date = parsedate_to_datetime(response.headers.get("Date", ""))
                    self.skew.observe(date.timestamp(), sent_at, self.clock())
                return response, read_body(response, deadline, MAX_REPLY_BYTES)
        except HttpSettingError as error:
            raise TableauUnreachable(str(error)) from None
        except InvalidRequest as error:
            message = f"The request to {request.purpose} was not sent to {self.url}: {error}."
            raise TableauUnreachable(message) from None
        except _NOT_SENT as error:
            raise self._not_connected(error) from None
        except httpx.HTTPError as error:
            timed_out = isinstance(error, httpx.TimeoutException)
            waited_s = round(timeout_s, 1 if timeout_s >= 1 else 2)
            cause = f"none came within {waited_s:g} s" if timed_out else error
            message = self.redact(f"No reply from Tableau when asked to {request.purpose}: {cause}")
            failure = (
                TableauUnanswered if request.acts else NoReply if timed_out else TableauUnreachable
            )
            raise failure(message) from None

    def _failure(
        self, request: Request[T], response: httpx.Response, code: int, text: str
    ) -> TableauError:
        """Classify an error by Tableau's code, since one can come with HTTP 200."""
        if code // 1000 == 429:
            return self._throttled(response)
        if code // 1000 >= 500 or response.is_server_error:
            message = self.redact(f"Tableau failed to {request.purpose} (error {code}): {text}")
            return TableauUnanswered(message) if request.acts else BadReply(message)
        message = self.redact(f"Tableau refused to {request.purpose} (error {code}): {text}")
        return Rejected(message, code)

    def _unusable(self, request: Request[T], response: httpx.Response, why: str) -> TableauError:
        status = response.status_code
        asked = f"When asked to {request.purpose}, {self.url} answered HTTP {status}"
        if response.is_server_error:
            message = f"{asked}: Tableau is down or in trouble, or a proxy cannot reach it."
        elif response.is_success and "html" not in response.headers.get("Content-Type", ""):
            message = self.redact(f"{asked} with a reply that cannot be read: {why}.")
        else:
            what = "a redirect" if response.is_redirect else "a page that is not Tableau's API"
            message = f"{asked} with {what}. Is a proxy or a login page in the way?"
        if not request.acts:
            return BadReply(message)
        turned_away = response.is_redirect or response.is_client_error
        return TableauUnreachable(message) if turned_away else TableauUnanswered(message)

    def _throttled(self, response: httpx.Response) -> TableauThrottled:
        given = response.headers.get("Retry-After", "").strip()
        wait_s = DEFAULT_THROTTLE_S
        if given.isdecimal():
            wait_s = float(given)
        else:
            with contextlib.suppress(ValueError):
                wait_s = self.skew.to_local(parsedate_to_datetime(given).timestamp()) - self.clock()
        wait_s = min(max(wait_s, 1.0), DAY)
        return TableauThrottled(f"Tableau is limiting calls for {format_duration(wait_s)}.", wait_s)


def _changes_nothing(request: Request[T]) -> bool:
    if isinstance(request, JsonQuery):
        return request.path in JSON_QUERIES
    return request.method == "GET" or (request.method == "POST" and request.path in _SESSION_PATHS)
