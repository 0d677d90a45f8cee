"""Finds the content at an address, among what a caller may see.

People often reach a server by another name than its `url` has. An unknown host is therefore taken
for the one server that has the address's site, and the answer says so. If several have that site,
nothing is guessed, even if only one seems to have the content: another's may be hidden or unread.
"""

from collections.abc import Callable, Mapping

from slotwise.config.environments.tableau import CLOUD_DOMAIN, tableau_environments
from slotwise.config.errors import quoted
from slotwise.core.model.content import ContentState
from slotwise.core.model.refusals import NotFound
from slotwise.services.freshness.addresses import Address, Server
from slotwise.services.freshness.candidates import Candidates, Found, Place, describe
from slotwise.services.snapshots import Snapshot

_PUBLIC = "public.tableau.com"
_INSTEAD = "Give its path instead, as site/Project/Name, or the name of its task."
_NO_SITE = "It reads only the sites that have a task here. " + _INSTEAD


class AddressFinder:
    def __init__(self, snapshot: Snapshot, candidates: Candidates) -> None:
        self._snapshot, self._candidates = snapshot, candidates
        self._places = sorted(snapshot.setup.tableau_sites())
        self._specs = tableau_environments(snapshot.documents)
        self._servers = {name: Server.at(it.url) for name, it in self._specs.items()}

    def find(self, address: Address, typed: str) -> Found:
        known = _environments_at(address.server, self._servers)
        environments = known or self._may_have(address)
        places = [it for it in self._places if it[0] in environments and self._is_site(it, address)]
        found = [it for place in places for it in self._content_at(place, address)]
        server = address.server
        host = f"{server.host}:{server.port}" if server.port else server.host
        if not found:
            unread = self._candidates.unread(places)
            is_unknown_site = not any(self._candidates.knows(site) for _, site in places)
            missing = f"Slotwise knows of nothing at {quoted(typed)} that you may see."
            raise NotFound(
                " ".join(filter(None, (missing, unread, _NO_SITE if is_unknown_site else _INSTEAD)))
            )
        if len({self._servers[it] for it in environments}) > 1:
            raise NotFound(
                f"Slotwise cannot tell which Tableau server {quoted(host or typed)} is. If you "
                f"mean {describe(found)}, give that path or id instead."
            )
        if known or not host:
            return Found(list(found))
        taken_for = found[0].key.environment
        note = f"Slotwise does not know the server {quoted(host)}, and took it for {taken_for}."
        return Found(list(found), note)

    def _may_have(self, address: Address) -> set[str]:
        """The environments that an unknown host may stand for. Each Server has a Default site."""
        host, found = address.server.host, set()
        for name, spec in self._specs.items():
            places = [*((name, it) for it in spec.sites), *self._places]
            has_site = any(it[0] == name and self._is_site(it, address) for it in places)
            has_site |= not spec.is_cloud and address.site.lower() in ("", "default")
            if has_site and host != _PUBLIC and (spec.is_cloud or not host.endswith(CLOUD_DOMAIN)):
                found.add(name)
        return found

    def _is_site(self, place: Place, address: Address) -> bool:
        content_url = self._specs[place[0]].content_url(place[1])
        return (content_url.lower() or "default") == (address.site.lower() or "default")

    def _content_at(self, place: Place, address: Address) -> list[ContentState]:
        on_site = self._snapshot.board.content_map.on_site(*place)
        of_type = [it for it in on_site if it.listed.type is address.type]
        name, folded = address.url_name, address.url_name.casefold()
        if address.number:
            found = [it for it in of_type if it.listed.number == address.number]
        else:
            found = [it for it in of_type if name in (it.listed.url_name, it.key.id)]
            found = found or [it for it in of_type if it.listed.url_name.casefold() == folded]
        return list(filter(self._candidates.covers, found))


def _environments_at(asked: Server, servers: Mapping[str, Server]) -> set[str]:
    """A host's first label alone counts too, as on a company's own network."""

    def fitting(is_host: Callable[[str], bool]) -> dict[str, Server]:
        return {
            name: it
            for name, it in servers.items()
            if is_host(it.host)
            and it.port == asked.port
            and asked.prefix[: len(it.prefix)] == it.prefix
        }

    found = fitting(lambda host: host == asked.host) or fitting(
        lambda host: asked.host == host.partition(".")[0]
    )
    longest = max((len(it.prefix) for it in found.values()), default=0)
    return {name for name, it in found.items() if len(it.prefix) == longest}
