"""Filtering, sorting and paging."""

import operator
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from xml.etree.ElementTree import Element

from slotwise.standin.api.calls import ApiCall
from slotwise.standin.wire import ApiError, ApiReply, respond, tag

T = TypeVar("T")
COMPARISONS = ("eq", "gt", "gte", "lt", "lte")
_OPERATORS: Mapping[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
    "has": operator.contains,
    "in": lambda value, wanted: value in wanted,
}


@dataclass(frozen=True, slots=True)
class FilterField(Generic[T]):
    read: Callable[[T], Any]
    operators: Sequence[str] = ("eq", "in")
    parse: Callable[[str], Any] = str


def conditions(call: ApiCall) -> list[tuple[str, str, str]]:
    """Parse the filter into (field, operator, value). No value may hold a comma or ampersand."""
    text = call.request.query.get("filter", "")
    term = r"(\w+):(\w+):(\[[^\]&]*\]|[^,&]*)"
    if text and not re.fullmatch(f"{term}(,{term})*", text):
        raise ApiError(400065, f"The filter '{text}' is not valid.")
    return re.findall(term, text)


def select(
    call: ApiCall,
    items: Iterable[T],
    fields: Mapping[str, FilterField[T]],
    ignored: Container[str] = (),
) -> list[T]:
    chosen = list(items)
    for name, op, text in conditions(call):
        if name in ignored:
            continue
        field = fields.get(name)
        if field is None or op not in field.operators:
            raise ApiError(400065, f"'{name}' cannot be filtered with '{op}'.")
        try:
            wanted = text[1:-1].split(",") if op == "in" else field.parse(text)
        except ValueError as error:
            raise ApiError(400065, f"'{text}' is not a value of '{name}'.") from error
        chosen = [
            item
            for item in chosen
            if (value := field.read(item)) is not None and _OPERATORS[op](value, wanted)
        ]
    if sort := call.request.query.get("sort"):
        name, _, direction = sort.partition(":")
        if name not in fields or direction not in ("asc", "desc"):
            raise ApiError(400066, f"The sort '{sort}' is not valid.")
        read = fields[name].read
        chosen.sort(key=lambda item: (read(item) is None, read(item)), reverse=direction == "desc")
    return chosen


def page_of(call: ApiCall, items: Sequence[T]) -> tuple[Sequence[T], int, int]:
    """Return the page that was asked for, with its number and size."""
    number = call.request.query.get("pageNumber", "1")
    size = call.request.query.get("pageSize", "100")
    if not number.isdecimal() or int(number) < 1:
        raise ApiError(400006, f"Invalid page number '{number}'.")
    if not size.isdecimal() or not 1 <= int(size) <= 1000:
        raise ApiError(400007, f"Invalid page size '{size}'.")
    start = (int(number) - 1) * int(size)
    return items[start : start + int(size)], int(number), int(size)


def shortened(call: ApiCall, items: Sequence[T]) -> Sequence[T]:
    return items[: max(len(items) - call.switches.dropped_rows, 0)]


def paged(call: ApiCall, name: str, items: Sequence[T], render: Callable[[T], Element]) -> ApiReply:
    page, number, size = page_of(call, shortened(call, items))
    if number > 1 and not page:
        raise ApiError(400006, f"Invalid page number '{number}'.")
    total = len(items) + call.switches.phantom_rows
    pagination = tag("pagination", pageNumber=number, pageSize=size, totalAvailable=total)
    return respond(pagination, tag(name, *map(render, page)))
