"""Parses a database's URL, and shows it without its secrets."""

import re
from pathlib import Path
from urllib.parse import quote

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, make_url
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.exc import ArgumentError

from slotwise.config.localhost import expand_home

_FORMS = "The database URL must look like postgresql://user@host/name or sqlite:////path/to/file"
# The first group is possessive, so that a password with a comma is never taken for hosts.
_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^:/]*(?::[^@]*)?@)?+)([^/?]*,[^/?]*)(.*)")


class BadUrl(ValueError):
    """The URL cannot be used. The message does not repeat it, since it may hold a password."""


def parse(text: str) -> URL:
    try:
        url = _read(text)
    except (ArgumentError, ValueError, psycopg.ProgrammingError):
        raise BadUrl(_FORMS) from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return _for_psycopg(url)
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(database=str(expand_home(url.database or "")))
    raise BadUrl(_FORMS)


def file_of(url: URL) -> Path | None:
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


def redact(url: URL) -> str:
    """The URL without its password, and without its options, which may hold one."""
    bare = URL.create(url.get_backend_name(), url.username, None, url.host, url.port)
    name = URL.create("", database=url.database).render_as_string().removeprefix("://")
    return f"{bare.render_as_string()}{'' if url.host else _listed_hosts(url)}{name}"


def _read(text: str) -> URL:
    """SQLAlchemy takes several hosts only as options, so libpq's list of them is moved there."""
    if not (found := _SEVERAL_HOSTS.fullmatch(text)):
        return make_url(text)
    start, hosts, rest = found.groups()
    if "@" in hosts:
        raise ValueError("part of a password")
    listed = {key: str(it) for key, it in conninfo_to_dict(f"postgresql://{hosts}").items()}
    if not listed.get("port", "").strip(","):  # so that a port among the options applies
        listed.pop("port", None)
    return make_url(start + rest).update_query_dict(listed)


def _for_psycopg(url: URL) -> URL:
    url = url.set(drivername="postgresql+psycopg")
    if password := url.normalized_query.get("password"):  # so that it is masked as any other is
        url = url.set(password=password[-1]).difference_update_query(["password"])
    host, port = (",".join(url.normalized_query.get(key, ())) for key in ("host", "port"))
    if port.isdecimal():  # libpq takes one port for all the hosts, and SQLAlchemy one for each
        url = url.update_query_dict({"port": ",".join(port for _ in host.split(","))})
    try:
        hosts = _options(url).get("host", "")
    except (ArgumentError, ValueError):
        raise BadUrl(_FORMS) from None
    if "," in hosts and "target_session_attrs" not in url.query:
        # Otherwise the first host that answers would be used, even if it is a standby.
        return url.update_query_dict({"target_session_attrs": "read-write"})
    return url


def _options(url: URL) -> dict[str, str]:
    _, options = PGDialect_psycopg().create_connect_args(url)  # type: ignore[no-untyped-call]
    return dict(options)


def _listed_hosts(url: URL) -> str:
    if file_of(url) or "host" not in url.query:
        return ""
    options = _options(url)
    hosts = [f"[{it}]" if ":" in it else quote(it, safe="") for it in options["host"].split(",")]
    ports = str(options.get("port", "")).split(",")
    return ",".join(f"{h}:{p}" if p else h for h, p in zip(hosts, ports, strict=True))
