"""The page that a refusal or a fault gets."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from slotwise.config.errors import ConfigError, shorten
from slotwise.core.model.refusals import NotFound, Refusal, Unavailable
from slotwise.services.access import Forbidden, Unauthenticated
from slotwise.store.db.database import DatabaseDown, DatabaseGone
from slotwise.web.rendering import render

_CAUSES: Mapping[type[Exception], tuple[int, str]] = {
    Unauthenticated: (401, "Please sign in"),
    Forbidden: (403, "Not allowed"),
    NotFound: (404, "Not found"),
    Refusal: (409, "That cannot be done"),
    ConfigError: (422, "That is not valid"),
    Unavailable: (503, "Not just now"),
    DatabaseDown: (503, "The database cannot be reached"),
}


def handle_errors(app: FastAPI) -> None:
    for kind in (*_CAUSES, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, error_page)


def error_page(request: Request, error: Exception) -> Response:
    status, title, message = _describe(error)
    page = render(request, "error.html", status_code=status, title=title, message=message)
    # A page that is open shows the banner of that name.
    if isinstance(error, DatabaseGone):
        page.headers["Slotwise-Trouble"] = "database-file"
    elif isinstance(error, DatabaseDown):
        page.headers["Slotwise-Trouble"] = "database"
    elif isinstance(error, NotFound | Forbidden):
        page.headers["Slotwise-Trouble"] = "gone"
    return page


def _describe(error: Exception) -> tuple[int, str, str]:
    match error:
        case DatabaseGone():
            return 503, "The database is gone", str(error)
        case DatabaseDown():  # its own text may name the database's host
            return *_CAUSES[DatabaseDown], "Slotwise recovers by itself once it answers again."
        case RequestValidationError():
            finding = error.errors()[0]
            field = shorten(str(finding["loc"][:2][-1]))
            cause = finding["msg"].removeprefix("Value error, ")
            return 422, "That is not valid", f"{field}: {cause}"
        case HTTPException(status_code=404):
            return 404, "Not found", "There is no page at this address."
        case HTTPException():
            return error.status_code, HTTPStatus(error.status_code).phrase, error.detail
    for kind in type(error).__mro__:
        if kind in _CAUSES:
            return *_CAUSES[kind], str(error)
    return 500, "Something broke", "Slotwise met a fault of its own. The server's log has more."
