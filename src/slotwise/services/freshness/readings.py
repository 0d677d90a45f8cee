"""Why a list of content may lack some: there is no Tableau, or a site has not been read."""

from dataclasses import dataclass

from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend


@dataclass(frozen=True, slots=True)
class Readings:
    has_tableau: bool
    has_sites: bool  # with work on Tableau; only those are read
    unread: list[str]
    failed: dict[str, list[str]]  # the sites, by the cause


def describe_readings(backend: Backend, caller: Caller, site: str | None) -> Readings:
    """Without a site, it covers all that the caller may know of."""
    board = backend.snapshots.latest().board
    read = {
        (environment, name): board.environment_state(environment).readings_for(name)
        for environment, name in sorted(board.setup.tableau_sites())
        if site in (None, name) and access.knows_site(caller, name)
    }
    unread: dict[str, None] = {}
    failed: dict[str, list[str]] = {}
    for (_, name), it in read.items():
        if it.problem:
            failed.setdefault(it.problem, []).append(name)
        elif it.listed_at is None:
            unread[name] = None
    has_tableau = any(it.type == "tableau" for it in board.setup.environments.values())
    return Readings(has_tableau, bool(read), list(unread), failed)
