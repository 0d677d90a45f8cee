"""Reads what tasks' content connects to, and which content others' jobs are on."""

from collections.abc import Callable

from cachetools import TTLCache

from slotwise.core.model.clock import HOUR, Instant
from slotwise.core.model.hosts import Host
from slotwise.core.model.setup import Task
from slotwise.executors.protocol import ContentHosts, NoContent
from slotwise.tableau.connections import query_hosts
from slotwise.tableau.content import Catalog, Target
from slotwise.tableau.errors import NoSuchContent, Rejected
from slotwise.tableau.jobs import query_job
from slotwise.tableau.site import SiteClient

_MAX_CACHED = 10_000
_CACHE_S = 6 * HOUR
_MAX_TITLE_CHARS = 255  # Tableau's own limit


class ContentReader:
    """Shares no cache with starts, so none has to wait for it. Not thread-safe."""

    def __init__(self, timer: Callable[[], float]) -> None:
        self._catalog = Catalog(timer)
        # By the content's id and last change. Tasks may name one item in different ways.
        self._hosts: TTLCache[tuple[str, Instant | None], tuple[Host, ...]] = TTLCache(
            _MAX_CACHED, _CACHE_S, timer
        )

    def read_connections(self, site: SiteClient, task: Task) -> ContentHosts:
        target = Target.of_task(task)
        try:
            content = self._catalog.find(site, target)
        except NoSuchContent as error:
            raise NoContent(str(error)) from None
        key = content.id, content.updated_at
        if (hosts := self._hosts.get(key)) is None:
            hosts = self._hosts[key] = query_hosts(site, target.type, content.id)
        return ContentHosts(content.id, content.name[:_MAX_TITLE_CHARS], hosts)

    def identify(self, site: SiteClient, job_id: str) -> str | None:
        try:
            return query_job(site, job_id).target_id
        except Rejected as error:
            if error.status == 401:
                raise
            return None
