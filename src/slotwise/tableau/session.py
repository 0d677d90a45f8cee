"""Keeps one set of credentials signed in, on whichever site a call is for.

A token has one session, which is moved from site to site. A password or a connected app keeps one
on each site.

Tableau refuses a wrong secret and a wrong site with the same code. So after a refusal the
credentials are tried on another site. If they work there, only the first site is refused.
Otherwise Tableau counts as unreachable, and work is held rather than failed. Either result is
remembered for a while, or until the secret changes, so that a night's runs do not each ask again.

Calls are made one at a time, apart from those in the background. Such a call only borrows the
session, so nothing waits for its reply.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from cachetools import TTLCache

from slotwise.config.fields.secrets import MissingSecret
from slotwise.tableau import scopes, sign_out, versions, wait_budget, wire
from slotwise.tableau.auth import SIGN_IN_RETRY_S, Auth, ImpersonatedUser
from slotwise.tableau.errors import (
    BadReply,
    CredentialsRefused,
    NoReply,
    OutOfScope,
    Rejected,
    TableauError,
    TableauRefused,
    TableauThrottled,
    TableauUnreachable,
)
from slotwise.tableau.site import Request, SiteClient

if TYPE_CHECKING:
    from slotwise.tableau.transport import Transport

DEFAULT_SITE = ""
_MAX_SITES = 10_000
_MAX_SITES_TRIED = 3
_MAX_REFUSALS = 5  # within `Auth.pause_s`; further sites are then not even tried
_SESSION_ENDED = 401002
_LULL_S = 0.05  # with no call for this long, none is queued
_MAX_BORROWINGS = 5  # for one request
_BUSY = "The token's session was busy with other sites, whose starts and polls go first."
_BUSY_FOR_S = 60.0
_SIGN_OUT = Request("sign out", "POST", "/auth/signout", lambda _: None)


T = TypeVar("T")


class Session:
    """Signs in when a call first needs it, and not before, as that may end another node's session.

    `sites` gives the content URLs on which refused credentials may be tried. Without it, a refusal
    is simply `TableauRefused`. One user's sessions may end each other, so they share the lock
    `signing_in`.
    """

    def __init__(
        self,
        transport: "Transport",
        auth: Auth,
        timer: Callable[[], float],
        *,
        sites: Callable[[], Iterable[str]] | None = None,
        person: ImpersonatedUser | None = None,
        signing_in: "threading.RLock | None" = None,
    ) -> None:
        self.transport = transport
        self.auth = auth
        self.versions = versions.VersionNegotiator(transport, timer)
        self.is_locked_out = False  # the last sign-in was refused on every site that was tried
        self.has_switched: bool | None = None  # whether Switch Site worked, once that is known
        self._sites = sites
        self._person = person
        self._signing_in = signing_in or threading.RLock()
        self._lock = threading.RLock()  # held for a whole call; it also guards the caches below
        self._granted = threading.Condition()
        self._locked_times = 0
        self._secret = ""
        self._grants: dict[str, wire.Grant] = {}  # by content URL
        self._dropped: list[wire.Grant] = []  # no longer used, but Tableau may not have ended them
        self._granted_under = ""  # the API prefix, so that signing out need not ask for it
        self._is_closed = False
        self._can_switch = auth.has_one_session and person is None
        self._entered: dict[str, None] = {}  # sites that let us in, the latest last
        self._wanted: dict[str, None] = {}  # sites that were asked for
        self._refusing_sites: TTLCache[str, str] = TTLCache(_MAX_SITES, auth.pause_s, timer)
        # Recent refusals, by site. Either the site or the credentials may be the cause.
        self._refusals: TTLCache[str, Rejected] = TTLCache(_MAX_SITES, auth.pause_s, timer)
        # The calls, by site and purpose, that got 401 even after a new sign-in.
        self._still_unauthorized: TTLCache[tuple[str, str], bool] = TTLCache(
            _MAX_SITES, SIGN_IN_RETRY_S, timer
        )

    @property
    def version(self) -> wire.Version:
        return self.versions.agreed()

    @property
    def is_busy(self) -> bool:
        with wait_budget.acquire(self._lock, 0.0) as is_free:
            return not is_free

    def is_on(self, site: str) -> bool:
        return site in self._grants

    def site(self, content_url: str) -> "SessionSite":
        self._wanted[content_url] = None
        return SessionSite(self, content_url)

    def likely_sites(self) -> list[str]:
        """The content URLs of the known sites, with those most likely to let us in first."""
        given = self._sites() if self._sites else ()
        return list(dict.fromkeys([*reversed(self._entered), *given, *self._wanted]))

    def enter(self, site: str) -> wire.Grant:
        """Sign in or switch to the site with this content URL, unless already there."""
        with self._locked():
            if grant := self._grants.get(site):
                return grant
            if reason := self._refusing_sites.get(site):
                raise TableauRefused(reason)
            with self._sign_in_lock():
                return self._switch(site) or self._sign_in_or_diagnose(site)

    def call(self, site: str, request: Request[T], before: Callable[[], None] = lambda: None) -> T:
        """Send to a site, signing in again at most once. `before` runs just ahead of each send."""
        with self._locked():
            key = site, request.purpose
            try:
                return self._send(site, request, before)
            except _NotSignedIn as error:
                if self._still_unauthorized.get(key):
                    raise self._not_covered(request, error) from None
            self._drop(site)
            self.versions.forget()  # an upgrade ends every session
            with self._sign_in_lock():  # so that no other session of ours ends the new one first
                try:
                    return self._send(site, request, before)
                except _NotSignedIn as error:
                    self._still_unauthorized[key] = True
                    raise self._not_covered(request, error) from None

    def call_in_background(self, site: str, request: Request[T]) -> T:
        """Send a read without holding the session. A refusal leaves the session as it is."""
        for _ in range(_MAX_BORROWINGS):
            grant = self._borrow(site)
            try:
                return self._send_with(grant, self._granted_under, request)
            except _NotSignedIn as error:
                if self._grants.get(site) is grant:  # or another call has moved it meanwhile
                    raise self._not_signed_in(request, error) from None
        raise TableauThrottled(_BUSY, _BUSY_FOR_S)

    def user_id_in_background(self, site: str) -> str:
        return self._borrow(site).user_id

    def close(self) -> None:
        self.close_all([self])

    @staticmethod
    def close_all(sessions: Iterable["Session"]) -> None:
        """Sign out without waiting for calls under way, which can then no longer sign in.

        Each request names its own session, so it cannot end one that a new leader has opened.
        """
        closing = [session for session in sessions if not session._is_closed]
        for session in closing:
            session._is_closed = True
        sign_out.send_all(
            session._sign_out(grant)
            for session in closing
            for grant in {*session._grants.values(), *session._dropped}
        )
        for session in closing:
            session.transport.close()

    def _sign_out(self, grant: wire.Grant) -> Callable[[], None]:
        return partial(self.transport.send, _SIGN_OUT, self._granted_under, grant.token)

    def _drop(self, *sites: str) -> None:
        for site in sites:
            if grant := self._grants.get(site):
                self._dropped.append(grant)
                del self._grants[site]

    def _require_open(self) -> None:
        if self._is_closed:
            raise TableauUnreachable(
                "Slotwise has signed out of Tableau, so the call was not made."
            )

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with wait_budget.acquire(self._lock, self.transport.timeout_s) as is_held:
            if not is_held:
                raise NoReply("Tableau has not answered an earlier call yet.")
            self._require_open()
            try:
                yield
            finally:
                self._locked_times += 1

    def _borrow(self, site: str) -> wire.Grant:
        """Wait until other calls bring the session to the site, or enter it in a lull."""
        until_s = time.monotonic() + self.transport.timeout_s
        while time.monotonic() < until_s:
            self._require_open()
            locked_times = self._locked_times
            with self._granted:
                if grant := self._granted.wait_for(lambda: self._grants.get(site), _LULL_S):
                    return grant
            with wait_budget.acquire(self._lock, 0.0) as is_free:
                if is_free and self._locked_times == locked_times:
                    with wait_budget.limit(self.transport.timeout_s):
                        return self.enter(site)
        raise TableauThrottled(_BUSY, _BUSY_FOR_S)

    def _sign_in_lock(self) -> contextlib.AbstractContextManager[bool]:
        """Take the shared sign-in lock, or go on without it if another session's call hangs."""
        return wait_budget.acquire(
            self._signing_in, wait_budget.remaining_s(self.transport.timeout_s) / 4
        )

    def _send(self, site: str, request: Request[T], before: Callable[[], None]) -> T:
        grant = self.enter(site)
        prefix = self._prefix()
        before()
        return self._send_with(grant, prefix, request)

    def _send_with(self, grant: wire.Grant, prefix: str, request: Request[T]) -> T:
        prefix += f"/sites/{grant.site_id}" if request.of_site else ""
        self.transport.add_secrets(self._secret, grant.token)
        try:
            return self.transport.send(request, prefix, grant.token)
        except Rejected as error:
            if error.code == versions.UNSUPPORTED:  # Tableau has been downgraded
                self.versions.forget()
                raise BadReply(str(error)) from None
            if error.status == 401:
                raise _NotSignedIn(str(error)) from None
            raise

    def _not_covered(self, request: Request[T], error: "_NotSignedIn") -> TableauError:
        """The error for a call that gets 401 even after a new sign-in.

        Tableau uses one code for an ended session and for a call that the credentials do not cover.
        """
        if not self.auth.is_scoped:
            return BadReply(
                f"{error} Signing in again did not help. Another program may be using "
                f"{self.auth}, which also may not cover this call."
            )
        if scope := scopes.needed_for(request.method, request.path):
            cause = f"The connected app was not granted the scope {scope}."
        else:
            cause = "No scope lets a connected app make this call."
        if self.version < scopes.COMPLETE_FROM_API:
            cause += " Before Tableau 2025.3 some scopes do not exist."
        return OutOfScope(f"{error} {cause}", _SESSION_ENDED)

    def _not_signed_in(self, request: Request[T], error: "_NotSignedIn") -> TableauError:
        """The error for a call that gets 401, if no new sign-in is tried."""
        scope = self.auth.is_scoped and scopes.needed_for(request.method, request.path)
        cause = f", or the connected app's scope {scope} does not cover the call" if scope else ""
        return Rejected(f"{error} The session had ended{cause}.", _SESSION_ENDED)

    def _prefix(self) -> str:
        return f"/api/{wire.format_version(self.version)}"

    def _switch(self, site: str) -> wire.Grant | None:
        """Move a token's session to the site. None means that it must sign in instead."""
        if not self._grants or not self._can_switch:
            return None
        body = wire.request_body(wire.element("site", contentUrl=site))
        request = Request("switch sites", "POST", "/auth/switchSite", wire.read_grant, body=body)
        prefix, [(old_site, old)] = self._prefix(), self._grants.items()
        self._drop(old_site)  # even a switch whose reply is lost ends the old session
        try:
            grant = self._keep(site, self.transport.send(request, prefix, old.token), prefix)
            self.has_switched = True
            return grant
        except Rejected as error:
            self.versions.forget()
            grant = self._sign_in_or_diagnose(site)
            self._can_switch = error.code in (_SESSION_ENDED, versions.UNSUPPORTED)
            self.has_switched = None if self._can_switch else False
            return grant
        except BadReply:
            return None

    def _sign_in_or_diagnose(self, site: str) -> wire.Grant:
        """Sign in, and if that is refused, work out whether the site or the credentials are wrong.

        The site's members may read the error, so it names no other site.
        """
        self._load_secret()
        refusal = str(self._refusals.get(site) or "")
        with self._refusals.timer:  # holds the time still, so that none expires while it is read
            recent = list(self._refusals.values())
        if not refusal and len(recent) >= _MAX_REFUSALS:
            refusal = (
                f"Tableau has refused {len(recent)} sign-ins in a row (error {recent[-1].code})."
            )
        if not refusal:
            try:
                return self._sign_in(site)
            except Rejected as error:
                refusal = str(error)
            if self._sites and self._works_elsewhere(refusal):
                reason = (
                    f"{refusal.rstrip('.')}. Signing in works on other sites, so check this site's "
                    "content URL and that the user belongs to it."
                )
                self._refusing_sites[site] = reason
                raise TableauRefused(reason)
        hint = self.auth.hint
        if self._person:
            hint += (
                f" To sign in as '{self._person.name}', they must be on the site, and Slotwise "
                "needs a connected app or a server administrator who may impersonate."
            )
        raise self._locked_out(f"{refusal} {hint}")

    def _locked_out(self, message: str) -> TableauError:
        self.is_locked_out = True
        return CredentialsRefused(message) if self._sites else TableauRefused(message)

    def _works_elsewhere(self, refusal: str) -> bool:
        """Whether the credentials can sign in to another site. Raises if that stays unknown."""
        is_sure = True
        likely = dict.fromkeys([*self.likely_sites()[:_MAX_SITES_TRIED], DEFAULT_SITE])
        for site in likely:
            if self._refusals.get(site) or self._refusing_sites.get(site):
                continue
            try:
                self._sign_in(site)
            except Rejected:
                continue
            except TableauUnreachable:
                is_sure = False
                continue
            return True
        if not is_sure:
            raise BadReply(f"{refusal} Signing in elsewhere, to tell why, got no usable reply.")
        return False

    def _load_secret(self) -> None:
        try:
            secret = self.auth.read_secret()
        except MissingSecret as error:
            raise self._locked_out(f"Cannot sign in to Tableau. {error}") from None
        if secret != self._secret:
            self._secret = secret
            self._refusals.clear()

    def _sign_in(self, site: str) -> wire.Grant:
        prefix = self._prefix()  # first, as its reply shows Tableau's clock
        now = self.transport.clock() + self.transport.skew.ahead_s
        credentials = self.auth.credentials_element(self._secret, now, self._person)
        credentials.insert(0, wire.element("site", contentUrl=site))
        purpose = f"sign in to the site '{site}'" if site else "sign in to the Default site"
        body = wire.request_body(credentials)
        request = Request(purpose, "POST", "/auth/signin", wire.read_grant, body=body)
        if self.auth.has_one_session:
            self._drop(*self._grants)
        self.transport.add_secrets(self._secret, credentials.get("jwt", self._secret))
        self._require_open()
        try:
            return self._keep(site, self.transport.send(request, prefix), prefix)
        except Rejected as error:
            if error.code == versions.UNSUPPORTED:
                self.versions.forget()
                raise BadReply(str(error)) from None
            self._refusals[site] = error
            self._entered.pop(site, None)
            raise

    def _keep(self, site: str, grant: wire.Grant, prefix: str) -> wire.Grant:
        """Store a new grant, and sign out of those that it replaces."""
        self._drop(site)
        with self._granted:
            self._granted_under, self._grants[site] = prefix, grant
            self._granted.notify_all()
        dropped, self._dropped = self._dropped, []
        unwanted = [] if self.auth.has_one_session else dropped  # a token's have already ended
        sign_out.send_all(map(self._sign_out, [*unwanted, grant] if self._is_closed else unwanted))
        self._require_open()
        self.is_locked_out = False
        self._entered.pop(site, None)
        self._entered[site] = None
        self._refusals.clear()
        return grant


class _NotSignedIn(Exception):
    """A call was answered with 401. This never leaves the module."""


@dataclass(frozen=True)
class SessionSite(SiteClient):
    """A site that is called on this process's own session."""

    session: Session
    content_url: str

    @property
    def user_id(self) -> str:
        return self.session.enter(self.content_url).user_id

    def call(self, request: Request[T], before: Callable[[], None] = lambda: None) -> T:
        return self.session.call(self.content_url, request, before)


@dataclass(frozen=True)
class BackgroundSite(SiteClient):
    """A site that is read on this process's own session, and keeps no other call waiting."""

    session: Session
    content_url: str

    @property
    def user_id(self) -> str:
        return self.session.user_id_in_background(self.content_url)

    def call(self, request: Request[T]) -> T:
        return self.session.call_in_background(self.content_url, request)
