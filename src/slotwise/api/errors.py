"""Turns every error into the same JSON reply."""

import json
from collections.abc import Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from slotwise.asgi.errors import add_error_handler, kind_of, message_of
from slotwise.config.errors import MAX_PROBLEMS, ConfigError, shorten

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}
_CODE_BY_STATUS = {413: "too_large"}  # Python's name for this status varies by version


class Problem(BaseModel):
    field: str
    file: str | None = None
    line: int | None = None
    message: str


class Error(BaseModel):
    code: str
    message: str
    problems: list[Problem] = []


class ErrorReply(BaseModel):
    error: Error


def handle_errors(app: FastAPI) -> None:
    add_error_handler(app, _handle)


def error_response(error: Exception) -> Response:
    kind = kind_of(error)
    match error:
        case ConfigError():
            problems = [
                Problem(field=it.field, file=it.file or None, line=it.line, message=it.message)
                for it in error.problems
            ]
            return error_reply(kind.status, kind.code, str(error), problems)
        case RequestValidationError():
            return _invalid_request(error)
        case HTTPException():
            code = _CODE_BY_STATUS.get(
                error.status_code, HTTPStatus(error.status_code).name.lower()
            )
            response = error_reply(error.status_code, code, error.detail)
            response.headers.update(error.headers or {})
            return response
    return error_reply(kind.status, kind.code, message_of(error))


def error_reply(status: int, code: str, message: str, problems: Sequence[Problem] = ()) -> Response:
    body = ErrorReply(error=Error(code=code, message=message, problems=list(problems)))
    return Response(
        json.dumps(body.model_dump()), status, _HEADERS.get(status), media_type="application/json"
    )


async def _handle(_request: Request, error: Exception) -> Response:
    return error_response(error)


def _invalid_request(error: RequestValidationError) -> Response:
    kind = kind_of(error)
    problems = [
        Problem(
            field=shorten(".".join(map(str, finding["loc"][1:] or finding["loc"]))),
            message=finding["msg"].removeprefix("Value error, "),
        )
        for finding in error.errors()[:MAX_PROBLEMS]
    ]
    message = "\n".join(f"{problem.field}: {problem.message}" for problem in problems)
    return error_reply(kind.status, kind.code, message, problems)
