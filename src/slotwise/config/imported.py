"""Where in Tableau an imported task or chain came from."""

from slotwise.config.keys import Body
from slotwise.config.model import Model
from slotwise.config.values import Line, Name


class Imported(Model):
    environment: Name
    schedule: Line  # Tableau's id of it
    id: Line


def origin_of(body: Body) -> str | None:
    """Names the Tableau schedule that fires this stored task or chain until it is cut over."""
    imported = body.get("imported")
    return f"{imported['environment']}/{imported['schedule']}" if imported else None
