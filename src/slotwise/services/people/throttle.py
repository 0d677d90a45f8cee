"""The limit on wrong tries at signing in, which holds for all nodes together."""

import ipaddress
import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from slotwise.core.clock import MINUTE, spell_duration
from slotwise.core.refusals import Refusal, Unavailable
from slotwise.services.access import Stranger
from slotwise.services.backend import Backend
from slotwise.services.people.accounts import NOBODY
from slotwise.services.people.sessions import Visitor
from slotwise.services.people.tokens import token_hash
from slotwise.store import tries
from slotwise.store.audit import Deed, record
from slotwise.store.names import folded
from slotwise.store.passes import Purpose, find_pass
from slotwise.store.users import find_user

WINDOW_S = 5 * MINUTE
TRIES_PER_NAME = 5
TRIES_PER_ADDRESS = 20

_under_way = threading.BoundedSemaphore(16)  # the other threads are left to those signed in


class TooManyTries(Refusal):
    def __init__(self, wait_s: float) -> None:
        self.wait_s = max(math.ceil(wait_s), 1)
        super().__init__(f"Too many wrong tries. Try again in {spell_duration(self.wait_s)}.")


@contextmanager
def counted_try(backend: Backend, visitor: Visitor, name: str, how: str) -> Iterator[None]:
    """A try counts from before it is checked, and goes on counting if it raises `Stranger`."""
    if not _under_way.acquire(blocking=False):
        raise Unavailable("Many people are signing in just now. Try again in a moment.")
    try:
        limits = _limits(backend, visitor, name)
        _check(backend, limits, own_tries=0)  # so that a flood writes nothing
        now = backend.database.now()
        with backend.database.write() as transaction:
            own = tries.note_try(transaction, limits, now, now - WINDOW_S)
        try:
            _check(backend, limits, own_tries=1)  # others may have begun meanwhile
            yield
        except Stranger:
            own = []
            _audit_failure(backend, name, f"{how}, from {visitor.address}")
            raise
        finally:
            with backend.database.write() as transaction:
                tries.forget_tries(transaction, own)
    finally:
        _under_way.release()


def _limits(backend: Backend, visitor: Visitor, name: str) -> dict[str, int]:
    """A browser that has signed in before has its own count, so no stranger can lock it out."""
    mark, now = visitor.mark(name), backend.database.now()
    with backend.database.read() as connection:
        if find_pass(connection, mark, [Purpose.KNOWN_BROWSER], now):
            return {f"browser {mark}": TRIES_PER_NAME}
    return {
        f"name {token_hash(folded(name))}": TRIES_PER_NAME,  # it may be a misplaced password
        f"address {_network(visitor.address)}": TRIES_PER_ADDRESS,
    }


def _check(backend: Backend, limits: Mapping[str, int], own_tries: int) -> None:
    since, waits_s = backend.database.now() - WINDOW_S, []
    with backend.database.read() as connection:
        for counter, most in limits.items():
            times = tries.tried_at(connection, counter, since)[own_tries:]
            if len(times) >= most:
                waits_s.append(times[most - 1] - since)
    if waits_s:
        raise TooManyTries(max(waits_s))


def _network(address: str) -> str:
    """One machine commonly has a whole IPv6 /64 to choose from."""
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
        record(transaction, [Deed(NOBODY, "sign_in_failed", subject, None, detail)], now)
