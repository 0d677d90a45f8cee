"""The HTTP status of each kind of error, with its code in the API and its title on a page."""

from collections.abc import Mapping
from typing import NamedTuple

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ExceptionHandler

from slotwise.config.errors import ConfigError
from slotwise.core.model.refusals import NotFound, Refusal, Unavailable
from slotwise.services.access import Forbidden, Unauthenticated
from slotwise.services.backend import NoLeader
from slotwise.services.setup.files import FileConflict
from slotwise.store.db.database import DatabaseDown


class ErrorKind(NamedTuple):
    """How one kind of error is reported over HTTP."""

    status: int
    code: str
    title: str


_CONFLICT = ErrorKind(409, "conflict", "That cannot be done")
_INVALID = ErrorKind(422, "invalid", "That is not valid")
_INTERNAL = ErrorKind(500, "internal", "Something broke")
_KINDS: Mapping[type[Exception], ErrorKind] = {
    Unauthenticated: ErrorKind(401, "unauthorized", "Please sign in"),
    Forbidden: ErrorKind(403, "forbidden", "Not allowed"),
    NotFound: ErrorKind(404, "not_found", "Not found"),
    Refusal: _CONFLICT,
    FileConflict: _CONFLICT,
    ConfigError: _INVALID,
    RequestValidationError: _INVALID,
    NoLeader: ErrorKind(503, "no_leader", "Not just now"),
    Unavailable: ErrorKind(503, "unavailable", "Not just now"),
    DatabaseDown: ErrorKind(503, "database_down", "The database cannot be reached"),
    Exception: _INTERNAL,
}


def add_error_handler(app: FastAPI, handler: ExceptionHandler) -> None:
    for error_type in (*_KINDS, HTTPException):
        app.add_exception_handler(error_type, handler)


def kind_of(error: Exception) -> ErrorKind:
    return next(_KINDS[base] for base in type(error).__mro__ if base in _KINDS)


def message_of(error: Exception) -> str:
    """Returns the error's text, unless the error is unexpected and so might reveal anything."""
    if kind_of(error) is _INTERNAL:
        return "Slotwise met a fault of its own. The server's log has more."
    return str(error)
