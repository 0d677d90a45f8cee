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
    """The base of request bodies and queries.

    It refuses unknown keys, because ignoring a misspelt filter would change the request's meaning.
    """

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _limit_unknown_keys(cls, raw: Any) -> Any:
        """Drops unknown keys beyond those that will be reported, since each costs an error."""
        if not isinstance(raw, dict):
            return raw
        known = cls.model_fields
        unknown = islice((key for key in raw if key not in known), MAX_PROBLEMS)
        return {key: raw[key] for key in (*known, *unknown) if key in raw}


def to_instant(moment: datetime | None) -> Instant | None:
    """Converts a time to an instant, taking a time with no zone as UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None
