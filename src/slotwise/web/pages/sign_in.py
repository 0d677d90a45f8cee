"""Signing in and out, and the one-time links."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.core.model.refusals import Refusal, Unavailable
from slotwise.services.access import Forbidden, Unauthenticated
from slotwise.services.backend import Backend
from slotwise.services.people import links, local_sign_in, sessions, tableau_sign_in
from slotwise.services.people.passwords import MIN_CHARS
from slotwise.services.people.sessions import Visitor
from slotwise.services.people.throttle import TooManyTries
from slotwise.store.accounts.auth_tokens import TokenPurpose
from slotwise.web.cookies import read_cookie, set_cookie
from slotwise.web.forms.simple import SimpleForm
from slotwise.web.inputs import FormDep
from slotwise.web.middleware import safe_redirect_path
from slotwise.web.rendering import redirect, render

router = APIRouter()

_STATUSES = {Unauthenticated: 401, Forbidden: 403, TooManyTries: 429, Unavailable: 503}


async def _visitor(request: Request) -> Visitor:
    return Visitor(request.client.host if request.client else "", request.state.browser)


VisitorDep = Annotated[Visitor, Depends(_visitor)]


@router.get("/sign-in")
def sign_in_form(request: Request, backend: BackendDep) -> Response:
    return _form(request, backend, request.query_params.get("with", ""), SimpleForm())


@router.post("/sign-in")
def sign_in(request: Request, backend: BackendDep, visitor: VisitorDep, form: FormDep) -> Response:
    typed = SimpleForm(form)
    way, name, secret = typed["with"], typed["name"], typed["password"]
    try:
        if way in ("tableau", "token"):
            credentials = tableau_sign_in.UserCredentials(name, secret, is_token=way == "token")
            token = tableau_sign_in.sign_in(backend, credentials, typed["site"], visitor)
        else:
            token = local_sign_in.sign_in(backend, name, secret, visitor)
    except (Unauthenticated, Forbidden, TooManyTries, Unavailable) as error:
        return _form(request, backend, way or "local", typed, error)
    return _signed_in(request, token)


@router.get(links.PATH + "/{token}")
def open_link(request: Request, backend: BackendDep, visitor: VisitorDep, token: str) -> Response:
    invitation = links.get_invitation(backend, token)
    if invitation.purpose is TokenPurpose.ENTRY:
        return _signed_in(request, links.sign_in_with_link(backend, token, visitor))
    return _link_form(request, invitation, SimpleForm())


@router.post(links.PATH + "/{token}")
def use_link(
    request: Request, backend: BackendDep, visitor: VisitorDep, form: FormDep, token: str
) -> Response:
    invitation, typed = links.get_invitation(backend, token), SimpleForm(form)
    with typed.collect_errors():
        password = typed.new_password()
        if invitation.purpose is TokenPurpose.FIRST_ADMIN:
            name, email = typed["name"], typed["email"]
            session = links.become_first_admin(backend, token, name, email, password, visitor)
        else:
            session = links.choose_password(backend, token, password, visitor)
        return _signed_in(request, session)
    return _link_form(request, invitation, typed)


@router.post("/sign-out")
def sign_out(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    sessions.sign_out(backend, caller, read_cookie(request, "session"))
    return signed_out_response(request)


def signed_out_response(request: Request) -> Response:
    response = redirect(request, "/sign-in", flash="You have signed out.", site=None)
    set_cookie(request, response, "session", "", 0)
    return response


def _signed_in(request: Request, token: str) -> Response:
    path = safe_redirect_path(request.query_params.get("next", ""))
    response = RedirectResponse(request.scope["root_path"] + path, 303)
    set_cookie(request, response, "session", token, sessions.SESSION_S)
    return response


def _form(
    request: Request, backend: Backend, way: str, typed: SimpleForm, error: Refusal | None = None
) -> Response:
    ways = tableau_sign_in.sign_in_methods(backend)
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


def _link_form(request: Request, invitation: links.Invitation, typed: SimpleForm) -> Response:
    return render(
        request,
        "access/link.html",
        status_code=typed.status,
        name=invitation.name,
        typed=typed,
        least_chars=MIN_CHARS,
    )
