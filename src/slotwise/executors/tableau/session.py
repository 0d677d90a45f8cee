"""The one session that a personal access token has, moved from site to site.

Tableau refuses a wrong secret and a wrong site with the same code. So after a refusal the token
is tried on another site: if it works there, only the first site is `Refused`; otherwise Tableau
is `Unreachable`, and work is held rather than failed. Either verdict stands for `PAUSE_S`, or
until the secret changes, so that a night's runs do not each ask again.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar
from xml.etree.ElementTree import Element

from slotwise.executors.protocol import Refused, Unreachable
from slotwise.executors.tableau import wire
from slotwise.executors.tableau.cache import Cache
from slotwise.executors.tableau.errors import BadReply, Rejected
from slotwise.executors.tableau.transport import Request, Transport

PAUSE_S = 60.0
MAX_PAGES = 200
DEFAULT_SITE = ""
_OLDEST_API = (3, 6)  # the first with personal access tokens
_NEWEST_API = (3, 30)
_MAX_SITES = 10_000
_MAX_SITES_PROBED = 3
_MAX_REFUSALS = 5  # in one pause; further sites are then not even tried
_SESSION_ENDED = 401002
_PAST_LAST_PAGE = 400006


class _Identified(Protocol):
    @property
    def id(self) -> str: ...


T = TypeVar("T")
Row = TypeVar("Row", bound=_Identified)


class TokenRefused(Unreachable):
    """The token works on no site that it was tried on."""


class Session:
    """Makes no call until it is asked to, since signing in ends the token's other session."""

    def __init__(
        self,
        transport: Transport,
        token_name: str,
        read_secret: Callable[[], str],
        sites: Callable[[], Iterable[str]],
        timer: Callable[[], float],
    ) -> None:
        self.transport = transport
        self._token_name = token_name
        self._read_secret = read_secret
        self._sites = sites  # content URLs on which the token may be tried
        self._lock = threading.RLock()
        self._secret = ""
        self._version: wire.Version | None = None
        self._grant: wire.Grant | None = None
        self._site = DEFAULT_SITE  # of the grant
        self._can_switch = True
        self._entered: dict[str, None] = {}  # sites that let the token in, the latest last
        self._wanted: dict[str, None] = {}  # sites that were asked for
        self._closed_sites: Cache[str, str] = Cache(_MAX_SITES, PAUSE_S, timer)
        self._refusals: Cache[str, str] = Cache(_MAX_SITES, PAUSE_S, timer)  # cause unknown
        self._futile: Cache[tuple[str, str], bool] = Cache(_MAX_SITES, PAUSE_S, timer)

    @property
    def version(self) -> wire.Version:
        return self._version or self.negotiate()

    def negotiate(self) -> wire.Version:
        """Ask for the newest version of the API that both sides know. It needs no sign-in."""
        request = Request("give its version", "GET", "/serverinfo", wire.read_version)
        try:
            version = self.transport.send(request, "/api/2.4")
        except Rejected as error:
            raise Unreachable(str(error)) from None
        if version < _OLDEST_API:
            raise Unreachable(
                "This Tableau has REST API {}.{}. Signing in with a token needs 3.6 "
                "(Tableau 2019.4) or later.".format(*version)
            )
        self._version = min(version, _NEWEST_API)
        return self._version

    def site(self, content_url: str) -> "Site":
        with self._lock:
            self._wanted[content_url] = None
        return Site(self, content_url)

    def probe(self) -> None:
        """Return if Tableau answers, and takes the token on some site."""
        with self._lock:
            request = Request(
                "list projects", "GET", "/projects", wire.read_projects, {"pageSize": "1"}
            )
            known = self._likely_sites()
            refusal = None
            self.negotiate()
            for site in known[:_MAX_SITES_PROBED] or [DEFAULT_SITE]:
                try:
                    self.call(site, request)
                except TokenRefused as error:
                    refusal = refusal or error
                    continue
                except Refused:  # by that site alone
                    pass
                return
            # Many tokens have no place on the Default site. With no other, only a start can tell.
            if refusal and known:
                raise refusal

    def enter(self, site: str) -> wire.Grant:
        """Have the session on the site of this content URL."""
        with self._lock:
            if self._grant is not None and self._site == site:
                return self._grant
            if closed := self._closed_sites.get(site):
                raise Refused(closed)
            return self._switch(site) or self._sign_in_or_blame(site)

    def call(self, site: str, request: Request[T], before: Callable[[], None] = lambda: None) -> T:
        """Send to a site, signing in again at most once. `before` runs just ahead of each send."""
        with self._lock:
            key = site, request.purpose
            for last_try in (bool(self._futile.get(key)), True):
                grant = self.enter(site)
                prefix = self._prefix() + (f"/sites/{grant.site_id}" if request.of_site else "")
                before()
                try:
                    return self.transport.send(request, prefix, grant.token)
                except Rejected as error:
                    if error.status != 401:
                        raise
                    refusal = error
                if last_try:
                    break
                self._grant = None
            # A call that the credentials do not cover gets the same code as an ended session.
            if not self._futile.get(key):
                self._futile.put(key, True)
            raise BadReply(
                f"{refusal} Signing in again did not help. Another program may be using the "
                f"token '{self._token_name}', or the token may not cover this call."
            )

    def _prefix(self) -> str:
        return "/api/{}.{}".format(*self.version)

    def _switch(self, site: str) -> wire.Grant | None:
        if self._grant is None or not self._can_switch:
            return None
        body = wire.request(wire.element("site", contentUrl=site))
        request = Request("switch sites", "POST", "/auth/switchSite", wire.read_grant, body=body)
        # Even a switch whose reply is lost ends the old session.
        token, self._grant = self._grant.token, None
        try:
            return self._keep(site, self.transport.send(request, self._prefix(), token))
        except Rejected as error:
            grant = self._sign_in_or_blame(site)
            self._can_switch = error.code == _SESSION_ENDED
            return grant
        except BadReply:
            return None

    def _sign_in_or_blame(self, site: str) -> wire.Grant:
        self._load_secret()
        refusal = self._refusals.get(site)
        if len(recent := self._refusals.values()) >= _MAX_REFUSALS:
            refusal = refusal or recent[-1]
        if refusal is None:
            try:
                return self._sign_in(site)
            except Rejected as error:
                refusal = str(error)
            if self._works_elsewhere():
                closed = (
                    f"{refusal} The token works on other sites, so check this site's content URL "
                    "and that the token's user belongs to it."
                )
                self._closed_sites.put(site, closed)
                raise Refused(closed)
        raise TokenRefused(
            f"{refusal} Check that the token '{self._token_name}' has not expired or been "
            "revoked, that its secret is right, and that its user belongs to the site."
        )

    def _likely_sites(self) -> list[str]:
        """Those most likely to let the token in come first."""
        return list(dict.fromkeys([*reversed(self._entered), *self._sites(), *self._wanted]))

    def _works_elsewhere(self) -> bool:
        likely = dict.fromkeys([*self._likely_sites()[:_MAX_SITES_PROBED], DEFAULT_SITE])
        for site in likely:
            if self._refusals.get(site) or self._closed_sites.get(site):
                continue
            try:
                self._sign_in(site)
            except Rejected:
                continue
            return True
        return False

    def _load_secret(self) -> None:
        secret = self._read_secret()
        if secret != self._secret:
            self._secret = secret
            self._refusals.clear()

    def _sign_in(self, site: str) -> wire.Grant:
        credentials = wire.element(
            "credentials",
            wire.element("site", contentUrl=site),
            personalAccessTokenName=self._token_name,
            personalAccessTokenSecret=self._secret,
        )
        purpose = f"sign in to the site '{site}'" if site else "sign in to the Default site"
        body = wire.request(credentials)
        request = Request(purpose, "POST", "/auth/signin", wire.read_grant, body=body)
        self._grant = None
        self.transport.conceal(self._secret)
        try:
            return self._keep(site, self.transport.send(request, self._prefix()))
        except Rejected as error:
            self._refusals.put(site, str(error))
            self._entered.pop(site, None)
            raise

    def _keep(self, site: str, grant: wire.Grant) -> wire.Grant:
        self.transport.conceal(self._secret, grant.token)
        self._grant, self._site = grant, site
        self._entered.pop(site, None)
        self._entered[site] = None
        self._refusals.clear()
        return grant


