"""The part of the live state that a caller may see, and has asked to."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from slotwise.core.model.jobs import RemoteJob
from slotwise.core.model.setup import Setup
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.snapshots import Snapshot


class _ExternalJob(NamedTuple):
    name: str
    site: str
    owner: None = None


@dataclass(frozen=True, slots=True)
class ViewFilter:
    caller: Caller
    site: str | None

    def covers(self, thing: access.Owned) -> bool:
        return self.site in (None, thing.site) and access.sees(self.caller, thing)

    def job_title(self, site: str, job: RemoteJob) -> str | None:
        return f"{site}/{job.title}" if self.covers(_ExternalJob(job.title, site)) else None

    def queues(self, snapshot: Snapshot) -> list[EnvironmentQueue]:
        """Those with the most tasks first. A site that has tasks gets only theirs."""
        setup = snapshot.setup
        require_site(setup, self.caller, self.site)
        tasks = Counter(
            it.environment for it in setup.tasks.values() if self.site in (None, it.site)
        )
        shown = tasks if self.site and tasks else setup.environments
        return [snapshot.board.queues[it] for it in sorted(shown, key=lambda it: (-tasks[it], it))]


def require_site(setup: Setup, caller: Caller, site: str | None) -> None:
    """Someone can have a role on a site before it has any task."""
    if site is not None and not access.has_role_on(caller, site):
        names.require_site(setup, caller, site)
