"""The session cookie, the browser cookie, and the CSRF token that is derived from them."""

import hmac
import re
from typing import Literal, TypeAlias

from fastapi import Request, Response
from starlette.datastructures import URL
from starlette.requests import cookie_parser

from slotwise.services.people.accounts import new_token

CookieKind: TypeAlias = Literal["session", "browser"]


def cookie_name(kind: CookieKind, url: URL, prefix: str) -> str:
    """Returns a cookie's name for this address.

    The name includes the port, because browsers share cookies between ports. Over HTTPS it starts
    with `__Host-` where it can, because no other host may set such a cookie.
    """
    name_prefix = "" if url.scheme != "https" else "__Secure-" if prefix else "__Host-"
    return f"{name_prefix}slotwise_{kind}" + (f"_{url.port}" if url.port else "")


def read_cookie(request: Request, kind: CookieKind) -> str:
    return request.cookies.get(cookie_name(kind, request.url, request.scope["root_path"]), "")


def browser_of(request: Request) -> str:
    """Returns the value of the browser cookie, or the value to give a browser that has none.

    With a session that value follows from it, so that pages which load side by side agree.
    """
    if re.fullmatch(r"[\w-]{40,80}", value := read_cookie(request, "browser"), re.ASCII):
        return value
    session = read_cookie(request, "session")
    return hmac.new(session.encode(), b"browser", "sha256").hexdigest() if session else new_token()


def cookie_set_by(request: Request, response: Response, kind: CookieKind) -> str | None:
    cookies = cookie_parser("; ".join(response.headers.getlist("set-cookie")))
    return cookies.get(cookie_name(kind, request.url, request.scope["root_path"]))


def set_cookie(
    request: Request, response: Response, kind: CookieKind, value: str, age_s: float
) -> None:
    prefix = request.scope["root_path"]
    response.set_cookie(
        cookie_name(kind, request.url, prefix),
        value,
        max_age=int(age_s),
        path=prefix or "/",
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="lax",  # strict would sign out whoever follows a link in a mail
    )


def csrf_token(cookie: str) -> str:
    """Derives a token that is safe to put in a page: it does not reveal the cookie."""
    return hmac.new(cookie.encode(), b"csrf", "sha256").hexdigest()
