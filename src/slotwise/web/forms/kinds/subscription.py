"""The fields of a subscription task."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from slotwise.config.keys import Body
from slotwise.config.work import ORIENTATIONS, PAGE_SIZES
from slotwise.web.forms.fields import Choice, Field, MultiChoice, TextArea, Variant
from slotwise.web.forms.kinds.base import WorkForm
from slotwise.web.forms.merging import merge_sets
from slotwise.web.forms.rows import Pairs, Row, RowColumn, Rows


@dataclass(frozen=True)
class _Formats(MultiChoice):
    def stored(self, body: Body) -> Any:
        return super().stored(body) or ["image"]


@dataclass(frozen=True)
class _Filters(Pairs):
    """Has a row for each value of a filter, so that a value may contain a comma."""

    def rows_of(self, stored: Any) -> Iterable[Row]:
        return ((name, value) for name in sorted(stored) for value in stored[name])

    def value_of(self, rows: list[Row]) -> Any:
        found: dict[str, list[str]] = {}
        for name, value in rows:
            found.setdefault(name, []).append(value)
        return found

    def combine_entry(
        self, was: list[Row], theirs: list[Row], yours: list[Row]
    ) -> list[Row] | None:
        return merge_sets(was, theirs, yours, empty_is_all=True)


def _page(key: str, label: str, choices: Iterable[str]) -> Choice:
    options = [("", "Tableau's default"), *((each, each.title()) for each in choices)]
    return Choice(f"subscription.{key}", label, options)


_FIELDS = (
    Variant(
        "shows",
        "It shows",
        (("view", "A view"), ("workbook", "A whole workbook")),
        under=("subscription",),
    ),
    Field(
        "subscription.view",
        "View",
        hint="Project/Workbook/View, or its id.",
        required=True,
        wide=True,
        verbatim=True,
        only=("shows", "view"),
    ),
    Field(
        "subscription.workbook",
        "Workbook",
        required=True,
        wide=True,
        verbatim=True,
        only=("shows", "workbook"),
        lookup="workbook",
    ),
    Rows(
        "subscription.to",
        "Recipients",
        (RowColumn("name", "Tableau user"),),
        "recipient",
        hint="Each is mailed at the address that Tableau has for them.",
        required=True,
    ),
    _Formats("subscription.format", "Format", (("image", "Image"), ("pdf", "PDF")), required=True),
    _page("page_size", "Page size of a PDF", PAGE_SIZES),
    _page("orientation", "Orientation of a PDF", ORIENTATIONS),
    _Filters(
        "subscription.filters",
        "Filters",
        (RowColumn("name", "Field"), RowColumn("value", "Value")),
        "filter",
        hint="For several values of one field, add a row for each.",
    ),
    Pairs(
        "subscription.parameters",
        "Parameters",
        (RowColumn("name", "Parameter"), RowColumn("value", "Value")),
        "parameter",
    ),
    Field("subscription.subject", "Subject", placeholder="The view's name", wide=True),
    TextArea("subscription.message", "Message"),
    Choice(
        "subscription.render_as",
        "Rendered as",
        (
            ("recipient", "Each recipient, who sees only their own rows"),
            ("service_account", "The service account (admins only): everyone sees its rows"),
        ),
        "recipient",
        wide=True,
    ),
)

SUBSCRIPTION = WorkForm("subscription", "Subscription", _FIELDS)
