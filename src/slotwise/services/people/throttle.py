"""Limits failed sign-in attempts. The counts are stored, so all nodes share them."""

import ipaddress
import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from slotwise.core.model.clock import MINUTE, format_duration
from slotwise.core.model.refusals import Refusal, Unavailable
from slotwise.services.access import Unauthenticated
from slotwise.services.backend import Backend
from slotwise.services.people.accounts import ANONYMOUS_ACTOR, token_hash
from slotwise.services.people.sessions import Visitor
from slotwise.store.accounts import sign_in_tries
from slotwise.store.accounts.auth_tokens import TokenPurpose, find_token
from slotwise.store.accounts.names import fold_case
from slotwise.store.accounts.users import find_user
from slotwise.store.audit import AuditEvent, record

WINDOW_S = 5 * MINUTE
TRIES_PER_NAME = 5
TRIES_PER_ADDRESS = 20

_sign_in_slots = threading.BoundedSemaphore(16)  # leaves threads for signed-in users


class TooManyTries(Refusal):
    def __init__(self, wait_s: float) -> None:
        self.wait_s = max(math.ceil(wait_s), 1)
        super().__init__(f"Too many wrong tries. Try again in {format_duration(self.wait_s)}.")


@contextmanager
def throttled_sign_in(backend: Backend, visitor: Visitor, name: str, method: str) -> Iterator[None]:
    """Count a sign-in attempt before it is checked, and refuse it if there were too many.

    It stays counted only if the block raises `Unauthenticated`.
    """
    if not _sign_in_slots.acquire(blocking=False):
        raise Unavailable("Many people are signing in just now. Try again in a moment.")
    try:
        limits = _limits(backend, visitor, name)
        _check_limits(backend, limits, own_tries=0)  # so that a flood writes nothing
        now = backend.database.now()
        with backend.database.write() as transaction:
            own = sign_in_tries.record_try(transaction, limits, now, now - WINDOW_S)
        try:
            _check_limits(backend, limits, own_tries=1)  # others may have begun meanwhile
            yield
        except Unauthenticated:
            own = []  # so that this try stays counted
            _audit_failure(backend, name, f"{method}, from {visitor.address}")
            raise
        finally:
            with backend.database.write() as transaction:
                sign_in_tries.forget_tries(transaction, own)
    finally:
        _sign_in_slots.release()


def _limits(backend: Backend, visitor: Visitor, name: str) -> dict[str, int]:
    """Return the counters for this attempt, each with its limit.

    A browser that has signed in before has a counter of its own, so that nobody else can lock it
    out.
    """
    browser_key, now = visitor.browser_key(name), backend.database.now()
    with backend.database.read() as connection:
        if find_token(connection, browser_key, [TokenPurpose.KNOWN_BROWSER], now):
            return {f"browser {browser_key}": TRIES_PER_NAME}
    return {
        f"name {token_hash(fold_case(name))}": TRIES_PER_NAME,  # hashed: it may be a password
        f"address {_network(visitor.address)}": TRIES_PER_ADDRESS,
    }


def _check_limits(backend: Backend, limits: Mapping[str, int], own_tries: int) -> None:
    since, waits_s = backend.database.now() - WINDOW_S, []
    with backend.database.read() as connection:
        for counter, limit in limits.items():
            times = sign_in_tries.recent_tries(connection, counter, since)[own_tries:]
            if len(times) >= limit:
                waits_s.append(times[limit - 1] - since)
    if waits_s:
        raise TooManyTries(max(waits_s))


def _network(address: str) -> str:
    """Count a whole IPv6 /64 as one address, since one machine can often use any address in it."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))


def _audit_failure(backend: Backend, name: str, detail: str) -> None:
    now = backend.database.now()
    with backend.database.write() as transaction:
        user = find_user(transaction.connection, name)
        subject = user.name if user else "an unknown name"
        record(
            transaction, [AuditEvent(ANONYMOUS_ACTOR, "sign_in_failed", subject, None, detail)], now
        )
