"""Matches OpenLineage's namespaces with the sources' hosts, and lists those that gave no loads."""

import re
from collections import defaultdict

from slotwise.config.errors import ConfigError
from slotwise.config.fields.values import MAX_NAME_CHARS
from slotwise.config.sources import host
from slotwise.core.model.hosts import Host
from slotwise.core.model.openlineage import Fate
from slotwise.core.model.setup import Setup
from slotwise.core.source_map import SourceMap
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.views import Time, View
from slotwise.store.openlineage import load_sightings

_URL = re.compile(
    r"(?:jdbc:)?(?P<scheme>[^:/]+):/(?:/"
    r"(?:[^/?;]*@|[^/?;:]*:\D.*@)?"  # a user, or one with a password that is not escaped
    r"(?P<server>[^/?;,]*"  # the first, if there is a list
    r"(?:,[0-9]+(?![\w.-]))?))?"  # SQL Server's port
)
_MAX_NAMESPACE_CHARS = 2000
_SNOWFLAKE_DOMAIN = ".snowflakecomputing.com"

CAUSES = {
    Fate.NO_SOURCE: "No source names it",
    Fate.NOT_ALLOWED: "The client may not report loads of its source",
    Fate.BAD_NAME: "The name is empty, too long, or otherwise not a table's",
    Fate.TOO_MANY: "The run has too many outputs",
    Fate.NO_ROOM: "Slotwise keeps no more tables that no task reads",
}


class SkippedOutputs(View):
    """The outputs of one client, in one namespace, that gave no loads for one cause."""

    namespace: str  # as an entry of `hosts`
    client: str
    reason: Fate
    cause: str
    count: int  # of the times that an event named one
    example: str
    last_seen_at: Time


def host_of(namespace: str) -> Host:
    """Return the entry of `hosts` that names a namespace. It has no path, user or password."""
    text, scheme = namespace[:_MAX_NAMESPACE_CHARS].strip().lower(), ""
    if url := _URL.match(text):
        text = url["server"] or url["scheme"]
        scheme = f"{url['scheme']}://" if url["server"] else ""
    else:
        text = text.rpartition("@")[2]
    dotted = ".".join(re.findall(r"\w[\w-]*", text))[: MAX_NAME_CHARS // 2]  # as for an ARN
    for spelling in (scheme + text, scheme + dotted, dotted):
        try:
            return host(spelling)
        except ConfigError:
            continue
    return Host("unnamed")


def source_map_of(setup: Setup) -> SourceMap:
    """Matching hosts takes no connections, so no event has to wait for a snapshot of the board."""
    return SourceMap(setup, lambda _: None)


def sources_of(source_map: SourceMap, namespace: Host) -> list[str]:
    return sorted(source_map.of_hosts(_addresses(namespace)))


def hosts_reported(backend: Backend) -> dict[str, set[Host]]:
    """Return the hosts in which clients have lately named outputs, by their names."""
    with backend.database.read() as connection:
        seen = load_sightings(connection, backend.database.now())
    found = defaultdict(set)
    for _, sighting, _ in seen:
        for address in _addresses(host_of(sighting.namespace)):
            found[address.name].add(address)
    return found


def list_skipped_outputs(backend: Backend, caller: Caller) -> list[SkippedOutputs]:
    """List the outputs that gave no loads, the latest first, unless their cause has been mended."""
    access.require_admin(caller, "list the skipped outputs")
    source_map = source_map_of(backend.setup())
    with backend.database.read() as connection:
        seen = load_sightings(connection, backend.database.now())
    taken_at = {(client, it.namespace): at for client, it, at in seen if it.fate is Fate.TAKEN}
    return [
        SkippedOutputs(
            namespace=it.namespace,
            client=client,
            reason=it.fate,
            cause=CAUSES[it.fate],
            count=it.count,
            example=it.example,
            last_seen_at=at,
        )
        for client, it, at in seen
        if it.fate is not Fate.TAKEN
        and not (it.fate is Fate.NO_SOURCE and sources_of(source_map, host_of(it.namespace)))
        and not (it.fate is Fate.NOT_ALLOWED and taken_at.get((client, it.namespace), 0) > at)
    ]


def _addresses(namespace: Host) -> list[Host]:
    """Snowflake's namespace is the account, where Tableau connects to the account's host name."""
    if namespace.scheme != "snowflake":
        return [namespace]
    return [namespace, Host(namespace.name + _SNOWFLAKE_DOMAIN, scheme=namespace.scheme)]
