"""Reads all of a site's content: what there is, what it reads, and how often it is used."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from cachetools import TTLCache

from slotwise.core.model.clock import HOUR
from slotwise.core.model.content import ContentType, Count, ListedContent, ListedView
from slotwise.executors.protocol import SiteLineage, SiteListing
from slotwise.tableau import wire
from slotwise.tableau.content import list_contents, list_projects, path_of
from slotwise.tableau.followers import read_followed
from slotwise.tableau.lineage import Item, read_content_lineage
from slotwise.tableau.metadata import MetadataRefused
from slotwise.tableau.refusals import unless_refused
from slotwise.tableau.session import BackgroundSite
from slotwise.tableau.usage import read_counts
from slotwise.tableau.users import SiteUser, list_users
from slotwise.tableau.views import list_site_views

NO_FLOWS = "Tableau does not let Slotwise list the flows."
_OWNERS_KEPT_S = 6 * HOUR
_MAX_SITES = 1000
_VIEWS_PER_LOOKUP = 200  # listing this many is taken to cost as much as asking about one workbook
_NUMBER = re.compile(r"/(?:workbook|datasource|flow)s/(\d+)(?=$|[/?])")


class SiteReader:
    """Shares no cache with other calls, so none has to wait for it. Not thread-safe."""

    def __init__(self, timer: Callable[[], float]) -> None:
        self._owners: TTLCache[str, dict[str | None, SiteUser | None]] = TTLCache(
            _MAX_SITES, _OWNERS_KEPT_S, timer
        )
        self._view_counts: dict[str, int] = {}  # by site
        self._with_statistics: set[str] = set()

    def list_content(self, site: BackgroundSite) -> SiteListing:
        followed = read_followed(site, site.user_id)
        flows = unless_refused(site, lambda: list_contents(site, ContentType.FLOW))
        # Other credentials are refused only if the site has flows turned off.
        gap = followed.gap or (NO_FLOWS if flows is None and site.session.auth.is_scoped else "")
        rows = [(ContentType.FLOW, row) for row in flows or ()]
        for type in (ContentType.DATASOURCE, ContentType.WORKBOOK):
            rows += [(type, row) for row in list_contents(site, type)]
        projects, views = list_projects(site), defaultdict(list)
        for view in list_site_views(site):
            url_name = view.content_url.rpartition("/")[2]
            views[view.workbook_id].append(ListedView(view.id, view.name, url_name))
        self._view_counts[site.content_url] = sum(map(len, views.values()))
        owners = self._owners_of(site, {row.owner_id for _, row in rows})
        skew = site.session.transport.skew

        def listed(type: ContentType, row: wire.Content) -> ListedContent:
            owner, number = owners[row.owner_id], _NUMBER.search(row.webpage_url)
            is_followed = not followed.ids.isdisjoint([row.id, *(it.id for it in views[row.id])])
            return ListedContent(
                row.id,
                type,
                path_of(row, projects),
                row.name,
                owner_id=row.owner_id,
                owner=owner.name if owner else row.owner_name,
                owner_email=(owner.contact_email or None) if owner else None,
                url_name=row.content_url,
                number=number[1] if number else "",
                views=tuple(views[row.id]),
                changed_at=row.updated_at and skew.to_local(row.updated_at),
                stamp=row.updated_at,
                is_followed=None if gap and not is_followed else is_followed,
            )

        return SiteListing([listed(*it) for it in rows], gap)

    def describe(self, site: BackgroundSite, items: Sequence[ListedContent]) -> SiteLineage:
        try:
            return SiteLineage(read_content_lineage(site, _items(items)))
        except MetadataRefused as error:
            return SiteLineage({}, str(error))

    def count(
        self, site: BackgroundSite, items: Sequence[ListedContent]
    ) -> Mapping[str, Count | None]:
        max_lookups = self._view_counts.get(site.content_url, 0) // _VIEWS_PER_LOOKUP
        had_statistics = site.content_url in self._with_statistics
        counts = read_counts(site, _items(items), max_lookups, needs_statistics=had_statistics)
        if any(it and it.recent for it in counts.values()):
            self._with_statistics.add(site.content_url)
        return counts

    def _owners_of(
        self, site: BackgroundSite, ids: set[str | None]
    ) -> dict[str | None, SiteUser | None]:
        """A site may have far more users than content, so they are listed seldom."""
        owners = self._owners.get(site.content_url, {})
        if not ids <= owners.keys():
            users = {it.id: it for it in unless_refused(site, lambda: list_users(site)) or ()}
            owners = self._owners[site.content_url] = {id: users.get(id or "") for id in ids}
        return owners


def _items(listed: Sequence[ListedContent]) -> list[Item]:
    return [Item(it.type.value, it.id) for it in listed]
