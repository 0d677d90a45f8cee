"""Finds out whether Tableau as a whole is down, as opposed to one site or one call.

It is up if it gives its version and then answers one small read on any site. Each read may take
half of the remaining wait budget, so a site that hangs leaves time for the next, and a Tableau
that hangs takes one timeout in all. After a failed probe a read may take all of it, or a Tableau
that is merely slow would never be found up again.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from slotwise.tableau import wait_budget, wire
from slotwise.tableau.errors import (
    CredentialsRefused,
    Rejected,
    TableauRefused,
    TableauUnanswered,
    TableauUnreachable,
)
from slotwise.tableau.session import DEFAULT_SITE, Session, SessionSite
from slotwise.tableau.site import Request

_MAX_FAILURES = 6
_ONE_ROW = {"pageSize": "1"}
# Not the job list, since Cloud counts those calls.
_READS: Sequence[Request[object]] = (
    Request("list projects", "GET", "/projects", wire.read_projects, _ONE_ROW),
    Request(
        "list data sources",
        "GET",
        "/datasources",
        partial(wire.read_contents, "datasource"),
        _ONE_ROW,
    ),
)


class Prober:
    """Probes one Tableau, and tracks which sites failed lately to choose where to ask."""

    def __init__(self, common: Session, timer: Callable[[], float]) -> None:
        self._common = common  # with the environment's own credentials
        self._timer = timer
        self._failed_at: dict[str, float] = {}  # of each site whose last call failed
        self._has_failed = False

    @contextmanager
    def call_on(self, site: SessionSite, within_s: float) -> Iterator[None]:
        """Limit a call's waiting, and record failures so that healthy sites are probed first."""
        with wait_budget.limit(within_s):
            try:
                yield
            except (TableauUnreachable, TableauUnanswered):
                self._failed_at[site.content_url] = self._timer()
                raise
        self._failed_at.pop(site.content_url, None)

    def probe(self, with_own_credentials: Sequence[SessionSite], *, has_default_site: bool) -> None:
        common = self._common
        known = common.likely_sites()
        urls = dict.fromkeys([*known, *([DEFAULT_SITE] if has_default_site else [])])
        sites = [*(SessionSite(common, url) for url in urls), *with_own_credentials]
        failures: list[TableauUnreachable] = []
        share, self._has_failed = 1.0 if self._has_failed else 0.5, False
        with wait_budget.limit(common.transport.timeout_s):
            common.versions.negotiate()  # it does not wait for the session's lock
            for site, read in self._tries(sites):
                if known and common.is_locked_out and site.session is not common:
                    continue  # a site's own credentials do not make up for the environment's
                try:
                    with self.call_on(site, wait_budget.remaining_s() * share):
                        site.call(read)
                    return
                except Rejected:  # an error from Tableau itself shows that it is up
                    return
                except TableauRefused:  # the site does not let us in, which shows nothing
                    continue
                except CredentialsRefused as error:
                    # Many users are not on the Default site, so a refusal there proves nothing.
                    failures += [error] if known else []
                except TableauUnreachable as error:
                    failures.append(error)
                if len(failures) == _MAX_FAILURES:
                    break
        if failures:
            self._has_failed = True
            raise failures[0]

    def _tries(self, sites: Sequence[SessionSite]) -> Iterator[tuple[SessionSite, Request[object]]]:
        """Pair each read with each site, changing both from one try to the next."""
        ranked = sorted(sites, key=self._rank)
        for round_number in range(len(_READS)):
            for place, site in enumerate(ranked):
                yield site, _READS[(round_number + place) % len(_READS)]

    def _rank(self, site: SessionSite) -> tuple[bool, float, bool]:
        """Sort sites whose session is busy last, and just before them those that failed latest."""
        failed_at = self._failed_at.get(site.content_url, -math.inf)
        return site.session.is_busy, failed_at, not site.session.is_on(site.content_url)
