"""Finds the content that someone follows, by a subscription or a data-driven alert."""

from typing import NamedTuple
from xml.etree.ElementTree import Element

from slotwise.tableau import scheduled_work, wire
from slotwise.tableau.refusals import unless_refused
from slotwise.tableau.site import SiteClient
from slotwise.tableau.users import look_up_user

NOT_ADMIN = "Slotwise's user is not known to be a site administrator, who sees all that is in use."
NO_SUBSCRIPTIONS = "Tableau does not let Slotwise list the subscriptions."
NO_ALERTS = "Tableau does not let Slotwise list the data-driven alerts."


class Followed(NamedTuple):
    ids: frozenset[str]  # of views and workbooks
    gap: str = ""  # why there may be others


class _Alert(NamedTuple):
    id: str
    view_id: str
    suspended: bool


def read_followed(site: SiteClient, user_id: str) -> Followed:
    """Anyone but an administrator is shown only their own, with no sign of the rest."""
    user = unless_refused(site, lambda: look_up_user(site, user_id))
    is_admin = user is not None and "Administrator" in user.site_role
    subscriptions = unless_refused(site, lambda: _subscribed(site))
    alerts = unless_refused(site, lambda: _alerted(site))
    gaps = {
        NOT_ADMIN: not is_admin,
        NO_SUBSCRIPTIONS: subscriptions is None,
        NO_ALERTS: alerts is None,
    }
    gap = next((text for text, is_so in gaps.items() if is_so), "")
    return Followed(frozenset([*(subscriptions or ()), *(alerts or ())]), gap)


def _subscribed(site: SiteClient) -> list[str]:
    rows = site.rows("list subscriptions", "/subscriptions", scheduled_work.read_subscriptions)
    return [it.content_id for it in rows if not it.suspended]


def _alerted(site: SiteClient) -> list[str]:
    rows = site.rows("list data-driven alerts", "/dataAlerts", _read_alerts)
    return [it.view_id for it in rows if not it.suspended]


def _read_alerts(root: Element) -> list[_Alert]:
    return [
        _Alert(
            wire.attribute_of(row, "id"),
            wire.attribute_of(wire.child_of(row, "view"), "id"),
            row.get("suspended") == "true",
        )
        for row in wire.rows_of(root, "dataAlerts")
    ]
