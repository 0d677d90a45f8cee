"""Works out what renaming a task or chain changes in the set-up."""

from collections.abc import Mapping
from typing import Any

from slotwise.config.keys import Body, Documents, Key
from slotwise.config.loads import named_after, with_after
from slotwise.config.planning import Change
from slotwise.config.tasks import step_keys


def plan_rename(current: Documents, old: Key, new: Key) -> list[Change]:
    """The rename, and then a change of each task and chain that names it.

    `new` must be a free name in the same site. The result is then as valid as `current`.
    """
    changes = [Change(new, current[old], current[old], renamed_from=old)]
    for key, before in current.items():
        if (after := with_names(key, before, {old: new})) != before:
            changes.append(Change(key, before, after))
    return changes


def with_names(key: Key, body: Body, new_keys: Mapping[Key, Key]) -> Body:
    """A body that refers to renamed tasks and chains by their new names."""
    if not new_keys:
        return body

    def renamed(name: str) -> str:
        found = (new_keys[it].name for it in Key("task", name).namesakes() if it in new_keys)
        return next(found, name)

    if names := named_after(key, body):
        body = with_after(key, body, map(renamed, names))
    if key.section == "chain":
        moved = {it.name: new_keys[it].name for it in step_keys(key, body) if it in new_keys}
        body = with_steps_renamed(key, body, moved) if moved else body
    return body


def with_steps_renamed(chain: Key, body: Body, new_names: Mapping[str, str]) -> Body:
    """A stored chain whose steps follow `new_names`, which maps `site/old` to `site/new`."""

    def renamed(part: Any) -> Any:
        match part:
            case str():
                name = f"{chain.site}/{part}"
                return new_names.get(name, name).partition("/")[2]
            case list():
                return [renamed(each) for each in part]
            case dict():
                return {key: renamed(value) for key, value in part.items()}
        return part

    return body | {"steps": renamed(body["steps"])}
