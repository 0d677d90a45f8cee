"""The executor of a Tableau environment: subscriptions as well as refreshes and flows."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from slotwise.config.environments.registry import EnvironmentSpec
from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.model.jobs import JobStatus, RemoteJob
from slotwise.core.model.setup import Kind
from slotwise.executors.protocol import Attempt, JobReport, Refused, Unreachable
from slotwise.executors.subscriptions.mailing import Mailing
from slotwise.executors.subscriptions.sessions import RenderSessions
from slotwise.executors.subscriptions.workers import MailingWorkers
from slotwise.executors.tableau.errors import as_executor_errors
from slotwise.executors.tableau.executor import TableauExecutor
from slotwise.messages.subscription_outbox import SubscriptionOutbox
from slotwise.tableau.errors import NoReply
from slotwise.tableau.session import Session
from slotwise.tableau.transport import Transport
from slotwise.tableau.versions import VersionNegotiator


class SubscriptionExecutor(TableauExecutor):
    """Sends subscriptions itself, and leaves other work to `TableauExecutor`."""

    def __init__(
        self,
        spec: TableauEnvironment,
        subscription_outbox: SubscriptionOutbox,
        *,
        sites: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        super().__init__(spec, sites=sites)
        self._rendering = RenderSessions(spec)
        self._workers = MailingWorkers(
            lambda attempt: Mailing(attempt, self._rendering, subscription_outbox)
        )

    def adjust(self, spec: EnvironmentSpec) -> bool:
        if is_adjusted := super().adjust(spec):
            self._rendering.spec = self._spec
        return is_adjusted

    def watch(self, on_end: Callable[[JobStatus], None]) -> None:
        super().watch(on_end)
        self._workers.on_end = on_end

    def start(self, attempt: Attempt, may_send: Callable[[], bool]) -> JobStatus:
        if not _is_mailing(attempt):
            return super().start(attempt, may_send)
        self._stand_down_if_fired(attempt)
        # One short call with no sign-in, so that in an outage the run is held like any other.
        with as_executor_errors(), closing(Transport(self._spec)) as transport:
            VersionNegotiator(transport, time.monotonic).negotiate()
        if not may_send():
            raise Unreachable("This node no longer leads, so it started nothing.")
        return self._workers.ensure(attempt)

    def poll(self, attempts: Sequence[Attempt]) -> JobReport:
        mailings = [self._workers.ensure(attempt) for attempt in attempts if _is_mailing(attempt)]
        jobs = [attempt for attempt in attempts if not _is_mailing(attempt)]
        report = super().poll(jobs)
        # The engine counts on a poll to show what others run on the site.
        unseen = {attempt.site for attempt in attempts} - {attempt.site for attempt in jobs}
        unfinished = dict(report.unfinished)
        for site in unseen:
            unfinished |= self._unfinished(site)
        return replace(report, statuses=[*report.statuses, *mailings], unfinished=unfinished)

    def cancel(self, attempt: Attempt) -> None:
        (self._workers.cancel if _is_mailing(attempt) else super().cancel)(attempt)

    def find(self, attempt: Attempt, claimed: Collection[str]) -> JobStatus | None:
        """A former leader's mailing is not found, so it starts again. That mails nobody twice."""
        if _is_mailing(attempt):
            return self._workers.find(attempt)
        return super().find(attempt, claimed)

    def logs(self, attempt: Attempt) -> str | None:
        return self._workers.output_text(attempt) if _is_mailing(attempt) else super().logs(attempt)

    def close(self) -> None:
        self._workers.close()
        super().close()

    def _all_sessions(self) -> list[Session]:
        return [*super()._all_sessions(), *self._rendering.in_use]

    def _unfinished(self, site: str) -> Mapping[str, Sequence[RemoteJob]]:
        """The site's unfinished jobs, by site. It is empty if they cannot be listed."""
        try:
            return self.survey(site).unfinished
        except (Refused, Unreachable) as error:  # which says nothing about a mailing
            if isinstance(error.__cause__, NoReply):  # or each site would wait for it in turn
                raise
            return {}


def _is_mailing(attempt: Attempt) -> bool:
    return attempt.kind is Kind.SUBSCRIPTION
