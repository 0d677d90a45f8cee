"""Where a source is, as an admin writes it or as a connection in Tableau gives it."""

from dataclasses import dataclass

from slotwise.core.model.clock import Instant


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
        """Whether a connection goes to this host. What is left out here matches anything."""
        return (
            self.name == used.name
            and self.scheme in (None, used.scheme)
            and self.port in (None, used.port)
        )


@dataclass(frozen=True, slots=True)
class Connections:
    """What Tableau last said of a task's content. It is stored, so the field names are fixed."""

    hosts: tuple[Host, ...]
    target: str  # the task's, when they were read
    content_id: str
    title: str
    read_at: Instant
