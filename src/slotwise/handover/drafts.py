"""Translates one of Tableau's tasks or subscriptions into a task's keys. Nothing is guessed."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from slotwise.config.fields.values import MAX_NAME_CHARS
from slotwise.config.keys import Body
from slotwise.config.wording import Wording
from slotwise.config.work import PAGE_SIZES
from slotwise.core.model.setup import DEFAULT_PRIORITY
from slotwise.handover.names import printable_line
from slotwise.handover.survey import SiteCatalog
from slotwise.tableau import wire
from slotwise.tableau.content import Target
from slotwise.tableau.errors import BadReply, TableauRefused
from slotwise.tableau.listing import look_up_content
from slotwise.tableau.scheduled_work import TableauSubscription, TableauTask

_SUSPENDED_AFTER = 5  # failures in a row, by Tableau's default


class NotImportable(Exception):
    """The work cannot be carried over. The message says why."""


@dataclass(frozen=True, slots=True)
class TaskDraft:
    """A task that has not yet been named, given an owner or put on a schedule."""

    names: tuple[str, ...]  # the best first
    body: Body
    caveats: Sequence[str] = ()  # how it differs from Tableau's


def priority_of(theirs: int) -> int | None:
    """Translate a priority. Tableau's default becomes None, since nobody chose it."""
    return None if theirs == DEFAULT_PRIORITY else min(max(theirs, 1), 100)


class TaskDrafter:
    """Drafts the tasks of one site."""

    def __init__(self, environment: str, catalog: SiteCatalog) -> None:
        self._environment = environment
        self._catalog = catalog
        self._paths: dict[str, Counter[str]] = {}

    def task(self, task: TableauTask, mode: str | None) -> TaskDraft:
        if not task.type:
            raise NotImportable("Tableau does not say what it refreshes.")
        if mode is None:
            raise NotImportable(_ask_for_mode(task))
        path = self._path(task.type, task.content_id)
        body = {
            "environment": self._environment,
            task.type: path or task.content_id,
            "mode": mode,
            "priority": priority_of(task.priority),
            **(self._flow_options(task) if task.outputs or task.parameters else {}),
        }
        item = self._catalog.item(task)
        whole = item.path if item else f"{task.type} {task.content_id}"
        name = item.path.rpartition("/")[2] if item else whole
        suffix = " (incremental)" if mode == "incremental" else ""
        caveats = []
        if task.failures >= _SUSPENDED_AFTER:
            caveats.append(
                f"It has failed {task.failures:,} times in a row, so Tableau may have stopped "
                "running it. Slotwise will run it, unless you disable it."
            )
        return TaskDraft((name + suffix, whole + suffix), body, caveats)

    def subscription(self, subscription: TableauSubscription, priority: int) -> TaskDraft:
        if subscription.after_refresh:
            raise NotImportable(
                "It is sent when a refresh ends, and Tableau does not say which. To send it from "
                "Slotwise, make it the last step of a chain."
            )
        if subscription.type not in ("view", "workbook"):
            raise NotImportable(f"Slotwise cannot send content of the type '{subscription.type}'.")
        id, subject = subscription.content_id, printable_line(subscription.subject)[:MAX_NAME_CHARS]
        formats = {"image": subscription.image, "pdf": subscription.pdf}
        size, orientation = subscription.page_size, subscription.orientation
        path = self._path("workbook", id) if subscription.type == "workbook" else None
        sent = {
            subscription.type: path or id,
            "to": [subscription.user_name],
            "format": [name for name, wanted in formats.items() if wanted] or None,
            "subject": subject or None,
            "message": subscription.message,
            "page_size": size if subscription.pdf and size in PAGE_SIZES else None,
            "orientation": orientation if subscription.pdf and orientation else None,
        }
        body = {
            "environment": self._environment,
            "subscription": sent,
            "priority": priority_of(priority),
            "enabled": not subscription.suspended,
        }
        caveats = []
        if not subscription.send_if_empty:
            caveats.append("Tableau does not send it when the view is empty. Slotwise does.")
        if subscription.pdf and size not in ("", "unspecified", *PAGE_SIZES):
            caveats.append(f"Its page size, {size}, is not one that Slotwise can ask for.")
        return TaskDraft(
            (f"{subject or 'Subscription'} for {subscription.user_name}",), body, caveats
        )

    def _path(self, type: str, id: str) -> str | None:
        """The item's path, if that is unique. Unlike an id, a path survives republishing."""
        items = self._catalog.items(type)
        if type not in self._paths:
            self._paths[type] = Counter(_as_stored(item.path) for item in items.values())
        path = items[id].path if id in items else ""
        is_usable = "/" in path and printable_line(path) == path
        return path if is_usable and self._paths[type][_as_stored(path)] == 1 else None

    def _flow_options(self, task: TableauTask) -> Body:
        try:
            flow = look_up_content(self._catalog.site, Target("flow", task.content_id))
        except (TableauRefused, BadReply):  # ids do as well, though they are harder to read
            flow = wire.Content(task.content_id, "", "", "")
        parameter = partial(_name_or_id, flow.parameters)
        return {
            "outputs": [_name_or_id(flow.outputs, id) for id in task.outputs],
            "parameters": {parameter(id): value for id, value in task.parameters.items()},
        }


def _ask_for_mode(task: TableauTask) -> Wording:
    opening = "Tableau does not say whether it runs in full or incrementally. Import again with"
    full, incremental = f"{task.id}=full", f"{task.id}=incremental"
    options = f"`--mode {full}` or `--mode {incremental}`"
    fields = f"{full} or {incremental} under “Modes of single tasks”"
    if task.type == "flow":
        options += ", or with `--flow-mode` for all flows"
        fields += ", or with a choice under “Flows whose mode Tableau does not show”"
    return Wording(f"{opening} {options}.", f"{opening} {fields}.")


def _name_or_id(names: Mapping[str, str], id: str) -> str:
    name = names.get(id, "")
    is_unique = list(names.values()).count(name) == 1
    return name if name and is_unique and printable_line(name) == name else id


def _as_stored(path: str) -> str:
    return unicodedata.normalize("NFC", path)
