"""Reads how often workbooks and data sources have been used.

There are two sources. The usage statistics cover both types, and say how recent the uses were, but
not every Tableau has them. Each view has a total too. A count holds all of these, so that a change
in any of them shows.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from slotwise.core.model.content import PERIODS_S, Count
from slotwise.tableau.errors import BadReply, Rejected
from slotwise.tableau.lineage import Item
from slotwise.tableau.refusals import unless_refused
from slotwise.tableau.site import SiteClient, UsageRequest
from slotwise.tableau.views import TableauView, list_site_views, list_views

BATCH_SIZE = 100
_MAX_REFUSED_BATCHES = 500
_PERIOD_KEYS = (
    "hitsLastTwoWeeksTotal",
    "hitsLastOneMonthTotal",
    "hitsLastThreeMonthsTotal",
    "hitsLastTwelveMonthsTotal",
)
_PERIODS_S = dict(zip(_PERIOD_KEYS, PERIODS_S, strict=True))


def read_counts(
    site: SiteClient, items: Sequence[Item], max_lookups: int = 0, *, needs_statistics: bool = False
) -> dict[str, Count | None]:
    """Count each item, by its id. Beyond `max_lookups` workbooks, the site's views are listed.

    A count without statistics differs from one with them. So once a site has given any, it
    `needs_statistics`, and a refusal is an error.
    """
    workbooks = [it.id for it in items if it.type == "workbook"]
    views: defaultdict[str, list[TableauView]] = defaultdict(list)
    for view in _counted_views(site, workbooks, max_lookups):
        views[view.workbook_id].append(view)
    statistics = read_statistics(site, items)
    if statistics is None and needs_statistics:
        raise BadReply("Tableau refuses the usage statistics that it gave before.")
    return {it.id: _joined((statistics or {}).get(it.id), views[it.id]) for it in items}


def read_statistics(site: SiteClient, items: Sequence[Item]) -> dict[str, Count] | None:
    """The usage statistics by id, as far as Tableau gives them. None if it refuses all.

    A refused batch may be too large, or hold an item that has just been deleted. So it is halved,
    unless Tableau does not answer about single items either.
    """
    batches = [items[at : at + BATCH_SIZE] for at in range(0, len(items), BATCH_SIZE)]
    found: dict[str, Count] = {}
    refused = 0
    while batches:
        batch = batches.pop()
        if (answer := _ask(site, batch)) is not None:
            found |= answer
            continue
        if len(items) == 1 or not (found or (found := _ask_about_ends(site, items))):
            return None
        if (refused := refused + 1) > _MAX_REFUSED_BATCHES:
            raise BadReply("Tableau refuses too many requests for usage statistics.")
        if half := len(batch) // 2:
            batches += [batch[:half], batch[half:]]
    return found


def read_batch(body: bytes) -> dict[str, Count]:
    """Raises ValueError if the reply has another shape. An item with no total is left out."""
    try:
        reply = json.loads(body)
        if not reply.keys() & {"content_items", "errors"}:
            raise ValueError("it lists no items")
        return {
            row["content"]["luid"]: _count(usage)
            for row in reply.get("content_items") or ()
            if "hitsTotal" in (usage := row.get("usage") or {})
        }
    except (AttributeError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError("its fields have the wrong shape") from error


def _count(usage: dict[str, Any]) -> Count:
    recent = {back_s: int(usage[key]) for key, back_s in _PERIODS_S.items() if key in usage}
    return Count((int(usage["hitsTotal"]),), recent)


def _ask_about_ends(site: SiteClient, items: Sequence[Item]) -> dict[str, Count]:
    return _ask(site, items[:1]) or _ask(site, items[-1:]) or {}


def _ask(site: SiteClient, items: Sequence[Item]) -> dict[str, Count] | None:
    body = json.dumps({"content_items": [{"luid": it.id, "type": it.type} for it in items]})
    reply = unless_refused(site, lambda: site.call(UsageRequest(body=body.encode())))
    try:
        return None if reply is None else read_batch(reply)
    except ValueError as problem:
        raise BadReply("Tableau's usage statistics cannot be read.") from problem


def _counted_views(site: SiteClient, workbooks: list[str], max_lookups: int) -> list[TableauView]:
    if len(workbooks) > max_lookups:
        return list_site_views(site, counted=True)
    views = []
    for id in workbooks:
        try:
            views += list_views(site, id, counted=True)
        except Rejected as error:
            if error.status != 404:  # or it has been deleted
                raise
    return views


def _joined(statistics: Count | None, views: Iterable[TableauView]) -> Count | None:
    """Each view's total is kept apart, so that a fall in one cannot hide a rise in another."""
    totals = [it.count for it in sorted(views, key=lambda it: it.id) if it.count is not None]
    if statistics is None and not totals:
        return None
    first = statistics or Count((sum(totals),))
    return Count((*first.totals, *totals), first.recent)
