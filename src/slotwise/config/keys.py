"""How a document is named, and where it stands in a file."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from slotwise.config.errors import KeyPath

SECTIONS = ("settings", "environment", "schedule", "site", "task", "chain")


class Key(NamedTuple):
    """Identifies one document of the set-up."""

    section: str
    name: str  # empty for the settings; `site/name` for a task or a chain

    @property
    def site(self) -> str | None:
        """The site that the document is, or belongs to."""
        return self.name.partition("/")[0] if self.section in ("site", "task", "chain") else None

    @property
    def path(self) -> KeyPath:
        if self.section in ("task", "chain"):
            site, _, name = self.name.partition("/")
            return "sites", site, f"{self.section}s", name
        return () if self.section == "settings" else (f"{self.section}s", self.name)

    def order(self) -> tuple[int, str]:
        """A sort key that puts a document after those that it can refer to."""
        return SECTIONS.index(self.section), self.name


SETTINGS = Key("settings", "")

Body: TypeAlias = dict[str, Any]
Documents: TypeAlias = Mapping[Key, Body]


def default_zone(documents: Documents) -> str:
    """The set-up's time zone, which applies wherever a schedule names none of its own."""
    zone: str = documents.get(SETTINGS, {}).get("timezone", "UTC")
    return zone
