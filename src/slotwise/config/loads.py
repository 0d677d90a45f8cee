"""The keys that say what a task loads, and on which loads it runs."""

from collections.abc import Iterable, Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from slotwise.config.errors import config_error, quoted
from slotwise.config.fields import values
from slotwise.config.fields.model import Model, validate_as
from slotwise.config.keys import Body, Key
from slotwise.core.model.setup import When
from slotwise.core.model.tables import table_key

MAX_TABLES = 1000  # in one list of a task
MAX_TABLE_NAME_BYTES = 1000


def table(raw: object) -> str:
    """Read `source/table`."""
    source, _, name = (typed := values.line(raw)).partition("/")
    found = f"{values.work_name(source)}/{name.strip()}"
    if table_key(found).endswith(("/", ".")) and not name.strip().endswith("/"):
        hint = "Write it as source/table, such as warehouse/analytics.orders."
        raise config_error(f"{quoted(typed)} names no table", hint)
    if len(table_key(found).encode()) > MAX_TABLE_NAME_BYTES:
        raise config_error(f"a table's name has at most {MAX_TABLE_NAME_BYTES:,} bytes")
    return found


def _work(raw: object) -> str:
    """Read `task`, or `site/task`."""
    return "/".join(map(values.work_name, values.line(raw).split("/", maxsplit=1)))


def named_after(key: Key, body: Body) -> list[str]:
    """The full names of the work that a stored task or chain runs after."""
    return [it if "/" in it else f"{key.site}/{it}" for it in body.get("after", ())]


def with_after(key: Key, body: Body, names: Iterable[str]) -> Body:
    """A body that runs after this work. Work of its own site is stored without the site."""
    return body | {"after": sorted({it.removeprefix(f"{key.site}/") for it in names})}


class DbtSpec(Model):
    """The folder in which a command's dbt leaves its results, and the source that they are of."""

    dbt: values.Line
    source: Annotated[str, BeforeValidator(values.work_name)]


def _writes(raw: object) -> list[str] | DbtSpec:
    if isinstance(raw, Mapping | DbtSpec):
        return validate_as(DbtSpec, raw)
    tables = sorted(set(values.read_list(raw, table)))
    if len(tables) > MAX_TABLES:
        raise config_error(f"a task writes at most {MAX_TABLES:,} tables")
    return tables


Table = Annotated[str, BeforeValidator(table)]
Writes = Annotated[list[str] | DbtSpec, BeforeValidator(_writes)]
After = Annotated[list[str], Field(max_length=MAX_TABLES), values.sorted_set_of(_work)]
WhenName = Annotated[When, values.one_of(When, "value")]
