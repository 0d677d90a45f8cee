"""Parts of a reply. One that must be there, and is not, raises `ValueError`."""

from datetime import UTC, datetime
from xml.etree.ElementTree import Element

from slotwise.core.clock import Instant


def names_of(parent: Element, path: str) -> dict[str, str]:
    return {attribute_of(each, "id"): each.get("name", "") for each in parent.iterfind(path)}


def rows_of(root: Element, name: str) -> list[Element]:
    """An empty reply is no empty list: taking it for one could start a job twice."""
    if root.find(name) is None and root.find("pagination") is None:
        raise ValueError(f"it has no {name}")
    return root.findall(f"{name}/*")


def child_of(parent: Element, path: str) -> Element:
    if (child := parent.find(path)) is None:
        raise ValueError(f"it has no {path}")
    return child


def attribute_of(owner: Element, name: str) -> str:
    if not (value := owner.get(name)):
        raise ValueError(f"its {owner.tag} has no {name}")
    return value


def time_of(owner: Element, name: str) -> Instant | None:
    if not (text := owner.get(name)):
        return None
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
