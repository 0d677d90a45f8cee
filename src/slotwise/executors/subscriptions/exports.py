"""Asking Tableau for a view or a workbook as images and PDFs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote

from slotwise.config.work import Subscription
from slotwise.executors.subscriptions.sessions import RetryingSite
from slotwise.messages.message import one_line
from slotwise.store.notifications.mailings import Attachment
from slotwise.tableau.content import Catalog, Target
from slotwise.tableau.errors import TableauRefused
from slotwise.tableau.site import DownloadRequest
from slotwise.tableau.views import TableauView, find_view, list_views

MAX_MAIL_BYTES = 15 * 10**6  # about 20 MB once encoded, which most mail servers take
MAX_IMAGES = 30
FILTERS_WORKBOOKS_FROM_API = (3, 23)
_NOT_IN_FILE_NAMES = re.compile(r'[\\/:*?"<>|=]')
# By the last part of an export's URL: its extension, its media type and its first bytes.
_FILE_TYPES = {
    "image": ("png", "image/png", b"\x89PNG\r\n\x1a\n"),
    "pdf": ("pdf", "application/pdf", b"%PDF-"),
}


@dataclass(frozen=True, slots=True)
class ExportSource:
    """The view or workbook that a subscription shows."""

    name: str
    workbook_id: str
    view: TableauView | None  # None: the whole workbook
    link: str | None


def find_source(
    site: RetryingSite, subscription: Subscription, content_id: str | None
) -> ExportSource:
    if subscription.view:
        view = find_view(site, subscription.view)
        return ExportSource(view.name, view.workbook_id, view, _link(site, view))
    is_filtered = subscription.filters or subscription.parameters
    is_old = site.session.version < FILTERS_WORKBOOKS_FROM_API
    if is_filtered and is_old and "pdf" in subscription.format:
        raise TableauRefused(
            "This Tableau would ignore the filters of a whole workbook's PDF, as they need REST "
            "API 3.23. Subscribe to a view, or choose the image format."
        )
    workbook = Catalog().find(site, Target("workbook", str(subscription.workbook), content_id))
    first = next(iter(list_views(site, workbook.id)), None)
    return ExportSource(workbook.name, workbook.id, None, _link(site, first) if first else None)


def export(
    site: RetryingSite, source: ExportSource, subscription: Subscription
) -> tuple[Attachment, ...]:
    """Export the files of one mail, as the signed-in user sees them."""
    files: list[Attachment] = []
    for format, name, path in _wanted(site, source, subscription):
        extension, media_type, magic = _FILE_TYPES[format]
        query = _options(subscription, format)
        data = site.call(
            DownloadRequest(f"export '{name}'", "GET", f"{path}/{format}", query, magic=magic)
        )
        stem = _NOT_IN_FILE_NAMES.sub("_", one_line(name, 100))
        files.append(Attachment(f"{stem}.{extension}", media_type, data))
        if sum(len(file.data) for file in files) > MAX_MAIL_BYTES:
            raise TableauRefused(
                f"The export is over {MAX_MAIL_BYTES // 10**6} MB, too much for one mail. "
                "Subscribe to one view, or in one format."
            )
    return tuple(files)


def _wanted(
    site: RetryingSite, source: ExportSource, subscription: Subscription
) -> Iterator[tuple[str, str, str]]:
    """The format, name and path of each file."""
    for format in subscription.format:
        if source.view is None and format == "pdf":
            yield format, source.name, f"/workbooks/{quote(source.workbook_id, safe='')}"
            continue
        views = [source.view] if source.view else list_views(site, source.workbook_id)
        if not views:
            raise TableauRefused(f"Tableau shows this user no view of '{source.name}'.")
        if len(views) > MAX_IMAGES:
            raise TableauRefused(
                f"'{source.name}' has {len(views)} views, and a mail holds at most {MAX_IMAGES} "
                "images. Choose the PDF format."
            )
        yield from ((format, view.name, f"/views/{quote(view.id, safe='')}") for view in views)


def _options(subscription: Subscription, format: str) -> dict[str, str]:
    options = {"maxAge": "1"}  # minutes, and the least that Tableau takes
    if format == "image":
        options["resolution"] = "high"
    else:
        page = {"type": subscription.page_size, "orientation": subscription.orientation}
        options |= {name: value for name, value in page.items() if value}
    for field, values in subscription.filters.items():
        options[f"vf_{field}"] = ",".join(map(_escaped, values))
    for name, value in subscription.parameters.items():
        options[f"vf_Parameters.{name}"] = _escaped(value)
    return options


def _escaped(value: str) -> str:
    return value.replace(",", "\\,")


def _link(site: RetryingSite, view: TableauView) -> str | None:
    if not view.content_url:
        return None
    on_site = f"site/{quote(site.content_url)}/" if site.content_url else ""
    page = quote(view.content_url.replace("/sheets/", "/", 1))
    return f"{site.session.transport.url}/#/{on_site}views/{page}"
