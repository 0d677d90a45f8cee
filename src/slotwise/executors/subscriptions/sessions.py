"""Sessions for rendering. They share nothing with the one that starts and follows jobs."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from slotwise.config.environments import render_credentials
from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.model.clock import HOUR, MINUTE, format_duration
from slotwise.tableau.auth import ImpersonatedUser, auth_for
from slotwise.tableau.errors import TableauRefused, TableauThrottled, TableauUnreachable
from slotwise.tableau.session import Session
from slotwise.tableau.site import Request, SiteClient
from slotwise.tableau.transport import Transport

T = TypeVar("T")
RENDER_TIMEOUT_S = 5 * MINUTE
MAX_THROTTLE_S = HOUR  # for one call
TRY_AGAIN_AFTER_S = 2.0


class MailingStopped(Exception):
    """The mailing was asked to stop."""


class CannotSignIn(TableauRefused):
    """Tableau refused the sign-in for rendering, or signed in the wrong user."""


class StillThrottled(TableauRefused):
    """Tableau is limiting calls for longer than a mailing will wait."""


class RenderSessions:
    """Opens the sessions in which one environment's subscriptions are rendered. Thread-safe."""

    def __init__(self, spec: TableauEnvironment) -> None:
        self.spec = spec
        self._guard = threading.Lock()
        self._locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._throttled_until: dict[str, float] = {}  # by content URL
        self.in_use: set[Session] = set()

    @contextmanager
    def open(
        self, site: str, stop: threading.Event, person: ImpersonatedUser | None = None
    ) -> Iterator["RetryingSite"]:
        """Sign in as `person`, or else as the credentials' own user, and sign out afterwards."""
        spec, given = self.spec, render_credentials.render_credentials(self.spec, site)
        assert given is not None
        auth, content_url = auth_for(given), spec.content_url(site)
        # A token has one session, and some Tableaus allow a user no more.
        one_session = auth.has_one_session
        lock = self._lock_for(person.name if person and not one_session else auth.name)
        transport = Transport(spec, is_watch_only=lambda: self.spec.watch_only)
        transport.timeout_s = max(RENDER_TIMEOUT_S, spec.request_timeout_s)
        with lock if one_session else nullcontext():
            session = Session(transport, auth, time.monotonic, person=person, signing_in=lock)
            self.in_use.add(session)
            try:
                client = RetryingSite(session, content_url, stop, self._throttled_until)
                client.sign_in(person)
                yield client
            finally:
                session.close()
                self.in_use.remove(session)

    def _lock_for(self, name: str) -> threading.RLock:
        with self._guard:
            return self._locks.setdefault(name.casefold(), threading.RLock())


@dataclass(frozen=True)
class RetryingSite(SiteClient):
    """A site client that waits as long as Tableau asks, and tries a failed read once more."""

    session: Session
    content_url: str
    stop: threading.Event
    throttled_until: dict[str, float]

    def sign_in(self, person: ImpersonatedUser | None) -> None:
        try:
            grant = self._with_retries(partial(self.session.enter, self.content_url))
        except StillThrottled:
            raise
        except TableauRefused as error:
            raise CannotSignIn(str(error)) from None
        if person and grant.user_id != person.id:
            raise CannotSignIn(
                f"Asked to sign in as '{person.name}', Tableau signed in someone else, so nothing "
                "was rendered. Have the environment render with a connected app."
            )

    def call(self, request: Request[T]) -> T:
        return self._with_retries(partial(self.session.call, self.content_url, request))

    def _with_retries(self, ask: Callable[[], T]) -> T:
        give_up_at, has_failed = time.monotonic() + MAX_THROTTLE_S, False
        while True:
            throttled_until = self.throttled_until.get(self.content_url, 0.0)
            if throttled_until > give_up_at:
                longest = format_duration(MAX_THROTTLE_S)
                raise StillThrottled(f"Tableau is limiting calls for longer than {longest}.")
            self._sleep(throttled_until - time.monotonic())
            try:
                return ask()
            except TableauThrottled as error:
                self.throttled_until[self.content_url] = time.monotonic() + error.wait_s
            except TableauUnreachable:
                if has_failed:
                    raise
                has_failed = True
                self._sleep(TRY_AGAIN_AFTER_S)

    def _sleep(self, seconds: float) -> None:
        if self.stop.wait(max(seconds, 0.0)):
            raise MailingStopped
