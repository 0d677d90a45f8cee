"""A site's content as people pick from it: each item with its path and its owner."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote
from xml.etree.ElementTree import Element

from slotwise.tableau import wire
from slotwise.tableau.content import Catalog, Target, path_of
from slotwise.tableau.site import SiteClient


@dataclass(frozen=True, slots=True)
class ContentItem:
    id: str
    path: str
    owner_id: str | None


@dataclass(frozen=True, slots=True)
class OwnedContent:
    content: wire.Content
    owner_id: str | None

    @property
    def id(self) -> str:
        return self.content.id


def list_projects(site: SiteClient) -> dict[str, wire.Project]:
    return {row.id: row for row in site.rows("list projects", "/projects", wire.read_projects)}


def list_items(
    site: SiteClient, type: str, projects: Mapping[str, wire.Project] | None = None
) -> list[ContentItem]:
    """Every data source, workbook or flow that the token's user can see, by path."""
    projects = projects or list_projects(site)
    rows = site.rows(f"list {Target(type, '').noun}s", f"/{type}s", partial(_read_list, type))
    items = [ContentItem(row.id, path_of(row.content, projects), row.owner_id) for row in rows]
    return sorted(items, key=lambda item: item.path.casefold())


def look_up_content(site: SiteClient, target: Target) -> OwnedContent:
    """The very item that a run would start now, with a flow's outputs and parameters."""
    id = target.text if target.is_id else Catalog(time.monotonic).find(site, target).id
    path = f"/{target.type}s/{quote(id, safe='')}"
    return site.get(f"read a {target.noun}", path, partial(_read_one, target.type))


def _read_list(type: str, root: Element) -> list[OwnedContent]:
    owners = {row.get("id"): _owner_id(row) for row in root.iterfind(f"{type}s/*")}
    return [OwnedContent(content, owners[content.id]) for content in wire.read_contents(type, root)]


def _read_one(type: str, root: Element) -> OwnedContent:
    return OwnedContent(wire.read_content(type, root), _owner_id(root, f"{type}/owner"))


def _owner_id(parent: Element, path: str = "owner") -> str | None:
    owner = parent.find(path)
    return None if owner is None else owner.get("id")


def list_active_sites(site: SiteClient) -> list[str]:
    """The content URLs of the active sites. Only a server administrator may ask."""
    rows = site.rows("list sites", "/sites", wire.read_sites, of_site=False)
    return [row.content_url for row in rows if row.active]
