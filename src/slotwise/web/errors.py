"""Turns every error into an error page."""

from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from slotwise.asgi.errors import kind_of, message_of
from slotwise.config.errors import ConfigError, shorten
from slotwise.core.model.refusals import NotFound
from slotwise.services.access import Forbidden
from slotwise.store.db.database import DatabaseDown, DatabaseFull, DatabaseGone
from slotwise.web.forms.form import format_problem
from slotwise.web.rendering import page_path, redirect, render

TROUBLE_HEADER = "Slotwise-Trouble"  # an open page that polls shows the banner which this names


def error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and (request.method, error.status_code) == ("GET", 405):
        # The address of a form, which a browser keeps showing when the form returns a page.
        return redirect(request, page_path(request).rpartition("/")[0] or "/")
    status, title, message = _describe(error)
    page = render(request, "error.html", status_code=status, title=title, message=message)
    if isinstance(error, DatabaseGone):
        page.headers[TROUBLE_HEADER] = "database-file"
    elif isinstance(error, DatabaseDown):
        page.headers[TROUBLE_HEADER] = "database"
    elif isinstance(error, NotFound | Forbidden):
        page.headers[TROUBLE_HEADER] = "gone"
    return page


def _describe(error: Exception) -> tuple[int, str, str]:
    kind = kind_of(error)
    match error:
        case DatabaseGone():
            return kind.status, "The database is gone", str(error)
        case DatabaseFull():
            return kind.status, "The database is full", str(error)
        case DatabaseDown():  # its own text may name the database's host
            return kind.status, kind.title, "Slotwise recovers by itself once it answers again."
        case RequestValidationError():
            finding = error.errors()[0]
            field = shorten(str(finding["loc"][:2][-1]))
            cause = finding["msg"].removeprefix("Value error, ")
            return kind.status, kind.title, f"{field}: {cause}"
        case ConfigError():
            return kind.status, kind.title, "\n".join(map(format_problem, error.problems))
        case HTTPException(status_code=404):
            return 404, "Not found", "There is no page at this address."
        case HTTPException():
            return error.status_code, HTTPStatus(error.status_code).phrase, error.detail
    return kind.status, kind.title, message_of(error)
