"""Works out what renaming a task or chain changes in the set-up."""

from collections.abc import Mapping
from typing import Any

from slotwise.config.keys import Body, Documents, Key
from slotwise.config.planning import Change


def plan_rename(current: Documents, old: Key, new: Key) -> list[Change]:
    """The rename, and then a change of each chain that follows it.

    `new` must be a free name in the same site. The result is then as valid as `current`.
    """
    changes = [Change(new, current[old], current[old], renamed_from=old)]
    for key, before in current.items():
        if key.section == "chain" and key.site == old.site:
            after = with_steps_renamed(key, before, {old.name: new.name})
            if after != before:
                changes.append(Change(key, before, after))
    return changes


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
