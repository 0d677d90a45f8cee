"""The one shape of every error, and the status that each cause gets."""

import json
from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from slotwise.config.errors import MAX_PROBLEMS, ConfigError, shorten
from slotwise.core.model.refusals import Conflict, NotFound, Refusal, Unavailable
from slotwise.services.access import Forbidden, Unauthenticated
from slotwise.services.backend import NoLeader
from slotwise.store.db.database import DatabaseDown

_CAUSES: Mapping[type[Exception], tuple[int, str]] = {
    Unauthenticated: (401, "unauthorized"),
    Forbidden: (403, "forbidden"),
    NotFound: (404, "not_found"),
    Conflict: (409, "conflict"),
    Refusal: (409, "conflict"),
    NoLeader: (503, "no_leader"),
    Unavailable: (503, "unavailable"),
    DatabaseDown: (503, "database_down"),
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}
_CODES = {413: "too_large"}  # where Python's own name for a status varies by version


class Problem(BaseModel):
    field: str
    line: int | None = None
    message: str


class Error(BaseModel):
    code: str
    message: str
    problems: list[Problem] = []


class ErrorReply(BaseModel):
    error: Error


def handle_errors(app: FastAPI) -> None:
    for kind in (*_CAUSES, ConfigError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _handle)


def error_response(error: Exception) -> Response:
    match error:
        case ConfigError():
            problems = [
                Problem(field=it.field, line=it.line, message=f"{it.cause}. {it.hint}".rstrip())
                for it in error.problems
            ]
            return error_reply(422, "invalid", str(error), problems)
        case RequestValidationError():
            return _invalid_request(error)
        case HTTPException():
            code = _CODES.get(error.status_code, HTTPStatus(error.status_code).name.lower())
            response = error_reply(error.status_code, code, error.detail)
            response.headers.update(error.headers or {})
            return response
    for kind in type(error).__mro__:
        if kind in _CAUSES:
            return error_reply(*_CAUSES[kind], str(error))
    return error_reply(
        500, "internal", "Slotwise met a fault of its own. The server's log has more."
    )


def error_reply(status: int, code: str, message: str, problems: Sequence[Problem] = ()) -> Response:
    body = ErrorReply(error=Error(code=code, message=message, problems=list(problems)))
    return Response(
        json.dumps(body.model_dump()), status, _HEADERS.get(status), media_type="application/json"
    )


async def _handle(_request: Request, error: Exception) -> Response:
    return error_response(error)


def _invalid_request(error: RequestValidationError) -> Response:
    problems = [
        Problem(
            field=shorten(".".join(map(str, finding["loc"][1:] or finding["loc"]))),
            message=finding["msg"].removeprefix("Value error, "),
        )
        for finding in error.errors()[:MAX_PROBLEMS]
    ]
    message = "\n".join(f"{problem.field}: {problem.message}" for problem in problems)
    return error_reply(422, "invalid", message, problems)
