"""Checks every request for a page: its session, its size, and that it is not forged (CSRF)."""

import hmac
import re

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slotwise.asgi.bodies import limit_body, replay_body
from slotwise.services.access import Forbidden, Unauthenticated
from slotwise.services.people import sessions
from slotwise.services.people.accounts import new_token
from slotwise.store.db.database import DatabaseDown
from slotwise.web.cookies import csrf_token, read_cookie, set_cookie
from slotwise.web.errors import error_page
from slotwise.web.rendering import redirect, url

MAX_FORM_KB = 1024
MAX_SIGN_IN_KB = 16
_SAFE_METHODS = ("GET", "HEAD")
_CSRF_MESSAGE = (
    "This form is out of date, or did not come from Slotwise, so nothing was done. "
    "Reload its page and try again. Slotwise needs cookies."
)


class PageAuthMiddleware:
    """Authenticates requests. It runs before the router, so no page can be added without it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["user"] = None
        request = Request(scope, receive)
        if _path(request).startswith("/static/"):
            await self._app(scope, receive, send)
            return
        try:
            receive, send = await _check_request(request, send)
        except ClientDisconnect:
            return
        except Unauthenticated:
            await _redirect_to_sign_in(request)(scope, receive, send)
        except (Forbidden, HTTPException, DatabaseDown) as error:
            await (await run_in_threadpool(error_page, request, error))(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def safe_redirect_path(typed: str) -> str:
    """Returns where to go after signing in: the given path if it is ours, and otherwise `/`."""
    is_own = re.fullmatch(r"/(?![/.])[\w%.~!$&'()*+,;=:@/?-]{0,2000}", typed, re.ASCII)
    has_dot_segment = re.search(r"/(\.|%2e){1,2}(/|\?|$)", typed, re.IGNORECASE)
    return typed if is_own and not has_dot_segment and not typed.startswith("/sign-") else "/"


async def _check_request(request: Request, send: Send) -> tuple[Receive, Send]:
    is_sign_in = f"{_path(request)}/".startswith("/sign-in/")
    cookie_value = read_cookie(request, "browser")
    request.state.browser = (
        cookie_value if re.fullmatch(r"[\w-]{40,80}", cookie_value, re.ASCII) else new_token()
    )
    if is_sign_in:  # there is no session yet, so the CSRF token comes from the browser cookie
        secret = request.state.browser
        send = _with_browser_cookie(request, send)
    else:
        secret, backend = read_cookie(request, "session"), request.app.state.backend
        caller = (
            await run_in_threadpool(sessions.caller_for_session, backend, secret)
            if secret
            else None
        )
        if caller is None:
            raise Unauthenticated
        request.scope["user"] = caller
    request.state.csrf_token = csrf_token(secret)
    if request.method in _SAFE_METHODS:
        return replay_body(b"", request.receive), send
    _check_origin(request)
    body = await _read_body(request, MAX_SIGN_IN_KB if is_sign_in else MAX_FORM_KB)
    _check_token(request, body)
    return replay_body(body, request.receive), send


def _check_origin(request: Request) -> None:
    """Refuses a request from another site.

    Browsers send Sec-Fetch-Site only over TLS and to loopback, so Origin is the fallback.
    """
    if fetched_from := request.headers.get("sec-fetch-site"):
        is_own = fetched_from in ("same-origin", "none")
    else:
        origin = request.headers.get("origin")
        is_own = origin is None or origin.partition("://")[2] == request.url.netloc
    if not is_own:
        raise Forbidden(_CSRF_MESSAGE)


def _check_token(request: Request, body: bytes) -> None:
    """Checks the CSRF token, without parsing the form: only the route limits its fields."""
    in_form = re.search(rb"(?:^|&)csrf=(\w+)", body)
    given = request.headers.get("x-csrf-token", "").encode() or (in_form[1] if in_form else b"")
    if not hmac.compare_digest(given, request.state.csrf_token.encode()):
        raise Forbidden(_CSRF_MESSAGE)


async def _read_body(request: Request, max_kb: int) -> bytes:
    receive = limit_body(request.receive, max_kb * 1024, f"The form is larger than {max_kb:,} KB.")
    return await Request(request.scope, receive).body()


def _with_browser_cookie(request: Request, send: Send) -> Send:
    holder = Response()
    set_cookie(request, holder, "browser", request.state.browser, sessions.KNOWN_BROWSER_S)

    async def send_with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            cookie = (b"set-cookie", holder.headers["set-cookie"].encode())
            message["headers"] = [*message["headers"], cookie]
        await send(message)

    return send_with_cookie


def _redirect_to_sign_in(request: Request) -> Response:
    """Uses a header for htmx, which would follow a redirect and swap the form into the page."""
    is_htmx = "hx-request" in request.headers
    if is_htmx:
        wanted = re.sub(r"^https?://[^/]*|#.*", "", request.headers.get("hx-current-url", ""))
    else:
        raw = request.scope["raw_path"] + b"?" + request.scope["query_string"]
        wanted = raw.decode("latin-1").removesuffix("?") if request.method == "GET" else ""
    back = safe_redirect_path(wanted.removeprefix(request.scope["root_path"]))
    query = {"site": None, "next": None if back == "/" else back}
    if is_htmx:
        return Response(status_code=401, headers={"HX-Redirect": url(request, "/sign-in", **query)})
    return redirect(request, "/sign-in", "", **query)


def _path(request: Request) -> str:
    return str(request.scope["path"]).removeprefix(request.scope["root_path"])
