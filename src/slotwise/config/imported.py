"""Where in Tableau an imported task or chain came from."""

from slotwise.config.keys import Body, Documents
from slotwise.config.model import Model
from slotwise.config.values import Line, Name


class Imported(Model):
    environment: Name
    schedule: Line  # Tableau's id of it
    id: Line
    # Digests, by which a later import tells Tableau's changes from local ones.
    source: Line | None = None  # of Tableau's record
    digest: Line | None = None  # of the keys that the import wrote
    addresses: dict[Line, Line] | None = None  # by name: Tableau's e-mail address of the owner


def owners_addresses(documents: Documents) -> dict[str, str]:
    """By name, for owners who need have no account here."""
    found = (body["imported"] for body in documents.values() if "imported" in body)
    return {name: it for each in found for name, it in each.get("addresses", {}).items()}


def origin(environment: str, schedule_id: str) -> str:
    return f"{environment}/{schedule_id}"


def origin_of(body: Body) -> str | None:
    """Names the Tableau schedule that fires this stored task or chain until it is cut over."""
    imported = body.get("imported")
    return origin(imported["environment"], imported["schedule"]) if imported else None
