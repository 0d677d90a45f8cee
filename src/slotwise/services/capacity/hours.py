"""Lists each site's limits beside the hours that it has used on each day."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

from slotwise.config.environments.registry import environment_spec
from slotwise.config.keys import Body, Key
from slotwise.config.sites import limits_by_site
from slotwise.core.model.clock import HOUR, Instant, day_around
from slotwise.core.model.setup import Kind
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.capacity.usage import EnvironmentUsage, SiteUsage
from slotwise.services.snapshots import Snapshot
from slotwise.services.view_filter import ViewFilter
from slotwise.services.views import Time, View
from slotwise.store.db.database import Connection
from slotwise.store.runs.statistics import metered_since
from slotwise.store.stored_state import used_s_by_day

DAYS = 14


class LimitsView(View):
    concurrent: dict[Kind, int]  # a kind that is left out has no limit
    daily_hours: int | None


class SiteHours(View):
    site: str
    limits: LimitsView  # those in force
    custom: list[str]  # the kinds, and `daily_hours`, that it does not take from the default
    running: dict[Kind, int]
    hours_last_24h: float
    outside_hours_since_reset: float  # of external jobs, which are not charged
    hours_by_day: list[float]  # the last is today's so far


class EnvironmentHours(View):
    environment: str
    slots: int
    kinds: list[Kind]
    default: LimitsView
    reset_timezone: str
    next_reset_at: Time
    days: list[date]  # in that zone
    sites: list[SiteHours]  # by name


def list_hours(
    backend: Backend, caller: Caller, site: str | None, after: str | None, limit: int
) -> list[EnvironmentHours]:
    """Return the hours of `site` or, with no site, of the next `limit` sites after `after`."""
    documents, snapshot = backend.documents(), backend.snapshots.latest()
    queues = ViewFilter(caller, site).queues(snapshot)
    known = (it for it in snapshot.setup.sites if access.knows_site(caller, it))
    sites = [site] if site else sorted(it for it in known if it > (after or ""))[:limit]
    return [
        _environment_hours(backend, snapshot, queue, body, sites)
        for queue in queues
        if (body := documents.get(Key("environment", queue.environment.name)))
    ]


def _custom_limits(body: Body, site: str) -> list[str]:
    """Return the limits that an environment's document overrides for a site."""
    own = limits_by_site(body).get(site, {})
    return [*own.get("concurrent", ()), *(own.keys() & {"daily_hours"})]


def kinds_of(body: Body) -> list[Kind]:
    kinds = environment_spec({key: it for key, it in body.items() if key != "limits"}).kinds
    return [kind for kind in Kind if kind in kinds]


def _environment_hours(
    backend: Backend, snapshot: Snapshot, queue: EnvironmentQueue, body: Body, sites: Sequence[str]
) -> EnvironmentHours:
    environment, zone = queue.environment, queue.environment.limits.reset_zone
    usage, starts = EnvironmentUsage(snapshot, environment.name), _day_starts(snapshot.now, zone)
    with backend.database.read() as connection:
        used_s = _used_s_by_day(connection, environment.name, sites, starts)
    return EnvironmentHours(
        environment=environment.name,
        slots=environment.slots,
        kinds=kinds_of(body),
        default=LimitsView.model_validate(environment.limits.default),
        reset_timezone=zone.key,
        next_reset_at=queue.usage.next_reset(snapshot.now),
        days=[datetime.fromtimestamp(start, zone).date() for start in starts],
        sites=[_site_hours(usage.of(site), body, used_s) for site in sites],
    )


def _used_s_by_day(
    connection: Connection, environment: str, sites: Sequence[str], starts: Sequence[Instant]
) -> Mapping[tuple[str, int], float]:
    """Return the time used on each day before today, with that of jobs that still run.

    A job's time is stored as it ends. Both are read in one transaction, so none counts twice.
    """
    used_s = defaultdict(float, used_s_by_day(connection, environment, sites, starts))
    for site, since in metered_since(connection, environment, sites):
        for day, (start, end) in enumerate(pairwise(starts)):
            used_s[site, day] += max(end - max(start, since), 0.0)
    return used_s


def _site_hours(usage: SiteUsage, body: Body, used_s: Mapping[tuple[str, int], float]) -> SiteHours:
    earlier = [used_s.get((usage.site, day), 0.0) / HOUR for day in range(DAYS - 1)]
    return SiteHours(
        site=usage.site,
        limits=LimitsView.model_validate(usage),
        custom=_custom_limits(body, usage.site),
        running=usage.running,
        hours_last_24h=usage.hours_last_24h,
        outside_hours_since_reset=usage.outside_hours_since_reset,
        hours_by_day=[*earlier, usage.hours_since_reset],
    )


def _day_starts(now: Instant, zone: ZoneInfo) -> list[Instant]:
    starts = [day_around(now, zone)[0]]
    while len(starts) < DAYS:
        starts.insert(0, day_around(starts[0] - 1, zone)[0])
    return starts
