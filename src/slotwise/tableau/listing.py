"""Lists content with its paths and owners, and reads the sites and their settings."""

from collections.abc import Mapping
from dataclasses import dataclass

from slotwise.tableau import wire
from slotwise.tableau.content import (
    Catalog,
    Target,
    list_contents,
    list_projects,
    path_of,
    query_content,
)
from slotwise.tableau.site import SiteClient


@dataclass(frozen=True, slots=True)
class ContentItem:
    """A data source, workbook or flow, with its full path."""

    id: str
    path: str
    owner_id: str | None
    is_path_whole: bool = True  # false if the list of projects lacked one above it


def list_items(
    site: SiteClient, type: str, projects: Mapping[str, wire.Project] | None = None
) -> list[ContentItem]:
    """Every data source, workbook or flow that the signed-in user can see, sorted by path."""
    projects = projects or list_projects(site)
    rows = list_contents(site, type)
    items = [
        ContentItem(row.id, path_of(row, projects), row.owner_id, _reaches_top(row, projects))
        for row in rows
    ]
    return sorted(items, key=lambda item: item.path.casefold())


def _reaches_top(content: wire.Content, projects: Mapping[str, wire.Project]) -> bool:
    id: str | None = content.project_id
    seen = set()
    while id and id in projects and id not in seen:
        seen.add(id)
        id = projects[id].parent_id
    return not id


def look_up_content(site: SiteClient, target: Target) -> wire.Content:
    """The item that a run would start now, with a flow's outputs and parameters."""
    id = target.text if target.is_id and not target.id else Catalog().find(site, target).id
    return query_content(site, target.type, id)


def query_site_settings(site: SiteClient) -> wire.SiteSettings:
    return site.get("show the site's settings", "", wire.read_site)


def list_active_sites(site: SiteClient) -> list[str]:
    """The content URLs of the active sites. Only a server administrator may ask."""
    rows = site.rows("list sites", "/sites", wire.read_sites, of_site=False)
    return [row.content_url for row in rows if row.active]
