"""Where a source is, as an admin writes it or as a connection in Tableau gives it."""

import re
from dataclasses import dataclass

from slotwise.core.model.clock import Instant

# Each kind of server, by the class of Tableau's connector for it, and its other names.
_OTHER_NAMES = {
    "sqlserver": ("mssql", "azure_sqldb", "azure_sql_dw"),
    "postgres": ("postgresql", "greenplum"),
    "mysql": ("mariadb", "aurora", "memsql"),
}
_KIND_BY_NAME = {name: kind for kind, names in _OTHER_NAMES.items() for name in names}
_DEFAULT_PORTS = {
    "sqlserver": 1433,
    "postgres": 5432,
    "mysql": 3306,
    "oracle": 1521,
    "redshift": 5439,
    "teradata": 1025,
    "vertica": 5433,
}
_ANY_KIND = (None, "genericjdbc", "genericodbc", "http", "https", "tcp")
_DRIVER = re.compile(r"(\+.*|[_-][jo]dbc)$")  # as in `postgresql+psycopg` and `mysql_odbc`


@dataclass(frozen=True, slots=True)
class Host:
    """A server's address, in lower case."""

    name: str
    port: int | None = None
    scheme: str | None = None  # for a connection, the type of its connector

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        scheme, port = self.scheme and f"{self.scheme}://", self.port and f":{self.port}"
        return f"{scheme or ''}{name}{port or ''}"

    def matches(self, used: "Host") -> bool:
        """Whether a connection may go to this host. What either leaves out matches anything."""
        kinds, port = {_kind(self.scheme), _kind(used.scheme)}, used.port or self.port
        return (
            self.name == used.name
            and len(kinds.difference(_ANY_KIND)) <= 1
            and self.port in (None, port)
        )


@dataclass(frozen=True, slots=True)
class Connections:
    """What Tableau last said of a task's content. It is stored, so the field names are fixed."""

    hosts: tuple[Host, ...]
    target: str  # the task's, when they were read
    content_id: str
    title: str
    read_at: Instant
    asked_id: str | None = None  # the task's own `content_id`, when they were read


@dataclass(frozen=True, slots=True)
class ReadFailure:
    """Why a task's connections could not be read last time. It is stored too."""

    since: Instant
    cause: str
    is_missing: bool = False  # its content was not found


def default_port(scheme: str | None) -> int | None:
    return _DEFAULT_PORTS.get(_kind(scheme) or "")


def _kind(scheme: str | None) -> str | None:
    name = scheme and _DRIVER.sub("", scheme)
    return name and _KIND_BY_NAME.get(name, name)
