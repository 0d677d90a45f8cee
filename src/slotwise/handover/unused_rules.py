"""Carries over a site's setting for unused content, and spares the work that Tableau would.

The setting is carried over only to a site that has no rule. From then on the rule is the admin's.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterator
from functools import cache

from slotwise.config.keys import Body, Documents, Key
from slotwise.config.schedules import ScheduleSpec
from slotwise.config.unused import STOPPED, has_own_rule
from slotwise.core.model.clock import WEEK, Instant
from slotwise.handover.catalog import SiteCatalog
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.names import listed
from slotwise.handover.report import Level, Note
from slotwise.handover.survey import Survey
from slotwise.tableau.auto_suspend import query_suspension_days
from slotwise.tableau.errors import BadReply, TableauRefused

_WEEKS_COUNTED = 4


def carry_over_rules(
    survey: Survey, imported_work: ImportedWork, edits: Documents
) -> tuple[dict[Key, Body], list[Note]]:
    """The sites that get Tableau's rule, each with only that key, and what to tell the admin."""
    merged, sites, notes = {**imported_work.documents, **edits}, {}, []
    refreshes = defaultdict(list)
    for key in filter(lambda it: _is_refresh(it, merged[it]), merged):
        refreshes[key.site or ""].append(key)
    for site, catalog in survey.catalogs.items():
        own = [it for it in refreshes[site] if not _is_imported(merged[it], imported_work)]
        if len(own) == len(refreshes[site]):
            continue
        try:
            days = query_suspension_days(catalog.site)
        except (TableauRefused, BadReply) as error:
            text = f"{error} If Tableau stops unused refreshes there, a cutover starts them again."
            notes.append(Note(level=Level.UNSEEN, about=site, text=text))
            continue
        rule = {"after": f"{days}d", "every": STOPPED} if days else None
        if rule and not _is_decided(imported_work, site):
            sites[Key("site", site)] = {"unused": rule}
            notes.append(Note(level=Level.CHECK, about=site, text=_describe_rule(days, own)))
        elif difference := _describe_difference(imported_work, site, days, rule):
            notes.append(Note(level=Level.KEPT, about=site, text=difference))
    return sites, notes


def lacks_rule(imported_work: ImportedWork, site: str, catalog: SiteCatalog) -> bool:
    """Whether Tableau stops unused refreshes on the site, and nobody has said what to do here."""
    try:
        return not _is_decided(imported_work, site) and bool(query_suspension_days(catalog.site))
    except (TableauRefused, BadReply):
        return False


def spare_tasks(imported_work: ImportedWork, edits: Documents, now: Instant) -> dict[Key, Body]:
    """The tasks that the edits bring under a rule that stops them, though Tableau never would.

    Each is given `unused: false`. One that was in that position already is as an admin left it.
    """
    stored = imported_work.documents
    merged = ChainMap(dict(edits), dict(stored))
    before = set(_wrongly_stoppable(imported_work, stored, now))
    return {
        key: merged[key] | {"unused": False}
        for key in _wrongly_stoppable(imported_work, merged, now)
        if key not in before and "unused" not in merged[key]
    }


def _wrongly_stoppable(
    imported_work: ImportedWork, documents: Documents, now: Instant
) -> Iterator[Key]:
    """Tableau stops only full refreshes that run more often than weekly."""

    @cache
    def is_frequent(schedule: str) -> bool:
        pattern = ScheduleSpec.model_validate(documents[Key("schedule", schedule)]).pattern()
        # A change of the clocks may bring one more weekly firing into the weeks counted.
        return pattern.count(now, now + _WEEKS_COUNTED * WEEK) > _WEEKS_COUNTED + 1

    sites = {key.name for key, it in documents.items() if key.section == "site" and _stops(it)}
    for key, body in documents.items() if sites else ():
        if key.site in sites and _is_refresh(key, body) and _is_imported(body, imported_work):
            is_full = body.get("mode", "full") == "full"
            is_tableaus_too = is_full and "schedule" in body and is_frequent(body["schedule"])
            if body.get("enabled", True) and not is_tableaus_too:
                yield key


def _stops(site: Body) -> bool:
    return isinstance(rule := site.get("unused"), dict) and rule["every"] == STOPPED


def _is_refresh(key: Key, body: Body) -> bool:
    return key.section == "task" and ("datasource" in body or "workbook" in body)


def _is_imported(body: Body, imported_work: ImportedWork) -> bool:
    return bool(body.get("imported", {}).get("environment") == imported_work.environment)


def _holders(imported_work: ImportedWork, site: str) -> tuple[Body, Body]:
    """The site's document and its environment's."""
    documents = imported_work.documents
    environment = documents[Key("environment", imported_work.environment)]
    return documents.get(Key("site", site), {}), environment


def _is_decided(imported_work: ImportedWork, site: str) -> bool:
    return any("unused" in it for it in _holders(imported_work, site))


def _describe_rule(days: int | None, own: list[Key]) -> str:
    text = (
        f"Tableau stops refreshes that are unused for {days} days, so the site gets that rule. "
        "Refreshes that are incremental, or run weekly or less, are marked to keep running. "
        "`slotwise tableau doctor` says whether Slotwise can read the counts that the rule needs."
    )
    names = listed(sorted(it.name for it in own))
    return (
        f"{text} The rule also covers work that is not from this Tableau: {names}." if own else text
    )


def _describe_difference(
    imported_work: ImportedWork, site: str, days: int | None, theirs: Body | None
) -> str | None:
    own, environment = _holders(imported_work, site)
    ours = (own if has_own_rule(own) else environment).get("unused")
    if ours == theirs or not (theirs or _stops(own)):
        return None
    there = f"refreshes that are unused for {days} days" if theirs else "no unused refreshes"
    here = "nothing is slowed"
    if ours:
        pace = "stop" if ours["every"] == STOPPED else f"run every {ours['every']}"
        here = f"unused ones {pace} after {ours['after']}"
    return f"Tableau stops {there}. Here {here}. To change that, edit the site."
