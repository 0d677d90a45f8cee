"""The types of route arguments that only the pages use."""

import unicodedata
from typing import Annotated

from fastapi import Depends, Request

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.config.fields import values
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.people.sessions import Visitor


def site_in_query(request: Request) -> str:
    """Returns the site in the query. An overlong one is cut short, since every link repeats it."""
    typed = unicodedata.normalize("NFC", request.query_params.get("site", "").strip())
    return typed[: values.MAX_NAME_CHARS + 1]


def chosen_site(request: Request, caller: Caller) -> str | None:
    """Returns the site chosen in the site menu, without checking access to it.

    None means all sites for an admin, and no site for anyone else.
    """
    if site := site_in_query(request):
        return site
    return None if access.sees_everything(caller) else min(access.own_sites(caller), default=None)


def _site(request: Request, backend: BackendDep, caller: CallerDep) -> str | None:
    site = chosen_site(request, caller)
    names.require_viewable_site(backend.setup(), caller, site)
    return site


SiteDep = Annotated[str | None, Depends(_site)]


async def _visitor(request: Request) -> Visitor:
    return Visitor(request.client.host if request.client else "", request.state.browser)


VisitorDep = Annotated[Visitor, Depends(_visitor)]
