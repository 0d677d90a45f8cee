"""The types of what routes take."""

import unicodedata
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any

from fastapi import Depends, Path, Request
from pydantic import AfterValidator, ConfigDict, Field, model_validator

from slotwise.config.errors import MAX_PROBLEMS
from slotwise.config.fields import values
from slotwise.config.fields.bounded import BoundedModel
from slotwise.core.model.clock import Instant
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.store.runs.search import MAX_RUN_ID

MAX_NAMES = 1000


class Input(BoundedModel):
    """A misspelt filter or field is refused, since ignoring it would do something else."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _with_few_unknown_keys(cls, raw: Any) -> Any:
        """Each would cost an error, and only so many are shown."""
        if not isinstance(raw, dict):
            return raw
        known = cls.model_fields
        unknown = islice((key for key in raw if key not in known), MAX_PROBLEMS)
        return {key: raw[key] for key in (*known, *unknown) if key in raw}


def _as_stored(typed: str) -> str:
    return unicodedata.normalize("NFC", values.line(typed))


def to_instant(moment: datetime | None) -> Instant | None:
    """A time with no zone is UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _caller(request: Request) -> Caller:
    caller: Caller = request.user
    return caller


BackendDep = Annotated[Backend, Depends(_backend)]
CallerDep = Annotated[Caller, Depends(_caller)]

Name = Annotated[str, Field(max_length=2 * values.MAX_NAME_CHARS + 1), AfterValidator(_as_stored)]
Names = Annotated[list[Name], Field(min_length=1, max_length=MAX_NAMES)]
RunId = Annotated[int, Field(ge=0, le=MAX_RUN_ID)]
RunInPath = Annotated[int, Path(ge=0, le=MAX_RUN_ID)]
