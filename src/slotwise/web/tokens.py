"""The tokens that every form carries, in hidden fields.

`csrf` ties a form to a session. `author` ties it to a browser and a user, and so outlasts the
session. `once` tells one showing of a page from another.
"""

import hmac
import re
import secrets

from fastapi import Request

from slotwise.store.accounts.names import fold_case

TOKEN_FIELDS = ("csrf", "author", "once")


def form_tokens(request: Request) -> dict[str, str]:
    csrf, caller = getattr(request.state, "csrf_token", ""), request.scope.get("user")
    author = _author_token(request, caller.name, csrf) if caller else ""
    return {"csrf": csrf, "author": author, "once": secrets.token_hex(16)}


def posted_token(body: bytes, name: str) -> str:
    """Finds a token without parsing the form, since only the route limits its fields."""
    found = re.search(rb"(?:^|&)%b=(\w+)" % name.encode(), body)
    return found[1].decode() if found else ""


def has_csrf_token(request: Request, body: bytes) -> bool:
    given = request.headers.get("x-csrf-token") or posted_token(body, "csrf")
    return hmac.compare_digest(given.encode(), request.state.csrf_token.encode())


def is_author(request: Request, body: bytes, name: str) -> bool:
    """Whether a form comes from a page that this browser showed to this user, in any session."""
    expected = _author_token(request, name, posted_token(body, "csrf"))
    return hmac.compare_digest(posted_token(body, "author"), expected)


def _author_token(request: Request, name: str, csrf: str) -> str:
    text = f"author {csrf} {fold_case(name)}"
    return hmac.new(request.state.browser.encode(), text.encode(), "sha256").hexdigest()
