"""Limits on the memory that invalid or oversized input can take.

Pydantic builds an error of a kilobyte or more for each invalid item of a list or a mapping, and can
only be told to stop at the first. We show several, so `BoundedModel` counts them itself.
`check_collections` limits a JSON body before it is parsed.
"""

import re
from contextvars import ContextVar
from itertools import islice
from typing import Any

from pydantic import BaseModel, GetCoreSchemaHandler, ValidatorFunctionWrapHandler
from pydantic_core import CoreSchema, PydanticOmit, ValidationError
from pydantic_core.core_schema import no_info_wrap_validator_function as wrapped

from slotwise.config.errors import MAX_PROBLEMS, config_error

# No valid request has this many: each list or object but a step needs a key, and 2 MB holds fewer.
MAX_COLLECTIONS = 250_000

_TEXT_OR_OPENING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])', re.DOTALL)
# The keys under which a core schema holds others.
_ITEMS = ("items_schema", "keys_schema", "values_schema")
_PARTS = ("schema", "choices", "steps", "lax_schema", "strict_schema", "python_schema")
_COLLECTIONS = ("list", "set", "frozenset", "dict")

_invalid_items: ContextVar[int] = ContextVar("invalid_items")


class BoundedModel(BaseModel):
    """The base of every model that reads a user's input.

    It stops validating a list or a mapping once that has more errors than are shown.
    """

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler, /
    ) -> CoreSchema:
        schema = handler(source)
        if not cls.__pydantic_complete__:  # later calls, for models that hold this one, reuse it
            inner: Any = handler.resolve_ref_schema(schema)
            while "fields" not in inner:
                inner = inner["schema"]
            for field in inner["fields"].values():
                field["schema"] = _bounded(field["schema"])
        return schema


def _bounded(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_bounded(each) for each in schema]
    if not isinstance(schema, dict) or "ref" in schema:  # a nested model bounds its own fields
        return schema
    if schema["type"] not in _COLLECTIONS:
        return schema | {key: _bounded(schema[key]) for key in _PARTS if key in schema}
    items = {key: wrapped(_item, _bounded(schema[key])) for key in _ITEMS if key in schema}
    return wrapped(_collection, schema | items)


def _collection(raw: object, validate: ValidatorFunctionWrapHandler) -> Any:
    outer = _invalid_items.set(0)
    try:
        return validate(raw)
    finally:
        _invalid_items.reset(outer)


def _item(raw: object, validate: ValidatorFunctionWrapHandler) -> Any:
    if _invalid_items.get() > MAX_PROBLEMS:
        raise PydanticOmit
    try:
        return validate(raw)
    except ValidationError:
        _invalid_items.set(_invalid_items.get() + 1)
        raise


def check_collections(data: bytes) -> None:
    """Refuse JSON with too many lists and objects. Once parsed, `[]` takes about 100 bytes."""
    if data.count(b"[") + data.count(b"{") <= MAX_COLLECTIONS:
        return
    openings = (found for found in _TEXT_OR_OPENING.finditer(data) if found[1])
    if next(islice(openings, MAX_COLLECTIONS, None), None):
        raise config_error(f"the request holds more than {MAX_COLLECTIONS:,} lists and objects")
