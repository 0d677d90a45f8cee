"""Lists the jobs that have ended on a site, one page at a time.

The order of Tableau's list is not documented, and its pages may shift. So no second page is asked
for: the span of time is narrowed until its jobs fit in one.
"""

import math
from itertools import islice

from slotwise.core.model.clock import DAY, MINUTE, Instant
from slotwise.core.model.jobs import JobOutcome, JobState
from slotwise.executors.protocol import EndedListing
from slotwise.executors.tableau.jobs import as_remote_job
from slotwise.tableau import wire
from slotwise.tableau.jobs import first_page_of_jobs, list_jobs
from slotwise.tableau.session import SessionSite

PAGE_ROWS = 500
LISTED_WITHIN_S = 2 * MINUTE  # of its end, so this much of each list is read again
_SHORTEST_SPAN_S = 10.0
_MAX_ROWS_OF_SHORTEST_SPAN = 10_000
_ROUNDING_S = 2.0


class EndedJobLister:
    """Lists one site's ended jobs, and adapts to how many it has."""

    def __init__(self) -> None:
        self._span_s = DAY

    def read(self, site: SessionSite, names: tuple[str, ...], since: Instant) -> EndedListing:
        transport = site.session.transport
        now, skew, ahead_s = transport.clock(), transport.skew, transport.skew.ahead_s
        end = min(since + self._span_s, now)
        span = (
            f"completedAt:gte:{wire.format_time(skew.earliest_stamp(since))}",
            f"completedAt:lte:{wire.format_time(math.ceil(end + ahead_s + _ROUNDING_S))}",
        )
        page = first_page_of_jobs(site, PAGE_ROWS, *span)
        rows, is_crowded = page.rows, page.has_more and end - since > _SHORTEST_SPAN_S
        if is_crowded:
            self._span_s = max((end - since) * len(rows) / page.total / 2, _SHORTEST_SPAN_S)
        # If the reply has shown the clocks to differ by more than was thought, the span was wrong.
        if is_crowded or abs(skew.ahead_s - ahead_s) > _ROUNDING_S:
            return EndedListing(names, (), since, has_more=True)
        if page.has_more:  # as when an administrator cancels a whole queue
            rows = list(islice(list_jobs(site, *span), _MAX_ROWS_OF_SHORTEST_SPAN))
        elif len(rows) < PAGE_ROWS / 4:
            self._span_s = min(2 * self._span_s, DAY)
        outcomes = [
            JobOutcome(
                as_remote_job(row, transport),
                skew.to_local(row.ended_at),
                JobState.GONE if row.state is JobState.UNREADABLE else row.state,
            )
            for row in rows
            if row.ended_at is not None and not row.unfinished
        ]
        settled_at = now - LISTED_WITHIN_S
        return EndedListing(
            names, outcomes, min(end, settled_at), end < settled_at, len(rows) >= page.total
        )
