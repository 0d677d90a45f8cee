"""Reads a site's own setting for stopping the refreshes of content that nobody uses."""

from xml.etree.ElementTree import Element

from slotwise.tableau.site import SiteClient
from slotwise.tableau.wire import child_of

DEFAULT_DAYS = 32
MIN_DAYS, MAX_DAYS = 7, 100


def query_suspension_days(site: SiteClient) -> int | None:
    """After how many unused days Tableau stops a refresh. None if it does not, or does not say."""
    return site.get("show the site's settings", "", _read_days)


def _read_days(root: Element) -> int | None:
    site = child_of(root, "site")
    if site.get("autoSuspendRefreshEnabled") != "true":
        return None
    days = int(site.get("autoSuspendRefreshInactivityWindow") or DEFAULT_DAYS)
    if not MIN_DAYS <= days <= MAX_DAYS:
        raise ValueError(f"a window of {days} days")
    return days
