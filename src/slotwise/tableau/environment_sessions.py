"""The sessions of one Tableau environment: one for each set of credentials that it defines.

`separate_session` opens a further one, for work that must not use those.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from slotwise.config.environments.tableau import Credentials, TableauEnvironment
from slotwise.core.model.clock import Instant
from slotwise.tableau import relay, wait_budget
from slotwise.tableau.auth import Auth, ImpersonatedUser, auth_for
from slotwise.tableau.errors import TableauRefused
from slotwise.tableau.session import Session, SessionSite


class EnvironmentSessions:
    """Gives each site, by its name in Slotwise, the session that has its credentials.

    `sites` gives the sites that have work, on which refused credentials can be tried.
    """

    def __init__(
        self,
        spec: TableauEnvironment,
        *,
        clock: Callable[[], Instant] = time.time,
        sites: Callable[[], Iterable[str]] = tuple,
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        self.by_credentials: dict[Credentials, Session] = {}  # it only grows
        self._clock = clock
        self._sites = sites
        self._timer = timer
        self._signing_in = threading.RLock()
        self._watch_only = False
        self._apply(spec)

    def adjust(self, spec: TableauEnvironment) -> bool:
        """Follow an edited definition, or return false if that would need other sessions."""
        self._watch_only |= spec.watch_only  # sessions that are replaced still make queued calls
        keeps_credentials = self.by_credentials.keys() <= set(_all_credentials(spec))
        if not keeps_credentials or _connection_settings(spec) != _connection_settings(self.spec):
            return False
        self._apply(spec)
        return True

    def session(self, site: str | None = None) -> Session:
        """The site's session. Without a site, the one with the environment's own credentials."""
        return self.by_credentials[self.spec.credentials(site)]

    def site(self, name: str) -> SessionSite:
        return self.session(name).site(self.spec.content_url(name))

    def uses_common_credentials(self, site: str) -> bool:
        """Whether the site uses the environment's credentials, having none of its own."""
        return self.spec.credentials(site) == self.spec.credentials()

    def relay_request(self, site: str, question: Mapping[str, Any]) -> dict[str, Any]:
        with wait_budget.limit(self.spec.request_timeout_s):
            return relay.handle_request(self.site(site), question)

    def close(self) -> None:
        Session.close_all(self.by_credentials.values())

    def _apply(self, spec: TableauEnvironment) -> None:
        from slotwise.tableau.transport import Transport  # loads httpx, about 5 MB

        self._watch_only = spec.watch_only
        for credentials in _all_credentials(spec):
            if credentials not in self.by_credentials:
                self.by_credentials[credentials] = Session(
                    Transport(spec, self._clock, is_watch_only=lambda: self._watch_only),
                    auth_for(credentials),
                    self._timer,
                    # A site's own credentials, when refused, must not hold the other sites' work.
                    sites=self._common_content_urls if credentials == spec.credentials() else None,
                    signing_in=self._signing_in,
                )
            self.by_credentials[credentials].transport.timeout_s = spec.request_timeout_s
        self.spec = spec  # last, so that a call under way finds a session for every site

    def _common_content_urls(self) -> Iterable[str]:
        names = filter(self.uses_common_credentials, [*self._sites(), *self.spec.sites])
        return map(self.spec.content_url, names)


@contextmanager
def separate_session(
    spec: TableauEnvironment,
    content_url: str,
    credentials: Credentials | Auth,
    as_user: ImpersonatedUser | None = None,
) -> Iterator[SessionSite]:
    """Sign in to one site apart from the leader's session, and sign out afterwards.

    Raises `TableauRefused` for wrong credentials, and for one of the environment's own tokens,
    since signing in with that would end the leader's session.
    """
    from slotwise.tableau.transport import Transport  # loads httpx, about 5 MB

    auth = credentials if isinstance(credentials, Auth) else auth_for(credentials)
    is_leaders = auth.has_one_session and any(it.name == auth.name for _, it in spec.tokens())
    if is_leaders:
        raise TableauRefused(
            f"Signing in with {auth} would end the session that runs depend on. "
            "Use another token, a password or a connected app."
        )
    with closing(Session(Transport(spec), auth, time.monotonic, person=as_user)) as session:
        session.enter(content_url)
        yield session.site(content_url)


def _connection_settings(spec: TableauEnvironment) -> object:
    return spec.url, spec.ca_file, spec.proxy, spec.credentials()


def _all_credentials(spec: TableauEnvironment) -> Iterable[Credentials]:
    return map(spec.credentials, [None, *spec.sites])
