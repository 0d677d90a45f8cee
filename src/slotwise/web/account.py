"""A user's own page: their roles, their password and where they are signed in."""

from fastapi import APIRouter, Request, Response

from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.people import sessions, signing_in, users
from slotwise.services.people.passwords import LEAST_CHARS
from slotwise.web.cookies import read_cookie, set_cookie
from slotwise.web.inputs import TheBackend, TheCaller, TheForm
from slotwise.web.rendering import redirect, render
from slotwise.web.sign_in import TheVisitor, signed_out
from slotwise.web.typed import Typed

router = APIRouter(prefix="/account")


@router.get("")
def account(request: Request, backend: TheBackend, caller: TheCaller) -> Response:
    return _page(request, backend, caller, Typed())


@router.post("/password")
def change_password(
    request: Request, backend: TheBackend, caller: TheCaller, visitor: TheVisitor, form: TheForm
) -> Response:
    typed = Typed(form)
    with typed.checked():
        old, new = typed["current"], typed.new_password()
        token = signing_in.change_password(backend, caller, old, new, visitor)
        flash = "Your password is changed, and your other browsers are signed out."
        response = redirect(request, "/account", flash=flash)
        set_cookie(request, response, "session", token, sessions.SESSION_S)
        return response
    return _page(request, backend, caller, typed)


@router.post("/sign-out")
def sign_out_everywhere(request: Request, backend: TheBackend, caller: TheCaller) -> Response:
    users.sign_out_user(backend, caller, caller.name)
    return signed_out(request)


def _page(request: Request, backend: Backend, caller: Caller, typed: Typed) -> Response:
    return render(
        request,
        "access/account.html",
        status_code=typed.status,
        account=users.describe_user(backend, caller, caller.name),
        sessions=sessions.own_sessions(backend, caller, read_cookie(request, "session")),
        typed=typed,
        least_chars=LEAST_CHARS,
    )