class SiteCalls(ABC):
    """One site, through this process's own session or the leader's."""

    content_url: str

    @abstractmethod
    def call(self, request: Request[T]) -> T: ...

    def get(self, purpose: str, path: str, read: Callable[[Element], T]) -> T:
        return self.call(Request(purpose, "GET", path, read))

    def rows(
        self,
        purpose: str,
        path: str,
        read: Callable[[Element], list[Row]],
        query: Mapping[str, str] | None = None,
        page_size: int = 1000,
    ) -> Iterator[Row]:
        """Each row of a list once. A page is fetched only when it is reached."""
        request = Request(
            purpose, "GET", path, lambda root: (read(root), wire.read_more_pages(root))
        )
        seen: set[str] = set()
        for number in range(1, MAX_PAGES + 1):
            paging = {**(query or {}), "pageSize": str(page_size), "pageNumber": str(number)}
            try:
                page, more = self.call(replace(request, query=paging))
            except Rejected as error:
                if error.code == _PAST_LAST_PAGE and number > 1:  # the total counted too many
                    return
                raise
            fresh = [row for row in page if row.id not in seen]
            seen.update(row.id for row in fresh)
            yield from fresh
            if not (len(fresh) >= page_size if more is None else more):
                return
        raise Refused(f"Asked to {purpose}, Tableau has over {MAX_PAGES * page_size:,} rows.")


@dataclass(frozen=True)
class Site(SiteCalls):
    """The session, as seen from one site."""

    session: Session
    content_url: str

    def call(self, request: Request[T], before: Callable[[], None] = lambda: None) -> T:
        return self.session.call(self.content_url, request, before)
