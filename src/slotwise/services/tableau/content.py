"""The Tableau content that a caller may put in a task, read through the leader's session."""

import threading
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias
from weakref import WeakKeyDictionary

from cachetools import TTLCache

from slotwise.config.errors import quoted
from slotwise.config.fields.values import is_verbatim
from slotwise.config.work import Subscription
from slotwise.core.model.refusals import NotFound, Unavailable
from slotwise.services import access
from slotwise.services.access import Caller, Forbidden
from slotwise.services.backend import Backend
from slotwise.services.tableau.sites import tableau_environment, tableau_site
from slotwise.services.views import View
from slotwise.tableau import listing, wire
from slotwise.tableau.content import Target
from slotwise.tableau.errors import NoSuchContent, Rejected, TableauError, TableauRefused
from slotwise.tableau.views import find_view

ContentType: TypeAlias = Literal["datasource", "workbook", "flow"]

CACHE_S = 60.0
_MAX_CACHED_LISTS = 50

_cached_lists: WeakKeyDictionary[Backend, TTLCache[Hashable, list[listing.ContentItem]]] = (
    WeakKeyDictionary()
)
_cached_lists_lock = threading.Lock()


class ContentView(View):
    id: str
    path: str
    value: str  # what a task should name: the path or, where that would not do, the id


class ContentList(View):
    total: int  # of those that match
    items: list[ContentView]


class FlowView(View):
    outputs: list[str]
    parameters: list[str]


def list_content(
    backend: Backend,
    caller: Caller,
    environment: str,
    site: str,
    type: ContentType,
    search: str = "",
    limit: int = 100,
) -> ContentList:
    """List the content whose path holds every word of `search`. A member gets only their own."""
    owner_id = _required_owner_id(caller, environment, site)
    items = _cached_items(backend, caller, environment, site, type)
    words, uses = _folded(search).split(), Counter(item.path for item in items)
    found = [
        item
        for item in items
        if owner_id in (None, item.owner_id) and all(word in _folded(item.path) for word in words)
    ]
    views = [
        ContentView(
            id=it.id,
            path=it.path,
            value=it.path if uses[it.path] == 1 and is_verbatim(it.path) else it.id,
        )
        for it in found[:limit]
    ]
    return ContentList(total=len(found), items=views)


def describe_flow(
    backend: Backend, caller: Caller, environment: str, site: str, flow: str
) -> FlowView:
    found = find_content(backend, caller, environment, site, Target("flow", flow))
    return FlowView(
        outputs=sorted(set(found.outputs.values())),
        parameters=sorted(set(found.parameters.values())),
    )


def find_content(
    backend: Backend, caller: Caller, environment: str, site: str, target: Target
) -> wire.Content:
    """Look one item up, without a cache. For a member, others' content is reported as missing."""
    owner_id = _required_owner_id(caller, environment, site)
    client = tableau_site(backend, caller, environment, site)
    absent = f"You own no {target.noun} {quoted(target.text)} in Tableau."
    with _as_unavailable(caller):
        try:
            found = listing.look_up_content(client, target)
        except (NoSuchContent, Rejected) as error:
            if isinstance(error, Rejected) and error.status != 404:
                raise
            raise NotFound(absent if owner_id else str(error)) from None
    if owner_id not in (None, found.owner_id):
        raise NotFound(absent)
    return found


def require_own_workbook(
    backend: Backend,
    caller: Caller,
    environment: str,
    site: str,
    subscription: Subscription,
    content_id: str | None,
) -> None:
    """Require that the caller may use the subscription's workbook.

    A view in someone else's workbook gets the same answer as one that does not exist.
    """
    if subscription.view is None:
        target = Target("workbook", str(subscription.workbook), content_id)
        find_content(backend, caller, environment, site, target)
        return
    client = tableau_site(backend, caller, environment, site)
    try:
        target = Target("workbook", find_view(client, subscription.view).workbook_id)
        find_content(backend, caller, environment, site, target)
    except (TableauRefused, NotFound, Forbidden):
        raise NotFound(
            f"Slotwise knows of no view {quoted(subscription.view)} in a workbook that you own in "
            f"Tableau. Check the path, and that you signed in with your Tableau account."
        ) from None
    except TableauError:
        raise Unavailable("Tableau could not be asked just now.") from None


def _required_owner_id(caller: Caller, environment: str, site: str) -> str | None:
    """The id of the Tableau user whose content the caller may use, or None for anyone's."""
    access.require_known_site(caller, site)
    if access.may_manage(caller, site):
        return None
    if not access.may_create_work(caller, site):
        raise Forbidden(f"Only members and managers of {site} may list its Tableau content.")
    if not (user_id := caller.tableau_ids.get((environment, site))):
        raise Forbidden(
            f"Slotwise cannot tell what you own in {environment}. "
            f"Sign in with your Tableau account, or ask a manager of {site}."
        )
    return user_id


def _cached_items(
    backend: Backend, caller: Caller, environment: str, site: str, type: str
) -> list[listing.ContentItem]:
    spec = tableau_environment(backend, environment)
    key = (spec.url, spec.credentials(site), spec.content_url(site), type)
    with _cached_lists_lock:
        cache = _cached_lists.setdefault(backend, TTLCache(_MAX_CACHED_LISTS, CACHE_S))
        items = cache.get(key)
    if items is None:
        with _as_unavailable(caller):
            items = listing.list_items(tableau_site(backend, caller, environment, site), type)
        with _cached_lists_lock:
            cache[key] = items
    return items


@contextmanager
def _as_unavailable(caller: Caller) -> Iterator[None]:
    """Report Tableau's errors as `Unavailable`.

    Only admins see the cause, since it may name the token or another site.
    """
    try:
        yield
    except TableauError as error:
        cause = f" {error}" if access.sees_outage_causes(caller) else ""
        raise Unavailable(f"Tableau could not be asked just now.{cause}") from None


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
