"""Signing in and out, and the one-time links."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from slotwise.core.refusals import Refusal, Unavailable
from slotwise.services.access import Forbidden, Stranger
from slotwise.services.backend import Backend
from slotwise.services.people import links, sessions, signing_in, tableau_users
from slotwise.services.people.passwords import LEAST_CHARS
from slotwise.services.people.sessions import Visitor
from slotwise.services.people.throttle import TooManyTries
from slotwise.store.passes import Purpose
from slotwise.web.cookies import read_cookie, set_cookie
from slotwise.web.gate import own_path
from slotwise.web.inputs import TheBackend, TheCaller, TheForm
from slotwise.web.rendering import redirect, render
from slotwise.web.typed import Typed

router = APIRouter()

_STATUSES = {Stranger: 401, Forbidden: 403, TooManyTries: 429, Unavailable: 503}


async def _visitor(request: Request) -> Visitor:
    return Visitor(request.client.host if request.client else "", request.state.browser)


TheVisitor = Annotated[Visitor, Depends(_visitor)]


@router.get("/sign-in")
def sign_in_form(request: Request, backend: TheBackend) -> Response:
    return _form(request, backend, request.query_params.get("with", ""), Typed())


@router.post("/sign-in")
def sign_in(request: Request, backend: TheBackend, visitor: TheVisitor, form: TheForm) -> Response:
    typed = Typed(form)
    way, name, secret = typed["with"], typed["name"], typed["password"]
    try:
        if way in ("tableau", "token"):
            proof = tableau_users.Proof(name, secret, is_token=way == "token")
            token = tableau_users.sign_in(backend, proof, typed["site"], visitor)
        else:
            token = signing_in.sign_in(backend, name, secret, visitor)
    except (Stranger, Forbidden, TooManyTries, Unavailable) as error:
        return _form(request, backend, way or "local", typed, error)
    return _signed_in(request, token)


@router.get(links.PATH + "/{token}")
def open_link(request: Request, backend: TheBackend, visitor: TheVisitor, token: str) -> Response:
    invitation = links.invitation(backend, token)
    if invitation.purpose is Purpose.ENTRY:
        return _signed_in(request, links.enter(backend, token, visitor))
    return _link_form(request, invitation, Typed())


@router.post(links.PATH + "/{token}")
def use_link(
    request: Request, backend: TheBackend, visitor: TheVisitor, form: TheForm, token: str
) -> Response:
    invitation, typed = links.invitation(backend, token), Typed(form)
    with typed.checked():
        password = typed.new_password()
        if invitation.purpose is Purpose.FIRST_ADMIN:
            name, email = typed["name"], typed["email"]
            session = links.become_first_admin(backend, token, name, email, password, visitor)
        else:
            session = links.choose_password(backend, token, password, visitor)
        return _signed_in(request, session)
    return _link_form(request, invitation, typed)


@router.post("/sign-out")
def sign_out(request: Request, backend: TheBackend, caller: TheCaller) -> Response:
    sessions.sign_out(backend, caller, read_cookie(request, "session"))
    return signed_out(request)


def signed_out(request: Request) -> Response:
    response = redirect(request, "/sign-in", flash="You have signed out.", site=None)
    set_cookie(request, response, "session", "", 0)
    return response


def _signed_in(request: Request, token: str) -> Response:
    path = own_path(request.query_params.get("next", ""))
    response = RedirectResponse(request.scope["root_path"] + path, 303)
    set_cookie(request, response, "session", token, sessions.SESSION_S)
    return response


def _form(
    request: Request, backend: Backend, way: str, typed: Typed, error: Refusal | None = None
) -> Response:
    ways = tableau_users.ways_in(backend)
    response = render(
        request,
        "access/sign_in.html",
        status_code=next(
            (code for kind, code in _STATUSES.items() if isinstance(error, kind)), 200
        ),
        ways=ways,
        way=way if way in ways else ways[0],
        typed=typed,
        error=str(error or ""),
    )
    if isinstance(error, TooManyTries):
        response.headers["Retry-After"] = str(error.wait_s)
    return response


def _link_form(request: Request, invitation: links.Invitation, typed: Typed) -> Response:
    return render(
        request,
        "access/link.html",
        status_code=typed.status,
        name=invitation.name,
        typed=typed,
        least_chars=LEAST_CHARS,
    )
