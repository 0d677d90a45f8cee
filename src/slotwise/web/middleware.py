"""Checks every request for a page: its session, its size, and that it is not forged (CSRF)."""

import re

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slotwise.asgi.bodies import limit_body, replay_body
from slotwise.services.access import Forbidden
from slotwise.services.people import sessions
from slotwise.store.db.database import DatabaseDown
from slotwise.web import kept_forms
from slotwise.web.cookies import browser_of, csrf_token, read_cookie, set_cookie
from slotwise.web.errors import TROUBLE_HEADER, error_page
from slotwise.web.forms.accounts import SIGN_IN_FORM
from slotwise.web.forms.bound import BoundForm
from slotwise.web.once import Once
from slotwise.web.rendering import page_path, redirect, same_url, url
from slotwise.web.tokens import has_csrf_token, is_author

MAX_FORM_KB = 1024
MAX_SIGN_IN_KB = 16
_SAFE_METHODS = ("GET", "HEAD")
_CSRF_MESSAGE = (
    "This form is out of date, or did not come from Slotwise, so nothing was done. "
    "Open its page again. Slotwise needs cookies."
)


class PageAuthMiddleware:
    """Authenticates requests. It runs before the router, so no page can be added without it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._once = Once(app)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["user"] = None
        request = Request(scope, receive)
        if page_path(request).startswith("/static/"):
            await self._app(scope, receive, send)
            return
        try:
            await _identify(request)
            if request.method in _SAFE_METHODS:
                body = b""
                app = _redirect_to_sign_in(request) if _must_sign_in(request) else self._app
            else:
                _check_origin(request)
                body = await _read_body(request)
                app = await self._answer_form(request, body)
        except ClientDisconnect:
            return
        except (Forbidden, HTTPException, DatabaseDown) as error:
            await (await run_in_threadpool(error_page, request, error))(scope, receive, send)
        else:
            await app(scope, replay_body(body, receive), _with_browser_cookie(request, send))

    async def _answer_form(self, request: Request, body: bytes) -> ASGIApp:
        if not _must_sign_in(request) and _is_own_form(request, body):
            return await self._once.answer(request, body)
        if first := await self._once.answer_if_repeated(request, body):
            return first
        if not _must_sign_in(request):
            raise Forbidden(_CSRF_MESSAGE)
        if "hx-request" in request.headers or not kept_forms.is_worth_keeping(body):
            return _redirect_to_sign_in(request)
        kept = kept_forms.KeptForm(_own_path(request, same_url(request)), body)
        bound = BoundForm(SIGN_IN_FORM, status=401)
        return await run_in_threadpool(kept_forms.sign_in_page, request, "local", bound, kept)


def safe_redirect_path(typed: str) -> str:
    """Returns where to go after signing in: the given path if it is ours, and otherwise `/`."""
    is_own = re.fullmatch(r"/(?![/.])[\w%.~!$&'()*+,;=:@/?-]{0,2000}", typed, re.ASCII)
    has_dot_segment = re.search(r"/(\.|%2e){1,2}(/|\?|$)", typed, re.IGNORECASE)
    return typed if is_own and not has_dot_segment and not typed.startswith("/sign-") else "/"


async def _identify(request: Request) -> None:
    request.state.browser, session = browser_of(request), read_cookie(request, "session")
    if session and not _is_sign_in(request):
        backend = request.app.state.backend
        request.scope["user"] = await run_in_threadpool(
            sessions.caller_for_session, backend, session
        )
    request.state.csrf_token = csrf_token(session if request.user else request.state.browser)


def _is_sign_in(request: Request) -> bool:
    return f"{page_path(request)}/".startswith("/sign-in/")


def _must_sign_in(request: Request) -> bool:
    return request.user is None and not _is_sign_in(request)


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


def _is_own_form(request: Request, body: bytes) -> bool:
    """A page that was open while its user signed in again has an earlier session's CSRF token."""
    if has_csrf_token(request, body):
        return True
    return request.user is not None and is_author(request, body, request.user.name)


async def _read_body(request: Request) -> bytes:
    if page_path(request) == kept_forms.PATH:
        max_kb = MAX_SIGN_IN_KB + MAX_FORM_KB * 4 // 3  # it holds another form, in base 64
    else:
        max_kb = MAX_SIGN_IN_KB if _is_sign_in(request) else MAX_FORM_KB
    receive = limit_body(request.receive, max_kb * 1024, f"The form is larger than {max_kb:,} KB.")
    return await Request(request.scope, receive).body()


def _with_browser_cookie(request: Request, send: Send) -> Send:
    """Renews the cookie on the sign-in pages, and gives one to any other page that needs it."""
    is_missing = request.state.browser != read_cookie(request, "browser")
    if not (_is_sign_in(request) or (is_missing and (request.user or request.method == "POST"))):
        return send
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
        wanted, ended = request.headers.get("hx-current-url", ""), "page"
    elif request.method in _SAFE_METHODS:
        raw = request.scope["raw_path"] + b"?" + request.scope["query_string"]
        wanted, ended = raw.decode("latin-1").removesuffix("?"), None
    else:
        wanted = request.headers.get("referer", "")
        ended = None if page_path(request) == "/sign-out" else "form"
    back = _own_path(request, wanted)
    query = {"site": None, "next": None if back == "/" else back, "ended": ended}
    if not is_htmx:
        return redirect(request, "/sign-in", "", **query)
    headers = {"HX-Redirect": url(request, "/sign-in", **query), TROUBLE_HEADER: "signed-out"}
    return Response(status_code=401, headers=headers)


def _own_path(request: Request, address: str) -> str:
    path = re.sub(r"^https?://[^/]*|#.*", "", address)
    return safe_redirect_path(path.removeprefix(request.scope["root_path"]))
