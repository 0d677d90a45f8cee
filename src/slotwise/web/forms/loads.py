"""The fields that say on which loads work runs, and which tables it reads and writes."""

from dataclasses import dataclass, replace
from typing import Any

from slotwise.config.keys import Body
from slotwise.core.model.clock import format_duration
from slotwise.core.model.setup import LoadRule, When
from slotwise.web.forms.fields import Choice, Field, FormValues, Variant
from slotwise.web.forms.rows import RowColumn, Rows

_WHENS = {
    When.SCHEDULED.value: "By the schedule alone",
    When.ANY_LOADED.value: "When any input is loaded",
    When.ALL_LOADED.value: "When all inputs are loaded",
}
_USUAL = LoadRule()


@dataclass(frozen=True)
class _WritesFrom(Variant):
    def show(self, body: Body) -> FormValues:
        return {self.name: ["dbt" if isinstance(body.get("writes"), dict) else "list"]}


@dataclass(frozen=True)
class _WrittenTables(Rows):
    def stored(self, body: Body) -> Any:
        found = super().stored(body)
        return found if isinstance(found, list) else None


SITE_WHEN = Choice(
    "when",
    "Its tasks and chains run",
    tuple(_WHENS.items()),
    default=When.SCHEDULED.value,
    wide=True,
    hint="Each of them can choose otherwise. Work with no inputs always goes by its schedule.",
)
WHEN = Choice(
    "when",
    "Runs",
    (("", "As its site says"), *_WHENS.items()),
    wide=True,
    hint="Its inputs are the tables that it reads, and the work that it runs after. With a "
    "schedule, each firing waits for them. With none, their loads start it.",
)
AFTER = Rows(
    "after",
    "After",
    (RowColumn("name", "Task or chain", lookup="work"),),
    "work",
    hint="A success of one of these counts as a load. Only an admin adds work of another site, "
    "as site/name.",
)
PACE = (
    Field(
        "settle",
        "Let inputs settle for",
        placeholder=format_duration(_USUAL.settle_s),
        hint="So that a burst of loads makes one run.",
    ),
    Field("at_most_every", "Run at most every", placeholder="No limit", hint="Such as 30m or 4h."),
    Field(
        "max_age",
        "Run anyway after",
        placeholder=format_duration(_USUAL.max_age_s),
        hint="Counted from its last success.",
    ),
)
CALENDAR = Choice(
    "calendar",
    "Calendar of the deadline",
    [("", "No calendar")],
    hint="Only for work with no schedule.",
)
READS = Rows(
    "reads",
    "Reads",
    (RowColumn("source", "Source or table"),),
    "source or table",
    hint="Such as erp, or erp/gl.entries. A refresh or a flow also uses the sources that it "
    "connects to in Tableau and, if no table is named here, the tables that Tableau lists.",
)
CHAIN_READS = replace(
    READS, columns=(RowColumn("source", "Table"),), noun="table", hint="Such as erp/gl.entries."
)
WRITES = _WrittenTables(
    "writes",
    "Writes",
    (RowColumn("table", "Table"),),
    "table",
    hint="Such as warehouse/analytics.orders. Each is loaded when the task succeeds.",
)
_IS_DBT = ("writes_from", "dbt")
COMMAND_WRITES = (
    _WritesFrom(
        "writes_from",
        "The tables that it loads",
        options=(("list", "Are listed here"), ("dbt", "Are in its dbt results")),
    ),
    replace(WRITES, only=("writes_from", "list")),
    Field(
        "writes.dbt", "dbt's results folder", required=True, only=_IS_DBT, hint="Such as target."
    ),
    Field("writes.source", "Source that dbt loads", required=True, only=_IS_DBT),
    Field(
        "watches",
        "Watches",
        wide=True,
        hint="A table, such as erp/gl.entries. It counts as loaded when the last line of the "
        "command's output changes.",
    ),
)


def when_field(site_default: When | None) -> Field:
    """Names the site's default, if the site is known."""
    if site_default is None:
        return WHEN
    word = _WHENS[site_default]
    inherited = "", f"{WHEN.options[0][1]}: {word[0].lower()}{word[1:]}"
    return replace(WHEN, options=(inherited, *_WHENS.items()))
