"""Translates one of Tableau's tasks or subscriptions into a task's keys. Nothing is guessed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from slotwise.config.fields.values import MAX_NAME_CHARS
from slotwise.config.keys import Body
from slotwise.config.settings.notifications import is_email
from slotwise.config.wording import Wording
from slotwise.config.work import PAGE_SIZES
from slotwise.core.model.setup import DEFAULT_PRIORITY
from slotwise.handover.catalog import SiteCatalog
from slotwise.handover.names import printable_line
from slotwise.tableau.scheduled_work import TableauSubscription, TableauTask, Work
from slotwise.tableau.users import SiteUser

_SUSPENDED_AFTER = 5  # failures in a row, by Tableau's default


class NotImportable(Exception):
    """The work cannot be carried over. The message says why."""


@dataclass(frozen=True, slots=True)
class TaskDraft:
    """A task that has not yet been named, given an owner or put on a schedule."""

    names: tuple[str, ...]  # the best first
    body: Body
    caveats: Sequence[str] = ()  # how it differs from Tableau's
    unknown: Sequence[str] = ()  # keys that Tableau did not show this time, or never does
    content_id: str | None = None


def priority_of(theirs: int) -> int | None:
    """Translate a priority. Tableau's default becomes None, since nobody chose it."""
    return None if theirs == DEFAULT_PRIORITY else min(max(theirs, 1), 100)


class TaskDrafter:
    """Drafts the tasks of one site."""

    def __init__(self, environment: str, catalog: SiteCatalog) -> None:
        self._environment = environment
        self._catalog = catalog

    def task(self, task: TableauTask, mode: str | None) -> TaskDraft:
        if not task.type:
            raise NotImportable("Tableau does not say what it refreshes.")
        if mode is None:
            raise NotImportable(_ask_for_mode(task))
        content = self.content(task.type, task.content_id)
        options, knows_options = self._flow_options(task)
        body = {
            "environment": self._environment,
            **content.body,
            "mode": mode,
            "priority": priority_of(task.priority),
            **options,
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
        unknown = [*content.unknown, *([] if knows_options else ["outputs", "parameters"])]
        return TaskDraft((name + suffix, whole + suffix), body, caveats, unknown, task.content_id)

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
        is_workbook = subscription.type == "workbook"
        sent = {
            subscription.type: self._catalog.name_in_task("workbook", id) if is_workbook else id,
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
        name = f"{subject or 'Subscription'} for {subscription.user_name}"
        unknown = (
            ["subscription"] if is_workbook and not self._is_path_known("workbook", id) else []
        )
        return TaskDraft((name,), body, caveats, unknown, id)

    def content(self, type: str, id: str) -> TaskDraft:
        """The keys that say what a refresh or flow runs on."""
        unknown = [] if self._is_path_known(type, id) else [type]
        return TaskDraft((), {type: self._catalog.name_in_task(type, id)}, (), unknown, id)

    def _is_path_known(self, type: str, id: str) -> bool:
        item = self._catalog.items(type).get(id)
        return item is not None and item.is_path_whole

    def _flow_options(self, task: TableauTask) -> tuple[Body, bool]:
        """A flow task's outputs and parameters, and whether they are known, with their names."""
        if not (task.outputs or task.parameters):
            return {}, task.shows_options
        flow = self._catalog.flow(task.content_id)  # ids do as well, but are harder to read
        output, parameter = (
            partial(_name_or_id, names)
            for names in ((flow.outputs, flow.parameters) if flow else ({}, {}))
        )
        options = {
            "outputs": list(map(output, task.outputs)),
            "parameters": {parameter(id): value for id, value in task.parameters.items()},
        }
        return options, flow is not None


def owner_key(owner: SiteUser | None) -> Body:
    return {"owner": owner.name} if owner and owner.name else {}


def addresses_of(owner: SiteUser | None) -> dict[str, str]:
    has_address = owner and owner.name != owner.contact_email and is_email(owner.contact_email)
    return {owner.name: owner.contact_email} if owner and has_address else {}


def content_tie(path: str | None, id: str | None) -> Body:
    """A task that names its content by id needs no more."""
    return {"path": path, "content_id": id} if path and id and path != id else {}


def doubt_of(work: Work, body: Body, catalog: SiteCatalog) -> str | None:
    """What Tableau does not show of this work, and its task here may therefore get wrong."""
    if isinstance(work, TableauSubscription) and work.type == "view":
        is_set_by_hand = {"filters", "parameters"} & body.get("subscription", {}).keys()
        return None if is_set_by_hand else _custom_view_doubt(work, catalog)
    if not isinstance(work, TableauTask) or work.type != "flow" or work.shows_options:
        return None
    flow = catalog.flow(work.content_id)
    has_choice = {
        "outputs": not flow or len(flow.outputs) > 1,
        "parameters": not flow or flow.parameters,
    }
    if unset := [name for name, has in has_choice.items() if has and name not in body]:
        return (
            f"Tableau does not show which {' and '.join(unset)} its task has. Unless you set "
            "them here, Slotwise runs every output, with the flow's own parameter values."
        )
    return None


def _custom_view_doubt(subscription: TableauSubscription, catalog: SiteCatalog) -> str | None:
    if catalog.custom_views is not None and not any(
        custom.shared or custom.owner_id == subscription.user_id
        for custom in catalog.custom_views.get(subscription.content_id, ())
    ):
        return None
    return (
        "It may be to a custom view, which Tableau does not show. Unless you set its filters "
        "here, Slotwise sends the view without the saved ones."
    )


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
