"""The hosts that a data source, workbook or flow connects to.

A connection's `serverAddress` is whatever its author typed, so it comes in the syntax of any
driver. Only the host and the port are kept, since the rest may hold a user name or a password.
"""

import re
from collections.abc import Iterator
from urllib.parse import quote
from xml.etree.ElementTree import Element

from slotwise.core.model.hosts import Host, default_port
from slotwise.tableau import wire
from slotwise.tableau.site import SiteClient

MAX_HOSTS = 100  # of one item
_MAX_ADDRESS_CHARS = 4000

_FILES = {
    *("excel", "excel-direct", "textscan", "textclean", "msaccess", "ogr", "ogrdirect", "pdf"),
    *("semistructpassivestore-direct", "stat-direct", "google-sheets", "cloudfile"),
}
_INSIDE_TABLEAU = {
    *("dataengine", "hyper", "federated"),
    *("sqlproxy", "tableau-server-site", "publishedconnection"),
}
_SCHEME = re.compile(r"[a-z][a-z0-9+_.-]{0,63}")
_DESCRIBED = re.compile(r"\(\s*(host|port)\s*=\s*([^()\s]+)\s*\)")
_BEFORE_HOSTS = re.compile(
    r"(?:(?:[a-z][\w+.-]*:)+(?=//)|tcp:)?(?://)?"  # a scheme
    r"(?:[^=]*@(?:tcps?:)?(?://)?)?"  # a user and a password
)
_ADDRESS = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f:.]{2,45})\]|(?P<name>\w[\w.-]{0,252}))"
    r"(?P<instance>\\[\w$#-]+)?"
    r"(?:\s*[:,]\s*(?P<port>[0-9]+)(?::[\w$#.]+)?)?"  # Oracle's SID may follow the port
)
_BARE_IPV6 = re.compile(r"(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}")


def query_hosts(site: SiteClient, type: str, id: str) -> tuple[Host, ...]:
    return site.get("list connections", f"/{type}s/{quote(id, safe='')}/connections", read_hosts)


def read_hosts(root: Element) -> tuple[Host, ...]:
    hosts = {
        host
        for row in wire.rows_of(root, "connections")
        for host in hosts_of(*(row.get(key, "") for key in ("type", "serverAddress", "serverPort")))
    }
    return tuple(sorted(hosts, key=str)[:MAX_HOSTS])


def is_server(connector: str) -> bool:
    return connector.partition(":")[0] not in _FILES | _INSIDE_TABLEAU


def hosts_of(connector: str, address: str, port: str = "") -> Iterator[Host]:
    """The hosts of one connection. It has none if it is to a file, or to Tableau itself."""
    connector = connector.lower()
    if not is_server(connector):
        return
    scheme = connector if _SCHEME.fullmatch(connector) else None
    for each in _addresses(address[:_MAX_ADDRESS_CHARS].strip().lower()):
        if found := _ADDRESS.fullmatch(f"[{each}]" if _is_bare_ipv6(each) else each):
            usual = None if found["instance"] else default_port(scheme)  # an instance has its own
            number = _port(found["port"] or "") or _port(port.strip()) or usual
            yield Host(found["ipv6"] or found["name"].rstrip("."), number, scheme)


def _addresses(text: str) -> list[str]:
    """Each host in the text, with its port. A cluster may have several."""
    if described := _DESCRIBED.findall(text):  # an Oracle descriptor
        hosts, ports = ([it for key, it in described if key == name] for name in ("host", "port"))
        if len(hosts) != len(ports):
            return hosts
        return [f"{host}:{port}" for host, port in zip(hosts, ports, strict=True)]
    hosts_text, *rest = re.split(r"([/;?])", _BEFORE_HOSTS.sub("", text, count=1), maxsplit=1)
    if "@" in re.split(r"[;?]", "".join(rest))[0]:  # so what came first was a user
        return []
    return [each.strip() for each in re.split(r",(?!\s*[0-9]+\s*(?:,|$))", hosts_text)]


def _is_bare_ipv6(text: str) -> bool:
    return bool(_BARE_IPV6.fullmatch(text)) and ("::" in text or text.count(":") == 7)


def _port(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,5}", text) and 0 < int(text) < 2**16 else None
