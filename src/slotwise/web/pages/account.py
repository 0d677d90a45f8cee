"""A user's own page: their roles, their password and where they are signed in."""

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.core.model.refusals import Unavailable
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.people import local_sign_in, sessions, users
from slotwise.services.people.passwords import MIN_CHARS
from slotwise.services.people.throttle import TooManyTries
from slotwise.web.cookies import read_cookie, set_cookie
from slotwise.web.forms.accounts import PASSWORD_FORM, read_new_password
from slotwise.web.forms.bound import BoundForm, FormValuesDep, render_form
from slotwise.web.inputs import VisitorDep
from slotwise.web.rendering import redirect, signed_out_response

router = APIRouter(prefix="/account")


@router.get("")
def account(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    return _page(request, backend, caller, BoundForm(PASSWORD_FORM))


@router.post("/password")
def change_password(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    visitor: VisitorDep,
    typed: FormValuesDep,
) -> Response:
    bound = BoundForm(PASSWORD_FORM, typed)
    with bound.collect_errors(TooManyTries, Unavailable):
        old, new = bound.text("current"), read_new_password(bound)
        token = local_sign_in.change_password(backend, caller, old, new, visitor)
        flash = "Your password is changed, and your other browsers are signed out."
        response = redirect(request, "/account", flash=flash)
        set_cookie(request, response, "session", token, sessions.SESSION_S)
        return response
    return _page(request, backend, caller, bound)


@router.post("/sign-out")
def sign_out_everywhere(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    users.sign_out_user(backend, caller, caller.name)
    return signed_out_response(request)


def _page(request: Request, backend: Backend, caller: Caller, bound: BoundForm) -> Response:
    return render_form(
        request,
        "access/account.html",
        bound,
        account=users.describe_user(backend, caller, caller.name),
        sessions=sessions.own_sessions(backend, caller, read_cookie(request, "session")),
        min_chars=MIN_CHARS,
    )
