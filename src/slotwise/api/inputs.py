"""The types of route arguments that only the API uses."""

from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any

from pydantic import ConfigDict, Field, model_validator

from slotwise.asgi.inputs import Name
from slotwise.config.errors import MAX_PROBLEMS
from slotwise.config.fields.bounded import BoundedModel
from slotwise.core.model.clock import Instant

MAX_NAMES = 1000

Names = Annotated[list[Name], Field(min_length=1, max_length=MAX_NAMES)]


class Input(BoundedModel):
    """A misspelt filter or field is refused, since ignoring it would do something else."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _limit_unknown_keys(cls, raw: Any) -> Any:
        """Each would cost an error, and only so many are shown."""
        if not isinstance(raw, dict):
            return raw
        known = cls.model_fields
        unknown = islice((key for key in raw if key not in known), MAX_PROBLEMS)
        return {key: raw[key] for key in (*known, *unknown) if key in raw}


def to_instant(moment: datetime | None) -> Instant | None:
    """A time with no zone is UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None
