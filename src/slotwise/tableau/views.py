"""Listing views, and finding one by its path or id."""

from dataclasses import dataclass
from functools import partial
from urllib.parse import quote
from xml.etree.ElementTree import Element

from slotwise.tableau import wire
from slotwise.tableau.content import Catalog, Target, filter_by_name
from slotwise.tableau.errors import NoSuchContent, Rejected
from slotwise.tableau.site import Request, SiteClient

_MAX_NAMED = 10
_WITH_COUNTS = {"includeUsageStatistics": "true"}


@dataclass(frozen=True, slots=True)
class TableauView:
    id: str
    name: str
    workbook_id: str
    content_url: str  # such as Board/sheets/Overview
    count: int | None = None  # how often it has been viewed, if that was asked for


def find_view(site: SiteClient, text: str) -> TableauView:
    """Find a view. Its name may hold a slash, so each way of splitting the path is tried."""
    if Target("workbook", text).is_id:
        return _read(site, text)
    catalog, parts = Catalog(), text.split("/")
    refusals: list[NoSuchContent] = []
    for cut in range(len(parts) - 1, 0, -1):
        path, name = "/".join(parts[:cut]), "/".join(parts[cut:])
        try:
            views = list_views(site, catalog.find(site, Target("workbook", path)).id)
        except NoSuchContent as refusal:
            refusals.append(refusal)
            continue
        if found := filter_by_name(name, views, lambda view: view.name):
            return found[0]
        known = ", ".join(f"'{view.name}'" for view in views[:_MAX_NAMED]) or "none"
        message = f"The workbook '{path}' has no view '{name}'. Its views: {known}."
        refusals.insert(0, NoSuchContent(message))
    raise refusals[0]


def list_views(site: SiteClient, workbook_id: str, *, counted: bool = False) -> list[TableauView]:
    """The workbook's views that the signed-in user may see, in the workbook's order."""
    path = f"/workbooks/{quote(workbook_id, safe='')}/views"
    read, query = partial(read_views, workbook_id), _WITH_COUNTS if counted else {}
    return site.call(Request("list a workbook's views", "GET", path, read, query))


def list_site_views(site: SiteClient, *, counted: bool = False) -> list[TableauView]:
    return list(site.rows("list views", "/views", read_site_views, _WITH_COUNTS if counted else {}))


def _read(site: SiteClient, id: str) -> TableauView:
    try:
        return site.get("read a view", f"/views/{id}", _read_view)
    except Rejected as error:
        if error.status == 404:
            raise NoSuchContent(f"The site has no view with the id {id}. {error}") from None
        raise


def read_site_views(root: Element) -> list[TableauView]:
    return [
        _view(row, wire.attribute_of(wire.child_of(row, "workbook"), "id"))
        for row in wire.rows_of(root, "views")
    ]


def read_views(workbook_id: str, root: Element) -> list[TableauView]:
    return [_view(row, workbook_id) for row in root.iterfind("views/view")]


def _read_view(root: Element) -> TableauView:
    view, workbook = root.find("view"), root.find("view/workbook[@id]")
    if view is None or workbook is None:
        raise ValueError("it names no view and workbook")
    return _view(view, workbook.attrib["id"])


def _view(row: Element, workbook_id: str) -> TableauView:
    if not (id := row.get("id")):
        raise ValueError("a view has no id")
    usage = row.find("usage[@totalViewCount]")
    count = None if usage is None else int(usage.attrib["totalViewCount"])
    return TableauView(id, row.get("name", ""), workbook_id, row.get("contentUrl", ""), count)
