"""Middleware for every request: host and query checks, the path prefix and security headers."""

import re
from collections.abc import Callable, Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slotwise.api.errors import error_reply
from slotwise.config.localhost import is_loopback
from slotwise.server.settings import PublicUrl

PROBES = ("/healthz", "/readyz")
MAX_QUERY_FIELDS = 1000

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_WRONG_HOST = (
    "Slotwise does not answer to this host name. Start it with --public-url set to the address "
    "that people use, or add the name with --allowed-host."
)


class HostMiddleware:
    """Refuses unknown hosts, and makes each request look as if it came to the public address."""

    def __init__(
        self,
        app: ASGIApp,
        public: PublicUrl | None,
        hosts: Collection[str],
        why_starting: Callable[[], str | None],
    ) -> None:
        """While `why_starting` returns a reason, only the probes are answered."""
        self._why_starting = why_starting
        self._app = app
        self._public = public
        self._prefix = public.prefix if public else ""
        self._hosts = {host.lower() for host in hosts} | ({public.hostname} if public else set())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        path = self._inner_path(scope["path"])

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if not path.startswith("/static/"):
                    headers.setdefault("Cache-Control", "no-store")
            await send(message)

        app = self._app if path in PROBES else self._refusal(scope) or self._app
        await app(self._as_public(scope, path), receive, send_with_headers)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        if not self._knows_host(scope):
            return error_reply(400, "wrong_host", _WRONG_HOST)
        if scope["query_string"].count(b"&") >= MAX_QUERY_FIELDS:
            return error_reply(
                422, "invalid", f"The query has more than {MAX_QUERY_FIELDS:,} fields."
            )
        cause = self._why_starting()
        return error_reply(503, "starting", cause) if cause else None

    def _inner_path(self, path: str) -> str:
        """Remove the public prefix if the path has it. A proxy may already have removed it."""
        has_prefix = f"{path}/".startswith(f"{self._prefix}/")
        return (path.removeprefix(self._prefix) if has_prefix else path) or "/"

    def _knows_host(self, scope: Scope) -> bool:
        """Check the Host header, since another site could point its own name at this address."""
        host = Headers(scope=scope).get("host", "").lower()
        found = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::[0-9]{1,5})?", host)
        name = found and (found[1] or found[2])
        return bool(name and (name in (*self._hosts, scope["server"][0]) or is_loopback(name)))

    def _as_public(self, scope: Scope, path: str) -> Scope:
        scope = {**scope, "root_path": self._prefix, "path": self._prefix + path}
        if self._public:
            scope["scheme"] = self._public.scheme
            MutableHeaders(scope=scope)["host"] = self._public.host
        return scope
