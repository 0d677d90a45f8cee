"""Renames a task or chain, and says what a former name has become."""

from slotwise.config.documents import clean_key
from slotwise.config.fields import values
from slotwise.config.keys import Documents, Key
from slotwise.config.planning import Change
from slotwise.config.renaming import plan_rename
from slotwise.core.model.refusals import NotFound
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup import definitions, edit_rules, editing
from slotwise.services.setup.definitions import ChangeView


def rename(
    backend: Backend, caller: Caller, key: Key, name: str, dry_run: bool = False
) -> list[ChangeView]:
    """Give a task or chain another name in its site.

    All that names it follows, whoever owns that. The caller is told of the work that they see.
    """
    old = clean_key(key)
    refuse_former_name(backend, caller, old.name)
    before = backend.setup()

    def planner(current: Documents) -> list[Change]:
        body = edit_rules.require_readable(caller, old, current.get(old))
        edit_rules.require_changeable(caller, old, body)
        new = Key(old.section, f"{old.site}/{values.read_at('name', values.work_name, name)}")
        if new == old:
            return []
        if any(each in current for each in new.namesakes()):
            raise editing.NameTaken(new)
        return plan_rename(current, old, new)

    def is_seen(change: ChangeView) -> bool:
        work = before.find(change.renamed_from or change.name)
        return work is not None and access.sees(caller, work)

    return list(filter(is_seen, definitions.edit(backend, caller, planner, dry_run=dry_run)))


def renamed_to(backend: Backend, caller: Caller, name: str) -> str | None:
    """What the task or chain that last had this name is called now, if the caller may see it."""
    setup = backend.setup()
    if setup.find(name):
        return None
    states = backend.snapshots.latest().board.task_states()
    work = next((setup.find(it.name) for it in states if name in it.former_names), None)
    return work.name if work and access.sees(caller, work) else None


def present_name(backend: Backend, caller: Caller, name: str) -> str:
    """Follow a rename, so that a page that was open meanwhile still works."""
    return renamed_to(backend, caller, name) or name


def refuse_former_name(backend: Backend, caller: Caller, name: str) -> None:
    if new_name := renamed_to(backend, caller, name):
        raise NotFound(news(name, new_name))


def news(old_name: str, new_name: str) -> str:
    return f"{old_name} was renamed to {new_name}."
