"""Tells a call that Tableau never allows these credentials from one that has failed for now."""

from collections.abc import Callable
from typing import TypeVar

from slotwise.tableau.errors import OutOfScope, Rejected
from slotwise.tableau.site import Request, SiteClient

T = TypeVar("T")
_ANY_READ = Request("list projects", "GET", "/projects", repr, {"pageSize": "1"})


def unless_refused(site: SiteClient, read: Callable[[], T]) -> T | None:
    """The result, or None if Tableau refuses the call. Any other error is raised.

    A 401 may be a session that has ended, so it counts only if the session works for another call.
    """
    for is_last in (False, True):
        try:
            return read()
        except Rejected as error:
            if is_last or error.status != 401 or isinstance(error, OutOfScope):
                break
        site.call(_ANY_READ)
    return None
