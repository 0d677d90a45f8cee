"""Finds a site's content, the tasks that refresh it, and the content that reads it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from slotwise.core.input_map import InputMap
from slotwise.core.model.content import ContentKey, ContentState
from slotwise.core.model.setup import Task


class ContentMap:
    """Make a new one when the content or the input map changes."""

    def __init__(self, states: Mapping[ContentKey, ContentState], inputs: InputMap) -> None:
        self.by_key = states
        self._inputs = inputs

    def on_site(self, environment: str, site: str) -> list[ContentState]:
        return [self.by_key[it] for it in self._by_site.get((environment, site), ())]

    def of_task(self, task: Task) -> ContentState | None:
        """What the task refreshes or runs or, for a subscription, the workbook that it shows."""
        key = self._inputs.content_keys.get(task.name)
        return self.by_key.get(key) if key else None

    def tasks_of(self, key: ContentKey) -> list[str]:
        return self._inputs.tasks_on(key.environment, key.id)

    def read_by(self, state: ContentState) -> list[ContentKey]:
        """The extracts and flows that feed it."""
        environment, site, _ = state.key
        ids = state.lineage.reads if state.lineage else ()
        return [ContentKey(environment, site, it) for it in ids]

    def downstream_of(self, keys: Iterable[ContentKey]) -> Iterator[ContentState]:
        """This content, and all that it feeds at any depth."""
        found = list(dict.fromkeys(keys))
        seen = set(found)
        for key in found:  # it grows meanwhile
            yield self.by_key[key]
            new = [it for it in self._readers.get(key, ()) if it not in seen]
            seen.update(new)
            found += new

    @cached_property
    def _by_site(self) -> dict[tuple[str, str], list[ContentKey]]:
        found = defaultdict(list)
        for key in self.by_key:
            found[key.environment, key.site].append(key)
        return found

    @cached_property
    def _readers(self) -> dict[ContentKey, list[ContentKey]]:
        found = defaultdict(list)
        for key, state in self.by_key.items():
            for upstream in self.read_by(state):
                found[upstream].append(key)
        return found
