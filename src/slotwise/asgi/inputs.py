"""The types of route arguments that the API and the pages both use."""

import unicodedata
from typing import Annotated

from fastapi import Depends, Path, Request
from pydantic import AfterValidator, Field

from slotwise.config.fields import values
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.store.runs.search import MAX_RUN_ID


def normalize_name(typed: str) -> str:
    """Returns a name in the form in which names are stored."""
    return unicodedata.normalize("NFC", values.line(typed))


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _caller(request: Request) -> Caller:
    caller: Caller = request.user
    return caller


BackendDep = Annotated[Backend, Depends(_backend)]
CallerDep = Annotated[Caller, Depends(_caller)]

Name = Annotated[
    str, Field(max_length=2 * values.MAX_NAME_CHARS + 1), AfterValidator(normalize_name)
]
RunId = Annotated[int, Field(ge=0, le=MAX_RUN_ID)]
RunInPath = Annotated[int, Path(ge=0, le=MAX_RUN_ID)]
