"""A site's limit on how many jobs of one kind it runs at a time."""

from collections import Counter

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.constraints.slots import describe_external
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import format_instant
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind, plural_of_kind
from slotwise.core.model.status import Reason
from slotwise.core.queue.environment_queue import EnvironmentQueue, Stage
from slotwise.core.queue.external_jobs import ExternalJobs


class SiteLimit(Constraint):
    """Counts the site's running jobs in one environment, whoever started them."""

    name = "site_limit"
    reason = Reason.SITE_LIMIT
    stage = Stage.SITE

    def on_load(self) -> None:
        self._running: Counter[tuple[str | None, str, Kind]] = Counter()

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        site, kind, jobs = run.site, run.kind, queue.external_jobs
        limit = queue.environment.limits.of(site).concurrent.get(kind)
        if limit is None or queue.is_immediate(run):
            return None
        running = self._running[run.environment, site, kind] + jobs.load[site, kind]
        if running < limit:
            return None
        state = self.board.environment_state(queue.environment.name)
        return self.make_blocker(
            _subject(site, kind),
            site=site,
            kind=kind.value,
            running=running,
            limit=limit,
            external=jobs.load[site, kind],
            late=jobs.late[site, kind],
            unread_since=state.unread_since.get(site),
        )

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        figures = blocker.figures
        kinds = plural_of_kind(figures["kind"])
        text = f"{figures['site']} is running {figures['running']} of {figures['limit']} {kinds}"
        text += describe_external(figures["external"], figures["late"])
        if since := figures["unread_since"]:
            text += f", as last seen before {format_instant(since)}"
        return text

    def on_start(self, run: Run, queue: EnvironmentQueue) -> None:
        self._running[run.environment, run.site, run.kind] += 1

    def on_end(self, run: Run, queue: EnvironmentQueue) -> None:
        self._running[run.environment, run.site, run.kind] -= 1
        if run.kind in queue.environment.limits.of(run.site).concurrent:
            self.unblock(_subject(run.site, run.kind), queue)

    def on_external_jobs(self, before: ExternalJobs, queue: EnvironmentQueue) -> None:
        for site, kind in before.load:
            self.unblock(_subject(site, kind), queue)


def _subject(site: str, kind: Kind | None) -> str:
    return f"{site}/{kind}"
